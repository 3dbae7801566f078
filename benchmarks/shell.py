"""The graph kernels through the Vitis shell, from ap_start to the interrupt, beside their figures as streams."""

from collections.abc import Iterator

import numpy as np

import trigforge
from benchmarks import components, radius
from benchmarks.measure import Figure, outside_data
from trigforge.hdl_gen.ports import PREFIX, TOP
from trigforge.hdl_gen.shell.plan import SHELL, SHELL_MHZ, WIDEST, ShellPlan
from trigforge.hdl_gen.shell.top import generate_shell
from trigforge.hdl_gen.top import Rtl
from trigforge.kernel import Arrays
from trigforge.synth.resources import Synthesis, measure
from trigforge.testbenches.build import build
from trigforge.testbenches.shell.host import call
from trigforge.testbenches.shell.jobs import jobs
from trigforge.testbenches.shell.memory import in_memory
from trigforge.testbenches.tracking.components_graphs import hard_graphs, tracks

LATENCY = 60
#: An HBM channel's 14.4 GB/s is a word of 512 bits on three cycles in four, at 300 MHz. Narrower words fit in it.
HBM_STALLS = np.array([False, False, False, True])


def synthesise_shell(kernel: Rtl) -> Synthesis:
    """Maps the shell with its kernel, which is the module `kernel`, so that the paths between the two count."""

    def renamed(text: str) -> str:
        return text.replace(TOP, f"{PREFIX}kernel").replace(SHELL, TOP)

    files = {renamed(name): renamed(text) for name, text in generate_shell(kernel).files.items()}
    return measure(Rtl(files, ()), "shell", SHELL_MHZ)


def _events(name: str, events: dict[str, Arrays]) -> Iterator[Figure]:
    design = trigforge.load(name)
    plan, model = ShellPlan(design.rtl.channels), build(in_memory(design.rtl, LATENCY))
    hbm = {f"{buffer.name}_words": HBM_STALLS for buffer in plan.buffers if buffer.stride == WIDEST}
    for title, inputs in events.items():
        stream = trigforge.simulate(design, inputs)
        (job,) = jobs(plan, design.kernel.bench(inputs).script())
        free, slowed = call(model, job), call(model, job, hbm)
        faults = stream.diagnosis + free.faults + slowed.faults
        if faults or not (stream.cycles and free.cycles and slowed.cycles):
            raise RuntimeError("\n".join([title, *faults]))
        yield Figure(f"{name}, {title}: as a stream", stream.cycles, "cycles")
        yield Figure("  through the shell", free.cycles, "cycles", at_most=int(1.25 * stream.cycles))
        yield Figure("  at 14.4 GB/s a master", slowed.cycles, "cycles")


def _radius_events() -> dict[str, Arrays]:
    events = {}
    for name in radius.CYCLES if (data := outside_data()) else ():
        points = np.load(f"{data}/embedding/{name}.npz")["points"]
        events |= {f"{name}, radius {reach}": (points, reach) for reach in (16, 17)}
        events[f"{name} overlaid to 300,000 points"] = radius.overlaid(points, 300_000), 16
    events |= {f"{count:,} made-up points": (radius.made_up(count), 16) for count in (30_000, 300_000)}
    return {title: {"points": points, "radius": np.array(reach)} for title, (points, reach) in events.items()}


def _components_events() -> dict[str, Arrays]:
    nodes, edges = components.NODES, components.EDGES
    return {
        "region": tracks(4000, 40_000, 262, 240, seed=0),
        "full event, 32,000 nodes keep an edge": tracks(nodes, edges, 32_000, 29_333, seed=0),
        "full event, 300,000 edges kept": tracks(nodes, edges, nodes, 300_000, seed=0),
        **{f"300,000 nodes, {name}": event for name, event in hard_graphs(300_000).items()},
    }


def figures() -> Iterator[Figure]:
    yield from _events("radius", _radius_events())
    yield from _events("components", _components_events())
    for name in ("mvau", "components", "lar-of"):
        synthesis = synthesise_shell(trigforge.load(name).rtl)
        yield Figure(f"Shell and {name}: path cost", synthesis.path_cost, at_most=synthesis.path_budget)
        for key in ("lut", "ff", "bram36", "uram"):
            own = getattr(synthesis, key) - getattr(synthesis.modules["kernel"], key)
            yield Figure(f"  {key.upper()} of the shell alone", own)
