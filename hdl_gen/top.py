"""The one wrapper that gives a circuit its AXI names, and the Verilog of the wrapped circuit."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

from amaranth import Cat, ClockDomain, Elaboratable, Module, Shape, Signal
from amaranth.hdl import Fragment
from amaranth.lib import data, stream, wiring

from trigforge.hdl_gen.ports import CLOCK, RESET, TOP, Channel, Field, Role, Wire
from trigforge.hdl_gen.registers import AxiLite
from trigforge.hdl_gen.verilog import verilog_files

#: Fields that travel beside TDATA: which lanes are in use, an event's status word, and the end of the event.
SIDEBAND = {"used": "user", "status": "user", "last": "last"}


@dataclass(frozen=True)
class Rtl:
    """Verilog files by name, and the channels of their top level in the order in which data flows."""

    files: dict[str, str]
    channels: tuple[Channel, ...]
    top: str = TOP


class Top(Elaboratable):
    """`core` with `aclk`, a synchronous `aresetn`, and an AXI port for each member of its signature.

    A stream member `x` becomes `s_axis_x_t*` or `m_axis_x_t*`, with TDATA padded to whole bytes, and an `AxiLite`
    member becomes `s_axi_*`. If the core has a dictionary `probes` of inner streams once it is elaborated, each is
    copied to wires named `probe_*` that drive nothing.
    """

    def __init__(self, core: wiring.Component) -> None:
        self.core = core
        self.ports: list[Signal] = []
        self.channels: list[Channel] = []

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        self.ports += [clock := Signal(name=CLOCK), reset := Signal(name=RESET)]
        m.d.comb += [domain.clk.eq(clock), domain.rst.eq(~reset)]
        m.submodules.core = Fragment.get(self.core, platform)

        for name, member in self.core.signature.members.items():
            port = getattr(self.core, name)
            if isinstance(member.signature.flip(), AxiLite):
                for key in ("aw", "w", "b", "ar", "r"):
                    role: Role = "sink" if key in ("b", "r") else "source"
                    self._expose(m, f"axi_{key}", role, getattr(port, key), f"s_axi_{key}", lambda field: field)
            elif member.flow is wiring.In:
                self._expose(m, name, "source", port, f"s_axis_{name}_t")
            else:
                self._expose(m, name, "sink", port, f"m_axis_{name}_t")
        for name, port in getattr(self.core, "probes", {}).items():
            self._expose(m, name, "probe", port, f"probe_{name}_")
        self.channels.sort(key=lambda channel: ("source", "probe", "sink").index(channel.role))
        return m

    def _expose(
        self,
        m: Module,
        name: str,
        role: Role,
        port: stream.Interface,
        prefix: str,
        wire_of: Callable[[str], str] = lambda field: SIDEBAND.get(field, "data"),
    ) -> None:
        def copy(suffix: str, inner: Cat, *, inwards: bool) -> Signal:
            whole_bytes = -(-len(inner) // 8) * 8
            outer = Signal(whole_bytes if suffix == "data" else len(inner), name=prefix + suffix)
            m.d.comb += inner.eq(outer) if inwards else outer.eq(inner)
            if role != "probe":
                self.ports.append(outer)
            return outer

        layout = data.Layout.cast(port.payload.shape())
        groups: dict[str, list[str]] = {}
        for key in sorted((key for key, _ in layout), key=lambda key: key == "last"):
            groups.setdefault(wire_of(key), []).append(key)
        wires = []
        for suffix, keys in groups.items():
            signal = copy(suffix, Cat(port.payload[key] for key in keys), inwards=role == "source")
            wires.append(Wire(signal.name, len(signal), _fields(layout, keys)))
        valid = copy("valid", port.valid, inwards=role == "source").name
        ready = None if port.signature.always_ready else copy("ready", port.ready, inwards=role == "sink").name
        self.channels.append(Channel(name, role, valid, ready, tuple(wires)))


def _fields(layout: data.Layout, keys: list[str]) -> tuple[Field, ...]:
    fields, offset = [], 0
    for key in keys:
        element, lengths = layout[key].shape, []
        while isinstance(element, data.ArrayLayout):
            lengths.append(element.length)
            element = element.elem_shape
        shape = Shape.cast(element)
        fields.append(Field(key, offset, shape.width, shape.signed, tuple(lengths)))
        offset += shape.width * prod(lengths)
    return tuple(fields)


def generate(core: wiring.Component) -> Rtl:
    """The Verilog of `core` in its wrapper."""
    top = Top(core)
    return Rtl(verilog_files(top, TOP, top.ports), tuple(top.channels))


def without_power_up(rtl: Rtl) -> Rtl:
    """The same Verilog, with registers that start as junk as RAMs do."""
    initial = re.compile(r"^(  (?:output )?reg [^=\n]*) = \d+'h\w+", re.MULTILINE)
    return replace(rtl, files={name: initial.sub(r"\1", text) for name, text in rtl.files.items()})
