"""The Vitis target: the kernel in its shell, what `package_xo` and `v++` need, and a page for the host's programmer."""

from dataclasses import dataclass

from trigforge.export.bundle import Bundle, Files
from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.shell import plan as shell
from trigforge.hdl_gen.shell.top import generate_shell


@dataclass(frozen=True)
class Card:
    platform: str
    #: The memory banks, as `v++` names them.
    banks: list[str]


CARDS = {
    "Alveo U280": Card("xilinx_u280_gen3x16_xdma_1_202211_1", [f"HBM[{index}]" for index in range(32)]),
    "Alveo U250": Card("xilinx_u250_gen3x16_xdma_4_1_202210_1", [f"DDR[{index}]" for index in range(4)]),
}
#: The HBM subsystem has this many ports for kernels.
MOST_MASTERS = 32


def vitis(bundle: Bundle) -> tuple[Files, list[str]]:
    """The files, and the commands that make a device binary of them."""
    if bundle.device.title not in CARDS:
        raise RefusedError(f"The {bundle.device.title} is no Alveo card. For Vitis, set device to u280 or u250.")
    card, plan = CARDS[bundle.device.title], shell.ShellPlan(bundle.rtl.channels)
    if len(plan.masters) > MOST_MASTERS:
        raise RefusedError(
            f"Beats this wide need {len(plan.masters)} AXI masters, and the limit is {MOST_MASTERS}. "
            "Plan the design for a larger ii, or with fewer lanes."
        )
    rtl = generate_shell(bundle.rtl)
    files = bundle.verilog("vitis", {name: text for name, text in rtl.files.items() if name not in bundle.rtl.files})
    kernel = bundle.prefixed(rtl.top)
    commands = [
        "vivado -mode batch -source vitis/package.tcl",
        f"v++ --link --target hw --config vitis/link.cfg --output {kernel}.xclbin {kernel}.xo",
    ]
    values = {
        "shell": shell,
        "plan": plan,
        "kernel": kernel,
        "card": card,
        "sources": [*bundle.sources, *files],
        "banks": {port: card.banks[index % len(card.banks)] for index, port in enumerate(plan.masters)},
        "mhz": int(min(bundle.clock_mhz, shell.SHELL_MHZ)),
        "commands": commands,
    }
    for name in ("kernel.xml", "package.tcl", "link.cfg", "README.md"):
        files[f"vitis/{name}"] = bundle.render(f"vitis_{name}", **values)
    return files, [*commands, "# vitis/README.md gives the kernel's arguments and buffers"]
