"""The circuit of unrolled layers in a row."""

from collections.abc import Sequence

from amaranth import Cat, Module, Value
from amaranth.lib import stream, wiring

from trigforge.hdl_gen.arithmetic import delayed
from trigforge.hdl_gen.nn.unrolled import top_bit_turned
from trigforge.hdl_gen.nn.unrolled_plan import UnrolledFolding
from trigforge.hdl_gen.streams import Outlet, moves
from trigforge.hdl_gen.vectors import beat_layout


def _registered(m: Module, name: str, value: Value) -> Value:
    """A signed value is held in the form in which the adder graph takes it, so that no inverter lies between."""
    if value.shape().signed:
        return top_bit_turned(delayed(m, name, top_bit_turned(value), 1)).as_signed()
    return delayed(m, name, value, 1)


class UnrolledChain:
    """Takes a vector on every cycle, and offers its result `chain_delay` cycles later.

    No register in it has an enable. A vector is taken only when the outlet has a place for its result, so back-pressure
    ends at the input. Each layer becomes a submodule of `m`, which lets Yosys map them one at a time.
    """

    def __init__(self, m: Module, chain: Sequence[UnrolledFolding], depth: int) -> None:
        first, last = chain[0], chain[-1]
        x = stream.Signature(beat_layout(first.inputs[0].format, first.simd)).create(path=(first.layer.name, "i"))
        m.submodules[f"{last.layer.name}_outlet"] = outlet = Outlet(beat_layout(last.output, last.pe), depth)
        m.d.comb += [x.ready.eq(outlet.room), outlet.reserve.eq(moves(x))]
        self.i, self.o = [wiring.flipped(x)], outlet.o
        #: The outputs of the inner layers, which cannot stall.
        self.inner: dict[str, stream.Interface] = {}

        valid = delayed(m, f"{first.layer.name}_taken", moves(x), 1, reset=True)
        values: list[Value] = list(x.p.data)
        for folding in chain:
            name = folding.layer.name
            m.submodules[name] = layer = Module()
            if folding is first:
                values = [_registered(layer, f"input{index}_", value) for index, value in enumerate(values)]
            p, outputs = folding.results(layer, values)
            values = [p.value(term) for term in outputs]
            valid = delayed(m, f"{name}_valid", valid, folding.delay, reset=True)
            port = outlet.i if folding is last else self._watch(name, folding)
            m.d.comb += [port.valid.eq(valid), port.payload.eq(Cat(*values, 1))]

    def _watch(self, name: str, folding: UnrolledFolding) -> stream.Interface:
        signature = stream.Signature(beat_layout(folding.output, folding.pe), always_ready=True)
        self.inner[name] = signature.create(path=(name, "o"))
        return self.inner[name]
