"""Trains the three MLPs in floats and then quantised, writes them as QONNX, and measures the files on other events."""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import trigforge
from training.interaction.files import Grid, write_mlp
from training.interaction.graphs import auc, back_to_back, labelled_graph
from trigforge.tracking.fatras import simulate_events
from trigforge.tracking.interaction import WEIGHTS

SHAPES = {"edge_model": (10, 8, 8, 4), "node_model": (7, 8, 8, 3), "classifier": (10, 8, 8, 1)}
VALUES, HIDDEN, LOGIT, WEIGHT_BITS = Grid(1 / 32, 8), Grid(1 / 16, 7, signed=False), Grid(1 / 16, 8), 4
TRAINING_EVENTS, TEST_EVENTS, PILEUP = 24, 6, 200
#: The steps of each phase, with the learning rate that it starts from.
PHASES = {False: (2500, 1e-2), True: (2500, 3e-3)}


def _rounded(values: Tensor, step: float) -> Tensor:
    """The gradient passes straight through."""
    return values + ((values / step).round() * step - values).detach()


def _on(grid: Grid, values: Tensor) -> Tensor:
    span = grid.step * 2 ** (grid.bits - grid.signed)
    return _rounded(values.clamp(-span * grid.signed, span - grid.step), grid.step)


class Mlp(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(shape))
        self.grids = [VALUES, *[HIDDEN] * (len(shape) - 2), VALUES if shape[-1] > 1 else LOGIT]
        #: Of each layer's weights, once they are quantised.
        self.steps: list[float] = []

    def quantise(self) -> None:
        reaches = (float(layer.weight.detach().abs().max()) for layer in self.layers)
        self.steps = [2.0 ** round(np.log2(reach / 2 ** (WEIGHT_BITS - 1))) for reach in reaches]

    def parameters_in_use(self) -> list[tuple[Tensor, Tensor]]:
        if not self.steps:
            return [(layer.weight, layer.bias) for layer in self.layers]
        return [
            (_on(Grid(step, WEIGHT_BITS), layer.weight), _rounded(layer.bias, step * grid.step))
            for layer, step, grid in zip(self.layers, self.steps, self.grids, strict=False)
        ]

    def forward(self, *parts: Tensor) -> Tensor:
        """The grids hold in both phases, and their ends are the ReLUs."""
        values = _on(self.grids[0], torch.cat(parts, dim=1))
        for parameters, grid in zip(self.parameters_in_use(), self.grids[1:], strict=True):
            values = _on(grid, nn.functional.linear(values, *parameters))
        return values


def logits(mlps: nn.ModuleDict, graph: dict[str, Tensor]) -> Tensor:
    x, (s, r) = graph["x"], graph["edge_index"]
    e = mlps["edge_model"](x[r], x[s], graph["edge_attr"])
    h = mlps["node_model"](x, e.new_zeros(len(x), e.shape[1]).index_add(0, r, e))
    return mlps["classifier"](h[r], h[s], e)[:, 0]


def train(graphs: list[dict[str, Tensor]]) -> nn.ModuleDict:
    mlps = nn.ModuleDict({role: Mlp(shape) for role, shape in SHAPES.items()})
    for quantised, (steps, rate) in PHASES.items():
        for mlp in mlps.values() if quantised else ():
            mlp.quantise()
        optimiser = torch.optim.Adam(mlps.parameters(), rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for step in range(steps):
            graph = graphs[step % len(graphs)]
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits(mlps, graph), graph["y"].float()).backward()
            optimiser.step()
            schedule.step()
    return mlps


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.interaction", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="the folder to write to; the package's by default")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)
    events = simulate_events(count=TRAINING_EVENTS + TEST_EVENTS, pileup=PILEUP, seed=arguments.seed)
    graphs = list(map(labelled_graph, events))
    mlps = train([{name: torch.tensor(array) for name, array in graph.items()} for graph in graphs[:TRAINING_EVENTS]])

    arguments.out.mkdir(parents=True, exist_ok=True)
    files = {}
    for role, mlp in mlps.items():
        layers = [(weights.detach().numpy(), bias.detach().numpy()) for weights, bias in mlp.parameters_in_use()]
        files[role] = str(write_mlp(arguments.out / f"interaction-{role.replace('_', '-')}.onnx", layers, mlp.grids))
    test = back_to_back(graphs[TRAINING_EVENTS:])
    scores = trigforge.load("interaction", capacity=1 << 16, edge_capacity=1 << 16, **files).predict(test)["scores"]
    print(f"Test graphs have {test['n_nodes'].mean():.0f} nodes and {test['n_edges'].mean():.0f} edges on average.")
    print(f"{test['y'].mean():.1%} of the edges are true. The golden model's AUC is {auc(scores, test['y']):.4f}.")


if __name__ == "__main__":
    main()
