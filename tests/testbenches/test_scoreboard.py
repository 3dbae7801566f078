"""Every check can fail, and fails alike on both engines."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import stream, wiring

from tests.harness import compiled, signed, uniform, unsigned
from trigforge.hdl_gen.streams import Fifo, Register
from trigforge.hdl_gen.vectors import beat_layout
from trigforge.testbenches.nn.bench import vector_beats
from trigforge.testbenches.run import play
from trigforge.testbenches.script import Exactly, Script, Step, random_stalls

LAYOUT = beat_layout(signed(5), 3)
X = uniform(signed(5), 8, 6)
BEATS = vector_beats(X, 3)


@pytest.fixture(scope="module")
def model():
    return compiled(Register(LAYOUT))


def on_both(model, *steps, **options):
    native, cocotb = (play(model, Script(steps, "i", "o"), engine=name, **options) for name in ("native", "cocotb"))
    assert (native.digest, native.failures) == (cocotb.digest, cocotb.failures)
    return native


def verdict(model, sent=BEATS, expected=BEATS, schedule=None, bound=17, **options):
    (failure,) = on_both(model, Step({"i": sent}, {"o": Exactly(expected, schedule)}, bound), **options).failures
    return failure


def without(beat):
    return {name: np.delete(values, beat, axis=0) for name, values in BEATS.items()}


def test_a_register_has_latency_one(model):
    run = on_both(model, Step({"i": BEATS}, {"o": Exactly(BEATS, 1 + np.arange(16))}, 17))
    assert (run.failures, run.latency, run.ii, run.cycles) == ((), 1, 2, 16)


def test_one_flipped_bit(model):
    wrong = X.copy()
    wrong[5, 4] ^= 1
    failure = verdict(model, expected=vector_beats(wrong, 3))
    assert (failure.kind, failure.stream, failure.cycle, failure.element) == ("value", "o", 13, "data[1]")
    assert (failure.expected, failure.actual) == (wrong[5, 4], X[5, 4])
    assert "beat 1 of event 5" in failure.message


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"sent": without(4)}, "value"),
        ({"sent": without(15)}, "hang"),
        ({"expected": without(4)}, "value"),
        ({"expected": without([14, 15])}, "extra"),
        ({"schedule": np.arange(16) + 1 + (np.arange(16) > 9)}, "timing"),
        ({"bound": 16}, "timing"),
        ({"sent": without(slice(None)), "expected": without(slice(None))}, "empty"),
    ],
)
def test_beats_dropped_added_late_or_absent(model, change, kind):
    assert verdict(model, **change).kind == kind


def test_a_stray_beat_that_is_never_taken_is_still_seen(model):
    sent = {name: values[:15] for name, values in BEATS.items()}
    assert verdict(model, sent, without([14, 15]), stalls={"o": np.arange(1000) > 15}).kind == "extra"


class Fickle(wiring.Component):
    """While its output is stalled, it changes the data or takes back valid."""

    i: wiring.In(stream.Signature(LAYOUT))
    o: wiring.Out(stream.Signature(LAYOUT))

    def __init__(self, what):
        self.what = what
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        waited = Signal()
        m.d.sync += waited.eq(self.o.valid & ~self.o.ready)
        with m.If(waited & ~self.o.ready):
            m.d.comb += self.o.valid.eq(0) if self.what == "valid" else self.o.p.data[0].eq(~self.i.p.data[0])
        return m


@pytest.mark.parametrize("what", ["valid", "data"])
def test_the_handshake_rules(what):
    assert verdict(compiled(Fickle(what)), stalls={"o": np.array([1, 1, 1, 0], bool)}).kind == "handshake"


def test_chunks_leave_no_mark_on_the_trace(model):
    stalls, pieces = random_stalls(model.channels, 0.4, 0), [vector_beats(part, 3) for part in (X[:3], X[3:4], X[4:])]
    whole = on_both(model, Step({"i": BEATS}, {"o": Exactly(BEATS)}, 17), stalls=stalls)
    chunked = on_both(model, *(Step({"i": piece}, {"o": Exactly(piece)}, 9) for piece in pieces), stalls=stalls)
    assert chunked.passed and chunked.digest == whole.digest
    assert (chunked.latency, chunked.ii) == (None, None)


def test_a_port_of_3072_bits_with_only_the_top_lane_set():
    x = np.zeros((2, 256), int)
    x[:, -1] = 2048, 4095
    beats = vector_beats(x, 256)
    run = on_both(compiled(Fifo(beat_layout(unsigned(12), 256), 2)), Step({"i": beats}, {"o": Exactly(beats)}, 4))
    assert run.passed and (run.traces["o"].received()["data"] == x).all()
