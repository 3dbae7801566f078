"""Shows with ABC that a mutant cannot be told from the original at the ports, on any cycle of any run.

What is shown to be equivalent is so. A mutant that is equivalent only because of what a RAM holds, or whose proof
takes too long, is not shown to be.
"""

import os
import tempfile
from functools import cached_property
from pathlib import Path

from trigforge.mutation import aiger, miter
from trigforge.mutation.mutants import Mutated
from trigforge.testbenches import model_checking
from trigforge.testbenches.cache import cached
from trigforge.testbenches.model_checking import abc, asserted

#: The processor time of one search, and that after which no more flip-flops are tried as the mutant's own.
SEARCH_SECONDS, SHARING_SECONDS = 3, 8

_READ = "read_aiger pair.aig; zero; scleanup"
#: In turn: PDR for a few cycles, with all that differs in them; BDDs, which suit long counts; and PDR with no bound.
_SEARCHES = (
    f"{_READ}; ifraig -C 100; scleanup; write_aiger miter.aig; pdr -a -F 12 -T 2",
    "read_aiger miter.aig; reach -B 100000 -F 10000",
    "read_aiger miter.aig; pdr",
)
_PROVED, _ALL_PROVED = "Status = 1 ", "Disproved = 0. Undecided = 0."
#: A register up to this width is the mutant's own as soon as one bit of it is.
_COUNTER_BITS = 12


class Prover:
    def __init__(self, mutated: Mutated) -> None:
        self.mutated = mutated

    @cached_property
    def _miter(self) -> miter.Miter:
        return miter.Miter(self.mutated)

    def evidently_equivalent(self, number: int) -> bool:
        """Whether the two are the same gates once constants are folded, which takes less time than the trials do."""
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "pair.aig").write_bytes(self._miter.aiger(number, ()))
            return _ALL_PROVED in (abc(f"{_READ}; pdr -a -F 1", Path(scratch), 1) or "")

    def equivalent(self, number: int) -> bool:
        def make(folder: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                if self._prove(number, Path(scratch)):
                    (folder / "proved").touch()

        code = [
            Path(str(file)).read_text() for file in (__file__, aiger.__file__, miter.__file__, model_checking.__file__)
        ]
        return (cached("equivalence", (self.mutated.folder, number, code), make) / "proved").exists()

    def _prove(self, number: int, folder: Path) -> bool:
        """A fault that does no harm disturbs few flip-flops, and sharing all the others leaves a small problem."""
        every, deadline = range(len(self._miter.registers)), os.times().children_user + SHARING_SECONDS
        words = [net.partition("[")[0] for _, net, _ in self._miter.registers]
        own: set[int] = set()
        while os.times().children_user < deadline:
            (folder / "pair.aig").write_bytes(self._miter.aiger(number, own))
            (folder / "miter.aig").unlink(missing_ok=True)
            differing = _differing(folder)
            if differing is None:
                break
            if not differing.intersection(every):
                return not differing
            for index in differing.intersection(every):
                word = [other for other in every if words[other] == words[index]]
                own.update(word if len(word) <= _COUNTER_BITS else [index])
        # Junk that is changed in a pipeline's empty stages reaches too many, and suits ABC's induction instead.
        (folder / "pair.aig").write_bytes(self._miter.aiger(number, every))
        return _PROVED in (abc(f"{_READ}; orpos; dprove; print_status", folder, SEARCH_SECONDS) or "")


def _differing(folder: Path) -> set[int] | None:
    """Some outputs of the miter that can be high, or none if that is proved of all, or None if it is not known."""
    for search in _SEARCHES:
        said = abc(f"{search}; print_status", folder, SEARCH_SECONDS) or ""
        assert "Reading network from file has failed" not in said, said
        if asserted(said) or _PROVED in said or _ALL_PROVED in said:
            return asserted(said)
    return None
