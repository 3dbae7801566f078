from dataclasses import replace

import numpy as np
from hypothesis import find

from tests.harness import compiled, signed, uniform
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Vector, Window
from trigforge.hdl_gen.nn.planner import plan_network
from trigforge.nn.host import Host
from trigforge.nn.kernel import NetworkKernel
from trigforge.testbenches.run import play

MIX = uniform(signed(3), 5, 2)


class Pairs(NetworkKernel):
    """Mixes 7 positions of 2 channels into 5 channels, and puts each odd position beside the one before it."""

    def __init__(self):
        layers = (
            Layer("dense0", ("x",), Dense(MIX, np.arange(1, 6))),
            Layer("pairs1", ("dense0",), Window((0, 1), 3, 2)),
        )
        self.plan = plan_network(Network(Vector(2, signed(4), 7), layers), fixed={"dense0": (2, 1), "pairs1": (5, 5)})
        self.host = Host((7, 2), (3, 10), signed(4))


def test_a_kernel_runs_and_reviews_frames():
    kernel = Pairs()
    model, inputs = compiled(kernel.circuit()), kernel.workload(0)
    bench = kernel.bench(inputs)
    run = play(model, bench.script())
    review, wanted = bench.review(run), (inputs["x"] @ MIX.T + [1, 2, 3, 4, 5])[:, :6].reshape(-1, 3, 10)
    assert run.failures == () and run.traces["y"].events == len(wanted)
    assert review.outputs["y"].tolist() == kernel.predict(inputs)["y"].tolist() == wanted.tolist()
    assert [layer["shape"] for layer in review.facts["layers"]] == ["7 x 2 → 7 x 5", "7 x 5 → 3 x 10"]
    assert find(kernel.stimuli(), bool)["x"].shape == (1, 7, 2)

    # A difference at a position where the output is not looking is still caught, and named by its place.
    bench, sent = kernel.bench({"x": np.zeros((2, 7, 2))}), np.zeros((2, 7, 2))
    sent[1, 6, 0] = 1
    (step,), (other,) = bench.script().steps, kernel.bench({"x": sent}).script().steps
    (failure,) = play(model, replace(bench.script(), steps=[replace(step, send=other.send)])).failures
    assert failure.element == f"dense0[6][{np.flatnonzero(MIX[:, 0])[0]}]"
