"""Verilog that is already written, as a part of a larger circuit."""

from amaranth import ClockSignal, Instance, Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.hdl_gen.ports import CLOCK, RESET, Channel
from trigforge.hdl_gen.top import Rtl


def wire_layout(channel: Channel) -> data.StructLayout:
    """The wires of `channel`, each named after its first field."""
    return data.StructLayout({wire.fields[0].name: wire.width for wire in channel.wires})


class Placed(wiring.Component):
    """The module `rtl.top`, with a stream for each of its ports' channels, and the active-low reset `resetn`."""

    def __init__(self, rtl: Rtl, clock: str = CLOCK, reset: str = RESET) -> None:
        self._module, self._clock, self._reset = rtl.top, clock, reset
        self._channels = [channel for channel in rtl.channels if channel.role != "probe"]
        members = {"resetn": In(1)}
        for channel in self._channels:
            signature = stream.Signature(wire_layout(channel), always_ready=channel.ready is None)
            members[channel.name] = In(signature) if channel.role == "source" else Out(signature)
        super().__init__(members)

    def __getitem__(self, channel: str) -> stream.Interface:
        return getattr(self, channel)

    def elaborate(self, platform: None) -> Module:
        ports = [("i", self._clock, ClockSignal()), ("i", self._reset, self.resetn)]
        for channel in self._channels:
            port = self[channel.name]
            forwards, backwards = ("i", "o") if channel.role == "source" else ("o", "i")
            ports.append((forwards, channel.valid, port.valid))
            ports += [(forwards, wire.name, port.payload[wire.fields[0].name]) for wire in channel.wires]
            if channel.ready:
                ports.append((backwards, channel.ready, port.ready))
        # A module of its own makes it one unit in synthesis.
        m = Module()
        m.submodules.placed = Instance(self._module, *ports)
        return m
