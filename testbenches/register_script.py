"""A script for a kernel's whole register block. A bench writes only whole words of valid settings."""

from collections.abc import Iterator, Mapping

import numpy as np

from trigforge.hdl_gen.registers import ADDRESS_BITS, DECODE_ERROR, OKAY, Setting, addresses
from trigforge.testbenches import registers
from trigforge.testbenches.script import Script, Step

#: The random writes to each register.
WRITES = 12


def register_script(settings: Mapping[str, Setting], seed: int) -> Script:
    """The values after a reset, writes of random bytes, and the addresses that are one bit from a register's."""
    rng, where = np.random.default_rng(seed), addresses(settings)
    masks = {where[name]: (1 << setting.width) - 1 for name, setting in settings.items()}
    strays = sorted({address ^ 1 << bit for address in masks for bit in range(2, ADDRESS_BITS)} - set(masks))
    held: dict[int, int] = {}

    def responses(targets: list[int]) -> list[int]:
        return [OKAY if target in held else DECODE_ERROR for target in targets]

    def read(targets: list[int]) -> Step:
        words = np.array([held.get(target, 0) for target in targets])
        return registers.read(np.array(targets), words, responses(targets))

    def write(targets: list[int]) -> Step:
        words, strobes = rng.integers(0, 1 << 32, len(targets)), rng.integers(0, 16, len(targets))
        for target, word, strobe in zip(targets, words.tolist(), strobes.tolist(), strict=True):
            if target in held:
                written = sum(0xFF << 8 * byte for byte in range(4) if strobe >> byte & 1) & masks[target]
                held[target] = held[target] & ~written | word & written
        return registers.write(np.array(targets), words, strobes, responses(targets))

    def steps() -> Iterator[Step]:
        for _ in range(2):
            held.update({where[name]: setting.init for name, setting in settings.items()})
            yield from (Step(reset=True), read([*held]))
            yield from (write(rng.permutation([*strays, *held]).tolist()), read([*strays, *held]))
            for _ in range(WRITES // 2):
                yield from (write([*held]), read([*held, *rng.choice([*held, *strays], 4).tolist()]))

    return Script(list(steps()), "axi_aw", "axi_b")
