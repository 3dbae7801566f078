"""What each vendor flow needs beside the Verilog and its testbench."""

from collections.abc import Callable
from dataclasses import dataclass

from trigforge.devices import DEVICES
from trigforge.export.bundle import Bundle, Files
from trigforge.export.vitis import vitis
from trigforge.hdl_gen.ports import CLOCK


@dataclass(frozen=True)
class Project:
    files: Files
    #: What to run from the export's folder, for its README.
    commands: list[str]


def _clock(bundle: Bundle) -> str:
    return f"create_clock -name {CLOCK} -period {bundle.period_ns} [get_ports {CLOCK}]\n"


def generic(bundle: Bundle, testbench: list[str]) -> Project:
    core = bundle.render("fusesoc.core", testbench=testbench)
    command = f"fusesoc --cores-root . run --target sim trigforge:kernels:{bundle.name}"
    return Project({f"{bundle.name}.core": core}, [command])


def vivado(bundle: Bundle, testbench: list[str]) -> Project:
    device = bundle.device if bundle.device.family is None else DEVICES["u280"]
    # The signals of one interface differ only after their last underscore.
    interfaces = {channel.valid.rpartition("_")[0] for channel in bundle.channels}
    values = {"part": device.part, "testbench": testbench, "interfaces": sorted(interfaces)}
    scripts = ("project", "implement", "package")
    files = {f"vivado/{script}.tcl": bundle.render(f"vivado_{script}.tcl", **values) for script in scripts}
    commands = [f"vivado -mode batch -source vivado/{script}.tcl" for script in scripts[1:]]
    return Project(files | {f"vivado/{bundle.name}_ooc.xdc": _clock(bundle)}, commands)


def quartus(bundle: Bundle, testbench: list[str]) -> Project:
    """One project, with a revision for each of Intel's devices."""
    revisions = {f"{bundle.name}_{key}": device for key, device in DEVICES.items() if device.family}
    files = {
        f"quartus/{revision}.qsf": bundle.render("quartus.qsf", revision=revision, device=device)
        for revision, device in revisions.items()
    }
    files[f"quartus/{bundle.name}.qpf"] = "".join(f'PROJECT_REVISION = "{revision}"\n' for revision in revisions)
    files[f"quartus/{bundle.name}.sdc"] = _clock(bundle) + "derive_clock_uncertainty\n"
    return Project(files, [f"(cd quartus && quartus_sh --flow compile {bundle.name} -c {name})" for name in revisions])


#: Each is given the paths of the testbench's files too.
TARGETS: dict[str, Callable[[Bundle, list[str]], Project]] = {
    "generic": generic,
    "vivado": vivado,
    "vitis": lambda bundle, testbench: Project(*vitis(bundle)),
    "quartus": quartus,
}
