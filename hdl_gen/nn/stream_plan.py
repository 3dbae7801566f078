"""How a network on streams is laid out for a clock: the channels of an instance, and when each state comes back."""

from dataclasses import dataclass

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Dense, Previous, Window
from trigforge.hdl_gen.arithmetic import NARROW_PORT, signed_width
from trigforge.hdl_gen.costs import path_budget
from trigforge.hdl_gen.nn.loadable import WeightSet
from trigforge.hdl_gen.nn.stream_datapath import Moment, StreamDatapath
from trigforge.hdl_gen.pipeline import BIT, Pipeline
from trigforge.hdl_gen.resources import Resources

#: Each channel has one sample a bunch crossing.
CROSSING_MHZ = 40
MAX_MACS = 8192
#: The most samples that a window may reach back.
MAX_HISTORY = 1024


@dataclass(frozen=True)
class StreamPlan:
    network: Network
    #: The channels that take turns in one instance, which are also the cycles of a bunch crossing.
    channels: int
    budget: int
    sets: tuple[WeightSet, ...]
    states: dict[str, Moment]
    latency: int
    #: The cycles until every layer is done with a sample. One that only later samples read may outlast the output.
    depth: int
    #: An estimate.
    resources: Resources

    @property
    def multipliers(self) -> int:
        return self.resources.multipliers


def plan_stream(network: Network, clock_mhz: float, *, winograd: bool = True) -> StreamPlan:
    """An instance with as many channels as the clock has cycles in a crossing."""
    if clock_mhz < CROSSING_MHZ:
        raise RefusedError(
            f"The clock must be at least the {CROSSING_MHZ} MHz of the crossings, not {clock_mhz:g} MHz."
        )
    _check_size(network)
    channels, sets = int(clock_mhz // CROSSING_MHZ), _weight_sets(network, winograd)
    if plan := _closed(network, channels, path_budget(clock_mhz), sets):
        return plan
    # Winograd's pre-adders lengthen a loop.
    if winograd and any(each.pairs for each in sets):
        return plan_stream(network, clock_mhz, winograd=False)
    clocks = range(CROSSING_MHZ, 16 * CROSSING_MHZ + 1, CROSSING_MHZ)
    closing = [mhz for mhz in clocks if _closed(network, mhz // CROSSING_MHZ, path_budget(mhz), sets)]
    advice = (
        f"It closes at these clocks: {', '.join(map(str, closing))} MHz." if closing else "Use fewer bits or units."
    )
    raise RefusedError(
        f"The recurrence cannot close within one bunch crossing at {clock_mhz:g} MHz: the new state is not ready after "
        f"{channels} cycles with a path cost of {path_budget(clock_mhz)} each, when the channel's next sample "
        f"needs it. {advice}"
    )


def _check_size(network: Network) -> None:
    macs = sum(layer.op.weights.size for layer in network.layers if isinstance(layer.op, Dense))
    if macs > MAX_MACS:
        raise RefusedError(f"The network has {macs:,} MACs a sample, and the limit on streams is {MAX_MACS:,}.")
    if (history := longest_lag(network)) > MAX_HISTORY:
        raise RefusedError(f"A window reaches back {history:,} samples, and the limit is {MAX_HISTORY:,}.")


def longest_lag(network: Network) -> int:
    """The samples after which every window and state has left the start of the record behind."""
    ops = [layer.op for layer in network.layers if isinstance(layer.op, Previous | Window)]
    return max((op.start + (op.lag if isinstance(op, Previous) else -op.taps[0]) for op in ops), default=0)


def _weight_sets(network: Network, winograd: bool) -> tuple[WeightSet, ...]:
    sets: dict[str, WeightSet] = {}
    for layer in network.layers:
        if isinstance(layer.op, Dense) and (loadable := layer.op.loadable):
            outputs, inputs = layer.op.weights.shape
            # Pairs save multipliers only if outputs share the inputs' own product, and their sums fit one DSP.
            x = network.inputs_of(layer)[0].format
            fits = x != BIT and signed_width(x + loadable.weights) <= NARROW_PORT
            pairs = inputs // 2 if winograd and fits and outputs > 1 else 0
            sets.setdefault(
                loadable.name, WeightSet(loadable.name, outputs, inputs, loadable.weights, loadable.bias, pairs)
            )
    return tuple(sets.values())


def _closed(network: Network, channels: int, budget: int, sets: tuple[WeightSet, ...]) -> StreamPlan | None:
    """Puts off each state until it has come back. If a loop is longer than a crossing, that never ends."""
    states = {layer.name: (0, 0) for layer in network.layers if isinstance(layer.op, Previous)}
    for _ in range(3 + len(states)):
        p = Pipeline(budget=budget)
        path = StreamDatapath(p, network, channels, sets, states, [None] * network.input.size, lambda lag: None)
        if all(path.returns[name] <= moment for name, moment in states.items()):
            latency = max(1, *(p.held(term).cycle for term in path.values[network.output]))
            depth = max(latency, *(term.cycle for terms in path.values.values() for term in terms))
            return StreamPlan(
                network, channels, budget, sets, states, latency, depth, p.resources + path.store.resources(channels)
            )
        states = {name: max(moment, path.returns[name]) for name, moment in states.items()}
    return None
