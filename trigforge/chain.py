"""The protocol of a design that is several kernels, one after another, with the host moving arrays between them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from trigforge.arrays import read_arrays
from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.resources import Resources
from trigforge.kernel import Arrays, Kernel, Review
from trigforge.settings import Settings, parse_settings

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


class ChainSettings(Settings, frozen=True, kw_only=True):
    #: Makes the design that one stage alone, with that kernel's own inputs.
    stage: str | None = None
    #: By stage, settings of its own kernel. A user writes them as STAGE.KEY.
    inner: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


class Stages:
    """What a chain's `flow` calls. This one answers from the golden models, and a subclass from RTL simulation."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain

    def __call__(self, stage: str, inputs: Arrays) -> Arrays:
        try:
            return self.outputs(stage, inputs)
        except RefusedError as error:
            raise RefusedError(f"In the stage {stage}, whose own settings are {stage}.KEY: {error}") from error

    def outputs(self, stage: str, inputs: Arrays) -> Arrays:
        return self.chain.stages[stage].predict(inputs)

    def each(self, pieces: Sequence[Arrays]) -> list[Arrays]:
        """The chain's `piece` on each. They share nothing, and so may run in other processes."""
        return [self.chain.piece(inputs, self) for inputs in pieces]


class Chain(ABC):
    """Its cycles and resources are the sums of its stages'. It is exported, synthesised and fuzzed stage by stage."""

    settings_type: ClassVar[type[ChainSettings]] = ChainSettings
    #: In the order in which data flows.
    stages: Mapping[str, Kernel]

    @abstractmethod
    def __init__(self, settings: Any, inputs: Arrays | None) -> None: ...

    @abstractmethod
    def flow(self, inputs: Arrays, run: Stages) -> Arrays:
        """The outputs, with `run(stage, arrays)` giving each stage's."""

    @abstractmethod
    def workload(self, seed: int) -> Arrays: ...

    @abstractmethod
    def stimuli(self) -> SearchStrategy[Arrays]: ...

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_arrays(path, "x")

    def piece(self, inputs: Arrays, run: Stages) -> Arrays:
        """The part of the flow that `Stages.each` repeats."""
        raise NotImplementedError

    def assess(self, inputs: Arrays, outputs: Arrays) -> Review:
        """What the report says of the whole, once every stage has passed."""
        return Review(None)

    def host_steps(self) -> list[str]:
        """What the host does around the stages, for the export."""
        return []

    def corners(self) -> Mapping[str, Arrays]:
        return {}

    def predict(self, inputs: Arrays) -> Arrays:
        return self.flow(inputs, Stages(self))

    def estimate(self) -> Resources | None:
        parts = [kernel.estimate() for kernel in self.stages.values()]
        return None if None in parts else sum(filter(None, parts), Resources())


def make_stage(kind: type[Kernel], chain: ChainSettings, name: str, /, **settings: object) -> Any:
    """The stage `name`: a kernel at the chain's clock and on its device, with these settings and then the user's."""
    chosen = {"clock_mhz": chain.clock_mhz, "device": chain.device, **settings, **chain.inner.get(name, {})}
    return kind(parse_settings(kind.settings_type, chosen, f"The stage {name}"), None)


def gathered(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings, with each STAGE.KEY and each TOML table of a stage moved into `inner`."""
    plain, inner = dict[str, object](), dict[str, dict[str, object]]()
    for key, value in settings.items():
        stage, dot, own = key.partition(".")
        if dot or isinstance(value, dict):
            inner.setdefault(stage, {}).update(value if isinstance(value, dict) else {own: value})
        else:
            plain[key] = value
    return {"inner": inner, **plain}
