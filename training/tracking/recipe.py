"""How the two networks are trained: in float, and then for a short while quantised."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from training.tracking.graphs import EITHER, FALSE, TRUE, Graph, Wedges, mirrored
from training.tracking.layers import Mlp
from training.tracking.networks import InteractionNetwork, edge_filter, ends
from training.tracking.optimiser import Soap

#: The share of the steps that are quantised, and how much more a true edge counts than a false one.
QUANTISED, TRUE_WEIGHT = 0.1, 2.0


def descend(network: nn.Module, loss: Callable[[float], Tensor], steps: int, rate: float) -> None:
    """`loss` takes the share of the steps that are done. The rate rises, holds, and falls to nothing."""
    optimiser, losses = Soap(network), []
    for step in range(steps):
        (value := loss(step / steps)).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step(rate * min((step + 1) / 30, 1, 1.6 * (1 - step / steps)))
        losses.append(value.item())
        if len(losses) == max(steps // 10, 1):
            print(f"step {step + 1} of {steps}: loss {np.mean(losses):.4f}", flush=True)
            losses = []


def quantised[Network: nn.Module](real: Network, loss: Callable[[Network], Tensor], steps: int, rate: float) -> Network:
    network = copy.deepcopy(real)
    for module in network.modules():
        if isinstance(module, Mlp):
            module.quantise()
    descend(network, lambda done: loss(network), max(round(QUANTISED * steps), 1), rate)
    return network


def train_filter(graphs: Sequence[Graph], rng: np.random.Generator, steps: int) -> tuple[Mlp, Mlp]:
    """In float and quantised. Half of each batch is true."""
    pools = []
    for label, share in ((TRUE, 1), (FALSE, 0.2)):
        parts = (graph.only((graph.label == label) & (rng.random(len(graph.label)) < share)) for graph in graphs)
        pools.append(np.concatenate([np.hstack(part.x[part.edges[::-1]]) for part in parts]))
    wanted = torch.tensor([1.0, 0.0]).repeat_interleave(half := 1024)

    def loss(network: Mlp) -> Tensor:
        rows = np.concatenate([pool.take(rng.integers(len(pool), size=half), axis=0) for pool in pools])
        logits = network(torch.from_numpy(mirrored(rows, rng, len(rows))))
        return nn.functional.binary_cross_entropy_with_logits(logits, wanted)

    real = edge_filter()
    descend(real, lambda done: loss(real), steps, 0.01)
    return real, quantised(real, loss, steps, 0.002)


@torch.no_grad()
def filter_scores(network: Mlp, graph: Graph) -> np.ndarray:
    x, edges = torch.from_numpy(graph.x), torch.from_numpy(graph.edges)
    return torch.cat([network(ends(x, part)) for part in edges.split(1 << 13, 1)]).sigmoid().numpy()


def interaction_loss(network: InteractionNetwork, graph: Graph, passes: int) -> Tensor:
    """Teaching the middle pass too gives the early ones a short way to the loss."""
    label = torch.from_numpy(graph.label)
    weight = (label != EITHER) * (1 + (TRUE_WEIGHT - 1) * (label == TRUE))
    logits = network(torch.from_numpy(graph.x), torch.from_numpy(graph.edges), passes, (passes // 2,))
    middle, last = (
        nn.functional.binary_cross_entropy_with_logits(each, (label == TRUE).float(), weight) for each in logits
    )
    return last + 0.2 * middle


def train_interaction(
    graphs: Sequence[Graph], rng: np.random.Generator, steps: int, passes: int
) -> tuple[InteractionNetwork, InteractionNetwork]:
    """In float and quantised. The first steps are cheap ones, with narrow wedges and few passes."""
    wedges, real = Wedges(graphs, rng), InteractionNetwork()

    def loss(network: InteractionNetwork, done: float = 1) -> Tensor:
        return interaction_loss(network, wedges.draw(0.006 + 0.01 * done), min(3 + int(3 * passes * done), passes))

    descend(real, lambda done: loss(real, done), steps, 0.004)
    return real, quantised(real, loss, steps, 0.0005)
