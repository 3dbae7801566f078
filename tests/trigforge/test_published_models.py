"""Other people's QONNX files, against qonnx's own cleanup and executor."""

import numpy as np
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model

import trigforge

pytestmark = pytest.mark.filterwarnings("ignore:Some old-style domain")
RNG = np.random.default_rng(0)
INPUTS = {
    "TFC_2W2A": RNG.integers(0, 256, (1000, 1, 28, 28)) / 255,
    "unsw_nb15-mlp-w2a2": np.where(RNG.random((1000, 600)) < RNG.random((1000, 1)) / 2, 1, -1),
    # These lie on the grid that 16 bits give to values within +-4, so that both sides see the same numbers.
    "qkeras_jettagging": np.rint(RNG.normal(size=(1000, 16)).clip(-3.9, 3.9) * 2**13) / 2**13,
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_thousand_inputs_agree_with_qonnx(name, outside_data):
    path, x = outside_data / "qonnx" / f"{name}.onnx", INPUTS[name].astype(np.float32)
    design = trigforge.load(path, {"x": x})
    result = trigforge.simulate(design)
    assert result.passed

    model = cleanup_model(cleanup_model(ModelWrapper(str(path))), override_inpsize=len(x))
    theirs = execute_onnx(model, {"global_in": x})["global_out"]
    differing = np.count_nonzero((np.abs(result.outputs["y"] - theirs) > 1e-5).any(axis=1))
    assert differing == result.review.facts["source_model"]["float32_at_step"] <= 5
    assert len(np.unique(theirs, axis=0)) > 1

    native, cocotb = (
        trigforge.simulate(design, {"x": x[:20]}, engine=name, stall=0.3) for name in ("native", "cocotb")
    )
    assert cocotb.passed and cocotb.run.digest == native.run.digest


def test_the_reference_pairs(outside_data):
    folder = outside_data / "qonnx"
    digit = trigforge.simulate(folder / "TFC_2W2A.onnx", {"x": np.load(folder / "tfc_mnist_input.npy") / 255})
    assert digit.outputs["y"].argmax() == 7
    packet = trigforge.simulate(folder / "unsw_nb15-mlp-w2a2.onnx", folder / "unsw_nb15-mlp-w2a2_input.npy")
    assert (packet.outputs["y"] == np.load(folder / "unsw_nb15-mlp-w2a2_output.npy")).all()


def test_a_graph_network_is_refused_with_its_operators(outside_data):
    with pytest.raises(trigforge.RefusedError, match=r"not supported: .*Gather"):
        trigforge.load(outside_data / "onnx" / "exatrkx-gnn.onnx")
