"""Hypothesis strategies for users' own tests. `trigforge fuzz` draws from the same ones."""

import random

from hypothesis import strategies as st

from trigforge.designs import Design
from trigforge.fuzz.trials import Item, Trial
from trigforge.kernel import Arrays
from trigforge.testbenches.nn.strategies import arrays, formats, networks

__all__ = ["arrays", "formats", "inputs", "networks", "trials"]

_SHARES = (0.0, 0.1, 0.5, 0.9)
_PAUSES = (0, 0, 0, 1, 2, 5, 13, 40, 150, 600)
_CUTS = (None,) * 16 + (1.0, 0.8, 0.5, 0.1)


def inputs(design: Design) -> st.SearchStrategy[Arrays]:
    """Valid inputs for `simulate` and `Design.predict`, with extreme values far more often than chance gives them."""
    return design.body.stimuli()


def trials(design: Design, most_items: int = 3) -> st.SearchStrategy[Trial]:
    """Several inputs in one run for `simulate`: back to back or apart, with stalls, overloads and resets."""
    kernel = design.kernel
    corners = list(kernel.corners().values())
    rare: list[Arrays | None] = [*corners, *([None] * (1 + len(corners) // 2) if kernel.overload() else [])]

    # Each draw costs Hypothesis as long as a hundred cycles take, so one seed arranges the inputs.
    def arranged(drawn: tuple[list[Arrays], int]) -> Trial:
        given, seed = drawn
        rng = random.Random(seed)
        items = [
            Item(
                rng.choice(rare) if rare and rng.random() < 0.1 else each,
                rng.random() < 0.5,
                rng.choice(_PAUSES),
                rng.choice(_CUTS),
            )
            for each in given
        ]
        # What a reset leaves behind shows only in what comes after it. The same again also follows with no pause.
        if items[-1].cut is not None or rng.random() < 0.1:
            items.append(Item(items[0].inputs, joined=True))
        gaps, stall = rng.choices(_SHARES, k=2) if rng.random() < 0.6 else (0.0, 0.0)
        return Trial(tuple(items), gaps, stall, seed)

    return st.tuples(st.lists(kernel.stimuli(), min_size=1, max_size=most_items), st.integers(0, 2**24)).map(arranged)
