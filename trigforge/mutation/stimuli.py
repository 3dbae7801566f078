"""What each mutant is given: the trials of `trigforge fuzz`, in a fixed number."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from trigforge import strategies
from trigforge.designs import Design
from trigforge.fuzz.drawing import endless
from trigforge.fuzz.trials import Item, Staged, Trial
from trigforge.testbenches.build import Model
from trigforge.testbenches.register_script import register_script
from trigforge.testbenches.run import Run, play

#: The gaps and the stalls with which the workload and the corners are played. Heavy stalls alone fill every queue.
SHARES = (0.0, 0.0), (0.0, 0.9), (0.5, 0.5)
REGISTER_CHECK = "the register check"


def trials_for(design: Design, draws: int, seed: int) -> dict[str, Callable[[Model], Run]]:
    """By name, with their golden results worked out once. Those that catch the most come first."""
    kernel = design.kernel
    directed = {"the workload": kernel.workload(seed), **kernel.corners()}
    trials = {
        f"{name}, with gaps {gaps} and stalls {stall}": Trial((Item(inputs),), gaps, stall, seed)
        for gaps, stall in SHARES
        for name, inputs in directed.items()
    }
    drawn = islice(endless(strategies.trials(design), seed), draws)
    trials |= {f"draw {index}": trial for index, (_, trial) in enumerate(drawn)}
    players: dict[str, Callable[[Model], Run]] = {name: Staged(kernel, trial).play for name, trial in trials.items()}
    if settings := kernel.hosting().registers:
        for index, (gaps, stall) in enumerate(SHARES):
            stalls = Trial((), gaps, stall, seed).stalls(design.rtl.channels)
            script = register_script(settings, seed + index)
            players[f"{REGISTER_CHECK}, with gaps {gaps} and stalls {stall}"] = partial(
                play, script=script, stalls=stalls, seed=seed
            )
    return players
