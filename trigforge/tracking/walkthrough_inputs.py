"""Checks the arrays of a walkthrough's input, and turns them into the events that the kernel is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.arrays import numbers
from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.tracking.track_lists import TrackList
from trigforge.golden.tracking.walkthrough import (
    FEWEST_HITS,
    MAX_CAPACITY,
    MAX_EDGES,
    MAX_LONGEST,
    THRESHOLDS,
    LabelledGraph,
    Rules,
    WalkthroughSpec,
)
from trigforge.kernel import Arrays
from trigforge.tracking.components_inputs import advice, encode_scores, read_events, whole_numbers

DEFAULTS = {**THRESHOLDS, "min_hits": FEWEST_HITS}


@dataclass(frozen=True)
class Walks:
    """The events of one input, with what the golden model makes of them."""

    rules: Rules
    graphs: list[LabelledGraph]
    found: list[TrackList]
    #: For each event, the input's index of each of the circuit's nodes, or None if the two are the same.
    orders: list[Ints] | None
    #: Whether the input was a list of events, so that the outputs say which event each row is of.
    listed: bool
    notes: list[str]

    def outputs(self, found: Sequence[TrackList]) -> dict[str, Ints]:
        nodes = [one.node if self.orders is None else self.orders[index][one.node] for index, one in enumerate(found)]
        arrays = {"node": np.concatenate(nodes), "track": np.concatenate([one.track for one in found])}
        if self.listed:
            arrays["event"] = np.repeat(np.arange(len(found)), [len(one) for one in nodes])
        return arrays


def one_number(arrays: Arrays, name: str, chosen: float | None, default: float) -> float:
    """A run-time setting: as `chosen` with `--set`, or else as the input has it, or else the default."""
    if chosen is not None or name not in arrays:
        return default if chosen is None else chosen
    if (value := numbers(arrays, name)).size != 1:
        raise RefusedError(f"{name} must be one number, not an array of shape {value.shape}.")
    return value.item()


def read_walks(spec: WalkthroughSpec, arrays: Arrays, chosen: Mapping[str, float | None]) -> Walks:
    values = {name: one_number(arrays, name, chosen[name], default) for name, default in DEFAULTS.items()}
    rules = _rules(spec, values)
    if "n_nodes" in arrays and (most := numbers(arrays, "n_nodes").max(initial=0)) > MAX_CAPACITY:
        raise RefusedError(f"n_nodes is {most:,}, and no design has a capacity of more than {MAX_CAPACITY:,} nodes.")
    graphs = [spec.labelled(graph) for graph in read_events(spec.components, arrays, values["cut"]).graphs]
    notes = []
    if "labels" in arrays:
        _check_labels(_per_node(whole_numbers(arrays, "labels"), "labels", graphs), graphs, values["cut"])
    else:
        notes.append("The input has no labels, so the golden model of `components` made them. That takes no cycles.")
    orders = None
    if "distance" in arrays:
        orders = [np.argsort(one, kind="stable") for one in _per_node(numbers(arrays, "distance"), "distance", graphs)]
        graphs = [_renumbered(graph, order) for graph, order in zip(graphs, orders, strict=True)]
    found = [_tracks(spec, graph, rules) for graph in graphs]
    return Walks(rules, graphs, found, orders, "n_edges" in arrays, notes)


def _rules(spec: WalkthroughSpec, values: Mapping[str, float]) -> Rules:
    codes = {name: int(encode_scores(spec.components, np.array(values[name]), name)) for name in THRESHOLDS}
    if values["branch"] < values["follow"]:
        raise RefusedError(f"branch is {values['branch']:g}, and must not be below follow, {values['follow']:g}.")
    if values["min_hits"] % 1 or not FEWEST_HITS <= values["min_hits"] <= spec.longest:
        raise RefusedError(
            f"min_hits must be a whole number from {FEWEST_HITS} to {spec.longest:,}, not {values['min_hits']}."
        )
    return Rules(**codes, min_hits=int(values["min_hits"]))


def _per_node(array: NDArray[Any], name: str, graphs: Sequence[LabelledGraph]) -> list[NDArray[Any]]:
    ends = np.cumsum([graph.nodes for graph in graphs])
    if array.shape != (ends[-1],):
        raise RefusedError(f"{name} must have one value for each of {ends[-1]:,} nodes, not the shape {array.shape}.")
    return np.split(array, ends[:-1])


def _check_labels(given: Sequence[Ints], graphs: Sequence[LabelledGraph], cut: float) -> None:
    """Labels from another cut would silently give other tracks."""
    start = 0
    for labels, graph in zip(given, graphs, strict=True):
        if (wrong := labels != graph.labels).any():
            node = int(wrong.argmax())
            raise RefusedError(
                f"labels[{start + node}] is {labels[node]}, but at a cut of {cut:g} the smallest node of that "
                f"component is {graph.labels[node]}. Run `components` with the same cut and score_bits."
            )
        start += graph.nodes


def _renumbered(graph: LabelledGraph, order: Ints) -> LabelledGraph:
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return LabelledGraph(place[graph.edge_index], graph.scores, graph.labels[order])


def _tracks(spec: WalkthroughSpec, graph: LabelledGraph, rules: Rules) -> TrackList:
    found = spec.tracks(graph, rules)
    if not found.status:
        return found
    if (kept := len(graph.kept_edges(rules.cut)[0])) > spec.edge_capacity:
        raise RefusedError(
            f"{kept:,} edges are above the cut, over this design's edge_capacity of {spec.edge_capacity:,}. "
            + advice("edge_capacity", kept, MAX_EDGES)
        )
    raise RefusedError(
        f"A path has more hits than this design's limit of {spec.longest:,}. `longest` can be up to {MAX_LONGEST:,}."
    )
