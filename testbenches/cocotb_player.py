"""The cocotb test that plays moves, sampling every channel at every clock edge. It mirrors stream_loop.cpp."""

from collections import deque
from itertools import cycle as repeating
from multiprocessing.connection import Connection
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import Timer

from trigforge.hdl_gen.ports import CLOCK, RESET, Channel
from trigforge.testbenches.engine import PAYLOAD, Move, Moved, Setup, Words


class Port:
    """One channel of the design under test. A beat is one Python integer for each wire."""

    def __init__(self, dut: Any, channel: Channel, setup: Setup) -> None:
        self.channel = channel
        self.valid, self.ready = dut[channel.valid], dut[channel.ready] if channel.ready else None
        self.wires = [dut[wire.name] for wire in channel.wires]
        self.stalls = repeating(setup.stalls[channel.name].tolist())
        self.idle = self.beats(setup.idle[channel.name])[0]
        self.queue: deque[list[int]] = deque()
        self.offers: list[tuple[int, int, bool, list[int]]] = []
        self.held: list[int] = []
        self.since: int | None = None
        self.ends = 0
        #: The bench's own half of the handshake: a source's valid or a sink's ready.
        self.level: bool | None = None

    def beats(self, words: Words) -> list[list[int]]:
        edges = np.cumsum([0, *(8 * wire.words for wire in self.channel.wires)]).tolist()
        spans = list(map(slice, edges, edges[1:], strict=False))
        return [[int.from_bytes(row[span], "little") for span in spans] for row in map(np.ndarray.tobytes, words)]

    def prepare(self, reset: bool) -> bool:
        """Set what the bench drives on this cycle. True if its stall pattern holds a beat back."""
        stalled = next(self.stalls)
        if self.channel.role == "sink":
            if self.ready is not None and self.level != (level := not (stalled or reset)):
                self.ready.value = self.level = level
            return stalled and self.since is not None
        if self.since is not None:
            return False
        offering = bool(self.queue) and not stalled
        if offering or self.level is not False:
            for wire, value in zip(self.wires, self.queue[0] if offering else self.idle, strict=True):
                wire.value = value
        if self.level != offering:
            self.valid.value = self.level = offering
        return stalled and bool(self.queue)

    def sample(self, cycle: int) -> None:
        now = [int(wire.value) for wire in self.wires] if self.valid.value else None
        if self.since is not None and now != self.held:
            self.offers.append((self.since, cycle, False, self.held))
            self.since = None
        if now is None:
            return
        if self.since is None:
            self.since, self.held = cycle, now
        if self.ready is None or self.ready.value:
            self.offers.append((self.since, cycle, True, now))
            self.since = None
            self.ends += self.channel.last_word is None or now[-1]
            if self.channel.role == "source":
                self.queue.popleft()

    def collect(self) -> Words:
        sizes = [8] * PAYLOAD + [8 * wire.words for wire in self.channel.wires]
        packed = b"".join(
            value.to_bytes(size, "little")
            for *head, beat in self.offers
            for value, size in zip((*head, *beat), sizes, strict=True)
        )
        self.offers.clear()
        return np.frombuffer(packed, np.uint64).reshape(-1, PAYLOAD + self.channel.words)


class Player:
    def __init__(self, dut: Any, setup: Setup) -> None:
        self.dut, self.ports = dut, {channel.name: Port(dut, channel, setup) for channel in setup.channels}
        self.cycle = self.hindered = 0

    def _reached(self, move: Move) -> bool:
        goals, ports = move.goals, self.ports.items()
        return goals is not None and all(not port.queue and port.ends >= goals.get(name, 0) for name, port in ports)

    async def move(self, move: Move) -> Moved:
        ports, clock, half_cycle = self.ports, self.dut[CLOCK], Timer(1, "ns")
        driven = [port for port in ports.values() if port.channel.role != "probe"]
        for name, port in ports.items():
            if name in move.feed:
                port.queue = deque(port.beats(move.feed[name]))
            if move.reset:
                port.queue, port.ends, port.since = deque(), 0, None
        self.dut[RESET].value = not move.reset
        for _ in range(move.cycles):
            if self._reached(move):
                break
            clock.value = 0
            self.hindered += sum(port.prepare(move.reset) for port in driven) > 0
            await half_cycle
            if not move.reset:
                for port in ports.values():
                    port.sample(self.cycle)
            clock.value = 1
            await half_cycle
            self.cycle += 1
        offers = {name: port.collect() for name, port in ports.items()}
        waiting = {name: port.since for name, port in ports.items() if port.since is not None}
        return Moved(self.cycle, self.hindered, self._reached(move), offers, waiting)


@cocotb.test()
async def play(dut: Any) -> None:
    pipe = Connection(int(cocotb.plusargs["pipe"]))
    player = Player(dut, pipe.recv())
    while True:
        try:
            move: Move = pipe.recv()
        except EOFError:
            return
        pipe.send(await player.move(move))
