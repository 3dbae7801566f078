"""Script steps for the AXI4-Lite register block."""

from collections.abc import Mapping

import numpy as np

from trigforge.hdl_gen.registers import OKAY, Setting, addresses
from trigforge.testbenches.script import Exactly, Step


def configure(settings: Mapping[str, Setting], values: Mapping[str, int]) -> list[Step]:
    """Wait for the work in flight, write `values`, and check them by reading them back."""
    where = {"addr": np.array([addresses(settings)[name] for name in values])}
    words, okay = np.array(list(values.values())), np.full(len(values), OKAY)
    writes = {"axi_aw": where, "axi_w": {"data": words, "strb": np.full(len(values), 0b1111)}}
    return [
        Step(barrier=True),
        Step(writes, {"axi_b": Exactly({"resp": okay})}, bound=3 * len(values), barrier=True),
        Step({"axi_ar": where}, {"axi_r": Exactly({"data": words, "resp": okay})}, bound=2 * len(values), barrier=True),
    ]
