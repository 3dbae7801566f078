"""Estimates of the graph kernels' resources, from their plans alone.

Memories are counted one by one. Logic is counted in bits of datapath, with factors that were fitted to Yosys's counts.
"""

from trigforge.hdl_gen.resources import Resources, fifo, multiplier, mux, ram, rom
from trigforge.hdl_gen.tracking.bucket_directory import QUERIES_IN_FLIGHT
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.components_labels import IN_FLIGHT
from trigforge.hdl_gen.tracking.components_plan import RING, ComponentsPlan
from trigforge.hdl_gen.tracking.deep_ram import bank_depths, deep_ram
from trigforge.hdl_gen.tracking.radius_edges import QUEUE_DEPTH
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.hdl_gen.vectors import beats_for


def _in_parts(width: int, depth: int) -> Resources:
    parts = [ram(width, words) for words in bank_depths(depth)]
    return sum(parts, mux(width, len(parts)) + Resources(ff=width * len(parts)))


def sorter_resources(size: SorterSize) -> Resources:
    point, count, lines = size.point.size, size.count.width, beats_for(size.capacity, size.banks)
    bank = ram(point, lines) + ram(count, lines, block=True) + Resources(lut=count, ff=point + 2 * count)
    tables = ram(count, size.rows * size.side, block=True) * 2 + ram(size.side, size.rows, block=True)
    directory = tables + ram(size.cell.size - size.cell_bits, size.rows) + fifo(2 * count, QUERIES_IN_FLIGHT)
    axis = (
        multiplier(size.width, size.axis["scale"].width) + mux(size.width, size.dimensions) + Resources(lut=20, ff=30)
    )
    logic = Resources(lut=2 * point + 25 * count + 10 * size.side, ff=3 * point + 25 * count + 5 * size.side)
    return _in_parts(point, size.capacity) + bank * size.banks + directory + axis * size.axes + logic


def radius_resources(plan: RadiusPlan) -> Resources:
    size, square = plan.sorter, 2 * plan.reach_bits + 1
    point, count = size.point.size, size.count.width
    table = square << max(plan.reach_bits - 5, 0)
    lane = Resources(lut=size.width + table + square + 5, ff=square + square // 2) * size.dimensions
    member = Resources(lut=point, ff=point + 3 * count) + mux(point + count, size.banks // plan.group)
    limiter = rom(size.banks * size.bank_bits + 4, size.banks << size.banks, 64) + Resources(3 * count, 5 * count)
    entry = plan.group * (count + 1) + count
    queue = fifo(entry, QUEUE_DEPTH) + Resources(lut=entry + 2 * count, ff=point + 2 * entry + 4 * count)
    control = Resources(lut=30 * count + 150, ff=40 * count + 150)
    return sorter_resources(size) + lane * plan.lanes + (member + limiter) * plan.group + queue * size.banks + control


def components_resources(plan: ComponentsPlan) -> Resources:
    node, score, capacity = plan.index_bits, plan.spec.score_bits, plan.spec.capacity
    word = 1 << max(node // 2, plan.lane_bits)
    linked = ram(word, beats_for(capacity, word)) + Resources(lut=2 * word + 2 * beats_for(capacity, word), ff=2 * word)
    cut = Resources(lut=score + 6 * node, ff=score + 5 * node) * plan.lanes
    labeller = Resources(lut=3 * node, ff=2 * node) * plan.label_lanes + fifo(2 * node, IN_FLIGHT) * 2
    ring = Resources(lut=8 * node, ff=10 * node) * RING
    memories = deep_ram(node, capacity, forward=True) + linked + fifo(plan.kept_edge.size, plan.queue)
    return memories + cut + labeller + ring
