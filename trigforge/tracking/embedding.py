"""The catalogue designs `embedding` and `embedding-unrolled`: the trained metric-learning network on hits."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
import onnx
from msgspec import Meta
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.radius_pairs import pairs_within
from trigforge.hdl_gen.arithmetic import signed_width
from trigforge.kernel import Arrays, Hosting, Review
from trigforge.nn.host import input_rows
from trigforge.nn.imported import ModelSettings, QonnxModel
from trigforge.nn.kernel import WORKLOAD_CYCLES, NetworkKernel, NetworkSettings
from trigforge.nn.seeded import Mlp, MlpSettings, Numbers
from trigforge.settings import Count
from trigforge.tracking.edge_report import review_edges
from trigforge.tracking.edge_truth import TRUTH, TrueEdges, truth_arrays, truth_in
from trigforge.tracking.embedding_inputs import SCALES, features
from trigforge.tracking.event_arrays import read_hits
from trigforge.tracking.hits import SAMPLE_EVENT
from trigforge.tracking.radius import RADIUS

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

HERE = Path(__file__).parent
#: That of a network with random weights.
_RANDOM_RADIUS = 7


class EmbeddingSettings(NetworkSettings, frozen=True, kw_only=True):
    ii: Count | None = 128
    weights: Literal["15k", "30k"] = "30k"
    #: A QONNX file of the user's own, which takes the same three features.
    model: str | None = None
    #: Seeded random weights in this shape, a third of them not zero, to try the circuits at a small size.
    shape: Numbers | None = None
    #: In steps of the output. By default, the model file's own.
    radius: Annotated[int, Meta(ge=0, le=255)] | None = None
    paths: ClassVar[tuple[str, ...]] = ("model",)


class Embedding(NetworkKernel):
    settings_type: ClassVar[type[Any]] = EmbeddingSettings

    def __init__(self, settings: EmbeddingSettings, inputs: Arrays | None) -> None:
        common = {key: getattr(settings, key) for key in NetworkSettings.__struct_fields__}
        self.inner: NetworkKernel
        self.in_floats: Path | None = None
        stored: int | None
        if settings.shape:
            sizes = np.array(settings.shape.split("-"), int)
            nonzero = "-".join(map(str, -(-sizes[1:] * sizes[:-1] // 3)))
            self.inner, stored = Mlp(MlpSettings(**common, shape=settings.shape, nonzero=nonzero), None), _RANDOM_RADIUS
        else:
            path = Path(settings.model or HERE / "weights" / f"embedding-{settings.weights}.onnx")
            self.inner = QonnxModel(ModelSettings(**common), inputs, path)
            stored = _stored_radius(onnx.load(path, load_external_data=False))
            self.in_floats = None if settings.model else path.with_stem(f"{path.stem}-float")
        self.plan, self.host, self.origins = self.inner.plan, self.inner.host, self.inner.origins
        if (radius := stored if settings.radius is None else settings.radius) is None:
            raise RefusedError(f"{settings.model} has no whole number 'radius' in its metadata. Set radius.")
        self.radius, self.random = radius, bool(settings.shape)
        if (vector := self.plan.network.input).size != len(SCALES) or vector.length != 1:
            raise RefusedError(f"An embedding takes r, phi and z, and this network takes {self.host.input_shape}.")

    @staticmethod
    def read(path: Path) -> Arrays:
        """A hits file, with any truth beside it, or arrays that hold the features."""
        return read_hits(path, lambda event: {"x": features(event), **truth_arrays(event)})

    @classmethod
    def configurations(cls) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        sizes = st.lists(st.integers(1, 24), min_size=0, max_size=2)
        shapes = st.builds(lambda hidden, last: "-".join(map(str, (3, *hidden, last))), sizes, st.integers(1, 5))
        form, ii = ("sparse", st.integers(2, 40)) if cls is Embedding else ("unrolled", st.just(1))
        return st.fixed_dictionaries({"shape": shapes, "ii": ii, "form": st.just(form)})

    @property
    def search_sizes(self) -> dict[str, int]:
        """The settings of a radius search over its outputs."""
        y = self.plan.network.vectors[self.plan.network.output]
        width = max(signed_width(y.format), 2)
        most = min(RADIUS, 2**width - 1) | (1 << self.radius.bit_length()) - 1
        return {"dimensions": y.size, "width": width, "radius": self.radius, "max_radius": most}

    def hosting(self) -> Hosting:
        hosting = super().hosting()
        first = f"Before: x is each hit's r in mm, phi and z in mm, divided by {', '.join(f'{s:g}' for s in SCALES)}"
        return Hosting([first, *hosting.steps], {**hosting.constants, "radius": self.radius})

    def workload(self, seed: int) -> Arrays:
        """The hits of as many of the small event's true edges as there are cycles for."""
        if self.random:
            return super().workload(seed)
        event = self.read(SAMPLE_EVENT)
        chosen = np.roll(np.arange(len(event["true_pt"])), seed)[: min(max(WORKLOAD_CYCLES // self.plan.ii, 2), 200)]
        rows, edges = np.unique(event["true_edges"][:, chosen], return_inverse=True)
        return {
            "x": event["x"][rows],
            "true_edges": edges.reshape(2, -1),
            **{key: event[key][chosen] for key in TRUTH[1:]},
        }

    def remarks(self, rows: NDArray[Any]) -> Review:
        return self.inner.remarks(rows)

    def assess(self, inputs: Arrays, codes: Ints) -> Review:
        if (truth := truth_in(inputs, len(codes))) is None:
            return Review(None)
        kept = _within(codes[truth.edge_index].astype(np.int64), self.radius)
        return self.review_graph(inputs, truth, kept, len(pairs_within(codes, self.radius**2)))

    def review_graph(self, inputs: Arrays, truth: TrueEdges, kept: NDArray[np.bool_], edges: int) -> Review:
        found = {"hardware": kept}
        if self.in_floats and len(truth):
            import onnxruntime

            x = input_rows(inputs, self.host.input_shape)[truth.edge_index.ravel()].astype(np.float32)
            (points,) = onnxruntime.InferenceSession(self.in_floats).run(None, {"x": x})
            found["float"] = _within(points.reshape(2, len(truth), -1), _stored_radius(onnx.load(self.in_floats)) or 0)
        return review_edges(truth, found, edges)


class UnrolledSettings(EmbeddingSettings, frozen=True, kw_only=True):
    ii: Count | None = 1
    weights: Literal["15k", "30k"] = "15k"


class UnrolledEmbedding(Embedding):
    settings_type = UnrolledSettings


def _stored_radius(model: onnx.ModelProto) -> int | None:
    return next(
        (int(each.value) for each in model.metadata_props if each.key == "radius" and each.value.isdecimal()), None
    )


def _within(ends: NDArray[Any], radius: int) -> NDArray[np.bool_]:
    return ((ends[0] - ends[1]) ** 2).sum(axis=1) <= radius**2
