"""The bytes of the shell's buffers, as a host writes and reads them."""

from collections.abc import Mapping

import numpy as np

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.shell.plan import WIDEST, ShellPlan, Stream, wire_bytes
from trigforge.testbenches.engine import Words


def _kept(stream: Stream) -> list[int]:
    """The bytes of a packed beat, in which each wire starts a 64-bit word, that go to memory."""
    kept: list[int] = []
    start = 0
    for wire in stream.channel.wires:
        kept += range(start, start + wire_bytes(wire))
        start += 8 * wire.words
    return kept


def to_buffers(stream: Stream, packed: Words) -> dict[str, bytes]:
    """The contents of each buffer of `stream`, by its name."""
    beats, contents = packed.astype("<u8").view(np.uint8)[:, _kept(stream)], {}
    for index, buffer in enumerate(stream.buffers):
        part = beats[:, WIDEST * index :][:, : buffer.stride]
        contents[buffer.name] = np.pad(part, ((0, 0), (0, buffer.stride - part.shape[1]))).tobytes()
    return contents


def from_buffers(stream: Stream, contents: Mapping[str, bytes], count: int) -> Words:
    """The first `count` beats, packed."""
    parts = [
        np.frombuffer(contents[buffer.name], np.uint8, count * buffer.stride).reshape(count, buffer.stride)
        for buffer in stream.buffers
    ]
    packed = np.zeros((count, 8 * stream.channel.words), np.uint8)
    packed[:, _kept(stream)] = np.hstack(parts)[:, : stream.starts[-1]]
    return packed.view("<u8").astype(np.uint64)


def settings_buffer(writes: Ints) -> bytes:
    """`writes` has a row for each: an address and a value."""
    return np.asarray(writes).astype("<u4").tobytes()


def read_result(plan: ShellPlan, contents: bytes) -> dict[str, int]:
    return dict(zip(plan.result, np.frombuffer(contents, "<u8", len(plan.result)).tolist(), strict=True))


def argument_writes(plan: ShellPlan, values: Mapping[str, int]) -> list[tuple[int, int]]:
    """The address and the word of each write to the control port that passes the arguments `values`."""
    return [
        (argument.offset + byte, values[name] >> 8 * byte & 0xFFFF_FFFF)
        for name, argument in plan.arguments.items()
        for byte in range(0, argument.size, 4)
    ]
