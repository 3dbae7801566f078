"""Takes a failing trial apart for as long as it still fails, whatever the kernel.

Strategies draw large arrays from a seed, which is quick, and which Hypothesis cannot shrink row by row.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from trigforge.fuzz.trials import Item, Trial
from trigforge.kernel import Arrays


def shrink(trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
    while smaller := next(filter(fails, _simpler(trial)), None):
        trial = smaller
    return trial


def _simpler(trial: Trial) -> Iterator[Trial]:
    items = trial.items
    for index in range(len(items) if items[1:] else 0):
        yield replace(trial, items=items[:index] + items[index + 1 :])
    yield from (replace(trial, gaps=0.0),) * bool(trial.gaps)
    yield from (replace(trial, stall=0.0),) * bool(trial.stall)
    for index, item in enumerate(items):
        for other in _simpler_items(item):
            yield replace(trial, items=(*items[:index], other, *items[index + 1 :]))


def _simpler_items(item: Item) -> Iterator[Item]:
    if item.joined or item.pause or item.cut is not None:
        yield Item(item.inputs, registers=item.registers)
    if item.pause:
        yield replace(item, pause=item.pause // 2)
    if item.inputs is not None:
        yield from (replace(item, inputs=inputs) for inputs in _smaller(item.inputs))


def _smaller(inputs: Arrays) -> Iterator[Arrays]:
    """Without one array, or without a run of places along every axis of one length. The kernel refuses most."""
    for name in inputs if len(inputs) > 1 else ():
        yield {other: array for other, array in inputs.items() if other != name}
    for length in sorted({size for array in inputs.values() for size in array.shape if size > 1}, reverse=True):
        axes = {name: [k for k, size in enumerate(array.shape) if size == length] for name, array in inputs.items()}
        for run in sorted({-(-length >> halvings) for halvings in range(1, length.bit_length() + 1)}, reverse=True):
            for start in range(0, length, run):
                # An array that is square may count its items along either axis.
                for end in (0, -1)[: max(map(len, axes.values()))]:
                    yield {
                        name: np.delete(array, slice(start, start + run), axes[name][end]) if axes[name] else array
                        for name, array in inputs.items()
                    }
