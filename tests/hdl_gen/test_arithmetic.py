from amaranth import Module, Signal

from tests.trigforge.export.test_mapping import misfits
from trigforge.golden.formats import Format
from trigforge.hdl_gen.arithmetic import products, total
from trigforge.hdl_gen.memories import shape_of
from trigforge.hdl_gen.pipeline import Pipeline, Term
from trigforge.hdl_gen.top import verilog_files


def test_each_product_with_a_constant_of_either_sign_takes_one_dsp(tmp_path):
    p, ports = Pipeline(m := Module()), []
    for values in (Format.of_bits(15, signed=False), Format.of_bits(30, signed=True)):
        ports.append(x := Signal(shape_of(values)))
        for constant in (-21_845, 21_845, -22_369_621):
            ports.append(p.value(p.held(total(p, "y", products(p, "product", Term(x, values), constant)))))
    verilog = "".join(verilog_files(m, "scaled", ports).values())
    assert verilog.count(" * ") == p.parts.dsp == 9 and not misfits(verilog, tmp_path)
