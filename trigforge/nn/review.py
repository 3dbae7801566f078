"""What the reports say of a network: its layers, their foldings, and what saturated."""

from collections.abc import Mapping
from typing import Any

from trigforge.golden.formats import Format
from trigforge.golden.nn.images import Window2D
from trigforge.golden.nn.operations import Concat, Vector, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.plan import Folding, Plan, link_name, store_name
from trigforge.kernel import Review
from trigforge.report.panels import Panel
from trigforge.testbenches.nn.bench import NetworkBench

COLUMNS = {
    "name": "Layer",
    "origin": "In the model",
    "shape": "Shape",
    "formats": "Formats",
    "step": "Step",
    "form": "Form",
    "weights": "Non-zero weights",
    "removed": "Dead neurons removed",
    "pe": "PE",
    "simd": "SIMD",
    "macs_per_multiplier": "MACs a multiplier",
    "multipliers": "Multipliers",
    "cycles": "Cycles",
    "fifo_depths": "FIFOs in, out",
    "line_buffer": "Line buffer, beats",
    "saturated": "Saturated",
}
#: Columns that are left out when they are empty.
OPTIONAL = ("origin", "line_buffer", "removed")
RANDOM_WEIGHTS = Review(None, facts={"random_weights": True}, notes=["The weights are seeded random numbers."])


def outside_note(outside: int, values: int) -> str:
    return f"{outside:,} of {values:,} input values lay outside the input format and were moved into it."


def review_network(bench: NetworkBench, outside: int, host_steps: list[str], origins: Mapping[str, str]) -> Review:
    """`outside` counts the inputs that did not fit the input format."""
    plan, network = bench.plan, bench.plan.network
    layers = [_describe(bench, folding) | {"origin": origins.get(name)} for name, folding in plan.foldings.items()]
    shown = [key for key in COLUMNS if key not in OPTIONAL or any(layer[key] for layer in layers)]
    ports: list[dict[str, Any]] = [
        {
            "name": port,
            "format": str(network.vectors[name].format),
            "positions": network.vectors[name].length,
            "size": network.vectors[name].size,
            "lanes": plan.lanes(name),
        }
        for port, name in (("x", INPUT), ("y", network.output))
    ]
    panels = [
        Panel(
            "Layers",
            [COLUMNS[key] for key in shown],
            [
                [str(layer[key]).strip("[]") if key == "fifo_depths" else layer[key] for key in shown]
                for layer in layers
            ],
            "Formats are signed or unsigned bits: input, weights, sum, output. Multipliers are as planned. "
            "A frame's shape is positions x elements, and cycles are for a whole inference.",
        ),
        Panel(
            "Ports",
            ("Port", "Format", "Positions", "Elements", "Lanes a beat"),
            [list(port.values()) for port in ports],
        ),
        Panel("Left to the host", ("Step",), [(step,) for step in host_steps]),
    ]
    notes = [outside_note(outside, bench.x.size)] if outside else []
    facts = {
        "inferences": len(bench.x),
        "inputs_outside_format": outside,
        "multipliers": plan.multipliers,
        "host_steps": host_steps,
        "ports": ports,
        "layers": layers,
    }
    stages = {
        "y" if name == network.output else name: f"{name} ({origins[name]})" if name in origins else name
        for name in plan.foldings
    }
    return Review(None, panels, facts, notes, stages=stages)


def _shape(vector: Vector) -> str:
    return str(vector.size) if vector.length == 1 else f"{vector.length} x {vector.size}"


def _line_buffer(plan: Plan, folding: Folding) -> int | None:
    if not isinstance(op := folding.layer.op, Window):
        return plan.depths[store_name(folding.layer.name)] if isinstance(op, Window2D) else None
    return max(op.taps[-1], 0) - op.taps[0] + 1 if folding.at_once else plan.depths[store_name(folding.layer.name)]


def _describe(bench: NetworkBench, folding: Folding) -> dict[str, Any]:
    name, depths, packing = folding.layer.name, bench.plan.depths, folding.packing
    taken = ", ".join(str(vector.format) for vector in folding.inputs)
    weighted = f" · {Format.covering(folding.dense.weights, 0)}" if folding.form else ""
    shapes = map(_shape, folding.inputs if isinstance(folding.layer.op, Concat) else folding.inputs[:1])
    return {
        "name": name,
        "shape": f"{', '.join(shapes)} → {_shape(folding.sums)}",
        "formats": f"{taken}{weighted} → {folding.sums.format} → {folding.output}",
        "step": folding.layer.step.form if folding.layer.step else "none",
        "form": folding.form,
        "weights": folding.nonzero if folding.form else None,
        "removed": bench.plan.source.vectors[name].size - folding.sums.size,
        "pe": folding.pe,
        "simd": folding.simd,
        "macs_per_multiplier": min(packing.lanes, folding.pe) if packing else None,
        "multipliers": folding.multipliers,
        "cycles": folding.frame_cycles,
        "fifo_depths": [*(depths[link_name(name, way)] for way in range(len(folding.inputs))), depths[name]],
        "line_buffer": _line_buffer(bench.plan, folding),
        "saturated": bench.saturated[name],
    }
