"""The interaction network beside Elabd et al.'s: AUC with their weights, and the catalogue design's cycles and size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

import trigforge
from benchmarks.measure import Figure, outside_data
from training.interaction.files import write_mlp
from training.interaction.graphs import auc, back_to_back
from trigforge.golden.tracking.interaction_events import Events
from trigforge.kernel import Arrays

#: What the published weights call each MLP.
PUBLISHED = {"edge_model": "R1", "node_model": "O", "classifier": "R2"}
#: Nodes, edges, and half the published time in cycles at 200 MHz.
GOALS = ((28, 56, 100), (1344, 2688, 600))


def _layers(data: Path, role: str) -> list[tuple[NDArray, NDArray]]:
    weights = np.load(data / "interaction-network" / "weights-hidden8.npz")
    return [tuple(weights[f"{PUBLISHED[role]}.layers.{k}.{part}"] for part in ("weight", "bias")) for k in (0, 2, 4)]


def elabd_files(data: Path, folder: Path) -> dict[str, str]:
    return {role: str(write_mlp(folder / f"{role}.onnx", _layers(data, role))) for role in PUBLISHED}


def elabd_graphs(data: Path) -> list[dict[str, NDArray]]:
    graphs = (dict(np.load(path)) for path in sorted(data.glob("interaction-network/event*.npz")))
    return [graph | {"edge_attr": graph["edge_attr"].T} for graph in graphs]


def elabd_scores(data: Path, graph: Arrays) -> NDArray:
    """In floats, straight from the weights."""

    def mlp(role: str, *parts: NDArray) -> NDArray:
        values = np.hstack(parts).astype(np.float64)
        for number, (weights, bias) in enumerate(_layers(data, role)):
            values = (np.maximum(values, 0) if number else values) @ weights.T + bias
        return values

    x, (s, r) = graph["x"], graph["edge_index"]
    e = mlp("edge_model", x[r], x[s], graph["edge_attr"])
    h = mlp("node_model", x, (np.arange(len(x))[:, None] == r) @ e)
    return expit(mlp("classifier", h[r], h[s], e)[:, 0])


def _in_rtl(design: trigforge.Design, inputs: Arrays) -> trigforge.Result:
    result = trigforge.simulate(design, inputs)
    if not result.passed:
        raise RuntimeError("\n".join(result.diagnosis))
    return result


def _published(data: Path) -> Iterator[Figure]:
    graphs = elabd_graphs(data)
    event = back_to_back(graphs)
    with tempfile.TemporaryDirectory() as folder:
        design = trigforge.load("interaction", event, **elabd_files(data, Path(folder)))
    real = auc(np.concatenate([elabd_scores(data, graph) for graph in graphs]), event["y"])
    fixed = auc(_in_rtl(design, event).outputs["scores"], event["y"])
    yield Figure("Published weights: AUC in floats", real)
    yield Figure(f"  AUC in RTL, at {design.kernel.precision.internal_bits} bits", fixed)
    yield Figure("  difference", abs(real - fixed), at_most=0.002)


def _synthesised(design: trigforge.Design) -> Iterator[Figure]:
    synthesis = trigforge.synthesise(design)
    for key in ("lut", "ff", "dsp", "bram36", "uram"):
        yield Figure(f"  {key.upper()}", getattr(synthesis, key))
    yield Figure("  LUT, estimate over Yosys", synthesis.estimate.lut / synthesis.lut, "x", at_least=0.75, at_most=1.25)
    yield Figure(f"  largest share of a {synthesis.device.upper()}", max(synthesis.shares.values()), at_most=1)
    yield Figure("  path cost", synthesis.path_cost, at_most=synthesis.path_budget)


def figures() -> Iterator[Figure]:
    if data := outside_data():
        yield from _published(data)

    design = trigforge.load("interaction")
    kernel = design.kernel
    for nodes, edges, goal in GOALS:
        graphs = (kernel.arrays(Events.of([kernel.maker.random(nodes, edges, seed)])) for seed in range(10))
        cycles = max(_in_rtl(design, graph).cycles for graph in graphs)
        yield Figure(f"{nodes:,} nodes and {edges:,} edges, worst of 10 graphs", cycles, "cycles", at_most=goal)
    wires = (wire for channel in design.rtl.channels if channel.role != "probe" for wire in channel.wires)
    yield Figure("  widest stream", max(wire.width for wire in wires), "bits", at_most=2048)
    yield from _synthesised(design)

    design = trigforge.load("edge-filter")
    event = design.kernel.arrays(Events.of([design.kernel.maker.random(125_000, 2_000_000, seed=0, degree=40)]))
    yield Figure("Edge filter, 125,000 nodes and 2,000,000 edges", _in_rtl(design, event).cycles, "cycles")
    yield from _synthesised(design)
