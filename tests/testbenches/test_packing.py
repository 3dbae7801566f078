import numpy as np
import pytest
from bitstring import Bits
from hypothesis import given, settings
from hypothesis import strategies as st

from trigforge.golden.formats import Format
from trigforge.hdl_gen.ports import Channel, Field, Wire
from trigforge.testbenches.nn.strategies import arrays
from trigforge.testbenches.packing import pack, unpack


def channel(*fields):
    width = max(field.offset + field.width * field.shape[0] for field in fields)
    return Channel("c", "source", "valid", "ready", (Wire("data", width, fields),))


@pytest.mark.parametrize(
    ("lanes", "word"),
    [([0, -1, 0], 0b00000_11111_00000), ([-1, -1, -1], 0b11111_11111_11111), ([1, 2, -16], 0b10000_00010_00001)],
)
def test_words_written_out_by_hand(lanes, word):
    assert pack(channel(Field("a", 0, 5, True, (3,))), {"a": np.array([lanes])}).tolist() == [[word]]


@settings(max_examples=150)
@given(
    st.data(),
    st.sampled_from([1, 3, 7, 31, 32, 33, 62, 63, 64, 65, 130]),
    st.booleans(),
    st.integers(1, 9),
    st.integers(0, 70),
)
def test_packing_is_that_of_bitstring(data, width, signed, lanes, offset):
    values = data.draw(arrays(Format.of_bits(width, signed=signed), 3, lanes))
    described = channel(Field("a", offset, width, signed, (lanes,)))
    words = pack(described, {"a": values})
    for row, packed in zip(values.tolist(), words, strict=True):
        bits = sum((Bits(**{"i" if signed else "u": value}, length=width) for value in reversed(row)), Bits())
        assert int.from_bytes(packed.tobytes(), "little") == bits.u << offset
    assert unpack(described, words)["a"].tolist() == values.tolist()


@pytest.mark.parametrize("values", [[[16]], [[-17]], [[1, 2]]])
def test_what_does_not_fit_is_never_cut_to_fit(values):
    with pytest.raises(ValueError, match=r"c\.a"):
        pack(channel(Field("a", 0, 5, True, (1,))), {"a": np.array(values)})
