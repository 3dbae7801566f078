"""What a kernel may add to the HTML report."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

_FIGURE = re.compile(r"(at most )?[-<\d\N{EN DASH}][-+.,e\d]*(%| \w?s| \([,\d]+\))?")


@dataclass(frozen=True)
class Share:
    """A fraction from 0 to 1, shown as a bar."""

    value: float


Cell = str | int | float | Share | None


@dataclass(frozen=True)
class Panel:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds only figures, which line up on the right. The first holds names."""
        columns = list(zip(*self.rows, strict=False))[1:]
        return [False, *(all(_FIGURE.fullmatch(text(cell)) for cell in column) for column in columns)]


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    x: NDArray[Any]
    y: NDArray[Any]
    line: bool = True
    #: Half the height of a band around the line.
    spread: NDArray[Any] | None = None
    #: What to write beside each point.
    labels: Sequence[str] = ()
    #: Thin lines and small points, for thousands of them. A NaN breaks a line.
    fine: bool = False


@dataclass(frozen=True)
class Plot:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    caption: str = ""
    logarithmic: bool = False
    #: Whether both axes have one scale, as in a drawing.
    square: bool = False


def share(value: float | None) -> Share | None:
    return None if value is None else Share(value)


def text(cell: Cell) -> str:
    """A figure that is unknown is a dash, never a zero."""
    match cell:
        case None:
            return "\N{EN DASH}"
        case Share(value):
            return "<0.1%" if 0 < value < 0.0005 else f"{value:.1%}"
        case int():
            return f"{cell:,}"
        case float():
            return f"{cell:,.1f}" if abs(cell) >= 100 else f"{cell:.4g}"
    return cell
