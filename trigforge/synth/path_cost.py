"""The costliest path between two registers, through all the units of a mapped design.

A LUT costs 1, an adder 2 for each 32 bits, a RAM read 2 and a multiplier 4. An adder is one LUT and a carry chain,
so entering a chain costs 1 from a LUT and 2 from anything else. The MUXF cells that widen a LUT are part of it.
An inverter on a carry chain is a bit of that adder, and one on a LUT is a copy of that LUT, so neither costs more.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from math import inf
from typing import NamedTuple

from trigforge.hdl_gen.costs import ADDER, ADDER_BITS, LUT, MULTIPLIER, RAM_READ
from trigforge.synth.netlist import Cell, Netlist
from trigforge.synth.units import CORE

#: A unit and one of its nets, or a cell's name and port in place of the net.
Node = tuple[str, int | str]
#: Nets with the cost from each, the nets that they lead to, and the cost of a path that starts in the cell.
Arcs = tuple[list[tuple[int, int]], list[int], int]


class CostliestPath(NamedTuple):
    cost: int
    #: The cells and named nets along the way.
    names: list[str]
    #: The units with a cell on the costliest way to any net that is over the budget.
    late: set[str]


def _inverts(cell: Cell, drivers: Mapping[int, Cell], *kinds: str) -> bool:
    """Whether it is an inverter on a cell of one of those kinds."""
    return cell.type == "INV" and any(
        bit in drivers and drivers[bit].type.startswith(kinds) for bit in cell.bits("input")
    )


def _arcs(cell: Cell, drivers: Mapping[int, Cell]) -> Iterator[Arcs]:
    def through(cost: int, inputs: str = "", outputs: str = "") -> Arcs:
        return [(bit, cost) for bit in cell.bits("input", inputs)], cell.bits("output", outputs), cost

    kind = cell.type
    if kind.startswith(("LUT", "INV")):
        yield through(0 if _inverts(cell, drivers, "LUT", "CARRY") else LUT)
    elif kind.startswith("MUXF"):
        yield through(0)
    elif kind.startswith("DSP"):
        yield through(MULTIPLIER)
    elif kind.startswith("SRL"):
        # At a fixed length it is a register like any other.
        yield *through(LUT, "A")[:2], 0
    elif kind.startswith(("RAMB", "URAM")):
        yield [], cell.bits("output"), RAM_READ
    elif kind.startswith("RAM"):
        # A LUT RAM reads without a clock, and each output has an address of its own.
        for port in (name for name, way in cell.port_directions.items() if way == "output"):
            yield through(
                RAM_READ, "DPRA" if port == "DPO" else f"ADDR{port[2:]}" if port.startswith("DO") else "A", port
            )
    elif kind.startswith("CARRY"):
        below, link = 0, cell
        while (carry := link.bits("input", "CI")) and carry[0] in drivers and drivers[carry[0]].type == kind:
            link = drivers[carry[0]]
            below += len(link.connections["S"])
        chained = cell.bits("input", "CI") if below else []

        def cost(bit: int) -> int:
            if bit in chained:
                return 0 if below % ADDER_BITS else ADDER
            from_lut = bit in drivers and drivers[bit].type.startswith(("LUT", "INV", "MUXF"))
            return ADDER - LUT * (from_lut and not _inverts(drivers[bit], drivers, "CARRY"))

        # A bit of the sum depends on the bits below it, and not on those above.
        wires, entering = cell.connections, cell.bits("input", "C")
        for place in range(len(wires["S"])):
            entering += [bit for bit in (wires["S"][place], wires["DI"][place]) if isinstance(bit, int)]
            leaving = [
                bit for port in ("O", "CO") for bit in wires.get(port, [])[place : place + 1] if isinstance(bit, int)
            ]
            yield [(bit, cost(bit)) for bit in entering], leaving, 0
    else:
        assert kind.startswith(("FD", CORE)), f"no path cost is known for a {kind}"


def costliest_path(netlists: Mapping[str, Netlist], budget: float = inf) -> CostliestPath:
    """`netlists` holds each unit by name."""
    before: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
    arrival: dict[Node, int] = defaultdict(int)
    for unit, netlist in netlists.items():
        drivers = {bit: cell for cell in netlist.cells.values() for bit in cell.bits("output")}
        for number, cell in enumerate(netlist.cells.values()):
            for index, (inputs, outputs, start) in enumerate(_arcs(cell, drivers)):
                node: Node = (unit, f"{cell.type} {number} {index}")
                arrival[node] = start
                before[node] += [((unit, bit), cost) for bit, cost in inputs]
                for bit in outputs:
                    before[unit, bit].append((node, 0))
            if cell.type.startswith(CORE):
                inner = cell.type.removeprefix(CORE)
                for port, bits in cell.connections.items():
                    for outside, inside in zip(bits, netlists[inner].ports[port].bits, strict=True):
                        ends = ((unit, outside), (inner, inside))
                        source, target = ends if cell.port_directions[port] == "input" else ends[::-1]
                        if isinstance(outside, int) and isinstance(inside, int):
                            before[target].append((source, 0))

    previous: dict[Node, Node] = {}
    order = TopologicalSorter({node: [source for source, _ in sources] for node, sources in before.items()})
    for node in order.static_order():
        for source, cost in before.get(node, ()):
            if arrival[source] + cost >= arrival[node]:
                arrival[node], previous[node] = arrival[source] + cost, source
    path = [max(reversed(arrival), key=arrival.__getitem__, default=("top", 0))]
    while path[-1] in previous:
        path.append(previous[path[-1]])
    names = [name for node in reversed(path) if (name := _name(node, netlists))]
    late = reached = {node for node, cost in arrival.items() if cost > budget}
    while reached := {previous[node] for node in reached if node in previous} - late:
        late |= reached
    return CostliestPath(arrival[path[0]], names, {unit for unit, net in late if isinstance(net, str)})


def _name(node: Node, netlists: Mapping[str, Netlist]) -> str | None:
    unit, net = node
    if isinstance(net, str):
        return net.split()[0]
    names = (name for name, named in netlists[unit].netnames.items() if "$" not in name and net in named.bits)
    return next((f"{unit}.{name}" for name in names), None)
