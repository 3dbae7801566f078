"""A hit's position as integers, and its radius and azimuth by CORDIC."""

from math import atan, pi, prod

import numpy as np

from trigforge.golden.formats import Format, Ints

#: The steps in a millimetre of x and y, and of r and z.
XY_STEPS, RZ_STEPS = 64, 8
XY, Z = Format.of_bits(18, signed=True), Format.of_bits(16, signed=True)
#: Phi counts from the x axis, and wraps round after a whole `TURN`.
R, PHI = Format.of_bits(15, signed=False), Format.of_bits(16, signed=False)
TURN = PHI.hi + 1

#: The bits that the vector and the angle carry below their steps.
GUARD_BITS = 3
ANGLES = tuple(round(atan(2.0**-step) / (2 * pi) * (TURN << GUARD_BITS)) for step in range(16))
#: The rotations lengthen a vector by about 1.647. A product with `GAIN` and this shift undo that, and give steps of r.
GAIN = round(2**17 * prod((1 + 4.0**-step) ** -0.5 for step in range(len(ANGLES))))
GAIN_SHIFT = 17 + GUARD_BITS + (XY_STEPS // RZ_STEPS).bit_length() - 1


def polar(x: Ints, y: Ints) -> tuple[Ints, Ints]:
    """r and phi, each rounded down. Beyond 20 mm they are within 0.14 mm and 1 mrad of the real ones."""
    behind = x < 0
    x, y = (np.where(behind, -1, 1) * value << GUARD_BITS for value in (x, y))
    angle = behind * (TURN // 2 << GUARD_BITS)
    for step, turned in enumerate(ANGLES):
        sense = np.where(y < 0, -1, 1)
        x, y, angle = x + sense * (y >> step), y - sense * (x >> step), angle + sense * turned
    return x * GAIN >> GAIN_SHIFT, angle >> GUARD_BITS & PHI.hi


def wrapped(angle: Ints) -> Ints:
    """A difference of two phis, within half a turn of zero."""
    return (angle + TURN // 2 & PHI.hi) - TURN // 2
