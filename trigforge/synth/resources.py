"""A design's resources for UltraScale+, and its path cost."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from trigforge.designs import Design, Source, load
from trigforge.devices import DEVICES, DeviceName
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.resources import Resources
from trigforge.hdl_gen.top import Rtl
from trigforge.synth.netlist import Netlist, read_netlist
from trigforge.synth.path_cost import costliest_path
from trigforge.synth.place_and_route import Routed, place_and_route
from trigforge.synth.units import CORE, Unit, split
from trigforge.testbenches.programs import in_threads
from trigforge.testbenches.tools import YOSYS, find, version

#: The LUTs that each kind of cell takes. Inverters, shift registers and LUT RAM all count.
LUTS = {
    **dict.fromkeys(("LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "INV", "SRL16E", "SRLC32E"), 1),
    **{"RAM32X1S": 1, "RAM64X1S": 1, "RAM128X1S": 2, "RAM256X1S": 4, "RAM512X1S": 8},
    **{"RAM32X1D": 2, "RAM64X1D": 2, "RAM128X1D": 4, "RAM256X1D": 8},
    **{"RAM32M": 4, "RAM64M": 4, "RAM32M16": 8, "RAM64M8": 8, "RAM32X16DR8": 8, "RAM64X8SW": 8},
}
_OTHERS = ("FD", "DSP48E2", "RAMB36E2", "RAMB18E2", "URAM288", "CARRY", "MUXF", CORE)


@dataclass(frozen=True, kw_only=True)
class Synthesis(Resources):
    """The totals, and each module's part of them."""

    name: str
    path_cost: int
    #: The most that the stated clock allows.
    path_budget: int
    clock_mhz: float
    path: list[str]
    #: The modules that were mapped a second time, for depth, because the first mapping missed that.
    remapped: list[str]
    modules: dict[str, Resources]
    tool: str
    #: The share that it takes of each of the device's resources, and whether none is above 1.
    device: DeviceName
    shares: dict[str, float]
    fits: bool
    #: What the plan alone gave.
    estimate: Resources | None = None
    routed: Routed | None = None
    format: int = 1


def synthesise(
    design: Design | Source, *, route: bool = False, progress: Callable[[str, float], None] = lambda phase, share: None
) -> Synthesis:
    """Map `design` with Yosys. Only modules that the cache does not hold are mapped again.

    With `route`, nextpnr also places and routes it on an ECP5.
    """
    if not isinstance(design, Design):
        design = load(design)
    if design.stages:
        parts = {key: synthesise(stage, route=route, progress=progress) for key, stage in design.stages.items()}
        return replace(_together(parts), name=design.name, estimate=design.body.estimate())
    progress("writing Verilog", 0)
    rtl, clock_mhz, routed = design.rtl, design.settings.running_mhz, None
    if route:
        progress("placing and routing", 0)
        routed = place_and_route(rtl, clock_mhz)
    synthesis = measure(rtl, design.name, clock_mhz, progress, design.settings.device)
    return replace(synthesis, estimate=design.kernel.estimate(), routed=routed)


def _together(stages: dict[str, Synthesis]) -> Synthesis:
    """A chain's stages are its modules. It has the costliest path and the slowest placement of any."""
    modules = {key: Resources() + stage for key, stage in stages.items()}
    worst, total = max(stages.values(), key=lambda stage: stage.path_cost), sum(modules.values(), Resources())
    shares = DEVICES[worst.device].shares(total)
    routed = min((each.routed for each in stages.values() if each.routed), key=lambda one: one.fmax_mhz, default=None)
    return replace(
        worst,
        **asdict(total),
        remapped=[f"{key}.{unit}" for key, stage in stages.items() for unit in stage.remapped],
        modules=modules,
        shares=shares,
        fits=max(shares.values()) <= 1,
        routed=routed,
    )


def measure(
    rtl: Rtl,
    name: str,
    clock_mhz: float,
    progress: Callable[[str, float], None] = lambda phase, share: None,
    device: DeviceName = "u280",
) -> Synthesis:
    units, tool = split(rtl), version(find(YOSYS))
    folders, netlists = _mapped(units, partial(progress, "synthesising"))
    budget = path_budget(clock_mhz)
    path, remapped = costliest_path(netlists, budget), set[str]()
    while late := {units[name] for name in path.late - remapped}:
        copies = {name: unit for name, unit in units.items() if unit in late}
        netlists |= _mapped(copies, partial(progress, "mapping again for depth"), for_depth=True)[1]
        path, remapped = costliest_path(netlists, budget), remapped | set(copies)
    modules = {
        name: count(netlists[name]) + _multipliers(read_netlist(folders[name] / "products.json")) for name in units
    }
    total = sum(modules.values(), Resources())
    shares = DEVICES[device].shares(total)
    return Synthesis(
        **asdict(total),
        device=device,
        shares=shares,
        fits=max(shares.values()) <= 1,
        name=name,
        path_cost=path.cost,
        path_budget=budget,
        clock_mhz=clock_mhz,
        path=path.names,
        remapped=sorted(remapped),
        modules=modules,
        tool=tool.partition(" (")[0],
    )


def _mapped(
    units: dict[str, Unit], progress: Callable[[float], None], *, for_depth: bool = False
) -> tuple[dict[str, Path], dict[str, Netlist]]:
    """Each unit's folder and netlist. The longest go first, so that the cores finish together."""
    sizes, done = {unit: sum(len(text) for _, text in unit.files) for unit in units.values()}, dict[Unit, Path]()

    def one(unit: Unit) -> None:
        progress(sum(sizes[each] for each in list(done)) / sum(sizes.values()))
        done[unit] = unit.synthesise(for_depth=for_depth)

    in_threads(one, sorted(sizes, key=sizes.__getitem__, reverse=True))
    read = {unit: read_netlist(folder / "netlist.json") for unit, folder in done.items()}
    return {name: done[unit] for name, unit in units.items()}, {name: read[unit] for name, unit in units.items()}


def count(netlist: Netlist) -> Resources:
    cells = Counter(cell.type for cell in netlist.cells.values())
    unknown = [kind for kind in cells if kind not in LUTS and not kind.startswith(_OTHERS)]
    assert not unknown, f"no cost is known for {unknown}"
    return Resources(
        lut=sum(LUTS.get(kind, 0) * number for kind, number in cells.items()),
        ff=sum(number for kind, number in cells.items() if kind.startswith("FD")),
        dsp=cells["DSP48E2"],
        bram36=cells["RAMB36E2"] + cells["RAMB18E2"] / 2,
        uram=cells["URAM288"],
    )


def _multipliers(products: Netlist) -> Resources:
    cells = products.cells.values()
    return Resources(multipliers=sum(bool(cell.bits("input", "A") and cell.bits("input", "B")) for cell in cells))
