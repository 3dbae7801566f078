"""Damage to models that leaves them valid protobuf, JSON or HDF5."""

import copy
import io
import json
from contextlib import suppress

import h5py
import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.damage.data_damage import HUGE, INTEGERS, REALS, WORDS, odd_array, odd_shape
from trigforge.importers import keras_config, qonnx_file, real_reader

OPERATORS = sorted({*qonnx_file.OPERATORS, *real_reader.OPERATORS, "Constant", "Shape", "Loop", "Range", "Abs"})
ATTRIBUTES = {**qonnx_file.OPERATORS, **real_reader.OPERATORS}


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(inner)


def _any_field(rng, model):
    message = rng.choice([each for each in _messages(model) if each.ListFields()])
    field, value = rng.choice(message.ListFields())
    options = {int: INTEGERS, float: REALS, str: WORDS, bytes: (b"", b"\xff", b"ROUND")}
    with suppress(ValueError):  # A number that the field is too narrow for.
        if rng.random() < 0.2 or hasattr(value, "ListFields"):
            message.ClearField(field.name)
        elif type(value) in options:
            setattr(message, field.name, rng.choice(options[type(value)]))
        elif type(value[at := rng.randrange(len(value))]) in options and rng.random() < 0.6:
            value[at] = rng.choice(options[type(value[at])])
        elif rng.random() < 0.5:
            del value[at]
        else:
            value.append(value[at])


def _constant(rng, model):
    tensor = rng.choice([each for each in model.graph.initializer if not each.external_data])
    if rng.random() < 0.15:
        tensor.dims[:] = odd_shape(rng, tensor.dims)
        return
    with suppress(ValueError, TypeError, NotImplementedError):  # A type that ONNX does not have.
        tensor.CopyFrom(numpy_helper.from_array(odd_array(rng, numpy_helper.to_array(tensor)), tensor.name))


def _wire(rng, model):
    node = rng.choice(model.graph.node)
    names = ["", "x", *(each.output[0] for each in model.graph.node), rng.choice(model.graph.initializer).name]
    ends = rng.choice((node.input, node.input, node.output))
    at = rng.randrange(len(ends) + 1)
    ends[:] = [*ends[:at], *rng.sample(names, rng.choice((0, 1, 1))), *ends[at + 1 :]]


def _operator(rng, model):
    node = rng.choice(model.graph.node)
    node.op_type = rng.choice(OPERATORS)
    del node.attribute[:]


def _attribute(rng, model):
    node = rng.choice([each for each in model.graph.node if ATTRIBUTES.get(each.op_type)])
    name = rng.choice(ATTRIBUTES[node.op_type].split())
    whole, kept = rng.choice(INTEGERS), [each for each in node.attribute if each.name != name]
    values = (whole, whole, [whole], [whole, 1], [0, whole, 1], rng.choice(REALS), rng.choice(WORDS), ["Tanh"], [0.5])
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, rng.choice(values))])


def _input_shape(rng, model):
    shape = model.graph.input[0].type.tensor_type.shape
    sizes = odd_shape(rng, [size.dim_value for size in shape.dim])
    del shape.dim[:]
    for size in sizes:
        shape.dim.add(dim_value=size)


def _growth(rng, model):
    """A few bytes that ask for a vast tensor, from constants or from the input."""
    size, source = rng.choice((*HUGE, 3, -1, 2**29)), rng.choice(("x", "pair", "pair"))
    kind, *operands = rng.choice(
        [
            ("ConstantOfShape", [size, rng.choice((1, size))]),
            ("Range", 0, size, 1),
            ("Expand", source, [size, 1, 1]),
            ("Tile", source, [1, size]),
            ("Pad", source, [0, -size, 0, size + rng.choice((0, -1))] if rng.random() < 0.3 else [0, 0, size, 0]),
            ("OneHot", [0], size, [0, 1]),
            ("Add", np.ones((1, 40_000), "f4"), np.ones((40_000, 1), "f4")),
            ("Mul", source, np.ones((40_000, 1, 1, 1), "f4")),
            ("Gather", np.ones((1, 40_000), "f4"), np.zeros(40_000, int)),
        ]
    )
    names = [each if isinstance(each, str) else f"given{index}" for index, each in enumerate(operands)]
    for name, value in {"pair": np.ones((1, 2), "f4"), **dict(zip(names, operands, strict=True))}.items():
        value = np.ones((1, 2), "f4") if name == "pair" else value
        if not isinstance(value, str):
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    reader = rng.choice(model.graph.node)
    reader.input[rng.randrange(len(reader.input))] = "grown"
    model.graph.node.insert(0, helper.make_node(kind, names, ["grown"]))


def _nesting(rng, model):
    graph = rng.choice(model.graph.node).attribute.add(name="body", type=onnx.AttributeProto.GRAPH).g
    for _ in range(rng.choice((0, 25, 200))):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
    graph.name = "innermost"


def _version(rng, model):
    model.opset_import[0].version = rng.choice((*range(-1, 30), *HUGE))


def in_onnx(rng, data):
    model = onnx.load_model_from_string(data)
    changes = [_any_field, _constant, _constant, _attribute] * 4 + [_wire, _operator, _input_shape, _growth] * 2
    rng.choice([*changes, _nesting, _version])(rng, model)
    return model.SerializeToString()


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        # Options for training are half of a file, and are never looked at.
        if not str(key).endswith(("_initializer", "_regularizer", "_constraint")):
            yield value, key
            yield from _places(value[key])


def in_json(rng, data, words=()):
    """`words` are strings that mean something in a file of this kind. By default they are Keras's layers."""
    words = words or sorted(keras_config.LAYERS)
    root = [json.loads(data)]
    places = list(_places(root))
    (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
    match rng.randrange(8):
        case 0 if parent is not root:
            del parent[key]
        case 1:
            parent[key] = copy.deepcopy(other[other_key])
        case 2:
            parent[key] = rng.choice((None, True, [], {}, [parent[key]], [parent[key]] * 2, "NESTED"))
        case _ if isinstance(parent[key], str):
            names = [each["name"] for each, name in places if name == "name"]
            parent[key] = rng.choice(rng.choice((WORDS, names or words, words)))
        case _:
            parent[key] = rng.choice((*INTEGERS, *INTEGERS, 10**30, *REALS, "1"))
    depth = rng.choice((500, 100_000))
    return json.dumps(root[0]).replace('"NESTED"', "[" * depth + "]" * depth).encode()


def _dataset(rng, file, name):
    array = file[name][()]
    del file[name]
    match rng.randrange(10):
        case 0:
            file[name] = rng.choice((h5py.SoftLink(f"/{name}"), h5py.ExternalLink("absent.h5", "a"), file["/"]))
        case 1:
            file.create_dataset(name, rng.choice(((2**40,), (2**31, 2**31), (0, 2**62), None)), "f4")
        case 2:
            file.create_group(name)
        case 3:
            vast = (2**29, *[1] * (array.ndim - 1))
            ends = [None] * array.ndim
            stored = file.create_dataset(name, array.shape, "f4", chunks=vast, maxshape=ends, compression="gzip")
            stored.id.write_direct_chunk([0] * array.ndim, b"not deflated")
        case 4:
            file[name] = rng.choice((np.dtype("f4"), "text"))
        case _:
            file[name] = odd_array(rng, array)


def in_hdf5(rng, data):
    buffer, names = io.BytesIO(data), ["/"]
    with h5py.File(buffer, "r+") as file, suppress(TypeError, ValueError):  # A value that HDF5 cannot hold.
        file.visit(names.append)
        attributes = [(name, key) for name in names for key in file[name].attrs]
        if "model_config" in file.attrs and rng.random() < 0.4:
            file.attrs["model_config"] = in_json(rng, file.attrs["model_config"]).decode()
        elif attributes and rng.random() < 0.3:
            name, key = rng.choice(attributes)
            del file[name].attrs[key]
            file[name].attrs[key] = rng.choice((None, 1, [], [1.5], "x", [b"\xff"], [["a"]], names, h5py.Empty("f")))
        elif rng.random() < 0.15:
            del file[rng.choice(names[1:])]
        else:
            _dataset(rng, file, rng.choice([name for name in names if isinstance(file[name], h5py.Dataset)]))
    return buffer.getvalue()
