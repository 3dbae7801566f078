"""Script steps for the AXI4-Lite register block."""

from collections.abc import Mapping

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.registers import OKAY, Setting, addresses
from trigforge.testbenches.script import Exactly, Step


def write(targets: Ints, words: Ints) -> Step:
    """Write each word to its address, in order, and wait for all the answers."""
    beats = {"axi_aw": {"addr": targets}, "axi_w": {"data": words, "strb": np.full(len(words), 0b1111)}}
    return Step(beats, {"axi_b": Exactly({"resp": np.full(len(words), OKAY)})}, bound=3 * len(words), barrier=True)


def configure(settings: Mapping[str, Setting], values: Mapping[str, int]) -> list[Step]:
    """Wait for the work in flight, write `values`, and check them by reading them back."""
    targets, words = np.array([addresses(settings)[name] for name in values]), np.array(list(values.values()))
    answers = Exactly({"data": words, "resp": np.full(len(words), OKAY)})
    read_back = Step({"axi_ar": {"addr": targets}}, {"axi_r": answers}, bound=2 * len(words), barrier=True)
    return [Step(barrier=True), write(targets, words), read_back]
