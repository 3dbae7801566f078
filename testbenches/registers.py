"""Script steps for the AXI4-Lite register block."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.registers import OKAY, Setting, addresses
from trigforge.testbenches.script import Exactly, Step


def write(targets: Ints, words: Ints, strobes: ArrayLike = 0b1111, responses: ArrayLike = OKAY) -> Step:
    """Write each word to its address, in order, and wait for all the answers."""
    beats = {"axi_aw": {"addr": targets}, "axi_w": {"data": words, "strb": np.full(len(words), strobes)}}
    return Step(beats, {"axi_b": Exactly({"resp": np.full(len(words), responses)})}, 3 * len(words), barrier=True)


def read(targets: Ints, words: Ints, responses: ArrayLike = OKAY) -> Step:
    """Read each address, and wait for its word."""
    answers = Exactly({"data": words, "resp": np.full(len(words), responses)})
    return Step({"axi_ar": {"addr": targets}}, {"axi_r": answers}, 2 * len(words), barrier=True)


def configure(settings: Mapping[str, Setting], values: Mapping[str, int]) -> list[Step]:
    """Wait for the work in flight, write `values`, and check them by reading them back."""
    where = addresses(settings)
    targets, words = np.array([where[name] for name in values]), np.array(list(values.values()))
    return [Step(barrier=True), write(targets, words), read(targets, words)]
