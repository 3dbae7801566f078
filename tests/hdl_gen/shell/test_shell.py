"""The shell among cocotbext-axi's RAMs, against each kernel's own expectations, with no reset between calls."""

import os
import pickle
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from cocotb_tools.check_results import get_results

import trigforge
from trigforge.hdl_gen.ports import Channel, Wire
from trigforge.hdl_gen.shell.plan import ShellPlan, Status
from trigforge.hdl_gen.shell.top import generate_shell
from trigforge.testbenches.build import build
from trigforge.testbenches.cocotb_engine import simulator
from trigforge.testbenches.shell.buffers import argument_writes, read_result
from trigforge.testbenches.shell.jobs import Job, jobs
from trigforge.testbenches.tracking.components_graphs import back_to_back, tracks

RNG = np.random.default_rng(0)
# The network's output and the components' input are wider than 512 bits.
DESIGNS = {
    "mvau": ({"input_size": 4, "output_size": 40, "output_bits": 14, "pe": 40, "simd": 2}, None),
    "radius": ({"capacity": 64, "lanes": 2}, {"points": RNG.integers(0, 24, (60, 3)), "radius": 7}),
    "components": (
        {"capacity": 512, "lanes": 11, "label_lanes": 4},
        back_to_back([tracks(nodes, 220, 30, 25, seed=nodes) for nodes in (130, 70)]),
    ),
    "lar-of": ({}, {"x": RNG.uniform(0, 4, (7, 3))}),
}
GUARD, FILL, ROOM = 256, b"\xa5", 400


@dataclass
class Call:
    job: Job
    #: Counts to change, bytes to add to pointers, and the word of each buffer that answers with an error.
    counts: dict = field(default_factory=dict)
    shifts: dict = field(default_factory=dict)
    broken: dict = field(default_factory=dict)
    interrupts: int = 0

    def pointers(self):
        """Each begins three words before a 4 KB boundary, which is one of 4 GB too."""
        buffers = enumerate(self.job.plan.buffers, 0x3EDC_BA00)
        return {each.name: (high << 32) - 3 * each.stride + self.shifts.get(each.name, 0) for high, each in buffers}

    def before(self):
        """Each buffer between its guards."""
        blank = {each.name: FILL * each.stride * ROOM for each in self.job.plan.buffers}
        return {name: FILL * GUARD + contents + FILL * GUARD for name, contents in (blank | self.job.inputs).items()}

    def request(self):
        plan, pointers = self.job.plan, self.pointers()
        strides = {each.name: each.stride for each in plan.buffers}
        return {
            "memory": {pointers[name] - GUARD: contents for name, contents in self.before().items()},
            "arguments": argument_writes(plan, pointers | self.job.counts(ROOM) | self.counts),
            "broken": [pointers[name] + word * strides[name] for name, word in self.broken.items()],
            "interrupts": self.interrupts,
        }


class Outcome:
    def __init__(self, call, seen):
        self.call, self.plan, self.polls, self.raised = call, call.job.plan, seen["polls"], seen["raised"]
        self.status = Status(seen["status"])
        self.after = {name: seen["memory"][pointer - GUARD] for name, pointer in call.pointers().items()}
        self.buffers = {name: contents[GUARD:] for name, contents in self.after.items()}
        self.result = read_result(self.plan, self.buffers["result"])
        self.written, self.needed = (self.result[name] for name in self.plan.result[2:])

    def outputs(self, beats):
        return [self.buffers[each.name][: beats * each.stride] for each in self.plan.sinks[0].buffers]

    def touched_only(self, beats, result=4):
        """Whether memory is as it was, but for that many words of each output buffer and of the result."""
        for each in self.plan.buffers:
            end = GUARD + each.stride * each.written * (result if each.name == "result" else beats)
            before, after = self.call.before()[each.name], self.after[each.name]
            if (before[:GUARD], before[end:]) != (after[:GUARD], after[end:]):
                return False
        return True


def scenarios(job):
    """By name. Each is followed by another, so a good call after a bad one shows that it did no harm."""
    (source,), (sink,), plan = job.plan.sources, job.plan.sinks, job.plan
    beats = len(job.beats[source.name])
    calls = {
        "good": Call(job),
        "small": Call(job, {sink.size: 5}, interrupts=1),
        "again": Call(job, interrupts=1),
        "no room": Call(job, {sink.size: 0}),
        "empty": Call(job, {source.size: 0}),
        "read error": Call(job, broken={source.buffers[-1].name: beats * 3 // 4}),
        "write error": Call(job, broken={sink.buffers[-1].name: 4}),
        "result error": Call(job, {source.size: 0}, broken={"result": 3}),
        "misaligned": Call(job, shifts={sink.buffers[-1].name: 2}),
        "misaligned result": Call(job, shifts={"result": 4}),
        "timeout": Call(job, {"timeout": 70}),
    }
    if plan.holds_records:
        calls["weights kept"] = Call(job, {"settings_count": 0})
        calls["too long"] = Call(job, {source.size: plan.record_beats + 1})
    else:
        calls["unfinished"] = Call(job, {source.size: beats - 1})
    if plan.has_settings:
        calls["unreadable setting"] = Call(job, broken={"settings": 0})
        for name, address in (("unmapped", 0xFFC), ("outside", 0x1000), ("odd", 1)):
            calls[name] = Call(replace(job, writes=np.vstack([job.writes, [address, 0]])))
    return calls | {"last": Call(job)}


def outcomes(name, folder):
    settings, inputs = DESIGNS[name]
    design = trigforge.load(name, inputs, **settings)
    inputs = design.inputs or {"x": design.kernel.workload(0)["x"][:34]}
    plan, shell = ShellPlan(design.rtl.channels), generate_shell(design.rtl)
    (job,) = jobs(plan, design.kernel.bench(inputs).script())
    calls = scenarios(job)
    request = list(plan.masters), 4 * plan.registers.index("status"), [call.request() for call in calls.values()]
    (folder / "calls.pickle").write_bytes(pickle.dumps(request))

    # A model lets cocotb drive only the wires of its channels.
    clocking = Channel("clocking", "source", "ap_clk", None, (Wire("ap_rst_n", 1, ()),))
    command, environment = simulator(build(replace(shell, channels=(*shell.channels, clocking))), "shell_bench")
    environment["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
    environment["COCOTB_REWRITE_ASSERTION_FILES"] = ""
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert get_results(folder / "results.xml") == (1, 0), done.stdout[-3000:]
    seen = pickle.loads((folder / "seen.pickle").read_bytes())
    return {key: Outcome(call, each) for (key, call), each in zip(calls.items(), seen, strict=True)}


@pytest.mark.parametrize("name", DESIGNS)
def test_under_stalls(name, tmp_path):
    """One test, so that parallel workers do not each repeat the simulation."""
    ran = outcomes(name, tmp_path)
    assert any(len(stream.buffers) > 1 for stream in ran["good"].plan.streams) == (name in ("mvau", "components"))
    check_good_runs(ran)
    check_small_buffers(ran)
    check_refusals(ran)
    check_runs_cut_short(ran)
    check_write_errors(ran)
    check_protocol(ran)


def check_good_runs(ran):
    for each in (ran[key] for key in ("good", "again", "weights kept", "last") if key in ran):
        assert each.call.job.faults(each.buffers) == []
        assert not each.status and each.written == each.needed > 32 and each.touched_only(each.written)


def check_small_buffers(ran):
    for each, room in ((ran["small"], 5), (ran["no room"], 0)):
        assert each.status == each.result["status"] == Status.OUTPUT_FULL
        assert each.written == room and each.touched_only(room)
        if each.plan.sinks[0].name == "edges":
            # How edges are packed into beats depends on the stalls.
            assert abs(each.needed - ran["good"].needed) < ran["good"].needed / 4
        else:
            assert each.needed == ran["good"].needed and each.outputs(room) == ran["good"].outputs(room)


def check_refusals(ran):
    statuses = {
        "empty": 0,
        "misaligned": Status.MISALIGNED,
        "too long": Status.RECORD_TOO_LONG,
        "unreadable setting": Status.READ_ERROR,
        **dict.fromkeys(("unmapped", "outside", "odd"), Status.BAD_SETTING),
    }
    for key in statuses.keys() & ran.keys():
        each = ran[key]
        assert (key, each.status, each.result["status"]) == (key, statuses[key], statuses[key])
        assert each.written == each.needed == 0 and each.touched_only(0)
    assert ran["misaligned result"].status == Status.MISALIGNED and ran["misaligned result"].touched_only(0, result=0)


def check_runs_cut_short(ran):
    statuses = {"read error": Status.READ_ERROR, "timeout": Status.TIMEOUT, "unfinished": Status.UNFINISHED}
    for key in statuses.keys() & ran.keys():
        each = ran[key]
        assert (key, each.status, each.result["status"]) == (key, statuses[key], statuses[key])
        assert each.written < ran["good"].written and each.touched_only(each.written)
        assert each.outputs(each.written) == ran["good"].outputs(each.written)
        assert "should hold" in each.call.job.faults(each.buffers)[1]


def check_write_errors(ran):
    assert ran["write error"].status == ran["write error"].result["status"] == Status.WRITE_ERROR
    assert "Stream" in ran["write error"].call.job.faults(ran["write error"].buffers)[-1]
    assert (ran["result error"].status, ran["result error"].result["status"]) == (Status.WRITE_ERROR, 0)


def check_protocol(ran):
    start, done, idle, ready = 1, 2, 4, 8
    for each in ran.values():
        before, *busy, finished, after = each.polls
        assert (before, finished, after) == (idle, done | idle | ready, idle) and set(busy) <= {start}
        assert each.raised == [(each.call.interrupts, each.call.interrupts), (0, 0)]
    assert len(ran["good"].polls) > 4
