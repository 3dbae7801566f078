"""Builds a datapath that never stalls, and puts a register wherever a path would cost more than the clock allows.

Each value knows the cycle on which it is there and the path cost behind it. An operation starts as soon as its
operands allow, and early operands wait in registers. With no module, a pipeline builds nothing and only keeps time, so
a planner learns a latency and an estimate of resources from the very code that makes the circuit.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from amaranth import Const, Module, Signal, Value

from trigforge.golden.formats import Format
from trigforge.hdl_gen.costs import LEAST_BUDGET, RAM_READ
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.resources import Resources, delay_line

BIT = Format(0, 1)


@dataclass(eq=False)
class Term:
    """A value in `format`. It is None in a pipeline that only keeps time."""

    value: Any
    format: Format
    cycle: int = 0
    cost: int = 0
    name: str = "term"
    #: Whether `value` is still an expression, which Amaranth would build again at each use.
    loose: bool = False
    later: Term | None = field(default=None, repr=False)
    #: The term of which this one is a delayed copy.
    head: Term | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Lookup:
    """A value from a memory, which `read` can give on any cycle from `earliest` on."""

    format: Format
    read: Callable[[int], Value]
    earliest: int = 0


Operand = Term | Lookup | int


def format_of(operand: Operand) -> Format:
    return Format(operand, operand) if isinstance(operand, int) else operand.format


def ready(operand: Operand) -> tuple[int, int]:
    """The first cycle on which `operand` is there, and the path cost behind it."""
    if isinstance(operand, int):
        return 0, 0
    return (operand.cycle, operand.cost) if isinstance(operand, Term) else (operand.earliest, RAM_READ)


class Pipeline:
    def __init__(self, m: Module | None = None, budget: int = LEAST_BUDGET) -> None:
        self.m, self.budget = m, budget
        #: Estimates of all but the registers: the LUTs of operations, and multipliers and memories.
        self.luts, self.parts = 0, Resources()
        #: For each value that waits, by the term at the head of its registers: how far along them it is read.
        self._taps: dict[Term, set[int]] = {}
        self._looked_up: dict[tuple[Lookup, int], Term] = {}

    @property
    def resources(self) -> Resources:
        """An estimate."""
        waits = Counter(
            (head.format.width, after - before)
            for head, taps in self._taps.items()
            for before, after in pairwise(sorted(taps))
        )
        return sum((delay_line(*wait) * count for wait, count in waits.items()), self.parts + Resources(lut=self.luts))

    def at(self, term: Term, cycle: int) -> Term:
        """`term` on a later cycle. All who wait for one term share its registers."""
        assert cycle >= term.cycle, f"{term.name} comes on cycle {term.cycle}, not {cycle}"
        if cycle > term.cycle:
            head = term.head or term
            self._taps.setdefault(head, {0}).add(cycle - head.cycle)
        while term.cycle < cycle:
            if term.later is None:
                register = None
                if self.m is not None:
                    register = Signal(shape_of(term.format), name=f"{term.name}_c{term.cycle + 1}", reset_less=True)
                    self.m.d.sync += register.eq(term.value)
                term.later = Term(register, term.format, term.cycle + 1, 0, term.name, head=head)
            term = term.later
        return term

    def held(self, term: Term) -> Term:
        """`term` straight from a register."""
        return self.at(term, term.cycle + bool(term.cost))

    def earlier(self, term: Term, cycles: int) -> Term:
        """What `term` was for the input that came `cycles` before this one. It is there that much sooner."""
        past = self.at(term, max(term.cycle, cycles))
        return Term(self.value(past), past.format, past.cycle - cycles, past.cost, f"{past.name}_past")

    def value(self, term: Term) -> Any:
        """A value of the term's own shape that may be used many times."""
        if term.loose and self.m is not None:
            wire = Signal(shape_of(term.format), name=term.name)
            self.m.d.comb += wire.eq(term.value)
            term.value, term.loose = wire, False
        return term.value

    def start(self, cost: int, *operands: Operand) -> int:
        """The cycle on which an operation of that cost would be done."""
        cycle, behind = max(map(ready, operands))
        return cycle + bool(behind and behind + cost > self.budget)

    def op(
        self,
        name: str,
        cost: int,
        result: Format,
        build: Callable[..., Any],
        *operands: Operand,
        luts: int | None = None,
    ) -> Term:
        """`build(*operands)`, which costs `cost`, lies in `result`, and by default takes a LUT for each bit of that."""
        self.luts += result.width * bool(cost) if luts is None else luts
        cycle = self.start(cost, *operands)
        terms = [self._resolved(operand, cycle, cost) for operand in operands]
        value = None if self.m is None else build(*map(self.value, terms))
        return Term(value, result, cycle, cost + max(term.cost for term in terms), name, loose=True)

    def _resolved(self, operand: Operand, cycle: int, cost: int) -> Term:
        if isinstance(operand, int):
            return Term(None if self.m is None else Const(operand), format_of(operand), cycle)
        if isinstance(operand, Lookup):
            when = cycle - (RAM_READ + cost > self.budget and cycle > operand.earliest)
            if (operand, when) not in self._looked_up:
                value = None if self.m is None else operand.read(when)
                self._looked_up[operand, when] = Term(value, operand.format, when, RAM_READ, "looked_up", loose=True)
            operand = self._looked_up[operand, when]
        return self.at(operand, cycle)
