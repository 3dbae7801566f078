"""What a simulation of one design gives."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from trigforge.devices import DeviceName
from trigforge.hdl_gen.resources import Resources
from trigforge.kernel import Arrays, Declared, Review
from trigforge.testbenches.coverage import Coverage
from trigforge.testbenches.run import EngineName, Run
from trigforge.testbenches.scoreboard import Failure


@dataclass(frozen=True)
class Result:
    """The verdict on one design. Figures are in cycles, measured in RTL simulation, and None if not measured."""

    name: str
    engine: EngineName
    clock_mhz: float
    device: DeviceName
    stall: float
    seed: int
    declared: Declared
    run: Run
    review: Review
    #: How often each named corner case came up.
    corners: Mapping[str, int]
    coverage: Coverage | None
    #: From the plan, not from synthesis.
    estimate: Resources | None
    #: The files that were simulated, unless they came from the user's own folder.
    verilog: dict[str, str] | None
    #: The command that repeats the run with waveforms, if its inputs are in a file.
    replay: str | None
    #: For a chain, each stage's first run, or the one that failed.
    stages: tuple[Result, ...] = ()

    def without_verilog(self) -> Result:
        return replace(self, verilog=None, stages=tuple(stage.without_verilog() for stage in self.stages))

    @property
    def failures(self) -> list[Failure]:
        return [*self.run.failures, *self.review.failures]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def outputs(self) -> Arrays | None:
        """Decoded from what the Verilog put out, or None if it stopped short."""
        return self.review.outputs

    @property
    def latency(self) -> int | None:
        return self.run.latency

    @property
    def ii(self) -> float | None:
        return self.run.ii

    @property
    def cycles(self) -> int | None:
        return self.run.cycles

    @property
    def first_difference(self) -> str | None:
        """The first stage on the way from input to output, such as a layer, that puts out a wrong value."""
        wrong = (failure.stream for failure in self.failures if failure.kind == "value")
        return next((self.review.stages.get(stream, stream) for stream in wrong), None)

    @property
    def diagnosis(self) -> list[str]:
        """What went wrong and how to look at it, a line each."""
        lines = [failure.message for failure in self.failures]
        if self.first_difference:
            lines.append(f"The first stage that differs is {self.first_difference}.")
        if lines and self.replay:
            lines.append(f"Replay with waveforms: {self.replay}")
        return lines
