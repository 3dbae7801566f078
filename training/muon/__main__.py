"""Trains the muon networks and writes them as ONNX, or tunes their baselines and prints the constants."""

import argparse
import time
from pathlib import Path

import onnx

from training.muon.tuning import tune_centroid, tune_hough
from trigforge.muon.designs import WEIGHTS
from trigforge.muon.strips import ROAD, SECTOR, simulate

NAMES = ("cluster", "lstm", "cnn", "baselines")
TUNING_SEED = 500_000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.muon", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of training steps")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="the folder to write to; the package's by default")
    arguments = parser.parse_args()
    if arguments.seed < 0:
        parser.error("the seed must be 0 or more")

    start = time.process_time()
    if arguments.name == "baselines":
        sectors = simulate(SECTOR, 40, TUNING_SEED + arguments.seed)
        print("CENTROID =", tune_centroid(sectors))
        print("SECTOR_HOUGH =", tune_hough(sectors, SECTOR))
        print("ROAD_HOUGH =", tune_hough(simulate(ROAD, 4000, TUNING_SEED + arguments.seed), ROAD))
    else:
        import torch

        from training.muon.recipes import RECIPES, train

        # More threads would change the order of the sums.
        torch.set_num_threads(1)
        arguments.out.mkdir(parents=True, exist_ok=True)
        network = train(RECIPES[arguments.name], arguments.seed, arguments.effort)
        onnx.save(network.model(), arguments.out / f"{arguments.name}.onnx")
    print(f"{time.process_time() - start:.0f} s of CPU")


if __name__ == "__main__":
    main()
