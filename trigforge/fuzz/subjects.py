"""What is fuzzed: a design as it was given, or drawn configurations of a kernel, or drawn networks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hypothesis import strategies as st

from trigforge.catalogue import CATALOGUE, Entry
from trigforge.chain import Chain
from trigforge.designs import Design, path_settings, plan_design
from trigforge.fuzz.rounds import examples
from trigforge.fuzz.saved import SUFFIX
from trigforge.golden.errors import RefusedError
from trigforge.nn import layer_file
from trigforge.testbenches.nn import strategies

#: Subjects that are no design: random graphs of integer layers, and random QONNX and ONNX files.
DRAWN = ("layers", "qonnx", "onnx")
#: Hypothesis begins with the simplest examples, so a configuration is the last of this many.
_DRAWS = 24


@dataclass(frozen=True)
class Configuration:
    source: str
    settings: Mapping[str, object] = field(default_factory=dict)
    inputs: Path | None = None
    rtl: Path | None = None
    #: The contents of a drawn model file. `source` is then only its name.
    model: bytes | None = None

    @property
    def path_settings(self) -> tuple[str, ...]:
        return () if self.model is not None else path_settings(self.source, self.settings)

    def load(self, folder: Path) -> Design:
        if self.model is None:
            return plan_design(self.source, self.inputs, self.settings)
        (folder / self.source).write_bytes(self.model)
        return plan_design(folder / self.source, None, self.settings)


@dataclass(frozen=True)
class Subject:
    name: str
    #: What its first round fuzzes and measures the coverage of. With none, every round is drawn.
    own: Configuration | None
    #: Whether later rounds draw other configurations.
    varies: bool
    #: For a catalogue design, so that a worker process knows one that was added in Python.
    entry: Entry | None = None

    def configuration(self, turn: int, seed: int) -> Configuration:
        """A design with settings of its own comes back on every fourth turn."""
        if self.entry and self.own:
            CATALOGUE.setdefault(self.own.source, self.entry)
        strategy = self._strategy() if self.varies and (turn % 4 or not self.own) else None
        if strategy is None:
            assert self.own
            return self.own
        drawn: list[Configuration] = []
        examples(strategy, seed, _DRAWS, drawn.append)
        return drawn[-1]

    def _strategy(self) -> st.SearchStrategy[Configuration] | None:
        if self.entry:
            settings = resolve_name(self.entry.kernel).configurations()
            return None if settings is None else settings.map(lambda drawn: Configuration(self.name, drawn))
        if self.name == "layers":
            return _layer_graphs()
        from trigforge.fuzz import models

        files = models.quantised_models() if self.name == "qonnx" else models.float_models()
        settings = st.fixed_dictionaries({"ii": st.integers(12, 200) | st.integers(1, 12), **strategies.CHOICES})
        return st.builds(lambda model, chosen: Configuration("drawn.onnx", chosen, model=model), files, settings)


@st.composite
def _layer_graphs(draw: st.DrawFn) -> Configuration:
    # Inputs reach a kernel as float64.
    network = draw(strategies.networks().filter(lambda network: network.input.format.width < 53))
    settings: dict[str, Any] = draw(strategies.plan_settings(network))
    return Configuration(f"drawn{layer_file.SUFFIX}", settings, model=layer_file.layers_text(network).encode())


def every_subject() -> list[Subject]:
    """Each kernel and each stage of a chain at a small size, and the drawn networks."""
    subjects: list[Subject] = []
    for name, entry in CATALOGUE.items():
        if entry.small is not None:
            own = Configuration(name, entry.small)
            chain = Chain in resolve_name(entry.kernel).__mro__
            subjects += _stages(own, own.load(Path()), entry) if chain else [Subject(name, own, True, entry)]
    return [*subjects, *(Subject(name, None, True) for name in DRAWN)]


def _stages(own: Configuration, chain: Design, entry: Entry | None) -> list[Subject]:
    def alone(key: str) -> Configuration:
        return Configuration(own.source, {**own.settings, "stage": key}, None, own.rtl and own.rtl / key)

    return [Subject(stage.name, alone(key), False, entry) for key, stage in chain.stages.items()]


def named_subjects(source: str, settings: Mapping[str, object], inputs: Path | None, rtl: Path | None) -> list[Subject]:
    """One, or each stage of a chain. Raises RefusedError if the design does not load."""
    if source.endswith(SUFFIX):
        raise RefusedError(f"{source} is one trial, which trigforge sim replays. Name its design to fuzz that.")
    if source in DRAWN:
        if settings or inputs or rtl:
            raise RefusedError(f"{source} draws its own designs, so it takes no --set, --input or --rtl.")
        return [Subject(source, None, True)]
    own, entry = Configuration(source, settings, inputs, rtl), CATALOGUE.get(source)
    if (design := own.load(Path())).stages:
        return _stages(own, design, entry)
    return [Subject(design.name, own, entry is not None and not (settings or inputs or rtl), entry)]
