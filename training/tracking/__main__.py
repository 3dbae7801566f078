"""Simulates events, trains the edge filter and the interaction network on them, and writes both as ONNX."""

import argparse
from pathlib import Path

import numpy as np
import torch

import trigforge
from training.tracking.export import export
from training.tracking.graphs import Graph, labelled
from training.tracking.recipe import filter_scores, train_filter, train_interaction
from trigforge.tracking.embedding_inputs import features
from trigforge.tracking.event import Event
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.tracking import PARTS, WEIGHTS, TrackingSettings

PILEUP, FILTER_STEPS, INTERACTION_STEPS = 200, 6000, 11_000


def radius_graphs(events: list[Event]) -> list[Graph]:
    embedding, radius = trigforge.load("embedding-unrolled"), trigforge.load("radius")

    def graph(event: Event) -> Graph:
        points = embedding.predict({"x": features(event)})["y"].astype(int)
        return labelled(event, radius.predict({"points": points, "radius": embedding.kernel.radius})["edge_index"])

    return list(map(graph, events))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.tracking", description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of training steps")
    parser.add_argument("--events", type=int, default=14, help="how many events to train on")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="a folder; the package's by default")
    arguments = parser.parse_args()
    if arguments.seed < 0 or arguments.events < 1 or arguments.effort <= 0:
        parser.error("the seed must be 0 or more, the events 1 or more and the effort above 0")

    # More threads gain little on networks this small, and would change the order of the sums.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(arguments.seed)
    arguments.out.mkdir(parents=True, exist_ok=True)
    rng, settings = np.random.default_rng(arguments.seed), TrackingSettings()
    graphs = radius_graphs(list(simulate_events(count=arguments.events, pileup=PILEUP, seed=arguments.seed)))
    filters = train_filter(graphs, rng, round(arguments.effort * FILTER_STEPS))
    graphs = [graph.only(filter_scores(filters[1], graph) > settings.filter_cut) for graph in graphs]
    networks = train_interaction(graphs, rng, round(arguments.effort * INTERACTION_STEPS), settings.steps)
    for suffix, edge_filter, network in zip(("-float", ""), filters, networks, strict=True):
        for name, mlp in {"filter": edge_filter, **{part: getattr(network, part) for part in PARTS}}.items():
            export(mlp, arguments.out / f"{name}{suffix}.onnx")


if __name__ == "__main__":
    main()
