"""The native engine: stream_loop.cpp behind ctypes."""

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.ports import CLOCK, RESET
from trigforge.testbenches.build import Model
from trigforge.testbenches.engine import PAYLOAD, Move, Moved, Setup, Words

_CHANNEL = (c_void_p, c_int, c_char_p, c_char_p, c_int, c_void_p, c_int, c_void_p, c_int, c_void_p, c_void_p)
_PROTOTYPES = {
    "loop_new": (c_void_p, ()),
    "loop_start": (c_char_p, (c_void_p, c_void_p, c_void_p, c_int, c_char_p, c_char_p, c_char_p, c_char_p)),
    "loop_channel": (c_char_p, _CHANNEL),
    "loop_feed": (None, (c_void_p, c_int, c_void_p, c_int64)),
    "loop_move": (c_char_p, (c_void_p, c_int64, c_void_p, c_int)),
    "loop_result": (POINTER(c_uint64), (c_void_p, c_int, c_void_p)),
    "loop_delete": (None, (c_void_p, c_void_p)),
}


@cache
def load_runtime(folder: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(folder / "libruntime.so"))
    for name, (result, arguments) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@cache
def _load_model(library: Path) -> ctypes.CDLL:
    return ctypes.CDLL(str(library))


def _check(error: bytes | None) -> None:
    if error:
        raise RefusedError(f"The Verilog cannot be simulated: {error.decode(errors='replace')}")


class NativeEngine:
    stride = 1 << 15

    def __init__(self, model: Model, setup: Setup) -> None:
        self._runtime = load_runtime(model.runtime)
        self._model = _load_model(model.library)
        self._channels = setup.channels
        # The loop reads a source's beats in place, so they are kept alive here.
        self._queued: dict[str, Words] = {}
        self._no_offers = {each.name: np.empty((0, PAYLOAD + each.words), np.uint64) for each in setup.channels}
        self._loop = self._runtime.loop_new()
        try:
            self._start(model.top, setup)
        except RefusedError:
            self.close()
            raise

    def _start(self, top: str, setup: Setup) -> None:
        entries = (self._model.model_create, self._model.model_eval)
        names = (top.encode(), CLOCK.encode(), RESET.encode(), setup.waves and os.fsencode(setup.waves))
        _check(self._runtime.loop_start(self._loop, *entries, setup.seed, *names))
        for channel in self._channels:
            stalls, wires = np.ascontiguousarray(setup.stalls[channel.name]), channel.wires
            _check(
                self._runtime.loop_channel(
                    self._loop,
                    ("source", "sink", "probe").index(channel.role),
                    channel.valid.encode(),
                    channel.ready and channel.ready.encode(),
                    -1 if channel.last_word is None else channel.last_word,
                    stalls.ctypes.data,
                    len(stalls),
                    setup.idle[channel.name].ctypes.data,
                    len(wires),
                    (c_char_p * len(wires))(*(wire.name.encode() for wire in wires)),
                    (c_int * len(wires))(*(wire.width for wire in wires)),
                )
            )

    def move(self, move: Move) -> Moved:
        for index, channel in enumerate(self._channels):
            if channel.name in move.feed:
                beats = self._queued[channel.name] = np.ascontiguousarray(move.feed[channel.name])
                self._runtime.loop_feed(self._loop, index, beats.ctypes.data, len(beats))
        goals = None
        if move.goals is not None:
            goals = (c_int64 * len(self._channels))(*(move.goals.get(channel.name, 0) for channel in self._channels))
        _check(self._runtime.loop_move(self._loop, move.cycles, goals, move.reset))

        offers, waiting, state = self._no_offers.copy(), {}, (c_int64 * 5)()
        for index, channel in enumerate(self._channels):
            address = self._runtime.loop_result(self._loop, index, state)
            cycle, hindered, reached, since, size = state[:]
            if size:
                words = np.frombuffer(ctypes.string_at(address, 8 * size), np.uint64)
                offers[channel.name] = words.reshape(-1, PAYLOAD + channel.words)
            if since >= 0:
                waiting[channel.name] = since
        return Moved(cycle, hindered, bool(reached), offers, waiting)

    def close(self) -> None:
        self._runtime.loop_delete(self._loop, self._model.model_destroy)
