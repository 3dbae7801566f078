"""Small float ONNX models of our own, and what onnxruntime and an import make of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from tests.onnx_models import Graph
from trigforge.golden.nn.operations import Previous
from trigforge.importers.real_graph import RealDense

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def ints(*values):
    return np.array(values, np.int64)


class Model(Graph):
    """The weights are random, and the same for the same calls."""

    def __init__(self, *shape, opset=17, batch="batch"):
        super().__init__(*shape, opset=opset, batch=batch)
        self.rng = np.random.default_rng(len(shape))

    def random(self, *shape):
        return self.rng.uniform(-1, 1, shape)

    def linear(self, inputs, outputs, **options):
        return self.op("MatMul", self.random(inputs, outputs), **options).op("Add", self.random(outputs))

    def conv(self, inputs, outputs, size, **attributes):
        return self.op("Conv", self.random(outputs, inputs, size), self.random(outputs), **attributes)

    def norm(self, size):
        return self.op("BatchNormalization", *self.random(3, size), self.random(size) + 1.5)

    def cell(self, kind, inputs, units, *more, output=0, **attributes):
        width = GATES[kind] * units
        arrays = self.random(1, width, inputs), self.random(1, width, units) / 2, self.random(1, 2 * width)
        self.op(kind, *arrays, *more, hidden_size=units, **attributes)
        self.nodes[-1].output[:] = [""] * output + [self.last]
        return self

    def recurrent(self, kind, inputs, units, *, last=False, **attributes):
        """From batch x time x inputs, to the same with units, or to the last step."""
        self.op("Transpose", perm=[1, 0, 2]).cell(kind, inputs, units, output=int(last), **attributes)
        return self.op("Squeeze", ints(0)) if last else self.op("Squeeze", ints(1)).op("Transpose", perm=[1, 0, 2])

    def proto(self, **metadata):
        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (("x", self.shape), (self.last, None))
        )
        graph = helper.make_graph(self.nodes, "test", [x], [y], self.constants)
        proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8)
        helper.set_model_props(proto, metadata)
        return proto


def runtime(proto, x):
    """Flat rows of output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    name = session.get_inputs()[0].name
    return np.array([session.run(None, {name: row[None].astype(np.float32)})[0].ravel() for row in x])


def predict(model, x):
    """Flat rows of a RealModel's output, with the host's parts."""
    given = np.reshape(x, (len(x), -1))[:, model.input_index] * model.input_gain + model.input_offset
    y = model.network.evaluate(given)[model.network.output][:, model.output_index]
    return model.ending(y) if model.ending else y


def rows(*shape):
    return np.random.default_rng(7).normal(size=shape).astype(np.float32).astype(float)


def kinds(network):
    return [layer.name.rstrip("0123456789") for layer in network.layers]


def macs(network):
    return sum(layer.op.weights.size for layer in network.layers if isinstance(layer.op, RealDense))


def states(network):
    return [layer.op for layer in network.layers if isinstance(layer.op, Previous)]
