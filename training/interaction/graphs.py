"""Labelled graphs of the pixel hits of stiff particles, and the area under the ROC curve."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from trigforge.tracking.edge_truth import true_edges
from trigforge.tracking.event import Event

PIXEL_VOLUMES, MIN_PT = (7, 8, 9), 2.0
#: An edge turns by at most this many radians in a mm of radius, and points to within this many mm of the origin.
MOST_SLOPE, MOST_Z0 = 6e-4, 1500.0
#: What r, phi and z are divided by, and then the differences in r, phi, z and eta.
NODE_SCALES, EDGE_SCALES = (100.0, np.pi, 500.0), (50.0, 0.02, 100.0, 0.1)


def labelled_graph(event: Event) -> dict[str, NDArray]:
    """Hits are joined, outwards, if they pass the cuts and lie on two layers that some true edge of the event joins."""
    assert event.volume_id is not None and event.layer_id is not None
    truth, pixel = true_edges(event, MIN_PT), np.isin(event.volume_id, PIXEL_VOLUMES)
    layer = 100 * event.volume_id + event.layer_id
    inner, outer = truth.edge_index[:, pixel[truth.edge_index].all(axis=0)]
    hits, links = np.union1d(inner, outer), (1000 * layer[inner] + layer[outer])[layer[inner] != layer[outer]]
    ends = np.array(np.nonzero(np.isin(1000 * layer[hits, None] + layer[hits], links)))
    s, r = hits[ends]
    dr, dphi, dz, deta = (values[r] - values[s] for values in (event.r, event.phi, event.z, event.eta))
    dphi = (dphi + np.pi) % (2 * np.pi) - np.pi
    kept = (np.abs(dphi) < MOST_SLOPE * dr) & (np.abs(event.z[s] * dr - event.r[s] * dz) < MOST_Z0 * dr)
    return {
        "x": (np.stack([event.r, event.phi, event.z], axis=1)[hits] / NODE_SCALES).astype(np.float32),
        "edge_index": ends[:, kept],
        "edge_attr": (np.stack([dr, dphi, dz, deta], axis=1)[kept] / EDGE_SCALES).astype(np.float32),
        "y": (event.truth.particle_id[s] == event.truth.particle_id[r])[kept],
    }


def back_to_back(graphs: list[dict[str, NDArray]]) -> dict[str, NDArray]:
    """The graphs as one input of the design `interaction`, with their labels."""
    joined = {name: np.concatenate([graph[name] for graph in graphs]) for name in ("x", "edge_attr", "y")}
    counts = {
        key: np.array([len(graph[name]) for graph in graphs]) for key, name in (("n_nodes", "x"), ("n_edges", "y"))
    }
    return joined | counts | {"edge_index": np.concatenate([graph["edge_index"] for graph in graphs], axis=1)}


def auc(scores: NDArray, labels: NDArray) -> float:
    """The chance that a true edge scores above a false one. A tie counts a half."""
    true = labels.astype(bool)
    return float((rankdata(scores)[true].mean() - (true.sum() + 1) / 2) / (~true).sum())
