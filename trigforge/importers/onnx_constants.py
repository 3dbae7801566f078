"""Checks every constant in an ONNX model, and brings in those that are stored beside it.

After that the model names no file, so neither onnx, qonnx nor onnxruntime has one to open.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto

from trigforge.golden.errors import RefusedError
from trigforge.limited_files import check_bytes

#: The most values in one constant, and in all the tensors that one inference reads and writes.
MAX_TOTAL = 1 << 26
#: The most axes of a tensor. Parts of numpy stop at 32, and the importers add some of their own.
MAX_RANK = 16
_NOT_REAL = (TensorProto.UNDEFINED, TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128)


def extent(shape: Iterable[float]) -> int:
    """The values in a shape. An empty axis counts as 1, since numpy and onnx still work along the others."""
    return math.prod(abs(int(size)) or 1 for size in shape)


def check_shape(shape: Sequence[int], what: str, limit: int) -> None:
    if len(shape) > MAX_RANK:
        raise RefusedError(f"{what} has {len(shape):,} axes, and the limit is {MAX_RANK}.")
    if min(shape, default=0) < 0:
        raise RefusedError(f"{what} has the shape {tuple(shape)}, with a negative size.")
    if extent(shape) > limit:
        raise RefusedError(f"{what} has the shape {tuple(shape)}, and the limit is {limit:,} values.")


def stated_shape(value: onnx.ValueInfoProto) -> list[int]:
    """With 0 for an axis that is left open, for which some exporters write -1."""
    return [0 if size.dim_value == -1 else size.dim_value for size in value.type.tensor_type.shape.dim]


def load_constants(proto: onnx.ModelProto, path: Path, limit: int) -> None:
    """`limit` is on the bytes of the file and its external data together."""
    total = path.stat().st_size
    for tensor in _tensors(proto):
        called = f"The constant {tensor.name!r:.80} of {path}"
        if tensor.data_type in _NOT_REAL or tensor.data_type not in TensorProto.DataType.values():
            raise RefusedError(f"{called} does not hold real numbers.")
        check_shape(tensor.dims, called, MAX_TOTAL)
        if tensor.data_location == TensorProto.EXTERNAL:
            file, offset, length = _stored_at(tensor, path.parent.resolve(), called)
            total += length
            check_bytes(f"{path} with its external data", total, limit)
            with file.open("rb") as data:
                data.seek(offset)
                tensor.raw_data = data.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
        try:
            onnx.numpy_helper.to_array(tensor)
        except ValueError as error:
            raise RefusedError(f"{called} does not hold the values of its shape {tensor.dims[:8]}.") from error


def _tensors(message: Any) -> Iterator[TensorProto]:
    """By reflection, since onnx's own search leaves out some of the places where a tensor can be."""
    if isinstance(message, TensorProto):
        yield message
    elif isinstance(message, onnx.SparseTensorProto):
        raise RefusedError(f"The constant {message.values.name!r:.80} is sparse. Save the model with dense ones.")
    else:
        for field, value in message.ListFields():
            if field.message_type:
                for inner in [value] if hasattr(value, "ListFields") else value:
                    yield from _tensors(inner)


def _stored_at(tensor: TensorProto, folder: Path, called: str) -> tuple[Path, int, int]:
    """The file, offset and length of a tensor's external data."""
    given = {entry.key: entry.value for entry in tensor.external_data}
    location = given.get("location", "")
    if isinstance(location, bytes):  # protobuf gives these for text that it cannot decode.
        raise RefusedError(f"{called} is stored in {location!r:.200}, which is not UTF-8 text.")
    file = (folder / location).resolve()
    if not file.is_relative_to(folder):
        raise RefusedError(f"{called} is stored in {location!r:.200}, which leads out of the model's folder.")
    if not file.is_file():
        raise RefusedError(f"{called} is stored in {location!r:.200}, and the model's folder has no such file.")
    size, offset = file.stat().st_size, int(given.get("offset", 0))
    length = int(given.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise RefusedError(f"{called} is {length:,} bytes from byte {offset:,} of {location!r}, which has {size:,}.")
    return file, offset, length
