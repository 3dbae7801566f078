"""The parts of the training recipe that have an exact answer."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
pytest.importorskip("brevitas", reason="Brevitas is not installed")

from training.embedding import pruning  # noqa: E402
from training.embedding.batches import Tracks  # noqa: E402
from training.embedding.quantised import Grid  # noqa: E402
from training.embedding.surgeon import Surgeon  # noqa: E402
from trigforge.tracking.edge_truth import true_edges  # noqa: E402
from trigforge.tracking.embedding_inputs import features  # noqa: E402
from trigforge.tracking.hits import SAMPLE_EVENT, read_event  # noqa: E402


def observed(inputs, outputs):
    """A layer that has seen correlated inputs, which are large enough for the damping not to matter."""
    torch.manual_seed(inputs)
    x = 10 * torch.randn(500, inputs) @ (torch.eye(inputs) + 0.3) + 2
    surgeon = Surgeon(torch.nn.Linear(inputs, outputs))
    surgeon.observe(x)
    surgeon.sensitivity += torch.rand(outputs)
    return surgeon, x


def test_pruning_leaves_the_least_squares_fit():
    (surgeon, x), (other, _) = observed(9, 5), observed(4, 7)
    before = surgeon.layer(x).detach().numpy()
    pruning.prune([surgeon, other], 41)
    assert sum(int(each.layer.weight.count_nonzero()) for each in (surgeon, other)) == 41
    inputs = np.hstack([x.numpy(), np.ones((len(x), 1))])
    for weights, free, sums in zip(surgeon.weights().numpy(), surgeon.free.numpy(), before.T, strict=True):
        assert weights[free] == pytest.approx(np.linalg.lstsq(inputs[:, free], sums)[0], abs=2e-3)


def test_rounding_puts_every_weight_on_its_grid():
    surgeon, _ = observed(9, 5)
    pruning.limit_fan_in([surgeon], 6)
    grid = Grid(surgeon, 4, 0.5, zero=False)
    grid.round(0.5)
    assert pruning.free_weights([surgeon]) == 15
    grid.round(1)
    codes = surgeon.layer.weight.detach() / grid.scales[:, None]
    assert set(codes.flatten().tolist()) <= set(range(-8, 8)) and codes.count_nonzero() == 30


def test_a_batch_holds_true_edges_turned_and_mirrored():
    event = read_event(SAMPLE_EVENT)
    batch = Tracks([event], np.random.default_rng(0)).draw(300)

    def invariants(inner, outer):
        return np.column_stack(
            [inner[:, 0], outer[:, 0], inner[:, 2] * outer[:, 2], np.cos(np.pi * (inner - outer)[:, 1])]
        )

    x, joined = batch.x.numpy(), batch.track.diff().numpy() == 0
    drawn, true = invariants(x[:-1][joined], x[1:][joined]), invariants(*features(event)[true_edges(event).edge_index])
    gaps = abs(drawn[:, None] - true).max(axis=2)
    assert gaps.min(axis=0).max() < 1e-6 and gaps.min(axis=1).max() < 1e-6
