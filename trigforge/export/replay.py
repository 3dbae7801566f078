"""The testbench that needs no Python. It replays a run that the scoreboard passed, and demands the same beats."""

from trigforge.export.bundle import Bundle, Files
from trigforge.hdl_gen.verilog import hand_written
from trigforge.testbenches.engine import ENDED, OFFERED, PAYLOAD
from trigforge.testbenches.run import RESET_CYCLES, Run
from trigforge.testbenches.trace import Trace

#: How long it watches for stray beats after the last one.
LINGER = 64


def _vectors(trace: Trace) -> list[str]:
    """Each beat as a Verilog concatenation: the cycle on which it is offered, then its wires."""
    rows = []
    for offer in trace.head:
        parts, word = [f"32'd{int(offer[OFFERED]) - RESET_CYCLES}"], PAYLOAD
        for wire in trace.channel.wires:
            value = int.from_bytes(offer[word : word + wire.words].tobytes(), "little")
            parts.append(f"{wire.width}'h{value:0{-(-wire.width // 4)}x}")
            word += wire.words
        rows.append(f"{{{', '.join(parts)}}}")
    return rows


def replay_files(bundle: Bundle, run: Run) -> Files:
    """`run` had no stalls, and its traces hold every beat."""
    traces = {name: trace for name, trace in run.traces.items() if trace.channel.role != "probe"}
    end = max(int(trace.head[-1, ENDED]) for trace in traces.values() if trace.beats) + LINGER
    bench = bundle.render("testbench.v", vectors={name: _vectors(trace) for name, trace in traces.items()}, end=end)
    return bundle.verilog("tb", {"trigforge_tb.v": bench} | hand_written(bench))
