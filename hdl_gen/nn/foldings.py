"""Chooses how each layer is folded, given the cycles that it may take for a frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.images import Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Dense, Previous, Window
from trigforge.golden.nn.walk import groups
from trigforge.hdl_gen.costs import LEAST_BUDGET
from trigforge.hdl_gen.nn.estimates import converter, layer_resources, unrolled_guess
from trigforge.hdl_gen.nn.image_plan import ReduceFolding, WindowFolding
from trigforge.hdl_gen.nn.packing import Packing, choose_packing
from trigforge.hdl_gen.nn.plan import Folding, sources_of
from trigforge.hdl_gen.nn.sparse_plan import sparse_options
from trigforge.hdl_gen.nn.trimming import is_sparse
from trigforge.hdl_gen.nn.unrolled_plan import UnrolledFolding
from trigforge.hdl_gen.resources import Resources, fifo
from trigforge.hdl_gen.vectors import beats_for

Form = Literal["auto", "dense", "sparse", "unrolled"]
#: In one cycle, in all the layers.
MAX_MACS = 32_768
#: Of the sparse foldings with the fewest multipliers, this many are estimated.
_SPARSE_TRIED = 12


@dataclass(frozen=True)
class Choices:
    """What the planner is told."""

    #: Whether several MACs may share a DSP.
    pack: bool = True
    #: The PE and SIMD of some layers. A dense one of them takes the plain folded form.
    fixed: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    form: Form = "auto"
    #: The most that a path through an unrolled layer may cost.
    budget: int = LEAST_BUDGET


class Folder:
    """The foldings of one network's layers."""

    def __init__(self, network: Network, choices: Choices) -> None:
        self.network, self.choices, fixed = network, choices, choices.fixed
        self.unfolded = {layer.name: _unfolded(network, layer, choices.pack) for layer in network.layers}
        self.fixed = {name: _fixed(self.unfolded[name], *fixed[name]) for name in self.unfolded if name in fixed}
        #: The layers that lie in a recurrence.
        self.looped = {layer.name for group in groups(network.layers) if group[1:] for layer in group}
        self._may_unroll = sum(unfolded.nonzero for unfolded in self.unfolded.values() if unfolded.form) <= MAX_MACS
        # A folding works out its pipeline's delay only once, so each is kept.
        self._made: dict[tuple[str, int, int], Folding] = {}
        self._best: dict[tuple[str, int, int | None], Folding] = {}
        self._unrolled: dict[str, tuple[UnrolledFolding, Resources]] = {}

    def fold(self, budgets: Mapping[str, int]) -> dict[str, Folding]:
        """The cheapest folding of each layer within its budget of cycles a frame, or its fastest if there is none."""
        chosen = dict(self.fixed)
        free = {name: unfolded for name, unfolded in self.unfolded.items() if name not in chosen}

        def arriving(unfolded: Folding) -> int:
            """In a recurrence every cycle counts, so what costs no multiplier keeps up with what feeds it."""
            if unfolded.layer.name not in self.looped or unfolded.multipliers:
                return 1
            return max((chosen[source].pe for source in unfolded.sources if source in chosen), default=1)

        for name, unfolded in free.items():
            cycles = max(budgets[name] // unfolded.length, 1)
            if unfolded.packing:
                given = next((chosen[source].pe for source in unfolded.sources if source in chosen), None)
                if (key := (name, cycles, given)) not in self._best:
                    self._best[key] = self._cheapest_form(unfolded, cycles, given)
                chosen[name] = self._best[key]
            elif isinstance(unfolded, ReduceFolding):
                chosen[name] = self._reducing(unfolded, cycles, chosen)
            elif not isinstance(unfolded.layer.op, Concat | Previous | Window | Window2D):
                chosen[name] = self._with(unfolded, max(beats_for(unfolded.pe, cycles), arriving(unfolded)))
        for name, unfolded in free.items():
            if isinstance(unfolded.layer.op, Previous):
                cycles = max(budgets[name] // unfolded.length, 1)
                chosen[name] = self._with(unfolded, max(beats_for(unfolded.pe, cycles), arriving(unfolded)))
        # A window or a concatenation that is as wide as its readers spares them a FIFO.
        for name, unfolded in reversed(free.items()):
            if name not in chosen and isinstance(unfolded, WindowFolding):
                read = [chosen[reader].lanes(way) for reader, way in self.network.readers(name) if reader in chosen]
                fed = [chosen[source].pe for source in unfolded.sources if source in chosen]
                # A window of one tap costs as little wide as narrow, so it may keep the lanes that it is given.
                chosen[name] = self._window(unfolded, budgets[name], *read, *fed * (unfolded.window.taps == 1))
            elif name not in chosen:
                options = [self._with(unfolded, pe) for pe in lane_choices(unfolded)]
                widest = max(option.pe for option in options if not option.at_once)
                read = [chosen[reader].lanes(way) for reader, way in self.network.readers(name) if reader in chosen]
                wanted = max(min(max(read, default=1), widest), arriving(unfolded))
                chosen[name] = min(
                    options, key=lambda f: (max(f.frame_cycles, budgets[name]), max(wanted - f.pe, 0), f.pe)
                )
        return {name: chosen[name] for name in self.unfolded}

    def _with(self, unfolded: Folding, pe: int, simd: int | None = None) -> Folding:
        key = unfolded.layer.name, pe, simd or min(pe, unfolded.simd)
        if key not in self._made:
            self._made[key] = replace(unfolded, pe=pe, simd=key[2])
        return self._made[key]

    def _window(self, unfolded: WindowFolding, budget: int, *liked: int) -> Folding:
        """Within the budget: with the first of the `liked` lanes that it can have, or else with the fewest."""
        options = [self._with(unfolded, pe) for pe in unfolded.lane_choices]
        return min(options, key=lambda f: (max(f.frame_cycles, budget), (*liked, f.pe).index(f.pe), f.pe))

    def _reducing(self, unfolded: ReduceFolding, cycles: int, chosen: Mapping[str, Folding]) -> Folding:
        """It keeps the lanes in which its window is given the pixels, if that is fast enough."""
        (source,), size = unfolded.sources, unfolded.sums.size
        simds = [simd for simd in unfolded.simd_choices if simd * cycles >= unfolded.simd]
        if isinstance(window := self.unfolded.get(source), WindowFolding):
            options = [self._with(window, pe) for pe in window.lane_choices]
            within = max(cycles * unfolded.length, options[-1].frame_cycles)
            simds = [f.pe for f in options if f.pe in simds and f.frame_cycles <= within] or simds
            source = window.sources[0]
        simd = chosen[source].pe if source in chosen and chosen[source].pe in simds else simds[0]
        return self._with(unfolded, min(simd, size), simd)

    def _cheapest_form(self, unfolded: Folding, cycles: int, given: int | None) -> Folding:
        """`given` is the lanes in which its input is made, if that is known."""
        name, (x,), form = unfolded.layer.name, unfolded.inputs, self.choices.form
        window = self.unfolded.get(unfolded.sources[0])
        if not isinstance(window, WindowFolding) or given:
            window = None
        plain = self._convolving(unfolded, window, cycles) if window else self._cheapest(unfolded, cycles)
        # In a recurrence latency counts, and the plain form starts on a vector's first beat.
        if form == "dense" or (form == "auto" and name in self.looped):
            return plain
        if name not in self._unrolled:
            layer, sums = unfolded.layer, unfolded.sums
            whole = UnrolledFolding(layer, (x,), sums, sums.size, x.size, None, self.choices.budget)
            self._unrolled[name] = whole, unrolled_guess(unfolded)
        unrolled, guess = self._unrolled[name]

        def area(option: Folding) -> float:
            """With what it takes to give it its inputs, and to hand on its outputs."""
            entry = converter(x.format, given or beats_for(x.size, cycles), option.simd)
            if window:
                feeding = self._window(window, cycles * unfolded.length, option.simd)
                entry = _line_buffers(feeding) + converter(x.format, feeding.pe, option.simd)
            leaving = converter(option.output, option.pe, beats_for(option.sums.size, cycles))
            own = guess if option is unrolled else layer_resources(option)
            return (own + entry + fifo(option.pe * option.output.width, 2) + leaving).area

        options: list[Folding] = []
        if form == "sparse" or (form == "auto" and is_sparse(unfolded.dense)):
            least = beats_for(x.size, cycles)
            least = self._window(window, cycles * unfolded.length).pe if window else least
            sparse = sparse_options(unfolded, cycles, {least, max(given or least, least)})
            options += sorted(sparse, key=lambda f: (f.macs + f.pe, f.beats, f.simd))[:_SPARSE_TRIED]
        if form == "auto":
            options += [plain, unrolled] if self._may_unroll else [plain]
        if form == "unrolled":
            return unrolled
        return min(options, key=area) if options[1:] else next(iter(options), plain)

    def _convolving(self, unfolded: Folding, window: WindowFolding, cycles: int) -> Folding:
        """It takes the beats of `window` as they are. A converter that wide would have too long a path."""
        options = []
        for feeding in (self._with(window, pe) for pe in window.lane_choices):
            rows = cycles * feeding.pe // unfolded.simd
            if rows and (feeding.frame_cycles <= cycles * unfolded.length or feeding.pe >= window.inputs[0].size):
                option = self._with(unfolded, beats_for(unfolded.pe, rows), feeding.pe)
                rough = Resources(lut=option.pe * (option.simd + 4) * option.sums.format.width, dsp=option.multipliers)
                options.append(((rough + _line_buffers(feeding)).area, option))
        return min(options, key=lambda option: option[0])[1]

    def _cheapest(self, unfolded: Folding, cycles: int) -> Folding:
        outputs, inputs = unfolded.pe, unfolded.simd
        pes = {beats_for(outputs, rows) for rows in range(1, min(outputs, cycles) + 1)}
        options = [self._with(unfolded, pe, beats_for(inputs, cycles // beats_for(outputs, pe))) for pe in pes]
        # Each PE has a requantiser and an accumulator besides its MACs.
        return min(options, key=lambda option: (option.multipliers, option.pe * (option.simd + 4), option.pe))


def _line_buffers(folding: Folding) -> Resources:
    """A window on an image and its outlet, before their depths are known."""
    assert isinstance(folding, WindowFolding)
    store = folding.window.rows.span * folding.window.columns.size * folding.each
    return layer_resources(folding, store) + fifo(folding.pe * folding.output.width, 3)


def lane_choices(unfolded: Folding) -> list[int]:
    """The PEs that a layer can have. A beat holds all the taps or inputs, or lies within one of them."""
    op, sizes = unfolded.layer.op, [vector.size for vector in unfolded.inputs]
    if isinstance(unfolded, WindowFolding):
        return unfolded.lane_choices
    if isinstance(unfolded, ReduceFolding):
        return [simd for simd in unfolded.simd_choices if simd <= unfolded.pe]
    if not isinstance(op, Window | Concat):
        return list(range(1, unfolded.pe + 1))
    # Spare lanes are allowed only at the end of a vector.
    divided = sizes if isinstance(op, Window) else sizes[:-1]
    within = [pe for pe in range(1, sizes[0] + 1) if not any(size % pe for size in divided)]
    return sorted({*within, unfolded.pe})


def _unfolded(network: Network, layer: Layer, pack: bool) -> Folding:
    inputs, packing = tuple(network.vectors[name] for name in sources_of(layer)), None
    if isinstance(layer.op, Dense):
        packing = (choose_packing if pack else Packing)(inputs[0].format, Format.covering(layer.op.weights, 0))
    sums = network.sums[layer.name]
    kind = (
        WindowFolding if isinstance(layer.op, Window2D) else ReduceFolding if isinstance(layer.op, Reduce) else Folding
    )
    return kind(layer, inputs, sums, sums.size, inputs[0].size, packing)


def _fixed(unfolded: Folding, pe: int, simd: int) -> Folding:
    name = unfolded.layer.name
    if not (1 <= pe <= unfolded.pe and 1 <= simd <= unfolded.simd):
        raise RefusedError(
            f"{name} takes a PE of 1 to {unfolded.pe} and a SIMD of 1 to {unfolded.simd}, not {pe} and {simd}."
        )
    if pe not in (choices := lane_choices(unfolded)):
        raise RefusedError(f"{name} takes a PE of {', '.join(map(str, choices))}, not {pe}.")
    if isinstance(unfolded, ReduceFolding):
        # With all its channels in a beat, it takes as many whole taps as the SIMD has room for.
        fitting = [each for each in unfolded.simd_choices if each <= simd and pe == unfolded.pe]
        return replace(unfolded, pe=pe, simd=max([pe, *fitting]))
    return replace(unfolded, pe=pe, simd=simd if unfolded.packing else min(pe, unfolded.simd))
