"""`python -m training.tracking.evaluation HITS ...` finds tracks with the golden models and with the float networks."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from scipy.spatial import cKDTree
from scipy.special import expit

import trigforge
from trigforge.chain import Stages
from trigforge.kernel import Arrays
from trigforge.tracking.event import rows_of
from trigforge.tracking.event_arrays import as_event, read_event_arrays
from trigforge.tracking.track_truth import match_tracks, rates
from trigforge.tracking.tracking import PARTS, WEIGHTS, Tracking


def _network(path: Path) -> Callable[..., np.ndarray]:
    session = onnxruntime.InferenceSession(path)

    def apply(*parts: np.ndarray) -> np.ndarray:
        x = np.hstack(parts).astype(np.float32)
        return np.concatenate([session.run(None, {"x": rows})[0] for rows in np.array_split(x, len(x) // 8192 + 1)])

    return apply


class InFloat(Stages):
    """The networks as they were before quantisation, by onnxruntime, and scipy's radius search."""

    def __init__(self, chain: Tracking) -> None:
        super().__init__(chain)
        self.steps, embedding = chain.settings.steps, WEIGHTS / "embedding-15k-float.onnx"
        self.networks = {name: _network(chain.weights / f"{name}-float.onnx") for name in ("filter", *PARTS)}
        self.networks["embedding"] = _network(embedding)
        self.radius = float({each.key: each.value for each in onnx.load(embedding).metadata_props}["radius"])
        self.points = np.empty(0)

    def outputs(self, stage: str, inputs: Arrays) -> Arrays:
        match stage:
            case "embedding":
                self.points = self.networks[stage](inputs["x"])
                return {"y": self.points}
            case "radius":
                return {"edge_index": cKDTree(self.points).query_pairs(self.radius, output_type="ndarray").T}
            case "filter":
                edges = np.sort(inputs["edge_index"], axis=0)
                scores = expit(self.networks[stage](*inputs["x"][edges[::-1]])[:, 0])
                return {"edge_index": edges[:, scores > inputs["cut"]]}
            case "interaction":
                return {"scores": self._interaction(inputs["x"], inputs["edge_index"][::-1])}
        return super().outputs(stage, inputs)

    def _interaction(self, x: np.ndarray, ends: np.ndarray) -> np.ndarray:
        mlp = self.networks
        h, e = mlp["node_encoder"](x), mlp["edge_encoder"](*x[ends])
        for _ in range(self.steps):
            e = mlp["edge_model"](*h[ends], e)
            greatest = np.zeros((2, len(h), e.shape[1]), np.float32)
            for each, at in zip(greatest, ends, strict=True):
                np.maximum.at(each, at, e)
            h = mlp["node_model"](h, *greatest)
        return expit(mlp["classifier"](*h[ends], e)[:, 0])


def counts(chain: Tracking, inputs: Arrays, *, in_float: bool = False) -> dict[str, int]:
    event, outputs = as_event(inputs), chain.flow(inputs, (InFloat if in_float else Stages)(chain))
    return match_tracks(event, rows_of(outputs["hit_id"], event.hit_id), outputs["track_id"]).counts


def table(events: Sequence[Arrays], **settings: object) -> str:
    chain, lines = trigforge.load("tracking", **settings).body, []
    for name, in_float in (("hardware", False), ("float", True)):
        figures = rates(*(counts(chain, inputs, in_float=in_float) for inputs in events))
        lines.append(f"{name}: " + ", ".join(f"{key} {value or 0:.2%}" for key, value in figures.items()))
    return "\n".join(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m training.tracking.evaluation", description=__doc__)
    parser.add_argument("hits", type=Path, nargs="+", help="hits files, with truth beside them")
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="a folder; the package's by default")
    arguments = parser.parse_args()
    print(table([read_event_arrays(path) for path in arguments.hits], weights=str(arguments.weights)))
