"""The original and a mutant side by side as gates, with an output for each way in which they can differ.

Inputs and the reset are free, and need not keep the handshake. A payload counts only while it is valid. Each RAM is
cut out: both circuits are given the same free read data, and must make the same reads and writes.
"""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from trigforge.mutation.aiger import Graph, from_blif
from trigforge.mutation.mutants import SELECT, SELECT_BITS, Mutated
from trigforge.testbenches.cache import cached
from trigforge.testbenches.model_checking import TO_GATES
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import YOSYS, find

# With its module in sight, Yosys would write only as many bits of a RAM's ports as that has by default.
_TO_BLIF = f"read_rtlil mutated.il; {TO_GATES}; delete =A:blackbox; write_blif -noalias gates.blif"
_PORTS = re.compile(r"^\.inputs (.*)\n\.outputs (.*)\n", re.MULTILINE)
_REGISTER = re.compile(r"^\.latch (\S+) (\S+) re \S+ ([01])\n", re.MULTILINE)
#: A flip-flop with no value at power-up shows junk on the first cycle.
_UNSET = re.compile(r"^\.latch (\S+) (\S+) re \S+ [23]\n", re.MULTILINE)
_JUNK_AT_FIRST = (
    r".latch \1 \2:kept re clock 0\n.subckt $anyseq Y=\2:junk\n.names :started \2:kept \2:junk \2\n11- 1\n0-1 1\n"
)
#: A RAM, or a source of junk, with its pins. These ports of theirs are outputs.
_CUT_OUT, _GIVEN = re.compile(r"^\.subckt \S+ (.*)\n", re.MULTILINE), ("read_data", "Y")
#: The port of a RAM that says whether another one matters.
_RAM_ENABLES = {"write_address": "write_enable", "write_data": "write_enable", "read_address": "read_enable"}


def _port(bit: str) -> str:
    return bit.partition("[")[0]


class Miter:
    def __init__(self, mutated: Mutated) -> None:
        def make(folder: Path) -> None:
            (folder / "mutated.il").symlink_to(mutated.folder / "mutated.il")
            run(find(YOSYS), "-q", "-p", _TO_BLIF, cwd=folder)

        text = (cached("gates", (mutated.folder, _TO_BLIF), make) / "gates.blif").read_text()
        ports = _PORTS.search(text)
        assert ports
        logic = _UNSET.sub(_JUNK_AT_FIRST, text[ports.end() : text.index("\n.end") + 1])
        logic += ".latch $true :started re clock 0\n"
        inputs = [net for net in ports[1].split() if _port(net) != SELECT]
        valids = {wire.name: channel.valid for channel in mutated.rtl.channels for wire in channel.wires}
        # Each net that is compared, with the one that says when.
        seen = [(net, valids.get(_port(net), "$true")) for net in ports[2].split() if not net.startswith("probe_")]
        for cell in _CUT_OUT.findall(logic):
            pins = dict(pin.split("=", 1) for pin in cell.split())
            for pin, net in pins.items():
                if _port(pin) in _GIVEN:
                    inputs.append(net)
                else:
                    seen.append((net, pins[_RAM_ENABLES[_port(pin)]] if _port(pin) in _RAM_ENABLES else "$true"))
        #: Each flip-flop's next value, its own net, and its value at power-up.
        self.registers: list[tuple[str, str, str]] = _REGISTER.findall(logic)
        logic = _REGISTER.sub("", _CUT_OUT.sub("", logic))
        assert ".latch" not in logic

        # One clock cycle, with no state of its own. The first of its results are the flip-flops' next values.
        results = [*((following, "$true") for following, _, _ in self.registers), *seen]
        given = [*inputs, *(f"{SELECT}[{bit}]" for bit in range(SELECT_BITS)), *(net for _, net, _ in self.registers)]
        cycle = (
            f".model cycle\n.inputs {' '.join(given)}\n"
            f".outputs {' '.join(f'result{index}' for index in range(len(results)))}\n{logic}"
            + "".join(f".names {net} {when} result{index}\n11 1\n" for index, (net, when) in enumerate(results))
            + ".end\n"
        )
        self._inputs, self._cycle = len(inputs), from_blif(cycle)

    def aiger(self, number: int, own: Collection[int]) -> bytes:
        """The mutant `number` has only the flip-flops `own` to itself, and reads the original's other ones.

        Output k is high if it would have put another value into the shared flip-flop k. The ports' outputs follow.
        If no output can be high, then by induction nothing was lost by sharing, and the two are equivalent.
        """
        mine, count = sorted(own), len(self.registers)
        graph = Graph(self._inputs, count + len(mine))
        states = graph.states[:count].copy()
        original = graph.add(self._cycle, [graph.inputs, [0] * SELECT_BITS, states])
        states[mine] = graph.states[count:]
        mutant = graph.add(self._cycle, [graph.inputs, number >> np.arange(SELECT_BITS) & 1, states])
        differs = graph.xor(original, mutant)
        differs[mine] = 0
        initial = [self.registers[index][2] for index in (*range(count), *mine)]
        return graph.aiger([*original[:count], *mutant[mine]], initial, differs)
