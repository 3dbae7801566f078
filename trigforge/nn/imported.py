"""A user's QONNX file as a kernel."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from numpy.typing import NDArray

from trigforge.importers.qonnx_agreement import Agreement, compare
from trigforge.importers.qonnx_file import read_model
from trigforge.importers.qonnx_graph import translate
from trigforge.kernel import Arrays, Review
from trigforge.nn.host import input_rows
from trigforge.nn.kernel import NetworkKernel, NetworkSettings, planned
from trigforge.report.panels import Panel
from trigforge.testbenches.nn.bench import row_size
from trigforge.testbenches.scoreboard import Failure

#: With no input quantiser, no inputs and no `input_range`, inputs are taken to lie within this of zero.
ASSUMED_RANGE = 7.99
#: A layer whose output has more bits than this is pointed out.
WIDE = 40
#: qonnx's executor can be far slower than the Verilog, so it is given at most this many rows, and fewer of
#: large images: as many as give this many values in all the layers.
COMPARED_ROWS, COMPARED_VALUES = 10_000, 1 << 28


class ModelSettings(NetworkSettings, frozen=True, kw_only=True):
    #: These two are for a model that does not quantise its input.
    input_bits: Annotated[int, Meta(ge=2, le=24)] = 16
    input_range: Annotated[float, Meta(ge=1e-30, le=1e30)] | None = None


class QonnxModel(NetworkKernel):
    settings_type = ModelSettings

    def __init__(self, settings: ModelSettings, inputs: Arrays | None, path: Path) -> None:
        self.model = read_model(path)
        rows = None if inputs is None else input_rows(inputs, self.model.input_shape)
        extremes: Any = settings.input_range or ASSUMED_RANGE
        if rows is not None and settings.input_range is None:
            extremes = rows.min(axis=0), rows.max(axis=0)
        self.translation = translate(self.model, settings.input_bits, extremes)
        self.assumed = self.translation.host.ranged and rows is None and settings.input_range is None
        self.host, self.origins = self.translation.host, self.translation.origins
        self.plan = planned(self.translation.network, settings)

    def remarks(self, rows: NDArray[Any]) -> Review:
        values = sum(map(row_size, self.plan.source.vectors.values()))
        sample = rows[:: -(-len(rows) // min(max(COMPARED_VALUES // values, 1), COMPARED_ROWS))]
        agreement = sum(compare(self.model, self.translation, self.pieces(sample)), Agreement())
        explained = "only where float32 rounding puts a value on the other side of a quantiser's step"
        notes = [f"{agreement.agree:,} of {agreement.rows:,} rows agree with qonnx's executor."]
        if len(sample) < len(rows):
            notes[0] += f" They are evenly spaced among the {len(rows):,}."
        if agreement.float32_at_step:
            notes[0] += f" {agreement.float32_at_step:,} differ, {explained}."
        if self.assumed:
            advice = "Give --input, or set input_range"
            notes.append(f"The model has no input quantiser, so inputs are assumed to lie within +-8. {advice}.")
        vectors = self.plan.network.vectors
        if wide := [f"{name} ({vector.format})" for name, vector in vectors.items() if vector.format.width > WIDE]:
            notes.append(f"Holding {', '.join(wide)} exactly takes very wide arithmetic. Quantisers would narrow it.")
        failures = []
        if agreement.unexplained:
            message = (
                f"{agreement.unexplained:,} rows differ from qonnx's executor by more than float32 rounding explains."
            )
            failures.append(Failure("source", "y", None, message))
        panel = Panel(
            "Golden model against qonnx's executor",
            ("Rows", "Agree", "Float32 at a step", "Unexplained", "Largest difference in y"),
            [list(asdict(agreement).values())],
            "The golden model is exact, and the executor works in float32. "
            f"The third column counts rows that differ {explained}.",
        )
        return Review(None, [panel], {"source_model": asdict(agreement)}, notes, failures)
