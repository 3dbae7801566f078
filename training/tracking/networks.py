"""The edge filter and the interaction network, as the kernels of those names compute them."""

import torch
from torch import Tensor, nn

from training.tracking.layers import PAIR, PLACE, Mlp

#: Of 7 bits each. A node's state fills two UltraRAM words, and so does an edge's with its two ends.
NODE, EDGE = 20, 15


def ends(values: Tensor, edges: Tensor) -> Tensor:
    """The outer node's values and then the inner node's."""
    return torch.cat([values.index_select(0, edges[1]), values.index_select(0, edges[0])], 1)


def edge_filter() -> Mlp:
    return Mlp((len(PAIR), 32, 24, 16, 1), PAIR)


class _Greatest(torch.autograd.Function):
    """The greatest message at each node. Each one that equals it gets the whole gradient, which is far faster."""

    @staticmethod
    def forward(context, messages: Tensor, at: Tensor, nodes: int) -> Tensor:
        places = at[:, None].expand_as(messages)
        greatest = messages.new_zeros(nodes, messages.shape[1]).scatter_reduce_(0, places, messages, "amax")
        context.save_for_backward(messages, greatest, at)
        return greatest

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[Tensor, None, None]:
        messages, greatest, at = context.saved_tensors
        return gradient.index_select(0, at).mul_(greatest.index_select(0, at).eq_(messages)), None, None


class InteractionNetwork(nn.Module):
    """The attributes are named after the settings of `interaction`."""

    def __init__(self) -> None:
        super().__init__()
        self.node_encoder = Mlp((len(PLACE), 12, NODE), PLACE)
        self.edge_encoder = Mlp((len(PAIR), 32, 32, EDGE), PAIR)
        self.edge_model = Mlp((2 * NODE + EDGE, 40, EDGE), carried=slice(2 * NODE, None))
        self.node_model = Mlp((NODE + 2 * EDGE, 32, NODE), carried=slice(NODE))
        self.classifier = Mlp((2 * NODE + EDGE, 16, 1))

    def forward(self, x: Tensor, edges: Tensor, steps: int, taught: tuple[int, ...] = ()) -> list[Tensor]:
        """The logits after each of the steps in `taught`, and after the last."""
        h, e, logits = self.node_encoder(x), self.edge_encoder(ends(x, edges)), []

        def gathered() -> Tensor:
            return torch.cat([h.index_select(0, edges[1]), h.index_select(0, edges[0]), e], 1)

        joined = gathered()
        for step in range(1, steps + 1):
            e = self.edge_model(joined)
            h = self.node_model(torch.cat([h, *(_Greatest.apply(e, edges[end], len(h)) for end in (1, 0))], 1))
            joined = gathered()
            if step in taught or step == steps:
                logits.append(self.classifier(joined))
        return logits
