"""Finds the foldings that meet an II with the least hardware."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.images import Reduce, Window2D
from trigforge.golden.nn.operations import Dense
from trigforge.hdl_gen.nn.depths import nearest, plain_links, size_fifos
from trigforge.hdl_gen.nn.foldings import MAX_MACS, Choices, Folder
from trigforge.hdl_gen.nn.plan import Folding, Plan
from trigforge.hdl_gen.nn.sweeps import Sweeps
from trigforge.hdl_gen.nn.timetable import Simulation, Timetable
from trigforge.hdl_gen.nn.timing import simulate, token_model
from trigforge.hdl_gen.nn.trimming import is_sparse, trim
from trigforge.hdl_gen.vectors import beats_for

#: With no II asked for, a network gets about this many MACs a cycle, which builds in seconds.
DEFAULT_MACS = 256
#: And a recurrence works this many cycles on a step. Its pipelines are as long, so more multipliers would mostly idle.
DEFAULT_STEP_CYCLES = 32
MAX_WEIGHTS = 1 << 23
MAX_BEAT_BITS = 32_768
#: The beats into and out of all the layers for one inference. Planning takes time in proportion.
MAX_BEATS = 1 << 19
#: A network on images is timed a stage at a time, which is much faster, and its FIFOs are sized without a search.
MAX_IMAGE_BEATS = 1 << 23
#: With no II asked for, it takes no more cycles than this if it can, so that the beats stay few enough.
DEFAULT_IMAGE_CYCLES = 1 << 17

Foldings = Mapping[str, Folding]
#: The cycles that each layer may take for a frame.
Budgets = dict[str, int]


def plan_network(network: Network, ii: int | None = None, **choices: Any) -> Plan:
    """The cheapest plan found that takes a whole inference every `ii` cycles or sooner, under the `Choices` given."""
    search = _Search(network, Choices(**choices))
    trimmed, foldings = search.folder.network, search.default() if ii is None else search.meeting(ii)
    simulation = search.simulate(foldings)
    table = _quickest(simulation, foldings, ii)
    if isinstance(simulation, Sweeps):
        eager = [name for name, f in foldings.items() if name in table.freed and isinstance(f.layer.op, Dense | Reduce)]
        table = simulation.frugal(table.ii, eager)
        depths = {name: table.filled(name) for name in table.freed} | plain_links(trimmed, foldings)
    else:
        depths, table = size_fifos(trimmed, foldings, simulation, table)
    return Plan(network, trimmed, search.kept, dict(foldings), depths, table.ii, table.schedule, table.drain)


def best_ii(network: Network, **choices: Any) -> int:
    """The least II that `plan_network` accepts."""
    return _Search(network, Choices(**choices)).best_ii()


def check_weights(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise RefusedError(f"The network has {weights:,} weights, and the limit is {MAX_WEIGHTS:,}.")


def _too_wide(foldings: Foldings) -> str | None:
    macs = sum(folding.macs for folding in foldings.values())
    if macs > MAX_MACS:
        return f"needs {macs:,} MACs a cycle, and the limit is {MAX_MACS:,}"
    for name, folding in foldings.items():
        taken = sum(folding.lanes(way) * x.format.width for way, x in enumerate(folding.inputs))
        if (bits := max(folding.pe * folding.output.width, taken)) > MAX_BEAT_BITS:
            return f"needs beats of {bits:,} bits in {name}, and the limit is {MAX_BEAT_BITS:,}"
    return None


def _beats(foldings: Foldings) -> int:
    # A window that shifts also moves the padding along.
    return sum(
        (f.frame_cycles if f.at_once else f.beats_out) + sum(map(f.beats_in, range(len(f.inputs))))
        for f in foldings.values()
    )


def _multipliers(foldings: Foldings) -> int:
    return sum(folding.multipliers for folding in foldings.values())


def _key(foldings: Foldings) -> tuple[object, ...]:
    return tuple((folding.form, folding.pe, folding.simd, folding.macs) for folding in foldings.values())


def _quickest(simulation: Simulation | Sweeps, foldings: Foldings, met: int | None = None) -> Timetable:
    """At the least II that `foldings` reach. They may be known to reach `met`."""
    slowest = max(folding.frame_cycles for folding in foldings.values())
    known = met or slowest
    while not met and not simulation.timetable(known):
        known *= 2
    table = simulation.timetable(nearest(slowest, known, lambda ii: simulation.timetable(ii) is not None))
    assert table
    return table


class _Search:
    """Tries foldings with FIFOs of no limit."""

    def __init__(self, network: Network, choices: Choices) -> None:
        if network.input.length is None:
            raise RefusedError("A folded circuit takes vectors and frames, and this network runs on a stream.")
        check_weights(sum(layer.op.weights.size for layer in network.layers if isinstance(layer.op, Dense)))
        # A PE and a SIMD that were set are for the layers as they were given.
        trimmed, self.kept = (network, {}) if choices.fixed else trim(network)
        self.folder = Folder(trimmed, choices)
        self._met: dict[object, bool] = {}
        self._images = not self.folder.looped and any(isinstance(each.op, Window2D | Reduce) for each in trimmed.layers)
        self._swept: dict[object, Sweeps] = {}

    def _evenly(self, budget: int) -> Budgets:
        return dict.fromkeys(self.folder.unfolded, budget)

    def simulate(self, foldings: Foldings) -> Simulation | Sweeps:
        network, limit = self.folder.network, MAX_IMAGE_BEATS if self._images else MAX_BEATS
        if (beats := _beats(foldings)) > limit:
            raise RefusedError(
                f"An inference would move {beats:,} beats through the layers, and the limit is {limit:,}. "
                "Ask for a smaller II, which widens the beats, or use shorter frames."
            )
        if not self._images:
            return simulate(network, foldings, {})
        if (key := _key(foldings)) not in self._swept:
            self._swept.clear()
            self._swept[key] = Sweeps(*token_model(network, foldings, plain_links(network, foldings)))
        return self._swept[key]

    def default(self) -> Foldings:
        folder = self.folder
        macs = sum(f.length * (f.nonzero if is_sparse(f.dense) else f.macs) for f in folder.unfolded.values() if f.form)
        budget = beats_for(max(macs, 1), DEFAULT_MACS)
        budget = max(
            min(budget, max(DEFAULT_IMAGE_CYCLES, 2 * macs // MAX_MACS)) if self._images else budget,
            *(vector.length or 1 for vector in folder.network.vectors.values()),
            *(DEFAULT_STEP_CYCLES * folder.unfolded[name].length for name in folder.looped),
        )
        if folder.fixed:
            budget = max(folding.frame_cycles for folding in folder.fixed.values())
        # No layer need be faster than the one that cannot keep to the budget.
        budget = max(budget, *(folding.frame_cycles for folding in folder.fold(self._evenly(budget)).values()))
        if fault := _too_wide(foldings := folder.fold(self._evenly(budget))):
            raise RefusedError(f"An II of {budget:,} {fault}. Ask for a larger II.")
        return foldings

    def meeting(self, ii: int) -> Foldings:
        folder = self.folder
        for folding in folder.fixed.values():
            if (cycles := folding.frame_cycles) > ii:
                raise RefusedError(f"With pe={folding.pe} and simd={folding.simd} the II is {cycles}, above {ii}.")
        budgets = self._evenly(ii)
        if self._meets(budgets, ii):
            return folder.fold(budgets)
        # A recurrence waits for its pipelines on every step, and a width converter can need a cycle more than the
        # layers on either side of it. So all the layers are made faster, and then each kind slower again if it can be.
        if not self._meets(self._evenly(self._least_budget), ii):
            raise RefusedError(f"An II of {ii} {self._obstacle(ii)}. The best II is {self.best_ii()}.")
        tight = nearest(ii, self._least_budget, lambda budget: self._meets(self._evenly(budget), ii))
        budgets = self._evenly(tight)
        if folder.looped:
            budgets = self._relaxed(budgets, [name for name in budgets if name not in folder.looped], ii)
        kinds: defaultdict[object, list[str]] = defaultdict(list)
        for name, f in sorted(folder.fold(budgets).items(), key=lambda item: -item[1].multipliers):
            if f.multipliers:
                kinds[name in folder.looped, type(f.layer.op), f.length, f.inputs[0].size, f.sums.size].append(name)
        for names in kinds.values():
            relaxed = self._relaxed(budgets, names, ii)
            if _multipliers(folder.fold(relaxed)) < _multipliers(folder.fold(budgets)):
                budgets = relaxed
        return folder.fold(budgets)

    def _meets(self, budgets: Budgets, ii: int) -> bool:
        foldings = self.folder.fold(budgets)
        if (key := (ii, _key(foldings))) not in self._met:
            possible = not _too_wide(foldings) and all(folding.frame_cycles <= ii for folding in foldings.values())
            self._met[key] = possible and self.simulate(foldings).timetable(ii) is not None
        return self._met[key]

    def _relaxed(self, budgets: Budgets, names: list[str], ii: int) -> Budgets:
        """`budgets`, with as much more for `names` as still meets the II."""
        if not names:
            return budgets
        most = nearest(ii, budgets[names[0]], lambda budget: self._meets(budgets | dict.fromkeys(names, budget), ii))
        return budgets | dict.fromkeys(names, most)

    @cached_property
    def _least_budget(self) -> int:
        """That of the fastest foldings that are within the limits."""

        def fault(budget: int) -> str | None:
            return _too_wide(self.folder.fold(self._evenly(budget)))

        serial = max(f.length * f.pe * f.simd for f in self.folder.unfolded.values())
        if fault(serial):
            raise RefusedError(f"At any II, the network {fault(serial)}.")
        return nearest(1, serial, lambda budget: not fault(budget))

    def best_ii(self) -> int:
        fastest = self.folder.fold(self._evenly(self._least_budget))
        return _quickest(self.simulate(fastest), fastest).ii

    def _obstacle(self, ii: int) -> str:
        if fault := _too_wide(self.folder.fold(self._evenly(ii))):
            return fault
        if self.folder.looped:
            return "is out of reach, as each step of a recurrence waits for the one before"
        if self.folder.fixed:
            return "is out of reach with the PE and SIMD that were set"
        return "is out of reach, as a layer works on one position a cycle at most"
