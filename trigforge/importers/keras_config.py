"""The architecture of a Keras 2 or 3 model, from its JSON. Whatever is not read is refused, all in one message."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
from msgspec import Meta

from trigforge.golden.errors import RefusedError

CELL_ACTIVATIONS = ("linear", "relu", "sigmoid", "tanh", "softsign", "hard_sigmoid")
#: Activations that are one ONNX operator with no attributes, by their names in Keras.
OPERATORS = {
    **{name: name.title() for name in ("relu", "sigmoid", "tanh", "softsign", "softplus", "elu", "selu", "celu")},
    **dict.fromkeys(("hard_silu", "hard_swish"), "HardSwish"),
    "exponential": "Exp",
    "log_softmax": "LogSoftmax",
    "softmax": "Softmax",
}
ACTIVATIONS = (
    *OPERATORS,
    "linear",
    "hard_sigmoid",
    "hard_tanh",
    "relu6",
    "leaky_relu",
    "gelu",
    "silu",
    "swish",
    "mish",
)
MERGES = ("Add", "Subtract", "Multiply", "Average", "Concatenate")


def _both(*stems: str) -> tuple[str, ...]:
    return tuple(stem.format(rank) for stem in stems for rank in ("1D", "2D"))


CONVOLUTIONS = _both("Conv{}", "Conv{}Transpose", "DepthwiseConv{}", "SeparableConv{}")
POOLS = _both("MaxPooling{}", "AveragePooling{}")
GLOBAL_POOLS = _both("GlobalMaxPooling{}", "GlobalAveragePooling{}")
PADS, CROPS, UPSAMPLINGS = map(_both, ("ZeroPadding{}", "Cropping{}", "UpSampling{}"))
#: These do something only in training.
NOISES = ("Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", *_both("SpatialDropout{}"))
#: So do these, whatever their options.
AUGMENTATIONS = tuple(f"Random{kind}" for kind in ("Brightness", "Contrast", "Flip", "Rotation", "Translation", "Zoom"))
RECURRENT = ("SimpleRNN", "GRU", "LSTM")
MODELS = ("Sequential", "Functional", "Model")
MAX_LAYERS = 2048

_CELL = "units use_bias activation return_sequences dropout recurrent_dropout unroll implementation"
_CONVOLUTION = "kernel_size strides padding dilation_rate use_bias activation"
#: Each layer that is read, with the options that may have any value.
LAYERS = {
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Average", "Flatten", "Identity", *AUGMENTATIONS), ""),
    **dict.fromkeys(CONVOLUTIONS, f"{_CONVOLUTION} filters groups"),
    **dict.fromkeys(_both("Conv{}Transpose"), f"{_CONVOLUTION} filters groups output_padding"),
    **dict.fromkeys(_both("DepthwiseConv{}"), f"{_CONVOLUTION} depth_multiplier groups"),
    **dict.fromkeys(_both("SeparableConv{}"), f"{_CONVOLUTION} filters depth_multiplier groups"),
    **dict.fromkeys(POOLS, "pool_size strides padding"),
    **dict.fromkeys(GLOBAL_POOLS, "keepdims"),
    **dict.fromkeys(PADS, "padding"),
    **dict.fromkeys(CROPS, "cropping"),
    **dict.fromkeys(UPSAMPLINGS, "size interpolation"),
    **dict.fromkeys(NOISES, "rate noise_shape stddev"),
    **dict.fromkeys(("Concatenate", "Softmax"), "axis"),
    "Activation": "activation",
    "BatchNormalization": "axis epsilon center scale momentum synchronized renorm_clipping renorm_momentum",
    "Dense": "units use_bias activation",
    "ELU": "alpha",
    "GRU": f"{_CELL} recurrent_activation reset_after",
    "InputLayer": "optional",
    "LSTM": f"{_CELL} recurrent_activation unit_forget_bias",
    "LeakyReLU": "alpha negative_slope",
    "Normalization": "axis mean variance",
    "Permute": "dims",
    "PReLU": "shared_axes",
    "ReLU": "max_value negative_slope threshold",
    "Rescaling": "scale offset",
    "Reshape": "target_shape",
    "SimpleRNN": _CELL,
}
#: Any layer may have these, and options with these endings: they name it, or matter only in training.
_HARMLESS = ("name", "trainable", "seed", "batch_shape", "batch_input_shape", "zero_output_for_mask")
_TRAINING = ("_initializer", "_regularizer", "_constraint")
#: These ask for something that is not read, unless they are false, zero or null.
_SWITCHES = "sparse ragged return_state go_backwards stateful time_major renorm lora_rank"
_SWITCHES += " quantization_config invert"
#: A layer that can have one of these must have it.
_REQUIRED = "units filters kernel_size strides dilation_rate padding cropping target_shape epsilon recurrent_activation"
_REQUIRED += " pool_size size dims"

_Size = Annotated[int, Meta(ge=1, lt=1 << 31)]
_Whole = Annotated[int, Meta(ge=-(1 << 31), lt=1 << 31)]
_Margin = Annotated[int, Meta(ge=0, lt=1 << 31)]
_Real = Annotated[float, Meta(ge=0, le=3e38)]
_Signed = Annotated[float, Meta(ge=-3e38, le=3e38)]
_Margins = tuple[_Margin, _Margin]
_Shape = Annotated[list[_Size | None], Meta(max_length=32)] | None
#: What the options that are used may be. msgspec crashes on a union of a bounded integer and a tuple, so the
#: choices are tried one by one.
_TYPES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("units", "filters", "groups", "depth_multiplier"), (_Size,)),
    **dict.fromkeys(("kernel_size", "strides", "dilation_rate"), (_Size, tuple[_Size], tuple[_Size, _Size])),
    **dict.fromkeys(("pool_size", "size"), (_Size, tuple[_Size], tuple[_Size, _Size])),
    **dict.fromkeys(("alpha", "negative_slope", "threshold"), (_Signed,)),
    **dict.fromkeys(("use_bias", "center", "scale", "return_sequences", "reset_after", "keepdims"), (bool, int)),
    **dict.fromkeys(("batch_shape", "batch_input_shape"), (_Shape,)),
    "axis": (_Whole, list[_Whole]),
    "cropping": (_Margin, _Margins, tuple[_Margins, _Margins]),
    "dims": (list[_Size],),
    "interpolation": (Literal["nearest", "bilinear"],),
    "output_padding": (_Margin, tuple[_Margin], _Margins, None),
    "epsilon": (_Real,),
    "max_value": (_Real, None),
    "target_shape": (list[_Whole],),
}


class _Named(TypedDict):
    name: str


class _Saved(TypedDict):
    class_name: str
    config: _Named
    module: NotRequired[str | None]
    inbound_nodes: NotRequired[list[Any]]


class _Policy(TypedDict):
    config: _Named


class _Config(TypedDict):
    layers: Annotated[list[_Saved], Meta(min_length=1, max_length=MAX_LAYERS)]
    build_input_shape: NotRequired[_Shape]


@dataclass(frozen=True)
class KerasLayer:
    name: str
    #: For TimeDistributed, `kind` and `options` are those of the layer inside it.
    kind: str
    options: Mapping[str, Any]
    saved_kind: str
    inputs: tuple[str, ...]
    #: The saved kind and the name of each model that it is nested in, and then its own.
    path: tuple[tuple[str, str], ...]

    @property
    def has_weights(self) -> bool:
        if self.kind == "Normalization":
            return self.options.get("mean") is None
        return self.kind in ("Dense", *CONVOLUTIONS, "PReLU", "BatchNormalization", *RECURRENT)


@dataclass(frozen=True)
class Architecture:
    #: In the file's order, which is also that of the weights.
    layers: tuple[KerasLayer, ...]
    input: str
    #: Without the batch axis, and with None for any length.
    shape: tuple[int | None, ...]
    output: str
    version: int


def read_architecture(model: Any, name: str) -> Architecture:
    if not isinstance(model, dict) or model.get("class_name") not in MODELS:
        kind = model.get("class_name") if isinstance(model, dict) else None
        raise RefusedError(
            f"{name} does not describe a Sequential or Functional Keras model: its class is {kind!r:.80}."
        )
    config, layers, unread = _config(model), list[KerasLayer](), list[str]()
    inputs, outputs = _read_layers(model, (), layers, unread)
    if unread:
        raise RefusedError(
            f"{name} has layers that are not supported: {', '.join(unread)}. "
            f"The supported layers are {', '.join(sorted(LAYERS))} and TimeDistributed(Dense)."
        )
    if inputs[1:] or len(outputs) != 1 or not layers:
        raise RefusedError(f"{name} must have one input, one output and at least one layer between them.")
    # A Sequential model need not have an InputLayer, and then its first layer states the shape.
    saved = config["layers"]
    first = next((each for each in saved if each["class_name"] == "InputLayer"), saved[0])["config"]
    shape = first.get("batch_shape") or first.get("batch_input_shape") or config.get("build_input_shape")
    if not (shape and _is(shape, _Shape)):
        raise RefusedError(f"{name} does not state the shape of its input: build the model before saving it.")
    # Not every kind of file states its version, but only Keras 3 spells the shape in this way.
    version = 3 if "batch_shape" in first else 2
    return Architecture(tuple(layers), inputs[0], tuple(shape[1:]), outputs[0], version)


def _config(model: Mapping[str, Any]) -> Any:
    config = {"layers": model["config"]} if isinstance(model.get("config"), list) else model.get("config")
    # The result would lack the keys that the types leave out, so only its errors are used.
    msgspec.convert(config, _Config)
    return config


def _read_layers(
    model: Mapping[str, Any], within: tuple[tuple[str, str], ...], layers: list[KerasLayer], unread: list[str]
) -> tuple[list[str], list[str]]:
    """Adds to `layers` and `unread`, and gives the model's inputs and outputs. Nested layers are named as paths."""
    config, sequential = _config(model), model["class_name"] == "Sequential"
    scope = "".join(f"{name}/" for _, name in within)
    inputs = [each["config"]["name"] for each in config["layers"] if each["class_name"] == "InputLayer"] or ["/input"]
    last = inputs[0]
    for each in config["layers"]:
        kind, own, called = each["class_name"], each["config"], each["config"]["name"]
        inner, path = own.get("layer") if kind == "TimeDistributed" else each, (*within, (kind, called))
        if not _is(inner, _Saved):
            raise ValueError(f"{kind} {called!r} has no whole layer inside it")
        if len(layers) + len(unread) + len(within) > MAX_LAYERS:
            raise ValueError(f"it has more layers than the limit of {MAX_LAYERS:,}")
        sources = [last] if sequential else _sources(each.get("inbound_nodes", []))
        scoped = tuple(scope + source for source in sources or ())
        if kind in MODELS:
            entries, exits = _read_layers(each, path, layers, unread)
            if len(scoped) == len(entries) == len(exits) == 1:
                joints = {entries[0]: scoped, scope + called: (exits[0],)}
                layers += [KerasLayer(name, "Identity", {}, kind, ends, path) for name, ends in joints.items()]
            else:
                unread.append(f"{kind} {scope + called!r} (called twice, or with several inputs or outputs)")
        elif objection := _objection(each, inner, sources):
            unread.append(f"{kind} {scope + called!r}{objection.rstrip()}")
        elif kind != "InputLayer":
            layers.append(KerasLayer(scope + called, inner["class_name"], inner["config"], kind, scoped, path))
        last = called
    outputs = [last] if sequential else _sources([[config.get("output_layers")]]) or []
    return [scope + name for name in inputs], [scope + name for name in outputs]


def _sources(calls: list[Any]) -> list[str] | None:
    """The layers that a layer is called on, or None if it is called twice or with anything but their outputs."""
    # Keras may count a nested model's own making as its first call. A layer with a second call is refused by itself.
    found, waiting = [], list(calls)
    while waiting:
        match waiting.pop(0):
            case {"args": list(arguments), "kwargs": dict(keywords)} if not any(keywords.values()):
                waiting[:0] = arguments
            case {"config": {"keras_history": [str(layer), 0 | 1, 0]}} | [str(layer), 0 | 1, 0]:
                found.append(layer)
            case [str(layer), 0 | 1, 0, dict(keywords)] if not any(keywords.values()):
                found.append(layer)
            case list(nested):
                waiting[:0] = nested
            case dict(named) if not {"args", "class_name"} & set(named):
                waiting[:0] = named.values()
            case _:
                return None
    return None if calls[1:] else found


def _objection(saved: Mapping[str, Any], inner: Mapping[str, Any], sources: list[str] | None) -> str | None:
    """What keeps a layer from being read, to follow its name. It is blank if that is the kind of layer itself."""
    kind = inner["class_name"]
    if inner is not saved and kind != "Dense":
        return f" around {kind}"
    if kind not in LAYERS:
        return " "
    if not (module := inner.get("module", "keras") or "keras").startswith(("keras", "tf_keras")):
        return f" of the module {module!r}"
    if sources is None or (sources[1:] and kind not in MERGES):
        return " (called twice, or with a state, a constant, a mask or training=True)"
    bad = [f"{key}={value!r:.60}" for key, value in inner["config"].items() if not _is_read(kind, key, value)]
    needed = {*_REQUIRED.split(), *["activation"] * (kind not in ("Dense", *CONVOLUTIONS))}.intersection(
        LAYERS[kind].split()
    )
    if missing := needed - set(inner["config"]):
        return f" (its {min(missing)!r} is missing)"
    return f" with {' and '.join(bad)}" if bad else None


def _is(value: Any, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return False
    return True


def _is_read(kind: str, key: str, value: Any) -> bool:
    if kind in AUGMENTATIONS or (kind, key, value) == ("Normalization", "axis", None):
        return True
    if key.endswith("activation") and key in LAYERS[kind].split():
        return value in (CELL_ACTIVATIONS if "return_sequences" in LAYERS[kind] else ACTIVATIONS)
    if key == "dtype":
        policy = value["config"]["name"] if _is(value, _Policy) else value
        return policy is None or (isinstance(policy, str) and policy.startswith(("float", "mixed_")))
    wanted = _TYPES.get(key) if key != "padding" else _TYPES["cropping"] if kind in PADS else (str,)
    if kind == "Rescaling" and key in ("scale", "offset"):
        wanted = (_Signed, list[_Signed])
    if wanted and not any(_is(value, choice) for choice in wanted):
        return False
    if key == "data_format":
        return value in (None, "channels_last")
    if key in _SWITCHES.split():
        return not value
    return key in (*LAYERS[kind].split(), *_HARMLESS) or key.endswith(_TRAINING)
