"""The radius kernel: points in, edges out."""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from trigforge.golden.formats import Format
from trigforge.golden.tracking.buckets import scale_of
from trigforge.golden.tracking.radius import OVER_CAPACITY
from trigforge.hdl_gen.arithmetic import delayed, registered_sum
from trigforge.hdl_gen.memories import read_rom
from trigforge.hdl_gen.registers import AxiLite, Registers
from trigforge.hdl_gen.streams import Register
from trigforge.hdl_gen.tracking.bucket_sorter import WINDOW_DELAY, BucketSorter
from trigforge.hdl_gen.tracking.radius_edges import HEADROOM, EdgeQueue
from trigforge.hdl_gen.tracking.radius_lanes import LIMIT_DELAY, Lanes, Limiter, Member, lane_delay
from trigforge.hdl_gen.tracking.radius_plan import RadiusPlan
from trigforge.hdl_gen.tracking.radius_sweep import Sweep


class RadiusCircuit(wiring.Component):
    """Gives each pair of an event's points with d^2 <= radius^2 + excess once, as two indices in order of arrival.

    `hits` takes a point a cycle. The event is then sorted and searched, `plan.lanes` pairs a cycle, and the next is
    taken while the last `edges` drain. The time depends on the data, within `plan.bound`. The registers may be
    written between events, and an `excess` above twice the radius counts as twice the radius.

    An event past the capacity is drained, and gives only a last beat whose status is `OVER_CAPACITY`.

    The probe `phases` has two beats an event: as its search begins, and as its search ends.
    """

    def __init__(self, plan: RadiusPlan) -> None:
        self.plan = plan
        phases = stream.Signature(data.StructLayout({"searching": 1}), always_ready=True)
        self.probes = {"phases": phases.create(path=("phases",))}
        super().__init__(
            {
                "control": In(AxiLite()),
                "hits": In(stream.Signature(plan.sorter.hits)),
                "edges": Out(stream.Signature(plan.edges)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m, plan = Module(), self.plan
        m.submodules.registers = registers = Registers(plan.registers)
        m.submodules.sorter = sorter = BucketSorter(plan.sorter)
        m.submodules.sweep = sweep = Sweep(plan)
        wiring.connect(m, wiring.flipped(self.control), registers.bus)
        wiring.connect(m, wiring.flipped(self.hits), sorter.i)
        for name in ("cells", "queries", "spans"):
            wiring.connect(m, getattr(sorter, name), getattr(sweep, name))
        m.d.comb += sorter.position.eq(sweep.windows.p.start)

        # The side of a cell follows from the radius here, so that no setting can make the search miss a pair.
        settings = registers.values
        rows = [(radius**2, scale_of(radius)) for radius in range(1 << plan.reach_bits)]
        square, scale = read_rom(m, "radii", settings.radius, rows)
        scale = delayed(m, "scale", scale, 1)
        for number, axis in enumerate(sorter.axes):
            m.d.comb += [axis[key].eq(settings[f"{key}{number}"]) for key in ("dimension", "origin")]
            m.d.comb += axis.scale.eq(scale)
        most_excess = settings.radius << 1
        excess = delayed(m, "excess", Mux(settings.excess > most_excess, most_excess, settings.excess), 1)
        limit = delayed(m, "limit", square + excess, 1)

        queues, cuts = self._search(m, sorter.window, sweep.windows, limit, settings.most_neighbours)
        m.d.sync += sweep.room.eq(~Cat(queue.crowded for queue in queues).any())
        self._control(m, sorter, sweep.busy, queues, cuts)
        return m

    def _search(
        self, m: Module, points: list[data.View], windows: stream.Interface, limit: Value, most: Value
    ) -> tuple[list[EdgeQueue], Value]:
        """The queues that the edges end up in, and how many edges the limit cuts on each cycle."""
        plan, size = self.plan, self.plan.sorter
        lanes, queues = [Lanes(plan) for _ in points], [EdgeQueue(plan) for _ in points]
        compared = WINDOW_DELAY + lane_delay(plan)
        assert compared + LIMIT_DELAY + 6 <= HEADROOM, "the queues must have room for all that is in flight"
        for bank, (point, lane, queue) in enumerate(zip(points, lanes, queues, strict=True)):
            m.submodules[f"lanes{bank}"], m.submodules[f"queue{bank}"] = lane, queue
            target = delayed(m, f"target{bank}_", point.index, lane_delay(plan) + LIMIT_DELAY)
            m.d.comb += [lane.limit.eq(limit), lane.point.eq(point.point), queue.i.target.eq(target)]

        turn = delayed(m, "turn", windows.p.start[: size.bank_bits], WINDOW_DELAY)
        first = delayed(m, "first", windows.valid & windows.p.first, WINDOW_DELAY)
        late_turn = delayed(m, "late_turn", turn, lane_delay(plan))
        late_first = delayed(m, "late_first", first, lane_delay(plan))
        kept, cuts = [], []
        for slot, wanted in enumerate(self._wanted(m, windows)):
            m.submodules[f"member{slot}"] = member = Member(plan)
            m.submodules[f"limiter{slot}"] = limiter = Limiter(plan)
            # Position p goes to slot p % group, so that only a few banks feed each slot.
            choices = Array(points[start + (slot - start) % plan.group & size.banks - 1] for start in range(size.banks))
            source = delayed(m, f"source{slot}_", member.index, lane_delay(plan) + LIMIT_DELAY - 1)
            wanted = delayed(m, f"wanted{slot}_", wanted, compared - 1, reset=True)
            m.d.comb += [
                member.load.eq(first),
                member.i.eq(choices[turn]),
                limiter.most.eq(most),
                limiter.first.eq(late_first),
                limiter.turn.eq(late_turn),
                limiter.found.eq(Cat(lane.near[slot] for lane in lanes) & wanted),
            ]
            for lane, queue in zip(lanes, queues, strict=True):
                m.d.comb += [port.eq(offset) for port, offset in zip(lane.offsets[slot], member.offsets, strict=True)]
                m.d.comb += queue.i.sources[slot].eq(source)
            kept.append(limiter.kept)
            cuts.append(limiter.cut)
        # The limiters have no reset, so what they hold at one is dropped here.
        live = delayed(m, "live", windows.valid, compared + LIMIT_DELAY, reset=True)
        for bank, queue in enumerate(queues):
            m.d.comb += queue.i.paired.eq(Mux(live, Cat(pairs[bank] for pairs in kept), 0))
        return queues, registered_sum(m, "cuts", cuts, Format(0, size.banks)).value

    def _wanted(self, m: Module, windows: stream.Interface) -> list[Value]:
        """For each slot of the group, the banks that hold a point for it to meet, one cycle after the window."""
        size, group = self.plan.sorter, self.plan.group
        window = Signal.like(windows.payload, name="window", reset_less=True)
        m.d.sync += window.eq(windows.payload)
        valid = delayed(m, "window_valid", windows.valid, 1, reset=True)
        ones, turn, masks = Const((1 << size.banks) - 1), window.start[: size.bank_bits], []
        inside = ~(ones << window.count)[: size.banks]
        for slot in range(group):
            place = (slot - turn)[: group.bit_length() - 1]
            present = Signal(name=f"present{slot}", reset_less=True)
            here = Mux(window.first, place < window.members, present)
            m.d.sync += present.eq(Mux(valid, here, present))
            later = Mux(window.first, (ones << 1 << place)[: size.banks], ones)
            ordered = Mux(valid & here, inside & later, 0)
            masks.append((Cat(ordered, ordered) << turn)[size.banks : 2 * size.banks])
        return masks

    def _control(self, m: Module, sorter: BucketSorter, sweeping: Value, queues: list[EdgeQueue], cuts: Value) -> None:
        m.submodules.output = output = Register(self.plan.edges)
        wiring.connect(m, output.o, wiring.flipped(self.edges))
        beat = output.i.payload
        hurry = Signal()
        draining = Signal()
        offered = Cat(queue.o.valid for queue in queues)
        sending = offered.all() | hurry
        m.d.sync += hurry.eq(draining | Cat(queue.pressing for queue in queues).any())
        m.d.comb += [output.i.valid.eq(sending & offered.any()), beat.used.eq(offered)]
        for lane, queue in enumerate(queues):
            m.d.comb += queue.o.ready.eq(sending & output.i.ready)
            m.d.comb += [beat[end][lane].eq(Mux(queue.o.valid, queue.o.p[end], 0)) for end in ("source", "target")]

        phases = self.probes["phases"]
        cut = Signal(self.plan.pairs)
        overflow = Signal()
        quiet = Signal(range(HEADROOM + 1))
        m.d.sync += cut.eq(cut + cuts)
        with m.FSM():
            with m.State("sort"):
                m.d.sync += [cut.eq(0), quiet.eq(0), overflow.eq(sorter.overflow)]
                with m.If(sorter.sorted):
                    m.d.comb += [sorter.list_cells.eq(~sorter.overflow), phases.valid.eq(1), phases.p.searching.eq(1)]
                    m.next = "search"
            with m.State("search"):
                # By the time the sweep has been quiet this long, its last window has reached the queues.
                m.d.sync += quiet.eq(Mux(sorter.listing | sweeping, 0, quiet + 1))
                with m.If(quiet == HEADROOM):
                    m.d.comb += [sorter.release.eq(1), phases.valid.eq(1)]
                    m.next = "drain"
            with m.State("drain"):
                m.d.comb += draining.eq(1)
                with m.If(Cat(queue.empty for queue in queues).all()):
                    m.next = "close"
            with m.State("close"):
                m.d.comb += [output.i.valid.eq(1), beat.last.eq(1), beat.cut.eq(cut)]
                m.d.comb += beat.status.eq(Mux(overflow, OVER_CAPACITY, 0))
                with m.If(output.i.ready):
                    m.next = "sort"
