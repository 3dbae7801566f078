"""Integer formats. A format is a range of values; its width and signedness follow from the range."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: Exact integers: a signed numpy type where the values fit in one, Python's own integers where they do not.
Ints = NDArray[Any]


@dataclass(frozen=True)
class Format:
    """The integers from `lo` to `hi`, both included, held in two's complement if any is negative."""

    lo: int
    hi: int

    def __post_init__(self) -> None:
        if not (type(self.lo) is int and type(self.hi) is int):
            raise TypeError(f"A format's ends must be Python integers, not {self.lo!r} and {self.hi!r}")
        if self.lo > self.hi:
            raise ValueError(f"A format must hold at least one value, not {self.lo} to {self.hi}")

    @classmethod
    def of_bits(cls, width: int, *, signed: bool, narrow: bool = False) -> Self:
        """Every value of `width` bits. A narrow format gives up the value farthest from zero."""
        if width < 1:
            raise ValueError(f"A format needs at least one bit, not {width}")
        if signed:
            return cls(-(1 << width - 1) + narrow, (1 << width - 1) - 1)
        return cls(0, (1 << width) - 1 - narrow)

    @classmethod
    def covering(cls, *arrays: Ints | int) -> Self:
        """The smallest format that holds every value given."""
        given = [np.asarray(values, dtype=object) if isinstance(values, int) else values for values in arrays]
        return cls(min(int(values.min()) for values in given), max(int(values.max()) for values in given))

    @property
    def signed(self) -> bool:
        return self.lo < 0

    @property
    def width(self) -> int:
        if self.signed:
            return max(~self.lo, self.hi).bit_length() + 1
        return max(self.hi.bit_length(), 1)

    @property
    def magnitude(self) -> int:
        return max(-self.lo, self.hi)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_for(self.magnitude)

    def __contains__(self, other: Format) -> bool:
        """Whether every value of `other` is one of these."""
        return self.lo <= other.lo and other.hi <= self.hi

    def __add__(self, other: Format) -> Format:
        """The format of the sum of a value from each."""
        return Format(self.lo + other.lo, self.hi + other.hi)

    def __mul__(self, other: Format) -> Format:
        """The format of the product of a value from each."""
        return Format.covering(*(a * b for a in (self.lo, self.hi) for b in (other.lo, other.hi)))

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{self.width}"


def dtype_for(magnitude: int) -> np.dtype[Any]:
    """The smallest type that is exact for integers up to `magnitude` on either side of zero."""
    return np.min_scalar_type(-magnitude - 1)


def exact(values: ArrayLike) -> Ints:
    """The integers in `values`, in the smallest type that holds them."""
    array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if array.dtype.kind not in "biuO":
        raise TypeError(f"Expected integers, not {array.dtype}")
    return array.astype(Format.covering(array).dtype)
