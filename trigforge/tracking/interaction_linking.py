"""Joins separately quantised MLPs: one grid for each tensor between them, and exact steps on to it and off it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Sum, Vector
from trigforge.golden.nn.steps import Step
from trigforge.golden.nn.walk import INPUT
from trigforge.golden.rounding import Rounding
from trigforge.golden.tracking.interaction import MEAN_BITS, Aggregation, aggregate_format
from trigforge.golden.tracking.interaction_mlps import Mlp, score_vector, sigmoid_table
from trigforge.importers.builder import MAX_OUTPUT_BITS
from trigforge.importers.rationals import common_unit
from trigforge.tracking.interaction_grids import Line, Reading, step_for
from trigforge.tracking.interaction_models import FixedModel

#: The tensors that the host gives.
HOSTED = ("x", "edge_attr")
#: What an MLP reads in place of the messages at a node, and what the last one writes.
AGGREGATE, SCORES = "aggregate", "scores"
#: Where several quantisers read the host's values, those keep up to this many bits below the finest of them.
_HOST_BITS = 8


@dataclass(frozen=True)
class Wiring:
    """For each MLP, the tensors that it reads side by side and the one that it writes. Then each tensor's size."""

    reads: Mapping[str, tuple[str, ...]]
    writes: Mapping[str, str]
    sizes: Mapping[str, int]
    #: The tensor that is aggregated, how, and over how many edges at most.
    messages: str | None = None
    aggregation: Aggregation = "sum"
    edge_capacity: int = 1

    def places(self, role: str) -> list[tuple[str, slice]]:
        """Each tensor that an MLP reads, and where it lies in the MLP's input."""
        ends = np.cumsum([self.sizes[tensor] for tensor in self.reads[role]]).tolist()
        return [(name, slice(end - self.sizes[name], end)) for name, end in zip(self.reads[role], ends, strict=True)]


@dataclass(frozen=True, eq=False)
class Linked:
    mlps: dict[str, Mlp]
    #: How the host encodes each of its tensors.
    hosted: dict[str, Reading]
    #: What the codes of the last MLP stand for.
    result: Line


def link(models: Mapping[str, FixedModel], wiring: Wiring, score_bits: int | None) -> Linked:
    """With no `score_bits`, the last MLP gives its logit as it is."""
    tensors = [name for name in wiring.sizes if name not in (AGGREGATE, SCORES)]
    grids = {name: _grid(name, models, wiring) for name in tensors}
    exits: dict[str, list[Step]] = {role: [] for role in models}
    formats = {name: [grids[name].format] if name in HOSTED else [Format(0, 0)] for name in tensors}
    for role, tensor in wiring.writes.items():
        model = models[role]
        given = model.network.vectors[model.network.output].format
        if tensor != SCORES:
            grid = grids[tensor]
            step = step_for(model.result.then(grid.line), given, grid.format, grid.rounding or Rounding.FLOOR)
            exits[role] = [step] if step else []
            formats[tensor].append(step.format if step else given)
        elif score_bits is None:
            result, formats[SCORES] = model.result, [given]
        else:
            exits[role], formats[SCORES] = _sigmoid(model.result, given, score_bits), [score_vector(score_bits).format]
            result = Line.of([Fraction(1, formats[SCORES][0].hi)])
    vectors = {name: Vector(wiring.sizes[name], _covering(each)) for name, each in formats.items()}
    if wiring.messages:
        message, grid = vectors[wiring.messages], grids[wiring.messages]
        summary = aggregate_format(wiring.aggregation, message.format, wiring.edge_capacity)
        finer = Line.of(grid.line.gain * (1 << MEAN_BITS if wiring.aggregation == "mean" else 1))
        vectors[AGGREGATE] = replace(message, format=summary)
        grids[AGGREGATE] = grid if wiring.aggregation == "max" else Reading(finer, summary, None)

    mlps = {}
    for role, model in models.items():
        inputs, reading = tuple(vectors[tensor] for tensor in wiring.reads[role]), model.reading
        taken = Vector(len(reading.line), _covering([vector.format for vector in inputs if vector.size]))
        line = Line.joined([_between(grids[tensor], reading[place]) for tensor, place in wiring.places(role)])
        assert reading.rounding
        entry = step_for(line, taken.format, reading.format, reading.rounding)
        mlps[role] = Mlp(inputs, _extended(model.network, taken, entry, exits[role]), vectors[wiring.writes[role]])
    return Linked(mlps, {name: grids[name] for name in HOSTED if name in grids}, result)


def _covering(formats: list[Format]) -> Format:
    return Format.covering(*(end for each in formats for end in (each.lo, each.hi)))


def _between(grid: Reading, reader: Reading) -> Line:
    """From a tensor's codes to a reader's, before rounding."""
    return Line.of(np.ones(len(grid.line))) if grid.same(reader) else grid.line.inverse.then(reader.line)


def _grid(tensor: str, models: Mapping[str, FixedModel], wiring: Wiring) -> Reading:
    """A reader's own grid, if that changes no result or the reader was calibrated. Else one that loses nothing."""
    aggregated = tensor == wiring.messages
    readers = [
        (models[role].calibrated, name, models[role].reading[place])
        for role in wiring.reads
        for name, place in wiring.places(role)
        if name == tensor or (aggregated and name == AGGREGATE)
    ]
    calibrated, _, first = next(reader for reader in readers if reader[1] == tensor)
    line = first.line
    keeps_order = bool((line.gain > 0).all() and not line.offset.any() and not line.clips)
    shared = all(first.same(reading) for *_, reading in readers)
    if not len(line) or (shared and (not aggregated or (keeps_order and wiring.aggregation == "max"))):
        return first
    if calibrated and (keeps_order or (not aggregated and line.gain.all())):
        return first

    units, ends = [], []
    for role in (role for role, written in wiring.writes.items() if written == tensor):
        result, network = models[role].result, models[role].network
        codes = network.vectors[network.output].format
        ends += [(result.gain * end + result.offset).clip(result.low, result.high) for end in (codes.lo, codes.hi)]
        units += [result.gain, result.offset, *ends[-2:]]
    if tensor in HOSTED:
        backs = [(reading.line.inverse, reading.format) for _, name, reading in readers if name == tensor]
        ends += [back.gain * end + back.offset for back, codes in backs for end in (codes.lo, codes.hi)]
        units.append(_host_units([back for back, _ in backs]))
    gain = 1 / np.array([common_unit(column) for column in zip(*units, strict=True)], object)
    codes = Format.covering(0, *(int(value // 1) + side for row in ends for value in row * gain for side in (0, 1)))
    if codes.width > MAX_OUTPUT_BITS:
        raise RefusedError(
            f"Holding {tensor} exactly would take {codes.width} bits, and the limit is {MAX_OUTPUT_BITS}. End the "
            "MLPs that give it with a Quant of one scale, or begin all that read it with the same Quant."
        )
    return Reading(Line.of(gain), codes, None)


def _host_units(backs: list[Line]) -> np.ndarray:
    """For each element, a step with every reader's codes and ties on its even multiples, if one is coarse enough."""
    units = []
    for element in range(len(backs[0])):
        steps = [abs(back.gain[element]) for back in backs if back.gain[element]] or [Fraction(1)]
        exact = common_unit([*steps, *(back.offset[element] for back in backs)]) / 4
        units.append(max(exact, min(steps) / (1 << _HOST_BITS)))
    return np.array(units, object)


def _sigmoid(result: Line, given: Format, score_bits: int) -> list[Step]:
    table, fraction = sigmoid_table(score_bits)
    reach = Format(-len(table.entries), len(table.entries) - 1)
    step = step_for(result.then(Line.of([1 << fraction])), given, reach, Rounding.FLOOR)
    return [step, table] if step else [table]


def _extended(network: Network, taken: Vector, entry: Step | None, exits: list[Step]) -> Network:
    layers = list(network.layers)
    if entry:
        moved = [replace(layer, inputs=tuple("entry0" if n == INPUT else n for n in layer.inputs)) for layer in layers]
        layers = [Layer("entry0", (INPUT,), Sum(), entry), *moved]
    for number, step in enumerate(exits):
        if layers[-1].step is None:
            layers[-1] = replace(layers[-1], step=step)
        else:
            layers.append(Layer(f"exit{number}", (layers[-1].name,), Sum(), step))
    return Network(taken, tuple(layers))
