"""Radius and azimuth from x and y, by CORDIC in a pipeline that never stalls."""

from functools import partial

from amaranth import Cat, Const, Mux, Value
from amaranth.lib import data

from trigforge.golden.formats import Format
from trigforge.golden.tracking.polar import ANGLES, GAIN, GAIN_SHIFT, GUARD_BITS, PHI, XY, R, Z
from trigforge.hdl_gen.arithmetic import add, resized
from trigforge.hdl_gen.costs import ADDER, LUT, MULTIPLIER
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import Resources

#: The diagonal of a square, lengthened by the rotations, is less than four times its side.
_VECTOR = Format.of_bits(XY.width + GUARD_BITS + 2, signed=True)
_ANGLE = Format.of_bits(PHI.width + GUARD_BITS, signed=False)
POSITION = {"x": XY, "y": XY, "z": Z}


def hit_layout(**more: int) -> data.StructLayout:
    """An input beat. An empty event is one beat that is not `used`."""
    position = {axis: shape_of(values) for axis, values in POSITION.items()}
    return data.StructLayout({**position, **more, "used": 1, "last": 1})


def _plus_or_minus(a: Value, b: Value, minus: Value) -> Value:
    return add(a, resized(b, _VECTOR.width) ^ minus.replicate(_VECTOR.width), minus, width=_VECTOR.width)


def _next_x(step: int, x: Value, y: Value) -> Value:
    return _plus_or_minus(x, y.shift_right(step), y[-1])


def _next_y(step: int, x: Value, y: Value) -> Value:
    return _plus_or_minus(y, x.shift_right(step), ~y[-1])


def _next_angle(step: int, angle: Value, y: Value) -> Value:
    return add(angle, Mux(y[-1], -ANGLES[step] & _ANGLE.hi, ANGLES[step]), width=_ANGLE.width)


def to_polar(p: Pipeline, x: Term, y: Term) -> tuple[Term, Term]:
    """r and phi, from registers and on the same cycle. It takes one DSP, and two rotations a cycle at a budget of 6."""

    def mirrored(value: Value, x: Value) -> Value:
        return _plus_or_minus(Const(0), value.shift_left(GUARD_BITS), x[-1])

    angle = p.op("angle", 0, _ANGLE, lambda x: Cat(Const(0, _ANGLE.width - 1), x[-1]), x)
    x, y = (p.op(f"mirrored_{term.name}", LUT + ADDER, _VECTOR, mirrored, term, x) for term in (x, y))
    for step in range(len(ANGLES)):
        angle = p.op(f"angle{step}", LUT + ADDER, _ANGLE, partial(_next_angle, step), angle, y)
        turned = p.op(f"x{step}", LUT + ADDER, _VECTOR, partial(_next_x, step), x, y)
        if step + 1 < len(ANGLES):
            y = p.op(f"y{step}", LUT + ADDER, _VECTOR, partial(_next_y, step), x, y)
        x = turned
    r = p.held(p.op("r", MULTIPLIER, R, lambda x: (x[:-1] * GAIN)[GAIN_SHIFT:], x, luts=0))
    p.parts += Resources(dsp=1)
    return r, p.at(p.op("phi", 0, PHI, lambda angle: angle[GUARD_BITS:], angle), r.cycle)
