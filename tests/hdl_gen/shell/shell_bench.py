"""Makes calls of a shell through cocotbext-axi's models, with every channel stalling, and reports what it saw.

It judges nothing, though the models themselves assert that no burst crosses 4 KB and that WLAST is in its place.
"""

import itertools
import logging
import pickle
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam
from cocotbext.axi.sparse_memory import SparseMemory


def stall_every_channel(model, rng):
    for side, names in ((model.write_if, ("aw", "w", "b")), (model.read_if, ("ar", "r"))):
        for name in names:
            share = rng.choice([0.1, 0.3, 0.6])
            runs = [[rng.random() < share] * rng.choice([1] * 30 + [40]) for _ in range(211)]
            getattr(side, f"{name}_channel").set_pause_generator(itertools.cycle(itertools.chain(*runs)))


def failing_at(access, broken):
    """The RAM answers SLVERR when an access raises."""

    async def checked(address, argument):
        if address in broken:
            raise OSError(address)
        return await access(address, argument)

    return checked


@cocotb.test(timeout_time=400, timeout_unit="us")
async def calls(dut):
    masters, status_address, calls = pickle.loads(Path("calls.pickle").read_bytes())
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
    clocking = {"clock": dut.ap_clk, "reset": dut.ap_rst_n, "reset_active_level": False}
    dut.ap_rst_n.value = 0
    Clock(dut.ap_clk, 2, "ns").start()
    await ClockCycles(dut.ap_clk, 3)
    control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), **clocking)
    memory, broken = SparseMemory(1 << 62), set()
    stall_every_channel(control, rng := random.Random(1))
    for port in masters:
        ram = AxiRam(AxiBus.from_prefix(dut, port), **clocking, mem=memory)
        ram.read_if._read = failing_at(ram.read_if._read, broken)
        ram.write_if._write = failing_at(ram.write_if._write, broken)
        stall_every_channel(ram, rng)
    await ClockCycles(dut.ap_clk, 2)
    dut.ap_rst_n.value = 1
    await ClockCycles(dut.ap_clk, 2)

    seen = []
    for call in calls:
        broken.clear()
        broken.update(call["broken"])
        for address, contents in call["memory"].items():
            memory.write(address, contents)
        for address, word in call["arguments"]:
            await control.write_dword(address, word)
        # The offsets and bits are written out here as AMD's tables give them, and not taken from the shell's plan.
        await control.write_dwords(0x04, [call["interrupts"]] * 2)
        polls = [await control.read_dword(0x00)]
        await control.write_dword(0x00, 0b1)
        if call["interrupts"]:
            await RisingEdge(dut.interrupt)
        while not polls[-1] & 0b10:
            polls.append(await control.read_dword(0x00))
        after = {address: bytes(memory.read(address, len(contents))) for address, contents in call["memory"].items()}
        polls.append(await control.read_dword(0x00))
        raised = [(await control.read_dword(0x0C), int(dut.interrupt.value))]
        await control.write_dword(0x0C, raised[0][0])
        raised.append((await control.read_dword(0x0C), int(dut.interrupt.value)))
        status = await control.read_dword(status_address)
        seen.append({"memory": after, "polls": polls, "raised": raised, "status": status})
    Path("seen.pickle").write_bytes(pickle.dumps(seen))
