"""The interaction network's circuit in each of its forms."""

import numpy as np
import pytest

import trigforge
from trigforge.fuzz.trials import Item, Trial
from trigforge.golden.tracking.interaction_events import Events

SIZES = {"random_width": 3, "capacity": 37, "edge_capacity": 150, "score_bits": 5, "clock_mhz": 300}
FORMS = {
    "a mean both ways": {"aggregation": "mean", "directions": "both", "steps": 3, "lanes": 2},
    "folded, with encoders": {"edge_input": "edge_attr", "steps": 2, "ii": 5},
    "a maximum in deep stores": {"aggregation": "max", "edge_input": "ends", "capacity": 70_000},
}


@pytest.mark.parametrize("settings", FORMS.values(), ids=FORMS)
def test_corners_overloads_and_resets_in_one_run(settings):
    design = trigforge.load("interaction", **SIZES | settings)
    kernel = design.kernel
    event = kernel.workload(0)
    corners = [Item(arrays, joined=True) for arrays in kernel.corners().values()]
    items = Item(event, cut=0.7), *corners, Item(None, joined=True), Item(event, joined=True)
    for share in (0, 0.4):
        assert trigforge.simulate(design, Trial(items, gaps=share, stall=share)).failures == []

    result = trigforge.simulate(design, kernel.arrays(Events.of([kernel.maker.random(30, 99, seed=0)])))
    assert result.passed and len(np.unique(result.outputs["scores"])) > 3
    assert 0 <= kernel.plan.cycles(30, 99) - result.cycles <= 6 * (kernel.plan.ii - 1)
