"""Writes a Keras model as an ONNX graph, so that one importer serves both. A layer's output keeps the layer's name."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from trigforge.importers import keras_config
from trigforge.importers.keras_config import CONVOLUTIONS, MERGES, OPERATORS, Architecture, KerasLayer
from trigforge.importers.onnx_file import refusing
from trigforge.importers.tensors import Floats

#: For each recurrent layer: its operator, and which of Keras's gates each of the operator's is.
RECURRENT = {"SimpleRNN": ("RNN", [0]), "GRU": ("GRU", [0, 1, 2]), "LSTM": ("LSTM", [0, 3, 1, 2])}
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
            **dict.fromkeys(CONVOLUTIONS, self._convolution),
            **dict.fromkeys(keras_config.POOLS, self._pool),
            **dict.fromkeys(keras_config.GLOBAL_POOLS, self._pool_all),
            **dict.fromkeys(keras_config.PADS, self._pad),
            **dict.fromkeys(keras_config.CROPS, self._crop),
            **dict.fromkeys(keras_config.UPSAMPLINGS, self._upsample),
            **dict.fromkeys(
                (*keras_config.NOISES, *keras_config.AUGMENTATIONS, "Identity"), lambda: self._node("Identity")
            ),
            "Activation": lambda: self._activate(self.options["activation"]),
            "BatchNormalization": self._batch_norm,
            "Dense": self._dense,
            "ELU": lambda: self._node("Elu", main=True, alpha=float(self.options.get("alpha", 1))),
            "Flatten": lambda: self._reshape([-1]),
            "LeakyReLU": lambda: self._leak(self.options.get("negative_slope", self.options.get("alpha", 0.3))),
            "Normalization": self._normalise,
            "Permute": lambda: self._node("Transpose", perm=[0, *self.options["dims"]]),
            "PReLU": lambda: self._node("PRelu", self._take(*[None] * (self.rank - 1)), main=True),
            "ReLU": self._general_relu,
            "Rescaling": self._rescale,
            "Reshape": lambda: self._reshape(self.options["target_shape"]),
            "Softmax": lambda: self._node("Softmax", axis=self._axis()),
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
        elif name == "hard_tanh":
            self._node("Clip", -1.0, 1.0)
        elif name == "leaky_relu":
            self._leak(0.2)
        elif name in ("gelu", "silu", "swish", "mish"):
            self._gated(name)
        elif name != "linear":
            self._node(OPERATORS[name])

    def _gated(self, name: str) -> None:
        """x times a function of x."""
        x = self.last
        if name == "gelu":
            for kind, *operands in (("Mul", 0.5**0.5), ("Erf",), ("Add", 1.0), ("Mul", 0.5)):
                self._node(kind, *operands)
        else:
            for kind in ("Softplus", "Tanh") if name == "mish" else ("Sigmoid",):
                self._node(kind)
        self._node("Mul", x)

    def _leak(self, slope: float) -> None:
        self._node("LeakyRelu", alpha=float(slope))

    def _general_relu(self) -> None:
        x, ceiling = self.last, self.options.get("max_value")
        slope, threshold = (float(self.options.get(key) or 0) for key in ("negative_slope", "threshold"))
        if not (slope or threshold):
            self._rectify(ceiling)
            return
        self._node("Greater", threshold)
        above, self.last = self.last, x
        self._node("Sub", threshold)
        self._node("Mul", slope)
        below, self.last = self.last, x
        self._node("Clip", -np.inf, np.inf if ceiling is None else float(ceiling))
        kept, self.last = self.last, above
        self._node("Where", kept, below, main=True)

    def _rescale(self) -> None:
        self._node("Mul", np.asarray(self.options.get("scale", 1), float), main=True)
        self._node("Add", np.asarray(self.options.get("offset", 0), float))

    def _rectify(self, ceiling: float | None) -> None:
        self._node("Clip", 0.0, np.inf if ceiling is None else float(ceiling))

    def _dense(self) -> None:
        self._node("MatMul", self._take(None, self.options["units"]), main=True)
        self._node("Add", self._bias(self.options["units"]))
        self._activate(self.options.get("activation", "linear"))

    def _positions(self) -> int:
        """How many axes of them the layer works on."""
        count = 2 if "2D" in self.layer.kind else 1
        if self.rank != count + 2:
            each = "rows x columns" if count == 2 else "steps"
            raise ValueError(f"it takes a batch of {each} x channels, and gets {self.rank} axes")
        return count

    def _each(self, key: str) -> list[int]:
        """An option with a number for each axis of positions."""
        return np.broadcast_to(self.options[key], self._positions()).tolist()

    def _padding(self, **more: dict[str, Any]) -> dict[str, Any]:
        paddings = {"valid": {}, "same": {"auto_pad": "SAME_UPPER"}, **more}
        if self.options["padding"] not in paddings:
            raise ValueError(f"its padding must be one of {', '.join(paddings)}, not {self.options['padding']!r}")
        return paddings[self.options["padding"]]

    def _channels_first(self) -> None:
        self._node("Transpose", perm=[0, self._positions() + 1, *range(1, self.rank - 1)])

    def _channels_last(self) -> None:
        self._node("Transpose", perm=[0, *range(2, self.rank), 1])

    def _convolution(self) -> None:
        kind, given, sizes = self.layer.kind, self.options, self._each("kernel_size")
        steps: dict[str, Any] = {"strides": self._each("strides"), "dilations": self._each("dilation_rate")}
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(sizes, steps["dilations"], strict=True)]
        self._channels_first()
        if "Transpose" in kind:
            kernel, bias = self._take(*sizes, given["filters"], None), self._bias(given["filters"])
            steps |= self._cut(spans, steps["strides"])
            self._node("ConvTranspose", np.moveaxis(kernel, (-1, -2), (0, 1)), bias, main=True, **steps)
        else:
            steps |= self._padding(**({} if sizes[1:] else {"causal": {"pads": [spans[0] - 1, 0]}}))
            plain = kind.startswith("Conv")
            kernel = self._take(*sizes, None, given["filters"] if plain else given.get("depth_multiplier", 1))
            groups = given.get("groups", 1) if plain else kernel.shape[-2]
            kernel = np.moveaxis(kernel if plain else kernel.reshape(*sizes, 1, -1), (-1, -2), (0, 1))
            if kind.startswith("Separable"):
                self._node("Conv", kernel, group=groups, **steps)
                kernel = np.moveaxis(self._take(*[1] * len(sizes), len(kernel), given["filters"]), (-1, -2), (0, 1))
                groups, steps = 1, {}
            self._node("Conv", kernel, self._bias(len(kernel)), main=True, group=groups, **steps)
        self._channels_last()
        self._activate(given.get("activation", "linear"))

    def _cut(self, spans: list[int], strides: list[int]) -> dict[str, list[int]]:
        """What a transposed convolution takes off both ends of its whole result, and adds at the far one."""
        same, span, stride = bool(self._padding()), np.array(spans), np.array(strides)
        if self.options.get("output_padding") is None:
            surplus = span - stride if same else np.minimum(span - stride, 0)
        else:
            surplus = span // 2 * 2 * same - self._each("output_padding")
        before = np.maximum(surplus, 0) // 2 * same
        after = surplus - before
        return {"pads": [*before, *np.maximum(after, 0)], "output_padding": [*np.maximum(-after, 0)]}

    def _pool(self) -> None:
        self._channels_first()
        kind, shape = "MaxPool" if "Max" in self.layer.kind else "AveragePool", self._each("pool_size")
        self._node(kind, main=True, kernel_shape=shape, strides=self._each("strides"), **self._padding())
        self._channels_last()

    def _pool_all(self) -> None:
        kind, keeps = "ReduceMax" if "Max" in self.layer.kind else "ReduceMean", bool(self.options.get("keepdims"))
        self._node(kind, main=True, axes=range(1, self._positions() + 1), keepdims=int(keeps))
        self.rank = self.rank if keeps else 2

    def _upsample(self) -> None:
        self._channels_first()
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        how: dict[str, Any] = {"mode": "linear"} if self.options.get("interpolation") == "bilinear" else nearest
        self._node("Resize", "", np.array([1, 1, *self._each("size")], float), main=True, **how)
        self._channels_last()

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

    def _normalise(self) -> None:
        if self.layer.has_weights:
            sizes = [None] * bool(self.options.get("axis", -1))
            mean, variance, _ = self._take(*sizes), self._take(*sizes), self._take()
        else:
            mean, variance = (np.array(self.options[key], float) for key in ("mean", "variance"))
        shape = (-1, *[1] * (self.rank - 1 - self._axis())) if self.options.get("axis", -1) else ()
        self._node("Sub", mean.reshape(shape), main=True)
        self._node("Div", np.maximum(np.sqrt(variance), 1e-7).reshape(shape))

    def _merge(self) -> None:
        if self.layer.kind == "Concatenate":
            self._node("Concat", *self.layer.inputs[1:], main=True, axis=self._axis())
            return
        for other in self.layer.inputs[1:]:
            self._node("Add" if self.layer.kind == "Average" else self.layer.kind[:3], other)
        if self.layer.kind == "Average":
            self._node("Div", float(len(self.layer.inputs)))

    def _reshape(self, shape: Sequence[int]) -> None:
        self._node("Reshape", [0, *shape])
        self.rank = 1 + len(shape)

    def _margins(self, key: str) -> NDArray[np.int64]:
        """Before and after, for each axis of positions. Of an image's two numbers, each is for one axis."""
        given, count = np.array(self.options[key]), self._positions()
        return np.broadcast_to(given[:, None] if (count, given.ndim) == (2, 1) else given, (count, 2)).T

    def _pad(self) -> None:
        before, after = self._margins("padding")
        self._node("Pad", [0, *before, 0, 0, *after, 0])

    def _crop(self) -> None:
        before, after = self._margins("cropping")
        self._node("Slice", before, np.where(after, -after, np.iinfo(np.int64).max), 1 + np.arange(len(before)))
