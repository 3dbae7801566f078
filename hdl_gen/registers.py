"""The AXI4-Lite register block that holds a kernel's run-time settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.streams import moves

ADDRESS_BITS = 12
OKAY, DECODE_ERROR = 0, 3


class AxiLite(wiring.Signature):
    """The five channels of AXI4-Lite, as the manager sees them."""

    def __init__(self) -> None:
        def channel(**fields: int) -> stream.Signature:
            return stream.Signature(data.StructLayout(fields))

        super().__init__(
            {
                "aw": Out(channel(addr=ADDRESS_BITS)),
                "w": Out(channel(data=32, strb=4)),
                "b": In(channel(resp=2)),
                "ar": Out(channel(addr=ADDRESS_BITS)),
                "r": In(channel(data=32, resp=2)),
            }
        )


@dataclass(frozen=True)
class Setting:
    """An unsigned register of up to 32 bits, and its value after reset."""

    width: int
    init: int = 0
    #: What it means, for the register table of an export.
    about: str = ""

    def __post_init__(self) -> None:
        if not (1 <= self.width <= 32 and 0 <= self.init < 1 << self.width):
            raise ValueError(f"A setting has 1 to 32 bits that hold its first value, unlike {self}")


def addresses(settings: Mapping[str, Setting]) -> dict[str, int]:
    """The byte address of each setting: one word each, in order."""
    return {name: 4 * index for index, name in enumerate(settings)}


class Registers(wiring.Component):
    """Settings that `bus` writes and reads back, given out as the fields of `values`.

    A value has changed by the time its write is answered, and its field of `written` is high for that one cycle.
    An address with no setting answers DECERR.

    The `live` registers are kept by the circuit outside. A read gives their field of `shown`, on the cycle when that
    of `read` is high, and what is written to them is in `values` for one cycle only.
    """

    def __init__(self, settings: Mapping[str, Setting], live: Sequence[str] = ()) -> None:
        self.settings, self.live = settings, live
        layout = data.StructLayout({name: setting.width for name, setting in settings.items()})
        strobes = data.StructLayout(dict.fromkeys(settings, 1))
        members = {"bus": In(AxiLite()), "values": Out(layout), "written": Out(strobes)}
        if live:
            members["shown"] = In(data.StructLayout({name: settings[name].width for name in live}))
            members["read"] = Out(data.StructLayout(dict.fromkeys(live, 1)))
        super().__init__(members)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        aw, w, b, ar, r = self.bus.aw, self.bus.w, self.bus.b, self.bus.ar, self.bus.r
        # AXI allows no combinational path from an input to an output, so a write is accepted a cycle after it is seen.
        writing = Signal()
        m.d.sync += writing.eq(aw.valid & w.valid & ~b.valid & ~writing)
        m.d.comb += [aw.ready.eq(writing), w.ready.eq(writing), ar.ready.eq(~r.valid)]
        m.d.sync += [b.valid.eq(Mux(b.valid, ~b.ready, writing)), r.valid.eq(Mux(r.valid, ~r.ready, ar.valid))]
        with m.If(writing):
            m.d.sync += b.p.resp.eq(DECODE_ERROR)
        with m.If(moves(ar)):
            m.d.sync += [r.p.resp.eq(DECODE_ERROR), r.p.data.eq(0)]

        for name, address in addresses(self.settings).items():
            value = Signal(self.settings[name].width, init=self.settings[name].init, name=name)
            m.d.comb += self.values[name].eq(value)
            m.d.sync += self.written[name].eq(0)
            if name in self.live:
                m.d.sync += value.eq(0)
            with m.If(writing & (aw.p.addr[2:] == address // 4)):
                m.d.sync += [b.p.resp.eq(OKAY), self.written[name].eq(1)]
                for low in range(0, len(value), 8):
                    with m.If(w.p.strb[low // 8]):
                        m.d.sync += value[low : low + 8].eq(w.p.data[low : low + 8])
            with m.If(moves(ar) & (ar.p.addr[2:] == address // 4)):
                m.d.sync += [r.p.resp.eq(OKAY), r.p.data.eq(self.shown[name] if name in self.live else value)]
                if name in self.live:
                    m.d.comb += self.read[name].eq(1)
        return m
