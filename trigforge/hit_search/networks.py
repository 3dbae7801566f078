"""The three networks of the hit search: the shipped ones, a user's own, or small ones with random weights."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Dense
from trigforge.golden.rounding import Rounding
from trigforge.golden.tracking.track_networks import END, FEATURE, SCORED_HITS, SEED_HITS, feature_count
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.hit_search.detector import places
from trigforge.kernel import Review
from trigforge.nn.seeded import seeded_network
from trigforge.settings import Settings

WEIGHTS = Path(__file__).parent / "weights"
_PATH_FEATURES = feature_count(SEED_HITS) + 1
#: Each network's inputs and outputs. Its file is NAME.onnx.
SIZES = {
    "picker": (_PATH_FEATURES, END + 1),
    "predictor": (_PATH_FEATURES + places().shape[1], 3),
    "scorer": (feature_count(SCORED_HITS), 1),
}
_RANDOM_OUTPUT_BITS = {"picker": 4, "predictor": FEATURE.width, "scorer": 6}


class NetworksSettings(Settings, frozen=True, kw_only=True):
    #: A folder of the user's own QONNX files, named and shaped as the shipped ones are.
    weights: str | None = None
    #: Seeded random weights with one hidden layer of this size, to try the circuits at a small size.
    hidden: Annotated[int, Meta(ge=1, le=64)] | None = None
    paths: ClassVar[tuple[str, ...]] = ("weights",)


def read_network(folder: Path, name: str) -> Network:
    """The codes of its input quantiser are the features, and those of its last quantiser are the results."""
    from trigforge.importers.qonnx_file import read_model
    from trigforge.importers.qonnx_graph import translate

    translation = translate(read_model(path := folder / f"{name}.onnx"), FEATURE.width, 1.0)
    network, host = translation.network, translation.host
    x, y = network.input, network.vectors[network.output]
    if (x.size, y.size, x.format) != (*SIZES[name], FEATURE) or y.format.width > 15:
        raise RefusedError(
            f"{path} must take {SIZES[name][0]} values quantised to {FEATURE} and give {SIZES[name][1]} of up to 15 "
            f"bits. It takes {x.size} of {x.format} and gives {y.size} of {y.format}."
        )
    plain = all(
        end.index.tolist() == list(range(end.index.size)) and not (end.offset.any() or end.clips)
        for end in (host.entry.scaling, host.scaling)
    )
    even = host.scaling.gain.min() == host.scaling.gain.max() > 0
    if not (plain and even and all(isinstance(layer.op, Dense) for layer in network.layers)):
        raise RefusedError(f"{path} must be dense layers between two quantisers, with one scale for all its outputs.")
    return network


def _random(name: str, hidden: int) -> Network:
    (inputs, outputs), bits = SIZES[name], (FEATURE.width, 4, _RANDOM_OUTPUT_BITS[name])
    nonzero = min(inputs * hidden, 4 * hidden + 4), min(hidden * outputs, hidden + outputs)
    return seeded_network((inputs, hidden, outputs), bits, (3, 3), hidden, nonzero=nonzero, rounding=Rounding.FLOOR)


def _unrolled(network: Network, budget: int) -> Plan:
    return plan_network(network, 1, form="unrolled", budget=budget)


@lru_cache(16)
def _own(name: str, hidden: int | None, budget: int) -> Plan:
    return _unrolled(_random(name, hidden) if hidden else read_network(WEIGHTS, name), budget)


def planned(name: str, settings: Any) -> Plan:
    """That network at one inference a cycle. `settings` has the keys of `NetworksSettings`."""
    budget = path_budget(settings.clock_mhz)
    if settings.weights and settings.hidden:
        raise RefusedError("weights names trained networks and hidden asks for random ones. Set only one of them.")
    if settings.weights:
        return _unrolled(read_network(Path(settings.weights), name), budget)
    return _own(name, settings.hidden, budget)


def macs(plan: Plan) -> int:
    """Those of one inference whose weight is not zero, once dead neurons are gone."""
    return sum(folding.macs for folding in plan.foldings.values())


def remarks(settings: Any) -> Review:
    if settings.hidden:
        return Review(None, facts={"random_weights": True}, notes=["The weights are seeded random numbers."])
    return Review(None)
