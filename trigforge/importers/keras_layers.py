"""Writes a Keras model as an ONNX graph, so that one importer serves both. A layer's output keeps the layer's name."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from trigforge.importers.keras_config import MERGES, Architecture, KerasLayer
from trigforge.importers.onnx_file import refusing
from trigforge.importers.tensors import Floats

#: For each recurrent layer: its operator, and which of Keras's gates each of the operator's is.
RECURRENT = {"SimpleRNN": ("RNN", [0]), "GRU": ("GRU", [0, 1, 2]), "LSTM": ("LSTM", [0, 3, 1, 2])}
WEIGHTED = ("Dense", "Conv1D", "BatchNormalization", *RECURRENT)
#: The slope of hard_sigmoid in each version of Keras.
SLOPES = {2: 0.2, 3: 1 / 6}
OPSET, IR_VERSION = 17, 8


def to_onnx(model: Architecture, weights: Mapping[str, list[Floats]], name: str) -> onnx.ModelProto:
    sizes = ["batch", *(size or "time" for size in model.shape)]
    x, y = (
        helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, shape)
        for end, shape in ((model.input, sizes), (model.output, None))
    )
    graph, ranks = helper.make_graph([], "keras", [x], [y]), {model.input: len(sizes)}
    layers = {layer.name: layer for layer in model.layers}
    if len(layers) < len(model.layers) or model.input in layers:
        raise ValueError("two layers have one name")
    read = {model.output, *(source for layer in model.layers for source in layer.inputs)}
    if unknown := read - {*layers, model.input}:
        raise ValueError(f"it has no layer {min(unknown)!r}, and names one")
    try:
        order = [*TopologicalSorter({layer.name: layer.inputs for layer in model.layers}).static_order()]
    except CycleError as error:
        raise ValueError(f"the layer {error.args[1][0]!r} is in a cycle, and reads its own output") from error
    for layer in (layers[called] for called in order if called != model.input):
        with refusing(f"{name}: cannot read {layer.saved_kind} {layer.name!r}"):
            if len({ranks[source] for source in layer.inputs}) != 1:
                raise ValueError("it needs inputs, all with the same number of axes")
            writer = _Writer(graph, layer, weights.get(layer.name, []), ranks[layer.inputs[0]], SLOPES[model.version])
            writer.write()
            ranks[layer.name] = writer.rank
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


class _Writer:
    """Adds the nodes of one layer, each after the last."""

    def __init__(self, graph: onnx.GraphProto, layer: KerasLayer, weights: list[Floats], rank: int, slope: float):
        self.graph, self.layer, self.options, self.unused = graph, layer, layer.options, list(weights)
        self.last, self.rank, self.slope = layer.inputs[0], rank, slope

    def write(self) -> None:
        methods: dict[str, Callable[[], None]] = {
            **dict.fromkeys(MERGES, self._merge),
            **dict.fromkeys(RECURRENT, self._recurrent),
            "Activation": lambda: self._activate(self.options["activation"]),
            "BatchNormalization": self._batch_norm,
            "Conv1D": self._convolution,
            "Cropping1D": self._crop,
            "Dense": self._dense,
            "Dropout": lambda: self._node("Dropout"),
            "Flatten": lambda: self._reshape([-1]),
            "ReLU": lambda: self._rectify(self.options.get("max_value")),
            "Reshape": lambda: self._reshape(self.options["target_shape"]),
            "Softmax": lambda: self._node("Softmax", axis=self._axis()),
            "ZeroPadding1D": self._pad,
        }
        methods[self.layer.kind]()
        if self.unused:
            raise ValueError("the file has more weights for it than it takes")
        self.graph.node.append(helper.make_node("Identity", [self.last], [self.layer.name]))

    def _node(self, kind: str, *operands: str | ArrayLike, main: bool = False, **attributes: Any) -> None:
        """The `main` node has the layer's own name, which is what reports then show."""
        output, inputs = f"{self.layer.name}/{len(self.graph.node)}", [self.last]
        for operand in operands:
            inputs.append(operand if isinstance(operand, str) else f"{output}/{len(inputs)}")
            if not isinstance(operand, str):
                array = np.asarray(operand)
                array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
                self.graph.initializer.append(numpy_helper.from_array(array, inputs[-1]))
        self.graph.node.append(
            helper.make_node(kind, inputs, [output], self.layer.name if main else output, **attributes)
        )
        self.last = output

    def _take(self, *shape: int | None) -> Floats:
        """The next array of weights. None stands for any size."""
        if not self.unused:
            raise ValueError("the file has too few weights for it")
        array = self.unused.pop(0)
        if array.ndim != len(shape) or any(
            size not in (None, got) for size, got in zip(shape, array.shape, strict=True)
        ):
            wanted = " x ".join(str(size or "any") for size in shape)
            raise ValueError(f"it takes weights of {wanted}, and the file has {' x '.join(map(str, array.shape))}")
        return array

    def _bias(self, *shape: int) -> Floats:
        return self._take(*shape) if self.options.get("use_bias", True) else np.zeros(shape)

    def _axis(self) -> int:
        axes = np.ravel(self.options.get("axis", -1))
        if len(axes) != 1 or not 0 < abs(axes[0]) < self.rank:
            raise ValueError(f"it must work along one axis that is not the batch, not {axes.tolist()}")
        return int(axes[0] % self.rank)

    def _need_sequence(self) -> None:
        if self.rank != 3:
            raise ValueError(f"it takes a batch of steps x channels, and gets {self.rank} axes")

    def _activate(self, name: str) -> None:
        if name == "hard_sigmoid":
            self._node("HardSigmoid", alpha=self.slope, beta=0.5)
        elif name == "relu6":
            self._rectify(6)
        elif name != "linear":
            self._node(name.title().replace("_", ""))

    def _rectify(self, ceiling: float | None) -> None:
        self._node("Clip", 0.0, np.inf if ceiling is None else float(ceiling))

    def _dense(self) -> None:
        self._node("MatMul", self._take(None, self.options["units"]), main=True)
        self._node("Add", self._bias(self.options["units"]))
        self._activate(self.options.get("activation", "linear"))

    def _convolution(self) -> None:
        self._need_sequence()
        given = self.options
        (size,), (stride,), (dilation,) = (np.ravel(given[key]) for key in ("kernel_size", "strides", "dilation_rate"))
        paddings: dict[str, dict[str, Any]] = {
            "valid": {},
            "same": {"auto_pad": "SAME_UPPER"},
            "causal": {"pads": [(size - 1) * dilation, 0]},
        }
        if given["padding"] not in paddings:
            raise ValueError(f"its padding must be one of {', '.join(paddings)}, not {given['padding']!r}")
        kernel, bias = self._take(size, None, given["filters"]), self._bias(given["filters"])
        steps = {"strides": [stride], "dilations": [dilation], "group": given.get("groups", 1)}
        self._node("Transpose", perm=[0, 2, 1])
        self._node("Conv", kernel.T, bias, main=True, **steps, **paddings[given["padding"]])
        self._node("Transpose", perm=[0, 2, 1])
        self._activate(given.get("activation", "linear"))

    def _recurrent(self) -> None:
        self._need_sequence()
        (kind, order), units, given = RECURRENT[self.layer.kind], self.options["units"], self.options
        width, resets_after = len(order) * units, bool(given.get("reset_after"))
        arrays = [self._take(None, width), self._take(units, width)]
        arrays.append(self._bias(2, width) if resets_after else np.stack([self._bias(width), np.zeros(width)]))
        columns = np.arange(width).reshape(-1, units)[order].ravel()
        weights, recurrent, bias = (array[:, columns] for array in arrays)
        names = [given["activation"]] * (2 if kind == "LSTM" else 1)
        names[:0] = [] if kind == "RNN" else [given["recurrent_activation"]]
        lines = {"hard_sigmoid": (self.slope, 0.5), "linear": (1.0, 0.0)}
        attributes: dict[str, Any] = {"linear_before_reset": 1} if resets_after else {}
        if sloped := [lines[name] for name in names if name in lines]:
            attributes |= dict(zip(("activation_alpha", "activation_beta"), zip(*sloped, strict=True), strict=True))
        attributes["activations"] = ["Affine" if name == "linear" else name.title().replace("_", "") for name in names]
        self._node("Transpose", perm=[1, 0, 2])
        self._node(kind, [weights.T], [recurrent.T], [bias.ravel()], main=True, hidden_size=units, **attributes)
        self._node("Squeeze", [1])
        if given.get("return_sequences"):
            self._node("Transpose", perm=[1, 0, 2])
        else:
            self._node("Gather", -1, axis=0)
            self.rank = 2

    def _batch_norm(self) -> None:
        gain = self._take(None) if self.options.get("scale", True) else np.ones(1)
        offset = self._take(None) if self.options.get("center", True) else np.zeros(1)
        mean, variance = self._take(None), self._take(None)
        gain = gain / np.sqrt(variance + self.options["epsilon"])
        shape = (-1, *[1] * (self.rank - 1 - self._axis()))
        self._node("Mul", gain.reshape(shape), main=True)
        self._node("Add", (offset - mean * gain).reshape(shape))

    def _merge(self) -> None:
        if self.layer.kind == "Concatenate":
            self._node("Concat", *self.layer.inputs[1:], main=True, axis=self._axis())
            return
        for other in self.layer.inputs[1:]:
            self._node(self.layer.kind[:3], other)

    def _reshape(self, shape: Sequence[int]) -> None:
        self._node("Reshape", [0, *shape])
        self.rank = 1 + len(shape)

    def _pad(self) -> None:
        self._need_sequence()
        before, after = np.broadcast_to(self.options["padding"], 2)
        self._node("Pad", [0, before, 0, 0, after, 0])

    def _crop(self) -> None:
        self._need_sequence()
        before, after = np.broadcast_to(self.options["cropping"], 2)
        self._node("Slice", [before], [-after or np.iinfo(np.int64).max], [1])
