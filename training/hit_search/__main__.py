"""Trains the three networks of the hit search on simulated events, and writes them as QONNX."""

import argparse
from pathlib import Path

import numpy as np
import torch

from training.hit_search import recipe
from training.hit_search.cut import highest_cut
from training.hit_search.network import export
from training.hit_search.samples import found_candidates, true_steps
from trigforge.golden.tracking.hit_search import HitSearch, Rules
from trigforge.golden.tracking.track_networks import PathFinder
from trigforge.hit_search.detector import places
from trigforge.hit_search.networks import WEIGHTS, read_network
from trigforge.hit_search.search import SearchSettings, reach_of
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.hits import read_event

PILEUP = 200
#: The last events set the scorer's cut, and are not trained on.
HELD_OUT = 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.hit_search", description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help="hits files with truth; by default events are simulated")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--events", type=int, default=14, help="how many events to simulate")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of training steps")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="a folder; the package's by default")
    arguments = parser.parse_args()
    if arguments.seed < 0 or (len(arguments.files) or arguments.events) <= HELD_OUT:
        parser.error(f"the seed must be 0 or more, and the events more than {HELD_OUT}")
    events = [read_event(path) for path in arguments.files]
    if any(event.truth is None for event in events):
        parser.error("every hits file needs its truth and particles files beside it")
    events = events or list(simulate_events(count=arguments.events, pileup=PILEUP, seed=arguments.seed))
    events, held_out, out = events[:-HELD_OUT], events[-HELD_OUT:], arguments.out

    # More threads gain nothing on networks this small, and would change the order of the sums.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(arguments.seed)
    out.mkdir(parents=True, exist_ok=True)
    steps = true_steps(events, np.random.default_rng(arguments.seed))
    export(recipe.train_picker(steps, arguments.effort), out / "picker.onnx")
    export(recipe.train_predictor(steps, arguments.effort), out / "predictor.onnx")

    finder = PathFinder(read_network(out, "picker"), read_network(out, "predictor"), places())
    features, merit = found_candidates(events, HitSearch(finder, Rules(), reach_of(SearchSettings())))
    torch.manual_seed(arguments.seed)
    export(scorer := recipe.train_scorer(features, merit, arguments.effort), out / "scorer.onnx")
    # With the cut in its bias, a candidate is kept from a score of zero up.
    cut = highest_cut(out, held_out)
    scorer[-1].bias.data -= cut * scorer[-1].step
    export(scorer, out / "scorer.onnx")
    print(f"Trained on {len(steps.region):,} steps and {len(merit):,} candidates. Scores were lowered by {cut}.")


if __name__ == "__main__":
    main()
