"""What a host sees of the shell: its buffers, arguments, registers and status. All follow from a kernel's channels."""

from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from itertools import accumulate

from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.ports import PREFIX, Channel, Wire

SHELL = f"{PREFIX}shell"
SHELL_CLOCK, SHELL_RESET, INTERRUPT, CONTROL_PORT = "ap_clk", "ap_rst_n", "interrupt", "s_axi_control"
#: The fastest clock whose path cost the shell meets.
SHELL_MHZ = 300

#: The narrowest and the widest word of a master, in bytes.
NARROWEST, WIDEST = 4, 64
#: Bursts end on multiples of this many words. That is at most 2 KB, so none crosses a 4 KB boundary.
BURST_WORDS = 32
#: The bursts that a master may have unanswered.
OUTSTANDING = 16
#: A record holds this many beats for each channel that its results can name. An orbit has 3,564 crossings.
RECORD_CROSSINGS = 4096

#: The registers that the protocol ap_ctrl_hs puts before the arguments, and the bits of the first.
PROTOCOL = ("control", "global_interrupt_enable", "interrupt_enable", "interrupt_status")
AP_START, AP_DONE, AP_IDLE, AP_READY = (1 << bit for bit in range(4))


class Status(IntFlag):
    OUTPUT_FULL = 1
    WRITE_ERROR = 2
    UNFINISHED = 4
    MISALIGNED = 8
    RECORD_TOO_LONG = 16
    BAD_SETTING = 32
    READ_ERROR = 64
    TIMEOUT = 128


MEANINGS = {
    Status.OUTPUT_FULL: "An output buffer was too small. It holds the first beats, and the rest were only counted.",
    Status.WRITE_ERROR: "Memory answered a write with an error. If that was the result's, only the register says so.",
    Status.UNFINISHED: "An input's final beat lacks `last`. The events before that one are complete.",
    Status.MISALIGNED: "A pointer is no multiple of its word, so nothing ran. If it is `result`, nothing is written.",
    Status.RECORD_TOO_LONG: "The record is longer than the shell can hold, so nothing ran.",
    Status.BAD_SETTING: "A setting's address is not that of a register, so no beat was sent.",
    Status.READ_ERROR: "Memory answered a read with an error. The run stopped before that word.",
    Status.TIMEOUT: "The run was stopped after `timeout` cycles.",
}
#: These end a run at once.
FATAL = Status.MISALIGNED | Status.RECORD_TOO_LONG | Status.BAD_SETTING | Status.READ_ERROR | Status.TIMEOUT


@dataclass(frozen=True)
class Buffer:
    """An array of words of `stride` bytes, which the master `port` either reads or writes. Its pointer is `name`."""

    name: str
    port: str
    stride: int
    written: bool


# A setting is a 32-bit address and then a 32-bit value, and the result is 64-bit counts.
SETTINGS = Buffer("settings", "m_axi_job", 8, written=False)
RESULT = Buffer("result", "m_axi_job", 8, written=True)


def wire_bytes(wire: Wire) -> int:
    return -(-wire.width // 8)


@dataclass(frozen=True)
class Stream:
    """A source or sink of the kernel. In memory a beat is its wires in order, each padded to whole bytes.

    Word n of the first buffer holds the first 64 bytes of beat n, word n of the second the next 64, and so on. Each
    buffer has a master that is as wide as its words, so a beat of any width moves in one cycle.
    """

    channel: Channel

    @property
    def name(self) -> str:
        return self.channel.name

    @property
    def size(self) -> str:
        """The argument that counts the beats that a source's buffers hold, or that a sink's have room for."""
        return f"{self.name}_{'beats' if self.channel.role == 'source' else 'capacity'}"

    @property
    def starts(self) -> list[int]:
        """The byte of a beat at which each wire starts, and then the bytes of the whole."""
        return [0, *accumulate(map(wire_bytes, self.channel.wires))]

    @property
    def buffers(self) -> list[Buffer]:
        total, buffers = self.starts[-1], []
        for index, start in enumerate(range(0, total, WIDEST)):
            name = self.name if total <= WIDEST else f"{self.name}_{index}"
            stride = min(max(1 << (total - start - 1).bit_length(), NARROWEST), WIDEST)
            buffers.append(Buffer(name, f"m_axi_{name}", stride, self.channel.role == "sink"))
        return buffers


@dataclass(frozen=True)
class Argument:
    """A 64-bit pointer to `buffer`, or else a 32-bit count."""

    name: str
    offset: int
    buffer: Buffer | None
    #: What a count means.
    about: str = ""

    @property
    def size(self) -> int:
        return 8 if self.buffer else 4

    @property
    def registers(self) -> list[str]:
        return [f"{self.name}_low", f"{self.name}_high"] if self.buffer else [self.name]


@dataclass(frozen=True)
class ShellPlan:
    """The shell of a kernel with these channels. Each event on the first source must give one on every sink."""

    channels: tuple[Channel, ...]

    def __post_init__(self) -> None:
        channels = [stream.channel for stream in self.streams]
        if not (self.sources and self.sinks):
            raise RefusedError("A Vitis kernel needs at least one input stream and one output stream.")
        if self.holds_records and any(channel.ready or channel.last_word is not None for channel in channels):
            raise RefusedError("If one stream of a Vitis kernel cannot stall, none may have TREADY or TLAST.")

    @cached_property
    def streams(self) -> list[Stream]:
        return [Stream(c) for c in self.channels if c.role != "probe" and not c.valid.startswith("s_axi_")]

    @property
    def sources(self) -> list[Stream]:
        return [stream for stream in self.streams if stream.channel.role == "source"]

    @property
    def sinks(self) -> list[Stream]:
        return [stream for stream in self.streams if stream.channel.role == "sink"]

    @property
    def has_settings(self) -> bool:
        return any(channel.valid.startswith("s_axi_") for channel in self.channels)

    @property
    def holds_records(self) -> bool:
        """Whether the kernel cannot stall, so that a run's beats must all be on chip before it starts."""
        return any(stream.channel.ready is None for stream in self.streams)

    @property
    def record_beats(self) -> int | None:
        """The most beats in a run, if there is a limit. A result's `status` is the channel that it belongs to."""
        fields = [field for sink in self.sinks for wire in sink.channel.wires for field in wire.fields]
        channel_bits = max((field.width for field in fields if field.name == "status"), default=0)
        return RECORD_CROSSINGS << channel_bits if self.holds_records else None

    @property
    def buffers(self) -> list[Buffer]:
        own = [buffer for stream in self.streams for buffer in stream.buffers]
        return [*own, *[SETTINGS] * self.has_settings, RESULT]

    @property
    def masters(self) -> dict[str, int]:
        """The bytes in a word of each master, by its name."""
        return {buffer.port: buffer.stride for buffer in self.buffers}

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        """In the order of a call. Pointers come first, so that they are aligned and the map has no gap."""
        counts = {source.size: f"The beats of `{source.name}` to send." for source in self.sources}
        counts |= {sink.size: f"The beats of `{sink.name}` that there is room for." for sink in self.sinks}
        counts |= {"settings_count": "The words in `settings`."} if self.has_settings else {}
        counts |= {"timeout": "The cycles after which the run is stopped, or 0 for no limit."}
        wanted: dict[str, Buffer | None] = {buffer.name: buffer for buffer in self.buffers} | dict.fromkeys(counts)
        assert len(wanted) == len(self.buffers) + len(counts), "a stream has the name of another argument"
        arguments, offset = {}, 4 * len(PROTOCOL)
        for name, buffer in wanted.items():
            arguments[name] = Argument(name, offset, buffer, counts.get(name, ""))
            offset += arguments[name].size
        return arguments

    @property
    def registers(self) -> list[str]:
        """The 32-bit registers of the control port, from address 0."""
        return [*PROTOCOL, *(name for argument in self.arguments.values() for name in argument.registers), "status"]

    @property
    def result(self) -> list[str]:
        """The words of the result buffer."""
        return ["status", "cycles", *(f"{sink.name}_{count}" for sink in self.sinks for count in ("written", "needed"))]
