"""Chooses each layer's folding for an II, and the smallest FIFOs that keep the schedule."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import count

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Format
from trigforge.golden.nn.graph import Layer, Network
from trigforge.golden.nn.operations import Dense
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.packing import Packing, choose_packing
from trigforge.hdl_gen.nn.plan import Folding, Plan, link_name, source_lanes
from trigforge.hdl_gen.tokens import Beats, TokenModel
from trigforge.hdl_gen.vectors import beats_for

#: With no II asked for, a network gets about this many MACs a cycle, which builds in seconds.
DEFAULT_MACS = 256
MAX_MACS = 32_768
MAX_WEIGHTS = 1 << 23
MAX_BEAT_BITS = 32_768

#: FIFO depths by name. One that is left out has no limit.
Depths = Mapping[str, int]


def plan_network(
    network: Network, ii: int | None = None, *, pack: bool = True, fixed: Mapping[str, tuple[int, int]] | None = None
) -> Plan:
    """The plan with the fewest multipliers whose II is at most `ii`. `fixed` sets the PE and SIMD of some layers."""
    weights = sum(layer.op.weights.size for layer in network.layers if isinstance(layer.op, Dense))
    check_weights(weights)
    unfolded = [_unfolded(network, layer, pack) for layer in network.layers]
    chosen = {f.layer.name: _fixed(f, *fixed[f.layer.name]) for f in unfolded if fixed and f.layer.name in fixed}
    target = ii or max(
        (folding.cycles for folding in chosen.values()), default=beats_for(max(weights, 1), DEFAULT_MACS)
    )
    for folding in chosen.values():
        if folding.cycles > target:
            raise RefusedError(f"With pe={folding.pe} and simd={folding.simd} the II is {folding.cycles}, above {ii}.")

    # A width converter can need a cycle more than the layers on either side of it. Then the layers are made faster.
    for budget in range(target, 0, -1):
        foldings = {f.layer.name: chosen.get(f.layer.name) or _cheapest(f, budget) for f in unfolded}
        _check_size(foldings, weights, target)
        slowest = max(folding.cycles for folding in foldings.values())
        reached = next(cycles for cycles in count(slowest) if simulate(network, foldings, {}, cycles))
        if reached <= target or ii is None:
            return _size_fifos(network, foldings, reached)
    raise RefusedError(f"No plan reaches an II of {ii} with the PE and SIMD that were set.")


def check_weights(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise RefusedError(f"The network has {weights:,} weights, and the limit is {MAX_WEIGHTS:,}.")


def _unfolded(network: Network, layer: Layer, pack: bool) -> Folding:
    inputs, packing = network.inputs_of(layer), None
    if isinstance(layer.op, Dense):
        packing = (choose_packing if pack else Packing)(inputs[0].format, Format.covering(layer.op.weights, 0))
    sums = layer.op.result(inputs)
    return Folding(layer, inputs, sums, sums.size, inputs[0].size, packing)


def _fixed(unfolded: Folding, pe: int, simd: int) -> Folding:
    if not (1 <= pe <= unfolded.pe and 1 <= simd <= unfolded.simd):
        raise RefusedError(
            f"{unfolded.layer.name} takes a PE of 1 to {unfolded.pe} and a SIMD of 1 to {unfolded.simd}, "
            f"not {pe} and {simd}."
        )
    return replace(unfolded, pe=pe, simd=simd)


def _cheapest(unfolded: Folding, budget: int) -> Folding:
    outputs, inputs = unfolded.pe, unfolded.simd
    pes = {beats_for(outputs, rows) for rows in range(1, min(outputs, budget) + 1)}
    if not unfolded.packing:
        return replace(unfolded, pe=min(pes), simd=min(pes))
    options = [replace(unfolded, pe=pe, simd=beats_for(inputs, budget // beats_for(outputs, pe))) for pe in pes]
    # Each PE has a requantiser and an accumulator besides its MACs.
    return min(options, key=lambda option: (option.multipliers, option.pe * (option.simd + 4), option.pe))


def _check_size(foldings: Mapping[str, Folding], weights: int, ii: int) -> None:
    macs = sum(folding.pe * folding.simd for folding in foldings.values() if folding.packing)
    if macs > MAX_MACS:
        raise RefusedError(
            f"An II of {ii} needs {macs:,} MACs a cycle, and the limit is {MAX_MACS:,}. "
            f"Ask for an II of about {max(ii, weights // MAX_MACS) + 1} or more."
        )
    for name, folding in foldings.items():
        bits = max(folding.pe * folding.output.width, folding.simd * sum(x.format.width for x in folding.inputs))
        if bits > MAX_BEAT_BITS:
            raise RefusedError(
                f"{name} needs beats of {bits:,} bits, and the limit is {MAX_BEAT_BITS:,}. Raise the II."
            )


def simulate(network: Network, foldings: dict[str, Folding], depths: Depths, ii: int) -> list[int] | None:
    """The schedule of the output, if the circuit of network.py keeps one at this II with these FIFOs."""
    model = TokenModel(ii)
    links: dict[str, Beats] = {}

    def distribute(source: str, beats: Beats) -> None:
        readers, size = network.readers(source), network.vectors[source].size
        for (name, way), branch in zip(
            readers, model.fork(beats, len(readers)) if readers[1:] else [beats], strict=False
        ):
            lanes = source_lanes(network, foldings, source), foldings[name].simd
            converted = branch if lanes[0] == lanes[1] else model.converter(branch, size, *lanes)
            links[link_name(name, way)] = model.fifo(converted, depths.get(link_name(name, way)))

    x = y = model.stream(beats_for(network.input.size, source_lanes(network, foldings, INPUT)))
    distribute(INPUT, x)
    for name, folding in foldings.items():
        inputs = [links[link_name(name, way)] for way in range(len(folding.inputs))]
        if folding.packing:
            # The first row is worked on as the input arrives, and the others from the copy that is kept of it.
            finished = [inputs[0].taken[-1]]
            for _ in range(folding.rows - 1):
                finished.append(model.event())
                model.after(finished[-1], finished[-2], folding.columns)
            model.after(inputs[0].taken[0], finished[-1], 1, frames=1)
        else:
            finished = model.join(inputs).taken
        y = model.outlet(finished, folding.delay, depths.get(name))
        distribute(name, y)
    return model.schedule(x, y)


def _size_fifos(network: Network, foldings: dict[str, Folding], ii: int) -> Plan:
    """Shrinks one FIFO after another as far as it costs no cycle, until none can shrink."""
    schedule = simulate(network, foldings, {}, ii)
    assert schedule
    frames = schedule[-1] // ii + 2
    # Each FIFO's least depth, and a depth that has room for every frame in flight.
    ranges: dict[str, range] = {}
    for name, folding in foldings.items():
        for way, source in enumerate(folding.layer.inputs):
            # Forks and joins lengthen the paths of valid and ready, so a FIFO always cuts those.
            least = len(folding.inputs) > 1 or len(network.readers(source)) > 1
            ranges[link_name(name, way)] = range(least, frames * beats_for(folding.inputs[way].size, folding.simd) + 1)
    ranges |= {name: range(1, frames * folding.rows + 1) for name, folding in foldings.items()}
    depths: dict[str, int] = {}

    def keeps(name: str, depth: int) -> bool:
        nonlocal schedule
        trial = simulate(network, foldings, depths | {name: depth}, ii)
        if not (trial and schedule and all(new <= old for new, old in zip(trial, schedule, strict=True))):
            return False
        depths[name], schedule = depth, trial
        return True

    # A link with no FIFO at all is a cycle shorter, so that is tried everywhere before any depth is settled.
    for name, options in ranges.items():
        keeps(name, options.start)
    settled = None
    while settled != depths:
        settled = dict(depths)
        for name, options in ranges.items():
            if name not in depths:
                bisect_left(range(1, options.stop), True, key=partial(keeps, name))
            elif depths[name] > options.start:
                keeps(name, depths[name] - 1)
    return Plan(network, foldings, {name: depths[name] for name in ranges}, ii, tuple(schedule))
