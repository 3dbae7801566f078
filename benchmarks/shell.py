"""The Vitis shell.

Cycles through the [shell](vitis.md), from the write of `ap_start` to the interrupt, over those of the kernel as a
stream. Memory answers 60 cycles after a read request or a write's last word, and a master moves up to a word a cycle.
For words of 64 bytes at 300 MHz that is more than an HBM channel's 14.4 GB/s, so a second run holds those to three in
four cycles. Neither has refresh, bank conflicts or the transfer from the host. The `components` events are our own
simulation.
"""

from collections.abc import Iterator

import numpy as np

import trigforge
from benchmarks import components
from benchmarks.measure import RESOURCES, Figure, in_rtl, outside_data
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
from trigforge.testbenches.tracking.components_graphs import tracks
from trigforge.testbenches.tracking.radius_stimuli import track_points

LATENCY = 60
#: An HBM channel's 14.4 GB/s is a word of 512 bits on three cycles in four, at 300 MHz. Narrower words fit in it.
HBM_STALLS = np.array([False, False, False, True])
HBM_LIMIT = "with few edges kept, the kernel reads them faster than one HBM channel gives them"


def synthesise_shell(kernel: Rtl) -> Synthesis:
    """Maps the shell with its kernel, which is the module `kernel`, so that the paths between the two count."""

    def renamed(text: str) -> str:
        return text.replace(TOP, f"{PREFIX}kernel").replace(SHELL, TOP)

    files = {renamed(name): renamed(text) for name, text in generate_shell(kernel).files.items()}
    return measure(Rtl(files, ()), "shell", SHELL_MHZ)


def through_shell(design: trigforge.Design, events: dict[str, Arrays]) -> Iterator[Figure]:
    plan, model = ShellPlan(design.rtl.channels), build(in_memory(design.rtl, LATENCY))
    hbm = {f"{buffer.name}_words": HBM_STALLS for buffer in plan.buffers if buffer.stride == WIDEST}
    for title, inputs in events.items():
        stream = in_rtl(design, inputs).cycles
        (job,) = jobs(plan, design.kernel.bench(inputs).script())
        for memory, stalls, why in (("", {}, ""), (" at 14.4 GB/s a master", hbm, HBM_LIMIT)):
            if (called := call(model, job, stalls)).faults:
                raise trigforge.FailedError("\n".join([title, *called.faults]))
            what = f"`{design.name}`, {title}, cycles that the shell adds{memory}"
            yield Figure(what, 100 * (called.cycles / stream - 1), "%", at_most=25, why=why)


def shell_alone(design: trigforge.Design) -> Iterator[Figure]:
    counted, name = synthesise_shell(design.rtl), f"The shell around `{design.name}`"
    for kind in RESOURCES:
        if own := getattr(counted, kind) - getattr(counted.modules["kernel"], kind):
            yield Figure(f"{name}, its own {kind.upper()}", own)
    yield Figure(f"{name}, path cost with the kernel", counted.path_cost, at_most=counted.path_budget)


def radius_events() -> dict[str, Arrays]:
    """The real ones, or without them one of our own simulation."""
    if data := outside_data():
        events = {name: np.load(data / "embedding" / f"{name}.npz")["points"] for name in ("bucket-friendly", "plain")}
    else:
        events = {"125,000 made-up points": track_points(np.random.default_rng(0), 125_000, 12, radius=16, extent=160)}
    return {title: {"points": points, "radius": np.array(16)} for title, points in events.items()}


def components_events() -> dict[str, Arrays]:
    nodes, edges = components.NODES, components.EDGES
    return {
        "a region": tracks(4000, 40_000, 262, 240, seed=0),
        "a full event in which 32,000 nodes keep an edge": tracks(nodes, edges, 32_000, 29_333, seed=0),
        "a full event with 300,000 edges kept": tracks(nodes, edges, nodes, 300_000, seed=0),
    }


def figures() -> Iterator[Figure]:
    yield from through_shell(trigforge.load("radius"), radius_events())
    yield from through_shell(trigforge.load("components"), components_events())
    for name in ("components", "lar-of"):
        yield from shell_alone(trigforge.load(name))
