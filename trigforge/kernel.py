"""The protocol that ties a kernel's parts together. The commands know nothing else about any kernel."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from amaranth.lib import wiring
from numpy.typing import ArrayLike, NDArray

from trigforge.arrays import read_arrays
from trigforge.hdl_gen.registers import Setting
from trigforge.hdl_gen.resources import Resources
from trigforge.report.panels import Panel, Plot
from trigforge.settings import Settings
from trigforge.testbenches.run import Run
from trigforge.testbenches.scoreboard import Failure
from trigforge.testbenches.script import Script

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: Named arrays, as in an .npz file.
Arrays = Mapping[str, NDArray[Any]]
#: The outputs as a table, among a review's files. Like outputs.npz, it does not outlive a run that has none.
SUBMISSION = "submission.csv"


@dataclass(frozen=True)
class Declared:
    """What a circuit promises: a latency and an II if its schedule is fixed, or else a bound on its cycles."""

    latency: int | None = None
    ii: int | None = None
    bound: int | None = None


@dataclass(frozen=True)
class Review:
    """What a kernel makes of a run."""

    #: Decoded from what the Verilog put out, or None if that is incomplete.
    outputs: Arrays | None
    panels: Sequence[Panel | Plot] = field(default_factory=list)
    #: Further keys for the design's entry in report.json.
    facts: dict[str, Any] = field(default_factory=dict)
    #: Sentences that the user should not miss.
    notes: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    #: What to call the stage that drives a stream, where that is not the stream's own name.
    stages: dict[str, str] = field(default_factory=dict)
    #: Text to write beside the outputs, by file name.
    files: dict[str, str] = field(default_factory=dict)

    def __add__(self, more: Review) -> Review:
        """These outputs, with all that both have to say. The panels of `more` come first."""
        panels, failures = [*more.panels, *self.panels], self.failures + more.failures
        facts, notes, files = self.facts | more.facts, self.notes + more.notes, self.files | more.files
        return Review(self.outputs, panels, facts, notes, failures, self.stages, files)


@dataclass(frozen=True)
class Hosting:
    """What an export tells those who put the circuit to work."""

    #: What the host does on either side of the circuit, in order.
    steps: list[str]
    #: Numbers that those steps need, by name.
    constants: Mapping[str, ArrayLike] = field(default_factory=dict)
    registers: Mapping[str, Setting] = field(default_factory=dict)
    #: Addresses and values to write, in order, before the first input.
    writes: list[tuple[int, int]] = field(default_factory=list)


class Bench(Protocol):
    """One kernel and one set of inputs: arrays to beats, and back."""

    declared: Declared

    def script(self) -> Script: ...

    def review(self, run: Run) -> Review:
        """Raises RefusedError if the circuit flagged its input, for instance as past its capacity."""

    def hits(self) -> Mapping[str, int]:
        """How often each of the kernel's named corner cases comes up in these inputs, once the script has been made."""
        return {}


class Kernel(Protocol):
    """A class that inherits from this gets the methods that have a body, and must write the others."""

    #: The keys that `--set` takes, with their defaults and limits.
    settings_type: ClassVar[type[Settings]] = Settings
    #: Dataclasses and arrays that decide the circuit completely. For our own kernels, they key the cache of Verilog.
    plan: Any

    def __init__(self, settings: Any, inputs: Arrays | None) -> None:
        """Specify and plan. `inputs`, if given, calibrate whatever has no format yet."""

    @abstractmethod
    def circuit(self) -> wiring.Component: ...

    @abstractmethod
    def predict(self, inputs: Arrays) -> Arrays:
        """The golden model's outputs."""

    @abstractmethod
    def bench(self, inputs: Arrays) -> Bench:
        """Raises RefusedError for bad inputs, before anything is built."""

    @abstractmethod
    def workload(self, seed: int) -> Arrays:
        """The inputs of a run with no `--input`: a few seconds' worth under cocotb."""

    @abstractmethod
    def stimuli(self) -> SearchStrategy[Arrays]:
        """A Hypothesis strategy for valid inputs."""

    @staticmethod
    def read(path: Path) -> Arrays:
        """The arrays in an `--input` file."""
        return read_arrays(path, "x")

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]] | None:
        """A strategy for settings that build in seconds. Some may be refused."""
        return None

    def corners(self) -> Mapping[str, Arrays]:
        """Valid inputs that are known to be hard, by name."""
        return {}

    def overload(self) -> Script | None:
        """An event past the capacity, which `bench` would refuse, and what the circuit must make of it."""
        return None

    def estimate(self) -> Resources | None:
        """From the plan alone."""
        return None

    def hosting(self) -> Hosting:
        return Hosting([])
