"""A host that calls a shell in the memory model of memory.py, on the native engine."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.formats import Ints
from trigforge.hdl_gen.shell.plan import AP_START, INTERRUPT, PROTOCOL, Buffer
from trigforge.testbenches.build import Model
from trigforge.testbenches.engine import ENDED, PAYLOAD, Move, Setup, Words
from trigforge.testbenches.native import NativeEngine
from trigforge.testbenches.packing import pack, unpack
from trigforge.testbenches.registers import write
from trigforge.testbenches.shell.buffers import argument_writes
from trigforge.testbenches.shell.jobs import Job

#: Each buffer is alone in a stretch of memory that holds the longest that a count can ask for.
SPACING = 1 << 40
MOST_BEATS = (1 << 32) - 1
#: Beyond twice a kernel's bound, the cycles after which a call is taken to hang.
PATIENCE = 100_000


@dataclass(frozen=True)
class Call:
    #: From the write of ap_start to the interrupt, or None if that never came.
    cycles: int | None
    faults: list[str]


def call(model: Model, job: Job, stalls: Mapping[str, NDArray[np.bool_]] | None = None) -> Call:
    """Run `job` on a model of `in_memory`, from a reset, and check it. `stalls` slows the streams that it names."""
    plan, channels = job.plan, {channel.name: channel for channel in model.channels}
    pointers = {buffer.name: SPACING * index for index, buffer in enumerate(plan.buffers, 1)}
    protocol = {"global_interrupt_enable": 1, "interrupt_enable": 1, "control": AP_START}
    writes = argument_writes(plan, pointers | job.counts(MOST_BEATS))
    addresses, words = np.array([*writes, *((4 * PROTOCOL.index(name), word) for name, word in protocol.items())]).T
    feed = {name: pack(channels[name], beats) for name, beats in write(addresses, words).send.items()}
    inputs = job.inputs
    feed |= {f"{b.name}_words": _packed(b, inputs[b.name]) for b in plan.buffers if not b.written}

    patterns = {name: np.zeros(1, bool) for name in channels} | dict(stalls or {})
    idle = {name: np.zeros((1, channel.words), np.uint64) for name, channel in channels.items()}
    chunks: dict[str, list[Words]] = defaultdict(list)
    with closing(NativeEngine(model, Setup(model.channels, patterns, idle, seed=1))) as engine:
        state = engine.move(Move(4, reset=True))
        while not any(map(len, chunks[INTERRUPT])):
            if state.cycle - state.hindered > 2 * job.bound + PATIENCE:
                return Call(None, [f"Hang: no interrupt by cycle {state.cycle}."])
            state, feed = engine.move(Move(engine.stride, feed, {INTERRUPT: 1})), {}
            for name, channel in channels.items():
                if channel.role == "sink" or name == "axi_w":
                    chunks[name].append(state.offers[name])
    offers = {name: np.concatenate(chunks.pop(name)) for name in list(chunks)}

    outputs = {b.name: _contents(b, offers[f"{b.name}_words"][:, PAYLOAD:]) for b in plan.buffers if b.written}
    faults = job.faults(outputs)
    for buffer in plan.buffers:
        bursts = unpack(channels[name := f"{buffer.name}_bursts"], offers[name][:, PAYLOAD:])
        starts = bursts["address"].astype(np.int64) - pointers[buffer.name]
        if not _tiled(starts, buffer.stride * (bursts["length"] + 1), len((inputs | outputs)[buffer.name])):
            faults.append(f"The bursts of buffer {buffer.name} do not cover it once and in order.")
    return Call(int(offers[INTERRUPT][0, ENDED] - offers["axi_w"][-1, ENDED]), faults)


def _packed(buffer: Buffer, contents: bytes) -> Words:
    rows = np.frombuffer(contents, np.uint8).reshape(-1, buffer.stride)
    return np.pad(rows, ((0, 0), (0, -buffer.stride % 8))).view("<u8")


def _contents(buffer: Buffer, packed: Words) -> bytes:
    return packed.astype("<u8").view(np.uint8)[:, : buffer.stride].tobytes()


def _tiled(starts: Ints, sizes: Ints, total: int) -> bool:
    return np.array_equal([*starts, total], [0, *np.cumsum(sizes)])
