"""Estimates of a folded network's resources, from its plan alone. The planner compares forms by them."""

from math import gcd

from trigforge.golden.formats import Format
from trigforge.golden.nn.operations import Previous, Window
from trigforge.hdl_gen.arithmetic import tree
from trigforge.hdl_gen.memories import FOLDED_LUT_WORDS, LUT_WORDS
from trigforge.hdl_gen.nn.adder_graph import digit_count
from trigforge.hdl_gen.nn.image_plan import ReduceFolding, WindowFolding
from trigforge.hdl_gen.nn.plan import OPERANDS_CYCLE, Folding, Plan, link_name, store_name
from trigforge.hdl_gen.nn.requantiser import step_multipliers
from trigforge.hdl_gen.nn.sparse_plan import SparseFolding
from trigforge.hdl_gen.nn.trimming import is_sparse
from trigforge.hdl_gen.nn.unrolled_plan import UnrolledFolding
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.resources import Resources, counter, fifo, mux, ram, rom
from trigforge.hdl_gen.vectors import beats_for

#: The share of its signed digits that an adder graph still adds, for a full matrix and for a sparse one.
_DIGITS_LEFT = {False: 0.6, True: 0.9}


def _sharing(folding: Folding, lanes: int) -> Resources:
    """The products, adder trees and weights of `lanes` PEs that share their DSPs."""
    assert folding.packing
    packing, p = folding.packing, Pipeline()
    x, weights = (Term(None, values, OPERANDS_CYCLE) for values in (packing.centred, packing.operand(lanes)))
    addends = [packing.multiply(p, "", x, weights, lanes) for _ in range(folding.simd)]
    for lane in range(lanes):
        summed = tree(p, "", (addend for product in addends for addend in product[lane])).operand
        assert isinstance(summed, Term)
        p.held(summed)
    stored = folding.simd * lanes * packing.weights.width
    return p.resources + rom(stored, folding.cycles, LUT_WORDS) + Resources(ff=stored * (folding.cycles > 1))


def _dense(folding: Folding) -> Resources:
    assert folding.packing
    whole, rest = divmod(folding.pe, lanes := folding.packing.lanes)
    groups = (_sharing(folding, size) * count for size, count in ((lanes, whole), (rest, 1)) if size and count)
    beat, width = folding.simd * folding.packing.inputs.width, folding.sums.format.width
    replay = (ram(beat, folding.columns) + mux(beat, 2)) * (folding.rows > 1) + Resources(ff=2 * beat)
    accumulators = Resources(lut=2 * width, ff=width) * folding.pe + rom(folding.pe * width, folding.rows, LUT_WORDS)
    return sum(groups, replay + accumulators + counter(folding.cycles) * 3)


def _sparse(folding: SparseFolding, slots: int) -> Resources:
    p, (x,), width = Pipeline(), folding.inputs, folding.bare.width
    folding.partial_sum(p, "", [None] * folding.ways, [None] * folding.ways)
    word_bits, period = (beats_for(x.size, folding.simd) - 1).bit_length(), int(folding.passes.sum())
    copy = ram(folding.simd * x.format.width, slots << word_bits) + mux(x.format.width, folding.simd)
    listed = word_bits + (folding.simd - 1).bit_length() + folding.weights.width
    return (
        (p.resources + Resources(lut=width, ff=2 * width)) * folding.group
        + copy * folding.macs
        + rom(listed * folding.macs, period, FOLDED_LUT_WORDS)
        + mux(width * folding.pe, folding.beats)
        + counter(period) * 6
    )


def _mover(folding: Folding, store: int) -> Resources:
    """A window's line buffer, a state's count of frames, or the choice between inputs."""
    op, beat = folding.layer.op, folding.pe * folding.output.width
    if isinstance(op, Window) and folding.at_once:
        taps = max(op.taps[-1], 0) - op.taps[0] + 1
        return Resources(lut=beat, ff=taps * folding.inputs[0].size * folding.output.width)
    if isinstance(op, Window):
        return ram(beat, store) + mux(beat, 2) + counter(folding.beats_out) * 8
    return counter(folding.beats_out) * 2 if isinstance(op, Previous) else mux(beat, len(folding.inputs))


def layer_resources(folding: Folding, store: int = 3) -> Resources:
    """Without its FIFOs. `store` is the depth of a window's line buffer or of a sparse layer's copies."""
    if isinstance(folding, UnrolledFolding):
        return folding.datapath
    lanes = folding.lane_resources * folding.pe + counter(folding.rows) * 2 + Resources(lut=8, ff=2 * folding.delay)
    if isinstance(folding, WindowFolding | ReduceFolding):
        return lanes + folding.resources(store)
    if isinstance(folding, SparseFolding):
        return lanes + _sparse(folding, store)
    return lanes + (_dense(folding) if folding.packing else _mover(folding, store))


def unrolled_guess(unfolded: Folding) -> Resources:
    """What a dense layer would take unrolled, without the seconds that it takes to find its adder graph."""
    dense, step = unfolded.dense, unfolded.layer.step
    adders = digit_count(dense.weights) * _DIGITS_LEFT[is_sparse(dense)] * (unfolded.inputs[0].format.width + 2)
    lane = unfolded.lane_resources
    # Each output has its own gain, and one that is a power of two needs no multiplier.
    scaled = sum(step_multipliers(step and step.of([row]), unfolded.sums.format) for row in range(unfolded.pe))
    return Resources(lut=1, ff=1) * adders + Resources(lane.lut, lane.ff) * unfolded.pe + Resources(dsp=scaled)


def converter(values: Format, lanes_in: int, lanes_out: int) -> Resources:
    """A `Converter` of vectors.py."""
    if lanes_in == lanes_out:
        return Resources()
    group = gcd(lanes_in, lanes_out)
    slots, turns = (lanes_in + lanes_out - group) * values.width, min(lanes_in, lanes_out) // group
    moving = (lanes_in - group) * values.width
    return Resources(lut=moving + 20, ff=slots + 8) + mux(lanes_in * values.width, turns)


def plan_resources(plan: Plan) -> Resources:
    total = counter(plan.ii) * 3 * plan.paced
    for name, folding in plan.foldings.items():
        total += layer_resources(folding, plan.depths.get(store_name(name), 0))
        total += fifo(folding.pe * folding.output.width + 1, plan.depths[name]) + counter(plan.depths[name] + 1)
        for way, (source, vector) in enumerate(zip(folding.sources, folding.inputs, strict=True)):
            total += converter(vector.format, plan.lanes(source), folding.lanes(way))
            total += fifo(folding.lanes(way) * vector.format.width + 1, plan.depths[link_name(name, way)])
    return total
