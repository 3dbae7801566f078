"""A cycle-exact simulation of when beats move through stream parts, with no data and no Verilog.

An event, such as the offer or the taking of one beat of a frame, happens as soon as all its causes allow. A cause is
another event of the same frame or an earlier one, plus a delay. Frames are simulated one after another, with times
counted from each frame's own start, until one repeats the one before: from then on all are the same, so what holds
up to there holds for any number of frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from trigforge.hdl_gen.vectors import words_completed


@dataclass(frozen=True)
class Beats:
    """The events of one frame on one stream."""

    offered: list[int]
    taken: list[int]


class TokenModel:
    """The parts of streams.py and vectors.py, for frames that begin every `ii` cycles."""

    def __init__(self, ii: int) -> None:
        self.ii = ii
        self._causes: list[list[tuple[int, int, int]]] = []

    def event(self) -> int:
        self._causes.append([])
        return len(self._causes) - 1

    def after(self, event: int, cause: int, delay: int = 0, frames: int = 0) -> None:
        """`event` comes at least `delay` cycles after the `cause` of `frames` frames ago."""
        self._causes[event].append((cause, delay, frames))

    def trail(self, events: Sequence[int], causes: Sequence[int], delay: int = 0, behind: int = 0) -> None:
        """Each event comes `delay` cycles after the cause that is `behind` places back, across frames."""
        for index, event in enumerate(events):
            frames, place = divmod(index - behind, len(causes))
            self.after(event, causes[place], delay, -frames)

    def stream(self, beats: int) -> Beats:
        stream = Beats([self.event() for _ in range(beats)], [self.event() for _ in range(beats)])
        self.trail(stream.taken, stream.offered)
        self.trail(stream.offered, stream.taken, 1, behind=1)
        return stream

    def outlet(self, reservations: Sequence[int], delay: int, depth: int | None) -> Beats:
        """A queue that offers a beat `delay` cycles after its place is reserved. A depth of None has no limit."""
        out = self.stream(len(reservations))
        self.trail(out.offered, reservations, delay)
        if depth is not None:
            self.trail(reservations, out.taken, 1, behind=depth)
        return out

    def fifo(self, source: Beats, depth: int | None) -> Beats:
        return source if depth == 0 else self.outlet(source.taken, 1, depth)

    def fork(self, source: Beats, ways: int) -> list[Beats]:
        branches = [self.stream(len(source.taken)) for _ in range(ways)]
        for branch in branches:
            self.trail(branch.offered, source.offered)
            self.trail(source.taken, branch.taken)
        return branches

    def join(self, sources: Sequence[Beats]) -> Beats:
        out = self.stream(len(sources[0].taken))
        for source in sources:
            self.trail(out.offered, source.offered)
            self.trail(source.taken, out.taken)
        return out

    def converter(self, source: Beats, size: int, lanes_in: int, lanes_out: int) -> Beats:
        completed = words_completed(size, lanes_in, lanes_out)
        out, done = self.stream(sum(completed)), 0
        for taken, count in zip(source.taken, completed, strict=True):
            self.after(taken, out.taken[done - 1], frames=done == 0)
            if count:
                self.after(out.offered[done], taken, 1)
            done += count
        return out

    def schedule(self, source: Beats, sink: Beats) -> list[int] | None:
        """The cycles on which `sink` offers a frame's beats, counted from the first beat taken from `source`.

        None unless every frame has that same schedule, with the first beat of each taken on time.
        """
        within = {
            event: [cause for cause, _, frames in causes if not frames] for event, causes in enumerate(self._causes)
        }
        try:
            order = list(TopologicalSorter(within).static_order())
        except CycleError:
            return None
        times = [0] * len(order)
        for event in order:
            times[event] = max(
                (times[cause] + delay for cause, delay, frames in self._causes[event] if not frames), default=0
            )
        watched = [source.taken[0], *sink.offered]
        first = [times[event] for event in watched]

        rules = [
            (event, cause, delay - frames * self.ii) for event in order for cause, delay, frames in self._causes[event]
        ]
        # A chain of causes that does not go round in a circle crosses each rule between frames once at most.
        for _ in range(2 + sum(frames > 0 for causes in self._causes for _, _, frames in causes)):
            settled = True
            for event, cause, delay in rules:
                if times[cause] + delay > times[event]:
                    times[event], settled = times[cause] + delay, False
            if [times[event] for event in watched] != first:
                return None
            if settled:
                return first[1:]
        return None
