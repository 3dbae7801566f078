"""What the tests of circuits share."""

import numpy as np

from trigforge.golden.formats import Format, exact
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense, Vector
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.network import NetworkCircuit
from trigforge.hdl_gen.top import generate
from trigforge.testbenches.build import build
from trigforge.testbenches.nn.bench import NetworkBench
from trigforge.testbenches.run import play
from trigforge.testbenches.script import random_stalls
from trigforge.testbenches.tracking.track_lists import received_tracks


def signed(width):
    return Format.of_bits(width, signed=True)


def unsigned(width):
    return Format.of_bits(width, signed=False)


def uniform(values, *shape, seed=0):
    return np.random.default_rng(seed).integers(values.lo, values.hi + 1, shape)


def one_layer(inputs, weights, bias=None, step=None):
    weights = exact(weights)
    dense = Dense(weights, exact([0] * len(weights) if bias is None else bias))
    return Network(Vector(weights.shape[1], inputs), (Layer("dense0", (INPUT,), dense, step),))


def compiled(circuit):
    return build(generate(circuit))


def hardware_outputs(plan, x):
    """What the Verilog gives for `x`, once it has kept its schedule and has also passed under stalls."""
    model, bench = compiled(NetworkCircuit(plan)), NetworkBench(plan, exact(x))
    for share in (0.7, 0.3, 0):
        run = play(model, bench.script(), stalls=random_stalls(model.channels, share, seed=1))
        assert run.failures == ()
    assert (run.latency, run.ii) == (plan.latency, plan.ii if len(x) > 1 else None)
    return bench.outputs(run)


def overloaded_tracks(design, stall):
    """The status and the number of hits of each event that a kernel of tracks makes of its overload."""
    model = build(design.rtl)
    run = play(model, design.kernel.overload(), stalls=random_stalls(model.channels, stall, seed=0))
    assert run.failures == ()
    return [(event.status, len(event.node)) for event in received_tracks(run.traces["tracks"])]
