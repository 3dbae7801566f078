"""Measures exported networks on events with truth. It needs no PyTorch."""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from scipy.spatial import cKDTree

import trigforge
from trigforge.tracking import embedding_inputs
from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.event import Event
from trigforge.tracking.hits import read_event

WEIGHTS = Path(embedding_inputs.__file__).parent / "weights"
#: The edge efficiency at which purity is quoted.
EFFICIENCY = 0.98


@dataclass(frozen=True)
class Cost:
    """Of a quantised network. The lists have an entry for each layer."""

    weights: list[int]
    neurons: list[int]
    digits: int
    #: Each non-zero weight's bits times those of its input.
    bit_operations: int


def signed_digits(codes: NDArray[np.int64]) -> NDArray[np.uint8]:
    """The non-zero digits of each number in canonical signed-digit form. Each costs an unrolled layer an adder."""
    return np.bitwise_count(abs(codes) ^ 3 * abs(codes))


def cost(path: Path) -> Cost:
    graph = onnx.load(path).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    quantisers = {node.output[0]: node.input for node in graph.node if node.op_type in ("Quant", "IntQuant")}
    matrices, operations = [], 0
    for node in (node for node in graph.node if node.op_type == "Gemm"):
        weights, scales, _, bits = (constants[name] for name in quantisers[node.input[1]])
        matrices.append(np.rint(weights / scales).astype(np.int64))
        operations += np.count_nonzero(matrices[-1]) * int(bits) * int(constants[quantisers[node.input[0]][3]])
    return Cost(
        weights=[int(np.count_nonzero(matrix)) for matrix in matrices],
        neurons=[int(matrix.any(axis=1).sum()) for matrix in matrices],
        digits=sum(int(signed_digits(matrix).sum()) for matrix in matrices),
        bit_operations=int(operations),
    )


def is_quantised(path: Path) -> bool:
    return any(node.op_type in ("Quant", "IntQuant") for node in onnx.load(path).graph.node)


def stored_radius(path: Path) -> float:
    return float({entry.key: entry.value for entry in onnx.load(path).metadata_props}["radius"])


def embed(path: Path, event: Event) -> NDArray[np.float64]:
    """Each hit's point in output steps: from the golden model of a quantised file, or else from onnxruntime."""
    inputs = {"x": embedding_inputs.features(event)}
    if is_quantised(path):
        return trigforge.load(path).predict(inputs)["y"].astype(np.float64)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)[0].astype(np.float64)


def squared_lengths(points: NDArray[np.float64], event: Event) -> NDArray[np.float64]:
    """Of the event's true edges."""
    inner, outer = true_edges(event).edge_index
    return np.square(points[inner] - points[outer]).sum(axis=1)


def pairs_within(points: NDArray[np.float64], radius: float) -> int:
    # The margin keeps pairs of whole points at exactly the radius from being lost to its rounding.
    return len(cKDTree(points).query_pairs(radius + 1e-9, output_type="ndarray"))


def candidate_pairs(points: NDArray[np.float64], radius: float) -> int:
    """Pairs in the same or adjacent cells of a grid on the first three dimensions."""
    cells = (points[:, :3] // radius).astype(np.int64)
    cells -= cells.min(axis=0) - 1
    counts = np.zeros(cells.max(axis=0) + 2, np.int32)
    np.add.at(counts, tuple(cells.T), 1)
    around = sum(int(counts[tuple((cells + step).T)].sum()) for step in product((-1, 0, 1), repeat=3))
    return (around - len(points)) // 2


def purity(points: NDArray[np.float64], event: Event) -> float:
    """The true share of the pairs of covered hits, at the least radius that keeps `EFFICIENCY` of the true edges."""
    assert event.truth
    lengths = squared_lengths(points, event)
    reach = np.quantile(lengths, EFFICIENCY, method="inverted_cdf")
    return int((lengths <= reach).sum()) / pairs_within(points[event.truth.covered], np.sqrt(reach))


def table(paths: Iterable[Path], events: Sequence[Event]) -> str:
    """Markdown, with each figure a mean over `events`."""
    lines = [
        f"| Network | Radius | Edge efficiency | Pairs | Candidate pairs | Purity at {EFFICIENCY:.0%} |",
        "|---|---|---|---|---|---|",
    ]
    notes = []
    for path in paths:
        radius, rows = stored_radius(path), []
        for event in events:
            points = embed(path, event)
            kept = np.mean(squared_lengths(points, event) <= radius**2)
            counts = pairs_within(points, radius) / 1e6, candidate_pairs(points, radius) / 1e6
            rows.append([kept, *counts, purity(points, event), *points.std(axis=0)])
        kept, pairs, candidates, pure, *spreads = np.mean(rows, axis=0)
        lines.append(f"| `{path.stem}` | {radius:g} | {kept:.2%} | {pairs:.2f} M | {candidates:.1f} M | {pure:.2%} |")
        if is_quantised(path):
            notes.append(f"{path.stem}: {cost(path)}; deviations {', '.join(f'{each:.0f}' for each in spreads)}")
    return "\n".join([*lines, "", *notes])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.embedding.evaluation", description=__doc__)
    parser.add_argument("hits", nargs="+", type=Path, help="hits files, with their truth beside them")
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="a folder of networks; the package's by default")
    arguments = parser.parse_args()
    try:
        print(table(sorted(arguments.weights.glob("embedding-*.onnx")), [read_event(path) for path in arguments.hits]))
    except trigforge.RefusedError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
