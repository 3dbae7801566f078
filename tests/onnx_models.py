"""Small QONNX files of our own, and qonnx's executor on them, one row at a time."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

DOMAIN = "qonnx.custom_op.general"


class Graph:
    """Each method adds a node after the last one, or after `on`."""

    def __init__(self, *shape, opset=13, batch=1):
        self.shape, self.opset, self.last = (batch, *shape), opset, "x"
        self.nodes, self.constants = [], []

    def constant(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        name = f"constant{len(self.constants)}"
        keep = isinstance(value, np.ndarray) and value.dtype == np.int64 and value.ndim == 1
        self.constants.append(numpy_helper.from_array(array if keep else array.astype(np.float32), name))
        return name

    def op(self, kind, *operands, on=None, name=None, **attributes):
        domain = DOMAIN if kind in ("Quant", "IntQuant", "BipolarQuant", "Trunc") else ""
        inputs = [self.constant(value) for value in (self.last if on is None else on, *operands)]
        output = f"tensor{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(kind, inputs, [output], name or f"{kind}_{len(self.nodes)}", None, domain, **attributes)
        )
        self.last = output
        return self

    def quant(self, scale, bits, *, zero=0, signed=1, narrow=0, mode="ROUND", kind="Quant", on=None):
        return self.op(kind, scale, zero, bits, on=on, signed=signed, narrow=narrow, rounding_mode=mode)

    def weights(self, values, scale, bits, **options):
        """The name of a quantised constant."""
        last = self.last
        name, self.last = self.quant(scale, bits, on=np.asarray(values, float), **options).last, last
        return name

    def dense(self, inputs, outputs, scale=0.125, bits=4, seed=0, **options):
        values = np.random.default_rng(seed).uniform(-1, 1, (inputs, outputs))
        return self.op("MatMul", self.weights(values, scale, bits), **options)

    def save(self, path):
        ends = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (("x", self.shape), (self.last, None))
        )
        graph = helper.make_graph(self.nodes, "test", [next(ends)], [next(ends)], self.constants)
        newer_trunc = any(node.op_type == "Trunc" and len(node.input) == 6 for node in self.nodes)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(DOMAIN, 1 + newer_trunc)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def execute(path, x):
    model = ModelWrapper(str(path), fix_missing_initializer_valueinfo=False)
    model.check_all_tensor_shapes_specified(fix_missing_init_shape=True)
    model = model.transform(InferShapes())
    rows = [execute_onnx(model, {"x": row[None].astype(np.float32)}) for row in x]
    return np.concatenate([next(iter(row.values())) for row in rows])
