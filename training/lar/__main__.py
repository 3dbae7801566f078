"""Trains the calorimeter networks, writes them as ONNX and measures the files."""

import argparse
import time
from pathlib import Path

import torch

from training.lar.evaluation import WEIGHTS, table
from training.lar.export import export
from training.lar.recipes import RECIPES, train
from trigforge.lar.pulses import Conditions


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.lar", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(RECIPES)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of training steps")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="the folder to write to; the package's by default")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in RECIPES]:
        parser.error(f"no recipe for {', '.join(unknown)}; choose from {', '.join(RECIPES)}")
    if arguments.seed < 0:
        parser.error("the seed must be 0 or more")

    # More threads gain nothing on networks this small, and would change the order of the sums.
    torch.set_num_threads(1)
    arguments.out.mkdir(parents=True, exist_ok=True)
    paths = {name: arguments.out / f"{name}.onnx" for name in arguments.names or RECIPES}
    for name, path in paths.items():
        start = time.process_time()
        export(train(RECIPES[name], arguments.seed, arguments.effort), RECIPES[name], path)
        print(f"{name}: {time.process_time() - start:.0f} s of CPU", flush=True)
    print(table(paths.values(), Conditions()))


if __name__ == "__main__":
    main()
