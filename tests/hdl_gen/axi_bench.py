"""cocotb tests that drive our AXI ports with someone else's models of AXI."""

import itertools

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp, AxiStreamBus, AxiStreamSink, AxiStreamSource


@cocotb.test(timeout_time=100, timeout_unit="us")
async def settings_and_frames(dut):
    clocking = {"clock": dut.aclk, "reset": dut.aresetn, "reset_active_level": False}
    dut.aresetn.value = 0
    Clock(dut.aclk, 2, "ns").start()
    await ClockCycles(dut.aclk, 2)
    control = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), **clocking)
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis_i"), **clocking)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis_o"), **clocking)
    write, read = control.write_if, control.read_if
    for period, channel in enumerate(
        (source, sink, write.aw_channel, write.w_channel, write.b_channel, read.r_channel), 2
    ):
        channel.set_pause_generator(itertools.cycle([True] * (period // 2) + [False] * (period % 3 + 1)))
    await ClockCycles(dut.aclk, 2)
    dut.aresetn.value = 1
    await ClockCycles(dut.aclk, 2)

    assert await control.read_dwords(0, 2) == [3, 0]
    await control.write_dwords(0, [0xFFFF_FF10, 0x1122_3344])
    await control.write_byte(6, 0xAB)
    assert await control.read_dwords(0, 2) == [0x10, 0x11AB_3344]
    assert (await control.write(8, b"1234")).resp == AxiResp.DECERR
    assert (await control.read(8, 4)).resp == AxiResp.DECERR

    frames = [bytes(range(start, start + 2 * beats)) for start, beats in ((0, 1), (10, 7), (100, 2))]
    for frame in frames:
        await source.send(frame)
    for frame in frames:
        assert bytes((await sink.recv()).tdata) == bytes(value + 0x10 for value in frame)
