"""The bucket sorter: sorts an event's points into cells, and answers queries for ranges of cells."""

from amaranth import Array, Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.tracking.buckets import SCALE_BITS
from trigforge.hdl_gen.arithmetic import delayed, resized
from trigforge.hdl_gen.memories import Ram
from trigforge.hdl_gen.streams import moves
from trigforge.hdl_gen.tracking.bucket_directory import PLACE_DELAY, Directory
from trigforge.hdl_gen.tracking.bucket_occupancy import CLEAR_ROW, WALK_CELL, WALK_ROW
from trigforge.hdl_gen.tracking.bucket_size import SorterSize
from trigforge.hdl_gen.tracking.deep_ram import BANK_BITS, bank_depths

#: The cycles from a `position` to its `window`.
WINDOW_DELAY = 3

_STAGE_DELAY, _LOCATE_DELAY = 3, 3
#: Long enough for the last point of a pass to get from the staging RAM to its bank.
_SETTLE = _STAGE_DELAY + _LOCATE_DELAY + PLACE_DELAY + 3


def sorting_bound(size: SorterSize, points: int, cells: int) -> int:
    """The most cycles to take in and sort `points` that occupy `cells`, and to clear up after them."""
    return 2 * points + WALK_CELL * cells + (WALK_ROW + CLEAR_ROW) * min(cells, size.rows) + 3 * _SETTLE + 16


class BucketSorter(wiring.Component):
    """A counting sort of one event at a time into the cells of a `trigforge.golden.tracking.buckets.Grid`.

    Points come on `i`, one a cycle, and `axes` must hold still from the first until the event is `sorted`. A row's
    points then lie at consecutive positions, by column and then by arrival. Until a pulse on `release`:

    - each of `queries` is answered on `spans` with the positions of its points, in order and at II 1;
    - `window` holds the `banks` points from `position` on, `WINDOW_DELAY` cycles later. The point at position p is
      in `window[p % banks]`, and positions past the last point hold junk;
    - a pulse on `list_cells` lists the occupied `cells`. `listing` is high from the next cycle until that is done.

    `release` must wait for the listing and for the answers that are due. `sorting_bound` gives the time taken,
    which does not depend on the empty cells, except that a reset costs a cycle a row. No cell has a limit of its
    own. Points past the capacity are taken and dropped, and `overflow` is then high while the event is `sorted`.
    """

    def __init__(self, size: SorterSize) -> None:
        self.size = size
        super().__init__(
            {
                "axes": In(size.axis).array(size.axes),
                "i": In(stream.Signature(size.hits)),
                "sorted": Out(1),
                "overflow": Out(1),
                "queries": In(stream.Signature(size.query)),
                "spans": Out(stream.Signature(size.span)),
                "position": In(size.count),
                "window": Out(size.stored).array(size.banks),
                "list_cells": In(1),
                "listing": Out(1),
                "cells": Out(stream.Signature(size.cell)),
                "release": In(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, size = Module(), self.size
        m.submodules.directory = directory = Directory(size)
        for name in ("queries", "spans", "cells"):
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(directory, name))
        count = Signal(size.count)
        cursor = Signal(size.count)
        # The second pass runs until this goes negative, which takes no wide comparison.
        to_follow = Signal(signed(size.count.width + 1), init=-1)
        scattering = ~to_follow[-1]
        with m.If(scattering):
            m.d.sync += [to_follow.eq(to_follow - 1), cursor.eq(cursor + 1)]

        # Every point goes down one pipeline twice: as it arrives, to be counted, and from a copy, to be placed.
        # It is plain bits here, because Yosys confuses an array's element `point[1]` with the bit of that name.
        point = Signal(size.point.size, reset_less=True)
        arrived = Signal()
        full = Signal()
        staged = self._stage(m, point, arrived, delayed(m, "arrival", count, 1), scattering, cursor)
        placing = delayed(m, "placing", scattering, _STAGE_DELAY + 1, reset=True)
        arriving = moves(self.i) & self.i.p.used
        m.d.sync += [point.eq(Mux(self.i.ready, self.i.p.point, staged)), arrived.eq(arriving & ~full)]
        with m.If(arriving & full):
            m.d.sync += self.overflow.eq(1)
        with m.Elif(arriving):
            m.d.sync += [count.eq(count + 1), full.eq(count == size.capacity - 1)]
        m.d.comb += [
            directory.points.valid.eq(delayed(m, "located", arrived | placing, _LOCATE_DELAY, reset=True)),
            directory.points.payload.eq(self._locate(m, size.point(point))),
        ]
        self._store(m, point, delayed(m, "index", cursor, _STAGE_DELAY + 1), placing, directory.position)

        timer = Signal(range(_SETTLE + 1))
        m.d.sync += timer.eq(timer - timer.any())
        with m.FSM():
            with m.State("clear"), m.If(directory.idle):
                m.d.sync += [count.eq(0), cursor.eq(0), full.eq(0), self.overflow.eq(0), self.i.ready.eq(1)]
                m.next = "count"
            with m.State("count"), m.If(self.i.valid & self.i.p.last):
                m.d.sync += [self.i.ready.eq(0), timer.eq(_SETTLE)]
                m.next = "counted"
            with m.State("counted"), m.If(timer == 0):
                m.d.comb += directory.walk.eq(1)
                m.d.sync += directory.allocating.eq(1)
                m.next = "allocate"
            with m.State("allocate"), m.If(directory.idle):
                m.d.sync += timer.eq(_SETTLE)
                m.next = "allocated"
            with m.State("allocated"), m.If(timer == 0):
                m.d.sync += [directory.allocating.eq(0), to_follow.eq(count - 1)]
                m.next = "scatter"
            with m.State("scatter"), m.If(~scattering):
                m.d.sync += timer.eq(_SETTLE)
                m.next = "scattered"
            with m.State("scattered"), m.If(timer == 0):
                m.next = "sorted"
            with m.State("sorted"):
                m.d.comb += [self.sorted.eq(1), self.listing.eq(~directory.idle)]
                m.d.comb += [directory.walk.eq(self.list_cells), directory.clear.eq(self.release)]
                with m.If(self.release):
                    m.next = "clear"
        return m

    def _stage(self, m: Module, point: Value, writing: Value, arrival: Value, reading: Value, cursor: Value) -> Value:
        """Keeps the points in order of arrival, and gives the one at `cursor`, `_STAGE_DELAY` cycles later."""
        words = []
        for part, depth in enumerate(bank_depths(self.size.capacity)):
            m.submodules[f"staging{part}"] = ram = Ram(len(point), depth)
            m.d.comb += [
                ram.write_enable.eq(writing & (arrival >> BANK_BITS == part)),
                ram.write_address.eq(arrival),
                ram.write_data.eq(point),
                ram.read_enable.eq(reading),
                ram.read_address.eq(cursor),
            ]
            words.append(delayed(m, f"staging{part}_word", ram.read_data, 1))
        return delayed(m, "staged", Value.cast(Array(words)[delayed(m, "part", cursor[BANK_BITS:], 2)]), 1)

    def _locate(self, m: Module, point: data.View) -> Value:
        """The number of the cell that `point` is in, `_LOCATE_DELAY` cycles later."""
        bits, cells = self.size.cell_bits, []
        for number, axis in enumerate(self.axes):
            coordinates = Array(point[dimension] for dimension in range(self.size.dimensions))
            coordinate = delayed(m, f"axis{number}_coordinate", Value.cast(coordinates[axis.dimension]), 1)
            product = delayed(m, f"axis{number}_product", coordinate * axis.scale, 1)
            unfolded = resized(product.shift_right(SCALE_BITS), bits + 1) + axis.origin
            cells.append(Mux(unfolded[bits], ~unfolded[:bits], unfolded[:bits]))
        return delayed(m, "cell", Cat(reversed(cells)), 1)

    def _store(self, m: Module, point: Value, index: Value, placing: Value, position: Value) -> None:
        """The sorted points, dealt round the banks so that any run of `banks` positions is read at once."""
        size, delay = self.size, _LOCATE_DELAY + PLACE_DELAY
        placing = delayed(m, "storing", placing, delay, reset=True)
        # The points of both copies fill a die's UltraRAM, so the indices go into block RAM.
        fields = {"point": (point, False), "index": (index, True)}
        late = {name: delayed(m, f"stored_{name}", value, delay) for name, (value, _) in fields.items()}
        line, turn = self.position[size.bank_bits :], self.position[: size.bank_bits]
        for bank, out in enumerate(self.window):
            address, words = delayed(m, f"bank{bank}_address", line + (bank < turn), 1), []
            for name, (value, block) in fields.items():
                m.submodules[f"bank{bank}_{name}"] = ram = Ram(len(value), -(-size.capacity // size.banks), block=block)
                m.d.comb += [
                    ram.write_enable.eq(placing & (position[: size.bank_bits] == bank)),
                    ram.write_address.eq(position[size.bank_bits :]),
                    ram.write_data.eq(late[name]),
                    ram.read_enable.eq(self.sorted),
                    ram.read_address.eq(address),
                ]
                words.append(ram.read_data)
            m.d.comb += out.eq(delayed(m, f"bank{bank}_word", Cat(words), 1))
