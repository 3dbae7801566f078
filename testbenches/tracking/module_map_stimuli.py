"""Made-up tables and hits for the module map: the hard cases, and a strategy."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from trigforge.golden.formats import Ints
from trigforge.golden.tracking.module_map import REACH, REACH_BITS, SLOPE, Connections, separations
from trigforge.golden.tracking.polar import polar
from trigforge.hdl_gen.tracking.module_map_plan import ModuleMapPlan
from trigforge.testbenches.tracking.polar import extremes, scattered

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: A table, the hits' 3 x N codes, and their modules.
Case = tuple[Connections, Ints, Ints]
#: Loading more of a table than this would take most of a short run.
_MOST_MODULES = 1100


def _case(plan: ModuleMapPlan, modules: int, rows: ArrayLike, codes: Ints, module: ArrayLike) -> Case:
    """As much as the circuit holds. Each of `rows` is two modules, a slope and a reach."""
    modules, table = min(modules, plan.modules), np.asarray(rows, np.int64).reshape(-1, 4)
    table = table[(table[:, :2] < modules).all(axis=1) & (table[:, 0] != table[:, 1])]
    table = table[np.unique(np.sort(table[:, :2], axis=1), axis=0, return_index=True)[1][: plan.connections]]
    first, second, slope, reach = table[np.argsort(table[:, 0], kind="stable")].T
    module = np.resize(np.minimum(module, modules), codes.shape[1])[: plan.capacity]
    return Connections(modules, np.stack([first, second]), slope, reach), codes[:, : plan.capacity], module


def _tight(rng: np.random.Generator, codes: Ints, module: Ints, count: int) -> Ints:
    """Connections between the modules of random pairs of hits, whose cuts those pairs just pass or just fail."""
    ends = rng.integers(len(module), size=(2, count))
    span, bend, offset = separations(*(np.stack([*polar(x, y), z]) for x, y, z in codes[:, ends].swapaxes(0, 1)))
    cuts = np.stack([-(-bend // span), -(-offset // (span << REACH_BITS))]) - (rng.random((2, count)) < 0.15)
    return np.vstack([module[ends], cuts.clip(0, [[SLOPE.hi], [REACH.hi]])]).T


def _drawn(plan: ModuleMapPlan, seed: int, hits: int, modules: int, connections: int, clumps: int) -> Case:
    rng, modules = np.random.default_rng(seed), min(modules, plan.modules)
    centres, limits = scattered(rng, clumps), extremes()[:, [0, -1]]
    # On the x axis, a clump lies across phi's wrap.
    centres[1] *= rng.random(clumps) < 0.7
    codes = centres[:, rng.integers(clumps, size=hits)] + (
        rng.integers(-4096, 4097, (3, hits)) >> rng.integers(14, size=hits)
    )
    codes = codes.clip(limits[:, :1], limits[:, 1:])
    used = np.append(rng.integers(modules + 1, size=rng.integers(1, 12)), modules - 1)
    module = rng.choice(used, hits, p=rng.dirichlet(np.ones(len(used))))
    anywhere = np.where(
        rng.random((connections, 2)) < 0.7,
        rng.choice(used, (connections, 2)),
        rng.integers(modules, size=(connections, 2)),
    )
    cuts = rng.integers([SLOPE.hi + 1, REACH.hi + 1], size=(connections, 2)) >> rng.choice(
        [0, 0, 4, 11], (connections, 2)
    )
    tight = _tight(rng, codes, module, connections // 2) if hits else np.empty((0, 4), int)
    return _case(plan, modules, np.vstack([tight, np.hstack([anywhere, cuts])]), codes, module)


def corners(plan: ModuleMapPlan) -> dict[str, Case]:
    widest, same = (SLOPE.hi, REACH.hi), np.full((3, 5 * plan.lanes + 3), 1000)
    every = [(first, second, *widest) for first in range(24) for second in range(first)]
    last = min(plan.modules, _MOST_MODULES) - 1
    many = scattered(np.random.default_rng(0), 300)
    return {
        "no hits": _case(plan, 2, [0, 1, *widest], same[:, :0], [0]),
        "no connections": _case(plan, 2, [], same, [0, 1]),
        "all hits in one place, and cuts of zero": _case(plan, 2, [1, 0, 0, 0], same, [0, 1]),
        "all hits on one module": _case(plan, 3, every, same, [1]),
        "hits on no module": _case(plan, 2, every, same, [0, 2, 1]),
        "the first and the last module": _case(plan, last + 1, [last, 0, *widest], same, [0, last, 0]),
        "the axes and the ends of the formats": _case(plan, 4, every, extremes(), [0, 1, 2, 3]),
        "every module connected with every other": _case(plan, 24, every, many, np.arange(24)),
        "pairs on their cuts": _drawn(plan, 1, 150, 60, 60, 2),
    }


def events(plan: ModuleMapPlan) -> SearchStrategy[Case]:
    from hypothesis import strategies as st

    return st.builds(
        _drawn,
        st.just(plan),
        st.integers(0, 2**32 - 1),
        st.integers(0, min(plan.capacity, 120)),
        st.integers(1, min(plan.modules, _MOST_MODULES)),
        st.integers(0, 60),
        st.integers(1, 3),
    )
