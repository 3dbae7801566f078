"""Learns a module map from hits files with truth beside them, or else from events that it simulates."""

import argparse
from pathlib import Path

import numpy as np

from training.module_map.recipe import learn
from training.module_map.survey import survey
from trigforge.golden.errors import RefusedError
from trigforge.tracking.edge_truth import TARGET_PT
from trigforge.tracking.fatras import MAX_PILEUP, simulate_events
from trigforge.tracking.hits import read_event


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.module_map", description=__doc__)
    parser.add_argument("hits", type=Path, nargs="*", help="TrackML or ACTS hits files")
    parser.add_argument("--out", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--efficiency", type=float, default=0.995, help="the share of held-out true edges to keep")
    parser.add_argument("--min-pt", type=float, default=TARGET_PT, help="of the particles whose edges count, in GeV")
    parser.add_argument("--events", type=int, default=160, help="how many to simulate if no file is named")
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    if not (0 < given.efficiency <= 1 and given.min_pt >= 0 and given.seed >= 0):
        parser.error("the efficiency must be above 0 and at most 1, and the least pT and the seed 0 or more")
    if given.out.suffix != ".npz" or not given.out.parent.is_dir() or given.out.exists():
        parser.error(f"{given.out} must be a new .npz file in a folder that exists")
    try:
        if given.hits:
            events = map(read_event, given.hits)
        else:
            events = simulate_events(count=given.events, pileup=MAX_PILEUP, seed=given.seed, min_pt=given.min_pt)
        found = survey(events, given.min_pt)
        learnt = learn(found, given.efficiency, np.random.default_rng(given.seed))
        np.savez_compressed(given.out, **learnt.table.arrays)
    except (RefusedError, OSError) as error:
        parser.exit(2, f"{error}\n")
    connections = learnt.table.connections
    print(
        f"{connections.modules:,} modules in {learnt.rings:,} rings, and {len(connections):,} connections in "
        f"{learnt.classes:,} classes, from {found.edges.shape[1]:,} true edges. "
        f"The table keeps {learnt.efficiency:.2%} of the {found.held_out.sum():,} that were held out."
    )


if __name__ == "__main__":
    main()
