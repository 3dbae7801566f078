"""The tests.

Minutes on the clock, with `.venv` set up and an empty cache, so with the time to install the three tools. It is a
newcomer's run, with neither other people's data nor [`TRIGFORGE_TEST_ALL`](installation.md#tools).
"""

from collections.abc import Iterator

from benchmarks.measure import Figure, time_make


def figures() -> Iterator[Figure]:
    yield Figure("`make test`", time_make("test")[0] / 60, "minutes", at_most=10)
