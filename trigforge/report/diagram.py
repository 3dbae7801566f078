"""The data of the timing diagram: the first beats of each stream, on one axis of cycles."""

from dataclasses import dataclass

from trigforge.testbenches.engine import ENDED, OFFERED, PAYLOAD
from trigforge.testbenches.packing import unpack
from trigforge.testbenches.run import Run
from trigforge.testbenches.trace import Trace, event_ends

#: The events of the output that the diagram reaches to.
EVENTS = 3


@dataclass(frozen=True)
class Beat:
    offered: int
    taken: int
    event: int
    values: str


@dataclass(frozen=True)
class Lane:
    name: str
    beats: list[Beat]
    #: The cycle after which the stream has beats that were not kept, if it has any.
    cut: int | None


@dataclass(frozen=True)
class Diagram:
    """Cycle 0 is the one on which the first input beat is taken."""

    cycles: int
    ticks: range
    lanes: list[Lane]


def diagram(run: Run) -> Diagram | None:
    if not run.traces or not run.traces[run.input].beats:
        return None
    source, sink = run.traces[run.input], run.traces[run.output]
    origin = int(source.head[0, ENDED])
    shown = sink if sink.beats else source
    ends = [*event_ends(shown.channel, shown.head)[:EVENTS]] or [-1]
    cycles = max(int(shown.head[ends[-1], ENDED]) - origin + 2, 16)
    step = next(size * 10**power for power in range(19) for size in (1, 2, 5) if 16 * size * 10**power >= cycles)
    lanes = [_lane(name, trace, origin, cycles) for name, trace in run.traces.items()]
    return Diagram(cycles, range(0, cycles, step), [lane for lane in lanes if lane.beats])


def _lane(name: str, trace: Trace, origin: int, cycles: int) -> Lane:
    head = trace.head[(trace.head[:, ENDED] >= origin) & (trace.head[:, ENDED] < origin + cycles)]
    fields, ends = unpack(trace.channel, head[:, PAYLOAD:]), event_ends(trace.channel, head)
    beats = [
        Beat(
            max(int(row[OFFERED]) - origin, 0),
            int(row[ENDED]) - origin,
            int(ends.searchsorted(index)),
            "; ".join(f"{key} {values[index].tolist()}"[:80] for key, values in fields.items()),
        )
        for index, row in enumerate(head)
    ]
    return Lane(name, beats, beats[-1].taken + 1 if len(trace.head) == len(head) < trace.beats else None)
