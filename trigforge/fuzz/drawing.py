"""Hypothesis as a source of examples outside a test. The same seed gives the same ones."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

#: After its first ten examples Hypothesis mostly makes near copies, at twice the cost. So it starts again this soon.
BATCH = 10


class _Fails(AssertionError):
    pass


class _OutOfTime(BaseException):
    """Hypothesis lets it through, as it does Ctrl-C."""


def _give[Example](strategy: SearchStrategy[Example], seed: int, count: int, test: Callable[[Example], None]) -> None:
    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[Phase.generate, Phase.shrink],
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(example=strategy)
    def given(example: Example) -> None:
        test(example)

    given()


def batch[Example](strategy: SearchStrategy[Example], seed: int, count: int = BATCH) -> list[Example]:
    """Up to `count` examples, of which the first is the simplest."""
    drawn: list[Example] = []
    _give(strategy, seed, count, drawn.append)
    return drawn


def endless[Example](strategy: SearchStrategy[Example], seed: int) -> Iterator[tuple[int, Example]]:
    """Examples, each after the seed of its batch. The simplest comes only once, unless there is no other."""
    for number in itertools.count():
        drawn = batch(strategy, own := seed << 20 | number)
        yield from ((own, example) for example in (number and drawn[1:]) or drawn)


def smallest[Example](
    strategy: SearchStrategy[Example], seed: int, fails: Callable[[Example], bool], seconds: float
) -> Example | None:
    """The first example in the batch of `seed` that fails, as far as Hypothesis shrinks it in `seconds`."""
    found, deadline = None, time.monotonic() + seconds

    def test(example: Example) -> None:
        nonlocal found
        if time.monotonic() > deadline:
            raise _OutOfTime
        if fails(example):
            found = example
            raise _Fails

    with suppress(_Fails, _OutOfTime, Flaky):
        _give(strategy, seed, BATCH, test)
    return found
