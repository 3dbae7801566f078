"""What the reports say of a calorimeter design: whether it serves its channels in time, and how well it measures."""

from dataclasses import asdict

import numpy as np

from trigforge.importers.quantiser import Quantised
from trigforge.importers.real_graph import RealStream
from trigforge.importers.tensors import Floats
from trigforge.kernel import Review
from trigforge.lar import merit
from trigforge.lar.optimal_filter import MAX_LOOKAHEAD, design_filter
from trigforge.lar.pulses import Conditions
from trigforge.report.panels import Panel, Plot, Series
from trigforge.testbenches.nn.stream_bench import StreamBench


def review_service(
    bench: StreamBench, fixed: Quantised, stream: RealStream, clock_mhz: float, limit_ns: float, outside: int
) -> Review:
    plan, network = bench.plan, bench.plan.network
    latency_ns = 1000 * plan.latency / clock_mhz
    figures = {
        "channels": ("Channels", bench.channels),
        "channels_per_instance": ("Channels an instance", plan.channels),
        "instances": ("Instances", bench.instances),
        "multipliers": ("Multipliers an instance, as planned", plan.multipliers),
        "total_multipliers": ("Multipliers in all", plan.multipliers * bench.instances),
        "latency_ns": (f"Latency from the last sample, in ns at {clock_mhz:g} MHz", latency_ns),
        "lookahead": ("Look-ahead, in crossings", stream.lookahead),
    }
    in_time = latency_ns <= limit_ns
    notes = [
        f"{bench.channels} channels take {bench.instances} x {plan.channels} at {clock_mhz:g} MHz, "
        f"with {plan.multipliers} multipliers an instance. "
        f"The latency of {latency_ns:.1f} ns is {'within' if in_time else 'OVER'} {limit_ns:g} ns, "
        f"after a look-ahead of {stream.lookahead} crossings."
    ]
    if outside:
        notes.append(f"{outside:,} samples lay outside the input format and were moved into it.")
    if stream.stride > 1:
        notes.append(f"The model has a stride, so y holds one crossing in {stream.stride}.")

    origins = {layer.name: layer.origin for layer in stream.network.layers}
    layers = [
        {
            "name": layer.name,
            "origin": origins.get(layer.name),
            "size": network.vectors[layer.name].size,
            "format": fixed.describe(layer.name),
            "step": layer.step.form if layer.step else "none",
            "saturated": bench.saturated[layer.name],
        }
        for layer in network.layers
    ]
    sets = [
        {
            "name": each.name,
            "outputs": each.outputs,
            "inputs": each.inputs,
            "weights": str(each.weights),
            "weight_fractions": fixed.scales[each.name].fractions.tolist(),
            "bias": str(each.bias),
            "bias_fraction": fixed.scales[each.name].bias_fraction,
            "bias_nudge": fixed.scales[each.name].nudge,
            "pairs": each.pairs,
        }
        for each in plan.sets
    ]
    panels: list[Panel | Plot] = [
        Panel(
            "Service", ("", ""), list(figures.values()), "One instance is simulated for each group of channels in turn."
        ),
        Panel(
            "Layers",
            ("Layer", "In the model", "Size", "Format", "Step", "Saturated"),
            [list(layer.values()) for layer in layers],
            f"The input is {fixed.describe('x')}. A format is signed or unsigned bits, and those after the point.",
        ),
    ]
    facts = {key: value for key, (_, value) in figures.items()}
    more = {"within_latency": in_time, "inputs_outside_format": outside, "layers": layers, "weight_sets": sets}
    return Review(None, panels, facts | more, notes, stages={"y": network.output})


def review_physics(x: Floats, y: Floats, tags: Floats | None, energy: Floats, conditions: Conditions) -> Review:
    """`y` is what the Verilog measured. The baseline is the float optimal filter for `conditions`."""
    # The record ends before the last crossings' pulses do, so those cannot be measured.
    whole = slice(-MAX_LOOKAHEAD)
    energy = energy[whole]
    deposits = energy > merit.THRESHOLD
    if deposits.all() or not deposits.any():
        return Review(None)
    measured = {"this design": y[whole], "optimal filter": design_filter(conditions).energies(x)[whole]}
    errors = {name: merit.resolution(values, energy) for name, values in measured.items()}
    table = Panel(
        "Energy resolution",
        ("RMS error in MeV", "Deposits", f"Gaps under {merit.CLOSE_GAP}", "Other crossings"),
        [
            (name, *(None if np.isnan(rms) else 1000 * rms for rms in asdict(found).values()))
            for name, found in errors.items()
        ],
        f"From {deposits.sum():,} deposits above {1000 * merit.THRESHOLD:g} MeV. A default workload is our simulation.",
    )
    profiles = {name: merit.gap_profile(values, energy) for name, values in measured.items()}
    residuals = Plot(
        "Residuals against the gap to the previous deposit",
        "gap in crossings",
        "measured less true, in MeV",
        [
            Series(
                name,
                (found.edges[1:] + found.edges[:-1]) / 2,
                1000 * found.mean,
                spread=1000 * np.sqrt(np.maximum(found.rms**2 - found.mean**2, 0)),
            )
            for name, found in profiles.items()
        ],
        "The mean, and a band of one standard deviation.",
    )
    curves = {
        name: merit.roc(scores, energy)
        for name, scores in (measured | ({} if tags is None else {"tagger": tags[whole]})).items()
    }
    roc = Plot(
        "Finding the deposits",
        "share of other crossings taken",
        "share of deposits found",
        [Series(name, curve.false_rate, curve.efficiency) for name, curve in curves.items()],
        "ROC curves of a cut on each energy, and on the golden model's tag if the network has one.",
    )
    facts = {name.replace(" ", "_"): asdict(found) for name, found in errors.items()}
    ours, theirs = (1000 * found.overall for found in errors.values())
    note = f"The RMS error on deposits is {ours:.0f} MeV, and that of the float optimal filter {theirs:.0f} MeV."
    return Review(None, [table, residuals, roc], {"resolution_gev": facts}, [note])
