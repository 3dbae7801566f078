"""Interaction network.

The catalogue's [`interaction`](interaction.md), at a stated 200 MHz on a VU9P, has the shape of Elabd et al.'s network
and our own weights. It is timed on random graphs of degree up to 16 with shuffled edges, at the worst of ten. The AUC
is that of their weights on their five graphs, which also calibrate the formats. `edge-filter` has one lane and an
8-32-32-1 network of random weights, at a stated 300 MHz.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

import trigforge
from benchmarks.measure import Figure, in_rtl, outside_data, resources
from training.interaction.files import write_mlp
from training.interaction.graphs import auc, back_to_back
from trigforge.golden.tracking.interaction_events import Events
from trigforge.kernel import Arrays

#: What the published weights call each MLP.
PUBLISHED = {"edge_model": "R1", "node_model": "O", "classifier": "R2"}
#: Nodes, edges, half the published time in cycles, and that time.
GOALS = (
    (28, 56, 100, "Elabd et al.: under 1 us, or 200 cycles"),
    (1344, 2688, 600, "Elabd et al.: 6 us, or 1,200 cycles"),
)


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


def _published(data: Path) -> Iterator[Figure]:
    graphs = elabd_graphs(data)
    event = back_to_back(graphs)
    with tempfile.TemporaryDirectory() as folder:
        design = trigforge.load("interaction", event, **elabd_files(data, Path(folder)))
    real = auc(np.concatenate([elabd_scores(data, graph) for graph in graphs]), event["y"])
    fixed = auc(in_rtl(design, event).outputs["scores"], event["y"])
    name = f"Elabd et al.'s weights at {design.kernel.precision.internal_bits} bits"
    yield Figure(f"{name}, AUC in RTL", fixed, beside=f"in float: {real:.4f}")
    yield Figure(f"{name}, difference in AUC from float", abs(real - fixed), at_most=0.002)


def _cycles(design: trigforge.Design, nodes: int, edges: int, seed: int, **options: int) -> int:
    graph = design.kernel.maker.random(nodes, edges, seed, **options)
    return in_rtl(design, design.kernel.arrays(Events.of([graph]))).cycles


def figures() -> Iterator[Figure]:
    if data := outside_data():
        yield from _published(data)

    design = trigforge.load("interaction")
    for nodes, edges, goal, published in GOALS:
        cycles = max(_cycles(design, nodes, edges, seed) for seed in range(10))
        yield Figure(f"`interaction`, {nodes:,} nodes and {edges:,} edges", cycles, "cycles", goal, beside=published)
    wires = (wire for channel in design.rtl.channels if channel.role != "probe" for wire in channel.wires)
    yield Figure("`interaction`, widest stream", max(wire.width for wire in wires), "bits", at_most=2048)
    yield from resources("`interaction`", design)
    share = max(trigforge.synthesise(design).shares.values())
    yield Figure("`interaction`, largest share of a VU9P's resources", 100 * share, "%", at_most=100)

    design = trigforge.load("edge-filter")
    yield Figure(
        "`edge-filter`, 125,000 nodes and 2 M edges", _cycles(design, 125_000, 2_000_000, 0, degree=40), "cycles"
    )
    yield from resources("`edge-filter`", design)
