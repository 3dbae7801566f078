"""Simulates events, trains the metric-learning networks on them, writes them as ONNX and measures the files."""

import argparse
from collections.abc import Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch

from training.embedding import evaluation
from training.embedding.batches import Tracks
from training.embedding.export import export_float, export_quantised, set_radius
from training.embedding.network import RADIUS_STEPS
from training.embedding.recipe import train
from trigforge.tracking.event import Event
from trigforge.tracking.fatras import simulate_events

PILEUP = 200
#: The first events set each network's radius, and are not trained on.
HELD_OUT = 2
MOST_PAIRS = 2_000_000


def widest_radius(path: Path, events: Sequence[Event]) -> int:
    """The largest whole radius at which the events have `MOST_PAIRS` on average, or fewer."""
    clouds = [evaluation.embed(path, event) for event in events]

    def too_wide(radius: int) -> bool:
        return bool(np.mean([evaluation.pairs_within(points, radius) for points in clouds]) > MOST_PAIRS)

    return next(radius for radius in count(RADIUS_STEPS // 2) if too_wide(radius + 1))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.embedding", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of training steps")
    parser.add_argument("--events", type=int, default=16, help="how many events to train on")
    parser.add_argument("--out", type=Path, default=evaluation.WEIGHTS, help="a folder; the package's by default")
    arguments = parser.parse_args()
    if arguments.seed < 0 or arguments.events < 1:
        parser.error("the seed must be 0 or more, and the events 1 or more")

    # More threads gain little on networks this small, and would change the order of the sums.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    events = simulate_events(count=HELD_OUT + arguments.events, pileup=PILEUP, seed=arguments.seed)
    held_out = list(islice(events, HELD_OUT))
    tracks = Tracks(list(events), np.random.default_rng(arguments.seed))
    paths = []
    for trained in train(tracks, arguments.seed, arguments.effort):
        for export, suffix in ((export_quantised, ""), (export_float, "-float")):
            paths.append(arguments.out / f"{trained.size.name}{suffix}.onnx")
            export(trained, paths[-1])
            set_radius(paths[-1], widest_radius(paths[-1], held_out))
    print(evaluation.table(paths, held_out))


if __name__ == "__main__":
    main()
