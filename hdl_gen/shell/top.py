"""The shell with the port names that Vitis asks for, and its Verilog."""

from amaranth import ClockDomain, Module, Signal
from amaranth.hdl import Fragment

from trigforge.hdl_gen.ports import Channel, Role
from trigforge.hdl_gen.shell.circuit import Shell
from trigforge.hdl_gen.shell.plan import CONTROL_PORT, INTERRUPT, SHELL, SHELL_CLOCK, SHELL_RESET
from trigforge.hdl_gen.top import Rtl, Top
from trigforge.hdl_gen.verilog import verilog_files

_WAIVER = "/* verilator lint_off SYMRSVDWORD */  // Vitis fixes the name `interrupt`, which some C++ compilers reserve"


class ShellTop(Top):
    """A `Shell` whose channels are named after their port and their AXI letters, such as `m_axi_job_ar`."""

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        clock, resetn, interrupt = (Signal(name=name) for name in (SHELL_CLOCK, SHELL_RESET, INTERRUPT))
        self.ports += [clock, resetn, interrupt]
        # The platform's reset has far to come, and AMD asks that a kernel register it.
        resetting = Signal(init=1, reset_less=True)
        m.d.sync += resetting.eq(~resetn)
        m.d.comb += [domain.clk.eq(clock), domain.rst.eq(resetting), interrupt.eq(self.core.interrupt)]
        m.submodules.core = Fragment.get(self.core, platform)

        buses = {CONTROL_PORT: self.core.bus} | {port: getattr(self.core, port) for port in self.core.plan.masters}
        for port, bus in buses.items():
            for key in ("aw", "w", "b", "ar", "r"):
                role: Role = "sink" if (key in ("b", "r")) == (port == CONTROL_PORT) else "source"
                self._expose(m, f"{port}_{key}", role, getattr(bus, key), f"{port}_{key}", lambda field: field)
        self.channels.append(Channel(INTERRUPT, "sink", INTERRUPT, None, ()))
        return m


def generate_shell(kernel: Rtl) -> Rtl:
    """The Verilog of `kernel`, unchanged, and of the shell around it."""
    top = ShellTop(Shell(kernel))
    files = verilog_files(top, SHELL, top.ports)
    files[f"{SHELL}.v"] = files[f"{SHELL}.v"].replace("\n", f"\n{_WAIVER}\n", 1)
    return Rtl(kernel.files | files, tuple(top.channels), SHELL)
