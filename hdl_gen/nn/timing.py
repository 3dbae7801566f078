"""The token model of the circuit in network.py, stage by stage."""

from collections.abc import Mapping, Sequence

import numpy as np

from trigforge.golden.nn.graph import Network
from trigforge.golden.nn.operations import Concat, Dense, Previous, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.hdl_gen.nn.image_plan import ReduceFolding, WindowFolding
from trigforge.hdl_gen.nn.plan import Folding, link_name, source_lanes, store_name
from trigforge.hdl_gen.nn.sparse_plan import SparseFolding
from trigforge.hdl_gen.nn.timetable import Simulation
from trigforge.hdl_gen.nn.unrolled_plan import UnrolledFolding, chain_delay, chains
from trigforge.hdl_gen.tokens import Beats, Events, TokenModel, earlier


def simulate(network: Network, foldings: Mapping[str, Folding], depths: Mapping[str, int]) -> Simulation:
    """A FIFO that `depths` leaves out has no limit."""
    return Simulation(*token_model(network, foldings, depths))


def token_model(
    network: Network, foldings: Mapping[str, Folding], depths: Mapping[str, int]
) -> tuple[TokenModel, Beats, Beats]:
    """With the beats of the input and of the output."""
    model = TokenModel(depths)
    links: dict[str, Beats] = {}

    def distribute(source: str, beats: Beats) -> Beats:
        """Feeds the layers that read `source`. The last branch, which this returns, is the output's if it has one."""
        readers, size = network.readers(source), network.vectors[source].size
        ways = len(readers) + (source == network.output)
        branches = model.fork(beats, ways) if ways > 1 else [beats]
        for (name, way), branch in zip(readers, branches, strict=False):
            lanes = source_lanes(network, foldings, source), foldings[name].lanes(way)
            converted = branch if lanes[0] == lanes[1] else model.converter(branch, size, *lanes)
            links[link_name(name, way)] = model.fifo(link_name(name, way), converted)
        return branches[-1]

    first, way = network.readers(INPUT)[0]
    x = y = model.source(foldings[first].beats_in(way))
    distribute(INPUT, x)
    states: dict[str, Events] = {}
    unrolled = chains(network, foldings)
    for name, folding in foldings.items():
        if isinstance(folding, UnrolledFolding):
            if chain := unrolled.get(name):
                taken = links[link_name(chain[0].layer.name, 0)].taken
                y = distribute(name, model.outlet(name, taken, chain_delay(chain)))
            continue
        if isinstance(folding.layer.op, Previous):
            finished = states[name] = model.in_turn(model.events(folding.beats_out))
        else:
            finished = _work(model, folding, [links[link_name(name, way)].taken for way in range(len(folding.inputs))])
        y = distribute(name, model.outlet(name, finished, folding.delay))
    # What a state is of comes after it.
    for name, finished in states.items():
        passed = finished[foldings[name].zero_beats :]
        model.together(links[link_name(name, 0)].taken[: len(passed)], passed)
        model.after(finished[:1], x.taken[:1], 1)
        model.queue(store_name(name), x.taken[:1], finished[-1:])
    return model, x, y


def _work(model: TokenModel, folding: Folding, taken: Sequence[Events]) -> Events:
    """The last cycle of work on each output beat, from the taking of each input's beats."""
    op = folding.layer.op
    if isinstance(folding, SparseFolding):
        return _sparse_mvau(model, folding, taken[0].reshape(folding.length, -1))
    if isinstance(folding, WindowFolding):
        return _image_window(model, folding, taken[0])
    if isinstance(folding, ReduceFolding):
        return taken[0].reshape(folding.length, -1)[:, -folding.rows :].ravel()
    if isinstance(op, Dense):
        return _mvau(model, folding, taken[0].reshape(folding.length, -1))
    if isinstance(op, Window):
        return (_shift_window if folding.at_once else _ring_window)(model, folding, op, taken[0])
    if isinstance(op, Concat) and not folding.at_once:
        return model.in_turn(np.hstack([beats.reshape(folding.length, -1) for beats in taken]).ravel())
    for other in taken[1:]:
        model.together(other, taken[0])
    return taken[0]


def _mvau(model: TokenModel, folding: Folding, taken: Events) -> Events:
    # The first row is worked on as the input arrives, and the others from the copy that is kept of it.
    replayed = model.events(folding.length * (folding.rows - 1)).reshape(folding.length, folding.rows - 1)
    finished = np.hstack([taken[:, -1:], replayed])
    model.after(replayed, finished[:, :-1], folding.columns)
    model.after(taken[:, 0], earlier(finished[:, -1], 1), 1)
    return finished.ravel()


def _sparse_mvau(model: TokenModel, folding: SparseFolding, taken: Events) -> Events:
    closed = model.events(folding.length * len(folding.passes))
    finished = model.in_turn(model.events(folding.beats_out)).reshape(folding.length, -1)
    by_vector, before = closed.reshape(folding.length, -1), earlier(closed, 1).reshape(folding.length, -1)
    model.after(by_vector[:, 0], taken[:, -1], int(folding.passes[0]))
    for cycles in np.unique(folding.passes).tolist():
        model.after(by_vector[:, folding.passes == cycles], before[:, folding.passes == cycles], cycles)
    firsts = np.arange(0, folding.rows, folding.beats)
    model.after(finished[:, firsts], by_vector, 1)
    model.after(closed, earlier(finished[:, np.minimum(firsts + folding.beats, folding.rows) - 1].ravel(), 1))
    model.queue(store_name(folding.layer.name), taken[:, 0], by_vector[:, -1])
    return finished.ravel()


def _ring_window(model: TokenModel, folding: Folding, op: Window, written: Events) -> Events:
    each = folding.rows // len(op.taps)
    origins = op.stride * each * np.arange(folding.length)
    places = np.add.outer(origins, np.add.outer(each * np.array(op.taps), np.arange(each)).ravel())
    read, freed = (model.in_turn(model.events(count)) for count in (places.size, len(written)))
    model.after(read, written[places.clip(0, len(written) - 1)], 1)
    # A beat is freed once the reader has passed it, unless the next window may come back to it.
    needed = places.copy()
    needed[:-1] = np.minimum(places[:-1], places[1:, :1])
    model.after(freed, earlier(read, np.searchsorted(needed.ravel(), np.arange(len(written)), "right") - 1), 1)
    model.after(freed, written, 1)
    model.queue(store_name(folding.layer.name), written, freed)
    return read


def _image_window(model: TokenModel, folding: WindowFolding, written: Events) -> Events:
    rows, columns = folding.window.rows, folding.window.columns
    read = model.in_turn(model.events(folding.beats_out)).reshape(folding.length, -1)
    needed = np.add.outer(folding.needed[0].repeat(rows.repeat), folding.needed[1].repeat(columns.repeat))
    model.after(read[:, 0], written[needed.ravel() - 1], 1)
    by_row, by_column, leaving = folding.passed
    counts = np.outer(leaving, np.arange(rows.repeat) == rows.repeat - 1).ravel()
    passed = by_row.repeat(rows.repeat)[:, None] + np.outer(counts, by_column.repeat(columns.repeat))
    last_readers = np.searchsorted(passed.ravel(), np.arange(len(written)), "right") - 1
    model.queue(store_name(folding.layer.name), written, read[last_readers, -1])
    return read.ravel()


def _shift_window(model: TokenModel, folding: Folding, op: Window, taken: Events) -> Events:
    shifts = model.in_turn(np.append(taken, model.events(folding.frame_cycles - len(taken))))
    return shifts[max(op.taps[-1], 0) :: op.stride][: folding.length]
