"""The circuits of the path finder and the scorer: unrolled networks in one pipeline that never stalls."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub
from typing import Any

import numpy as np
from amaranth import Cat, Module, Mux, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.steps import Scale
from trigforge.golden.tracking.track_networks import (
    ANCHOR_SHIFTS,
    CODE,
    ETA,
    FEATURE,
    PHI,
    REGION_BITS,
    REGION_SHIFT,
    SCORED_HITS,
    SEED_HITS,
    STEP_SHIFTS,
)
from trigforge.hdl_gen.arithmetic import add, delayed, resized, signed_width
from trigforge.hdl_gen.costs import ADDER, LUT, RAM_READ
from trigforge.hdl_gen.memories import LUT_WORDS, read_rom, shape_of
from trigforge.hdl_gen.nn.estimates import plan_resources
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.nn.plan import Plan
from trigforge.hdl_gen.nn.requantiser import Lane, requantise
from trigforge.hdl_gen.pipeline import BIT, Pipeline, Term
from trigforge.hdl_gen.ports import KERNEL
from trigforge.hdl_gen.registers import AxiLite, Registers, Setting
from trigforge.hdl_gen.resources import Resources, fifo, rom
from trigforge.hdl_gen.streams import Outlet, moves
from trigforge.hdl_gen.tracking.dry_run import DryRun

HIT = data.ArrayLayout(signed(CODE.width), 3)
REGION = Format.of_bits(REGION_BITS, signed=False)
#: A track's last three hits with the region of the last, and the hit that is to come next with its region.
RECENT = data.StructLayout({"hits": data.ArrayLayout(HIT, SEED_HITS), "region": REGION_BITS})
TARGET = data.StructLayout({"hit": HIT, "region": REGION_BITS})
#: The cost of a comparison and of the choice that it makes.
CHOICE = ADDER + 2 * LUT


class _Datapath(Pipeline):
    """A pipeline with networks in it, which can count on them to take a vector on every cycle."""

    def __init__(self, m: Module | None, budget: int, taken: Value | None) -> None:
        super().__init__(m, budget)
        self._valid = [taken]
        #: What goes into each network and what comes out.
        self.probes: dict[str, stream.Interface] = {}

    def valid(self, cycle: int) -> Any:
        assert self.m is not None
        while len(self._valid) <= cycle:
            self._valid.append(delayed(self.m, f"valid{len(self._valid)}_", self._valid[-1], 1, reset=True))
        return self._valid[cycle]

    def network(self, name: str, plan: Plan, x: Sequence[Term]) -> list[Term]:
        assert plan.ii == 1
        cycle, y = self.start(LUT, *x), plan.network.vectors[plan.network.output]
        inputs, outputs = [self.value(self.at(term, cycle)) for term in x], [None] * y.size
        self.parts += plan_resources(plan)
        if (m := self.m) is not None:
            m.submodules[f"{name}{KERNEL}"] = circuit = NetworkCircuit(plan)
            m.d.comb += [circuit.x.valid.eq(self.valid(cycle)), circuit.x.p.last.eq(1), circuit.y.ready.eq(1)]
            m.d.comb += [port.eq(value) for port, value in zip(circuit.x.p.data, inputs, strict=True)]
            self.probes |= {f"{name}_x": circuit.x, f"{name}_y": circuit.y}
            outputs = list(circuit.y.p.data)
        leaving = cycle + plan.latency
        return [Term(value, y.format, leaving, RAM_READ + LUT, f"{name}_y{k}") for k, value in enumerate(outputs)]

    def mirrored(self, name: str, code: Term, flip: Term | None) -> Term:
        if flip is None:
            return code
        return self.op(name, LUT, CODE, lambda value, flip: value ^ flip.replicate(CODE.width), code, flip)

    def features(self, hits: Any, count: int) -> tuple[list[Term], list[Term], list[Term | None]]:
        """The features of `count` hits, the mirrored anchor, and whether each of its codes was mirrored."""
        codes = [
            [Term(hits[k][axis] if self.m else None, CODE, name=f"hit{k}_{axis}") for axis in range(len(STEP_SHIFTS))]
            for k in range(count)
        ]
        turn = self.op("turn", ADDER, CODE, sub, codes[SEED_HITS - 1][PHI], codes[0][PHI])
        signs = {"clockwise": turn, "backward": codes[SEED_HITS - 1][ETA]}
        flips = [None, *(self.op(name, 0, BIT, lambda value: value[-1], term) for name, term in signs.items())]
        codes = [[self.mirrored(f"{c.name}_mirrored", c, f) for c, f in zip(hit, flips, strict=True)] for hit in codes]
        wide = [(codes[SEED_HITS - 1][axis], shift) for axis, shift in ANCHOR_SHIFTS.items()]
        wide += [
            (self.op(f"step{k}_{axis}", ADDER, CODE, sub, codes[k + 1][axis], codes[k][axis]), shift)
            for k in range(count - 1)
            for axis, shift in enumerate(STEP_SHIFTS)
        ]
        narrowed = [
            requantise(Lane(self, f"feature{k}", 0, 1), Scale(np.ones(1, int), np.zeros(1, int), shift, FEATURE), term)
            for k, (term, shift) in enumerate(wide)
        ]
        return narrowed, codes[SEED_HITS - 1], flips

    def best(self, scores: Sequence[Term]) -> Term:
        """The place of the first of the highest scores, by a knock-out."""
        each = scores[0].format
        entry = Format.of_bits(each.width + REGION_BITS, signed=False)

        def better(first: Value, second: Value) -> Value:
            a, b = (
                value[REGION_BITS:].as_signed() if each.signed else value[REGION_BITS:] for value in (first, second)
            )
            return Mux(b > a, second, first)

        left = [
            self.op(f"entry{k}", 0, entry, lambda score, place: Cat(resized(place, REGION_BITS), score), score, k)
            for k, score in enumerate(scores)
        ]
        while len(left) > 1:
            pairs = enumerate(zip(left[::2], left[1::2], strict=False))
            winners = [self.op(f"best_of{len(left)}_{k}", CHOICE, entry, better, *pair) for k, pair in pairs]
            left = winners + left[len(winners) * 2 :]
        return self.op("picked", 0, REGION, lambda value: value[:REGION_BITS], left[0])


@dataclass(frozen=True, eq=False)
class _Plan(DryRun):
    #: The most that a path may cost.
    budget: int

    def results(self, p: _Datapath, given: Any) -> list[Term]:
        """The fields of an output beat, from the payload of an input beat."""
        raise NotImplementedError

    def dry_run(self) -> tuple[int, Resources]:
        p = _Datapath(None, self.budget, None)
        results = self.results(p, None)
        cycle = p.start(LUT, *results)
        width = sum(p.at(term, cycle).format.width for term in results)
        return cycle + 1, p.resources + fifo(width, cycle + 2) + Resources(ff=cycle)

    def build(self, m: Module, i: stream.Interface, o: stream.Interface, given: Any) -> dict[str, stream.Interface]:
        """Joins `i` to `o`, and returns the probes. A beat is taken only when the outlet has a place for its result."""
        m.submodules.outlet = outlet = Outlet(o.payload.shape(), self.latency + 1)
        wiring.connect(m, outlet.o, wiring.flipped(o))
        p, cycle = _Datapath(m, self.budget, moves(i)), self.latency - 1
        m.d.comb += [
            i.ready.eq(outlet.room),
            outlet.reserve.eq(moves(i)),
            outlet.i.valid.eq(p.valid(cycle)),
            outlet.i.payload.eq(Cat(p.value(p.at(term, cycle)) for term in self.results(p, given))),
        ]
        return p.probes


@dataclass(frozen=True, eq=False)
class PathFinderPlan(_Plan):
    picker: Plan
    predictor: Plan
    places: Ints

    def results(self, p: _Datapath, given: Any) -> list[Term]:
        x, anchor, flips = p.features(given.hits if p.m else None, SEED_HITS)
        region = Term(given.region if p.m else None, REGION, name="region")
        x.append(p.op("region_feature", 0, FEATURE, lambda value: value.shift_left(REGION_SHIFT), region))
        picked = p.held(p.best(p.network("picker", self.picker, x)))
        place = read_rom(p.m, "places", p.value(picked), self.places.tolist()) if p.m else [None] * len(self.places.T)
        p.parts += rom(FEATURE.width, len(self.places), LUT_WORDS)
        x += [Term(value, FEATURE, picked.cycle + 1, name=f"place{k}", loose=True) for k, value in enumerate(place)]

        def moved(code: Value, step: Value, shift: Value) -> Value:
            return add(code, step.shift_left(shift.value), width=CODE.width)

        steps = zip(anchor, p.network("predictor", self.predictor, x), STEP_SHIFTS, strict=True)
        ahead = [p.op(f"ahead{axis}", ADDER, CODE, moved, *operands) for axis, operands in enumerate(steps)]
        return [*(p.mirrored(f"{c.name}_turned_back", c, flip) for c, flip in zip(ahead, flips, strict=True)), picked]


class PathFinderCircuit(wiring.Component):
    """Gives the `next` hit and its region for the `recent` hits of a track. Latency `plan.latency`, II 1."""

    def __init__(self, plan: PathFinderPlan) -> None:
        self.plan = plan
        super().__init__({"recent": In(stream.Signature(RECENT)), "next": Out(stream.Signature(TARGET))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        self.probes = self.plan.build(m, self.recent, self.next, self.recent.payload)
        return m


@dataclass(frozen=True, eq=False)
class ScorerPlan(_Plan):
    network: Plan

    @property
    def score(self) -> Format:
        return self.network.network.vectors[self.network.network.output].format

    @property
    def cut(self) -> Format:
        """It has room for a cut that no score reaches."""
        return Format.of_bits(signed_width(self.score) + 1, signed=True)

    @property
    def registers(self) -> dict[str, Setting]:
        return {"cut": Setting(self.cut.width, about="The least score that is kept, in two's complement")}

    def results(self, p: _Datapath, given: Any) -> list[Term]:
        hits, cut = given or (None, None)
        (score,) = p.network("scorer", self.network, p.features(hits, SCORED_HITS)[0])
        return [score, p.op("kept", ADDER + LUT, BIT, lambda value: value >= cut, score, luts=self.cut.width)]


class ScorerCircuit(wiring.Component):
    """Gives the score of each of `candidates`, and whether it reaches the cut. Latency `plan.latency`, II 1."""

    def __init__(self, plan: ScorerPlan) -> None:
        self.plan = plan
        candidates = stream.Signature(data.StructLayout({"hits": data.ArrayLayout(HIT, SCORED_HITS)}))
        scores = stream.Signature(data.StructLayout({"score": shape_of(plan.score), "kept": 1}))
        super().__init__({"control": In(AxiLite()), "candidates": In(candidates), "scores": Out(scores)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.registers = registers = Registers(self.plan.registers)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        given = self.candidates.p.hits, registers.values.cut.as_signed()
        self.probes = self.plan.build(m, self.candidates, self.scores, given)
        return m
