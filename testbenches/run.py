"""Plays a script on either engine: chunks, barriers, resets, the watchdog, and the figures of the run."""

import hashlib
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from trigforge.hdl_gen.ports import Channel
from trigforge.testbenches.build import Model
from trigforge.testbenches.engine import ENDED, OFFERED, Engine, Move, Setup, Words
from trigforge.testbenches.native import NativeEngine
from trigforge.testbenches.packing import field_mask, pack
from trigforge.testbenches.scoreboard import Failure, Scoreboard
from trigforge.testbenches.script import Script, Step
from trigforge.testbenches.trace import HEAD, Trace

EngineName = Literal["cocotb", "native"]
#: Our circuits need one cycle of reset. Verilog from elsewhere gets what AXI peripherals commonly ask for.
RESET_CYCLES, FOREIGN_RESET_CYCLES = 1, 16
#: Verilog from elsewhere may go this long, and this many times our bound, without finishing anything.
FOREIGN_PATIENCE, FOREIGN_SLOWNESS = 200_000, 10


@dataclass(frozen=True)
class Run:
    """The verdict and the measurements of one script. A figure that was not measured is None."""

    #: The first failure of each channel, in the order in which data flows.
    failures: tuple[Failure, ...]
    traces: dict[str, Trace]
    #: The channels between which the figures are measured.
    input: str
    output: str
    latency: int | None
    ii: float | None
    cycles: int | None
    #: A hash of every beat on every channel, with the cycles on which it was offered and taken.
    digest: str

    @property
    def passed(self) -> bool:
        return not self.failures


def play(
    model: Model,
    script: Script,
    *,
    engine: EngineName | Callable[[Setup], Engine] = "native",
    stalls: Mapping[str, NDArray[np.bool_]] | None = None,
    seed: int = 0,
    waves: Path | None = None,
    foreign: bool = False,
    unwatched: Collection[str] = (),
    head: int = HEAD,
    progress: Callable[[float], None] = lambda share: None,
) -> Run:
    """Run `script` and check all that comes back.

    `stalls` holds a repeating pattern for any of the ports. Without stalls, latency and II are measured, and the run
    is held to its schedules and bounds unless the Verilog is `foreign`. `seed` fills RAMs and idle wires with junk. The
    probes in `unwatched` are left out, whatever the script expects of them. Each trace keeps `head` beats whole.
    """
    model = replace(model, channels=tuple(channel for channel in model.channels if channel.name not in unwatched))
    patterns = dict.fromkeys((channel.name for channel in model.channels), np.zeros(1, bool))
    for name, pattern in (stalls or {}).items():
        if name not in patterns or np.all(pattern):
            raise ValueError(f"A stall pattern must name a channel and let it move at times, unlike that of {name!r}")
        patterns[name] = np.asarray(pattern, bool)
    free = not any(map(np.count_nonzero, patterns.values()))
    rng = np.random.default_rng(seed)
    idle = {channel.name: _junk(channel, rng) for channel in model.channels}
    setup = Setup(model.channels, patterns, idle, int(rng.integers(1, 2**31 - 1)), waves)
    with closing(_start(engine, model, setup)) as running:
        boards = {channel.name: Scoreboard(channel, head) for channel in model.channels}
        player = _Player(running, boards, script, free and not foreign, foreign, unwatched, progress)
        player.play()
    return player.result(measure=free)


def _start(engine: EngineName | Callable[[Setup], Engine], model: Model, setup: Setup) -> Engine:
    if callable(engine):
        return engine(setup)
    if engine == "native":
        return NativeEngine(model, setup)
    from trigforge.testbenches.cocotb_engine import CocotbEngine

    # Starting the native engine checks the name and the width of every port, and says plainly what is wrong.
    NativeEngine(model, replace(setup, waves=None)).close()
    return CocotbEngine(model, setup)


def _ahead(steps: Iterable[Step]) -> Iterator[Step]:
    """Makes the next steps, which runs the golden model, on another core while this one is played."""
    if isinstance(steps, list):
        yield from steps
        return
    source = iter(steps)
    with ThreadPoolExecutor(1) as pool:
        coming = deque(pool.submit(next, source, None) for _ in range(2))
        while (step := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, source, None))
            yield step


def _junk(channel: Channel, rng: np.random.Generator) -> Words:
    return rng.bit_generator.random_raw((1, channel.words)) & field_mask(channel)


class _Player:
    def __init__(
        self,
        engine: Engine,
        boards: dict[str, Scoreboard],
        script: Script,
        timed: bool,
        foreign: bool,
        unwatched: Collection[str],
        progress: Callable[[float], None],
    ) -> None:
        self.engine, self.script, self.timed, self.progress = engine, script, timed, progress
        self.boards, self.foreign, self.unwatched = boards, foreign, unwatched
        self.reset = Move(FOREIGN_RESET_CYCLES if foreign else RESET_CYCLES, reset=True)
        self.input, self.output = self.boards[script.input].trace, self.boards[script.output].trace
        self.hang: Failure | None = None
        #: The events in and out before the last stretch of inputs that no barrier interrupts.
        self.stretch = 0, 0
        self.state = engine.move(self.reset)
        self._restart_watchdog()

    def play(self) -> None:
        for step in _ahead(self.script.steps):
            self._step(step)
            if self.hang or any(board.failure for board in self.boards.values()):
                break
        # Even after a failure, what is in flight is drained: it shows how far downstream the fault reaches.
        if not self.hang:
            self._wait({}, barrier=True)
        if not self.hang:
            self._move(Move(self.script.linger))
        for name, board in self.boards.items():
            board.give_up()
            if not self.hang and name in self.state.waiting:
                board.left_over(self.state.waiting[name])

    def _step(self, step: Step) -> None:
        if step.reset:
            for board in self.boards.values():
                board.give_up()
            self._move(self.reset)
            self._restart_watchdog()
        for name, expected in step.expect.items():
            if name not in self.unwatched:
                self.boards[name].expect(expected)
        self.allowed += step.bound
        feed = {name: pack(self.boards[name].channel, beats) for name, beats in step.send.items()}
        if feed or step.barrier:
            self._wait(feed, barrier=step.barrier)
        if step.stranded:
            self.hang = None
        if step.pause and not self.hang:
            self.allowed += step.pause
            self._move(Move(step.pause))

    def _restart_watchdog(self) -> None:
        self.allowed, self.began = 0, self.state.cycle - self.state.hindered
        self.origin: int | None = None

    @property
    def _spent(self) -> int:
        """The cycles since the last barrier, less those that the bench itself wasted."""
        return self.state.cycle - self.state.hindered - self.began

    @property
    def _finished(self) -> int:
        """A count that rises with each input beat and each expected output event, and so cannot rise for ever."""
        return sum(
            board.trace.beats if board.channel.role == "source" else min(board.trace.events, board.goal)
            for board in self.boards.values()
        )

    def _wait(self, feed: Mapping[str, Words], *, barrier: bool) -> None:
        goals = {name: board.goal for name, board in self.boards.items()} if barrier else {}
        # Stalls can cost a circuit more than their own length, so the watchdog is well beyond the bound.
        patience, done = 2 * self.allowed + 100, -1
        due = bool(feed) or any(board.expecting for board in self.boards.values())
        while due:
            if self.foreign and done < (done := self._finished):
                patience = self._spent + FOREIGN_SLOWNESS * self.allowed + FOREIGN_PATIENCE
            self._move(Move(min(self.engine.stride, patience - self._spent), feed, goals))
            feed, due = {}, not self.state.reached
            if due and self._spent >= patience:
                self.hang = self._describe_hang()
                return
        if barrier:
            if self.timed and self._spent > self.allowed:
                what = f"the work took {self._spent} cycles, and its declared bound is {self.allowed}"
                self.boards[self.script.output].fail("timing", self.state.cycle, what)
            self._restart_watchdog()

    def _move(self, move: Move) -> None:
        self.state = self.engine.move(move)
        if self.origin is None and len(sent := self.state.offers[self.script.input]):
            self.origin, self.stretch = int(sent[0, ENDED]), (self.input.events, self.output.events)
        for name, board in self.boards.items():
            board.origin = self.origin if self.timed else None
            board.observe(self.state.offers[name])
        self.progress(self.output.events / max(self.script.events, 1))

    def _describe_hang(self) -> Failure:
        waiting, cycle = self.state.waiting, self.state.cycle
        message = f"Hang: gave up on cycle {cycle} with {self.output.events} events out on {self.script.output}. "
        if not waiting:
            return Failure("hang", self.script.output, cycle, message + "No stream is blocked: beats are missing.")
        blocked = ", ".join(f"{name} (since cycle {since})" for name, since in waiting.items())
        # A blockage spreads upstream, so the last blocked stream is nearest to its cause.
        nearest = list(waiting)[-1]
        return Failure("hang", nearest, cycle, message + f"Stream {nearest} is blocked. All blocked: {blocked}.")

    def result(self, *, measure: bool) -> Run:
        failures = [failure for board in self.boards.values() if (failure := board.failure)]
        if self.hang:
            failures.append(self.hang)
        elif not self.output.beats:
            failures.append(Failure("empty", self.script.output, None, "Nothing was checked: no output was expected."))
        latency = ii = cycles = None
        if self.input.beats and self.output.events and not self.hang:
            first = int(self.input.head[0, ENDED])
            cycles = int(self.output.finishes[-1]) - first
            if measure:
                latency = int(self.output.head[0, OFFERED]) - first
                # While FIFOs fill, inputs are taken faster than they can be kept up, and only the outputs show it.
                ii = (
                    max(_period(self.input.starts[self.stretch[0] :]), _period(self.output.finishes[self.stretch[1] :]))
                    or None
                )
        traces = {name: board.trace for name, board in self.boards.items()}
        digest = hashlib.sha256(b"".join(trace.digest.digest() for trace in traces.values())).hexdigest()
        return Run(tuple(failures), traces, self.script.input, self.script.output, latency, ii, cycles, digest)


def _period(cycles: NDArray[np.int64]) -> float:
    """The mean gap in the later half of `cycles`, as an integer if it is one, or 0 if there is no gap."""
    steady = cycles[(len(cycles) - 1) // 2 :]
    if len(steady) < 2:
        return 0
    span, gaps = int(steady[-1] - steady[0]), len(steady) - 1
    return span / gaps if span % gaps else span // gaps
