"""What is fuzzed: a design as it was given, or drawn configurations of a kernel, or drawn networks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from hypothesis import strategies as st

from trigforge.catalogue import CATALOGUE, Entry
from trigforge.chain import Chain
from trigforge.designs import Design, path_settings, plan_design
from trigforge.fuzz.drawing import batch
from trigforge.fuzz.saved import SUFFIX
from trigforge.golden.errors import RefusedError
from trigforge.kernel import Kernel
from trigforge.nn import layer_file
from trigforge.testbenches.nn import strategies

#: Subjects that are no design: random graphs of integer layers, and random QONNX and ONNX files.
DRAWN = ("layers", "qonnx", "onnx")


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

    def redrawn(self, drawn: Mapping[str, object]) -> Configuration:
        """The same kernel with other settings. A stage stays in its chain."""
        if stage := self.settings.get("stage"):
            return Configuration(self.source, {**self.settings, **{f"{stage}.{key}": drawn[key] for key in drawn}})
        return Configuration(self.source, drawn)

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
    #: The kernel whose configurations later rounds draw, if they do.
    drawn_from: type[Kernel] | None = None
    #: For a catalogue design, so that a worker process knows one that was added in Python.
    entry: Entry | None = None

    @property
    def varies(self) -> bool:
        return self.own is None or (self.drawn_from is not None and self.drawn_from.configurations() is not None)

    def configuration(self, turn: int, seed: int) -> Configuration:
        """A design with settings of its own comes back on every fourth turn."""
        if self.entry and self.own:
            CATALOGUE.setdefault(self.own.source, self.entry)
        if self.own and not (turn % 4 and self.varies):
            return self.own
        return batch(self._strategy(), seed)[-1]

    def _strategy(self) -> st.SearchStrategy[Configuration]:
        if self.own and self.drawn_from and (drawn := self.drawn_from.configurations()) is not None:
            return drawn.map(self.own.redrawn)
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
            own, kind = Configuration(name, entry.small), resolve_name(entry.kernel)
            if issubclass(kind, Chain):
                subjects += _stages(own, own.load(Path()), entry, vary=True)
            else:
                subjects.append(Subject(name, own, kind, entry))
    return [*subjects, *(Subject(name, None) for name in DRAWN)]


def _stages(own: Configuration, chain: Design, entry: Entry | None, *, vary: bool) -> Iterator[Subject]:
    for key, stage in chain.stages.items():
        alone = Configuration(own.source, {**own.settings, "stage": key}, None, own.rtl and own.rtl / key)
        yield Subject(stage.name, alone, type(stage.kernel) if vary else None, entry)


def named_subjects(source: str, settings: Mapping[str, object], inputs: Path | None, rtl: Path | None) -> list[Subject]:
    """One, or each stage of a chain. Raises RefusedError if the design does not load."""
    if source.endswith(SUFFIX):
        raise RefusedError(f"{source} is one trial, which trigforge sim replays. Name its design to fuzz that.")
    if source in DRAWN:
        if settings or inputs or rtl:
            raise RefusedError(f"{source} draws its own designs, so it takes no --set, --input or --rtl.")
        return [Subject(source, None)]
    own, entry = Configuration(source, settings, inputs, rtl), CATALOGUE.get(source)
    design, vary = own.load(Path()), entry is not None and not (settings or inputs or rtl)
    if design.stages:
        return list(_stages(own, design, entry, vary=vary))
    return [Subject(design.name, own, type(design.kernel) if vary else None, entry)]
