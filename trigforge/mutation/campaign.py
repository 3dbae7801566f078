"""Plays a kernel's own stimuli on each mutant, and counts those that its bench catches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trigforge.designs import Design, Source, load
from trigforge.golden.errors import FailedError, RefusedError
from trigforge.mutation.equivalence import Prover
from trigforge.mutation.mutants import MOST_MUTANTS, Mutant, Mutated, parts_of
from trigforge.mutation.stimuli import trials_for
from trigforge.testbenches.run import Run


@dataclass(frozen=True)
class Mutation:
    """What became of the mutants of one design. Each is in one list."""

    name: str
    #: With the trial that caught each, and what the bench said.
    caught: list[tuple[Mutant, str]]
    #: Shown to be the same as the original at the ports.
    equivalent: list[Mutant]
    #: Missed. These gave right results within the declared bound, but on other cycles than the original did.
    retimed: list[Mutant]
    #: Missed. These gave the original's very trace.
    silent: list[Mutant]

    @property
    def missed(self) -> list[Mutant]:
        return sorted(self.retimed + self.silent, key=lambda mutant: mutant.number)

    @property
    def score(self) -> float | None:
        """The share that was caught of the mutants not shown to be equivalent, if there are any."""
        counted = len(self.caught) + len(self.missed)
        return len(self.caught) / counted if counted else None


def mutate(
    design: Design | Source,
    *,
    count: int = 100,
    seed: int = 0,
    parts: Sequence[str] | None = None,
    without: Sequence[str] = (),
    draws: int = 200,
    progress: Callable[[str, float], None] = lambda phase, share: None,
) -> Mutation:
    """Put `count` random single faults into `design`, one at a time, and see which of them its bench catches.

    The faults lie in `parts`, by default all, less `without`. Parts are named as the modules of `synthesise` are.
    The stimuli are the kernel's workload and corners, and `draws` of the fuzzer's random trials.
    """
    if not 1 <= count <= MOST_MUTANTS:
        raise RefusedError(f"The number of mutants must be from 1 to {MOST_MUTANTS:,}, not {count}.")
    if not 0 <= seed < 2**31 or draws < 0:
        raise RefusedError(f"The seed must be from 0 to 2^31 - 1 and the draws 0 or more, not {seed} and {draws}.")
    if not isinstance(design, Design):
        design = load(design)
    progress("writing Verilog", 0)
    chosen = parts_of(design.rtl, parts, without)
    progress("compiling", 0)
    mutated = Mutated(design.rtl, count, seed, chosen)
    trials, originals = trials_for(design, draws, seed), {}
    for name, trial in trials.items():
        originals[name] = _at_ports(run := trial(mutated.select(0)))
        if not run.passed:
            raise FailedError(f"{design.name} fails with no fault in it, on {name}. {run.failures[0].message}")

    result, prover = Mutation(design.name, [], [], [], []), Prover(mutated)
    for done, mutant in enumerate(mutated.mutants):
        progress("mutating", done / len(mutated.mutants))
        fate = result.silent
        for index, (name, trial) in enumerate(trials.items()):
            run = trial(mutated.select(mutant.number))
            if not run.passed:
                result.caught.append((mutant, f"{name}: {run.failures[0].message}"))
                break
            if _at_ports(run) != originals[name]:
                fate = result.retimed
            elif index == 0 and prover.evidently_equivalent(mutant.number):
                result.equivalent.append(mutant)
                break
        else:
            (result.equivalent if fate is result.silent and prover.equivalent(mutant.number) else fate).append(mutant)
    return result


def _at_ports(run: Run) -> list[bytes]:
    return [trace.digest.digest() for trace in run.traces.values() if trace.channel.role != "probe"]
