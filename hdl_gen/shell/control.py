"""The shell's control port."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.registers import AxiLite, Registers, Setting
from trigforge.hdl_gen.shell.plan import ShellPlan, Status

#: The registers that have fewer than 32 bits.
_WIDTHS = {
    "control": 4,
    "global_interrupt_enable": 1,
    "interrupt_enable": 2,
    "interrupt_status": 2,
    "status": len(Status),
}


class Control(wiring.Component):
    """The registers of the protocol ap_ctrl_hs, then the `arguments`, then `status`.

    `start` rises a cycle after the host's write is answered, and falls after the pulse `finish`. That sets ap_done and
    ap_ready until the next read or start, and whichever of their interrupts are enabled until they are toggled.
    """

    def __init__(self, plan: ShellPlan) -> None:
        self.plan = plan
        arguments = data.StructLayout({name: 8 * argument.size for name, argument in plan.arguments.items()})
        super().__init__(
            {
                "bus": In(AxiLite()),
                "arguments": Out(arguments),
                "start": Out(1),
                "finish": In(1),
                "status": In(len(Status)),
                "interrupt": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        settings = {name: Setting(_WIDTHS.get(name, 32)) for name in self.plan.registers}
        m.submodules.registers = registers = Registers(settings, live=("control", "interrupt_status", "status"))
        wiring.connect(m, wiring.flipped(self.bus), registers.bus)
        values, shown = registers.values, registers.shown
        for name, argument in self.plan.arguments.items():
            m.d.comb += self.arguments[name].eq(Cat(values[word] for word in argument.registers))

        done = Signal()
        raised = Signal(2)
        m.d.sync += raised.eq(raised ^ values.interrupt_status)
        m.d.sync += self.interrupt.eq(values.global_interrupt_enable & raised.any())
        with m.If(values.control[0]):
            m.d.sync += [self.start.eq(1), done.eq(0)]
        with m.If(registers.read.control):
            m.d.sync += done.eq(0)
        # This comes last, so that a read on the very cycle of the finish, which still shows no ap_done, clears nothing.
        with m.If(self.finish):
            m.d.sync += [self.start.eq(0), done.eq(1)]
            m.d.sync += raised.eq(raised ^ values.interrupt_status | values.interrupt_enable)
        m.d.comb += [
            shown.control.eq(Cat(self.start, done, ~self.start, done)),
            shown.interrupt_status.eq(raised),
            shown.status.eq(self.status),
        ]
        return m
