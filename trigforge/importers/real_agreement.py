"""Holds what was read from a float model to what onnxruntime makes of the same model."""

from contextlib import suppress

import numpy as np
import onnx
import onnxruntime

from trigforge.golden.errors import RefusedError
from trigforge.importers.onnx_file import refusing
from trigforge.importers.real_reader import Reading, Source
from trigforge.importers.tensors import Floats

#: Of the greatest output in rows of one spread. It leaves room for float32 and for onnxruntime's fast sigmoid and tanh.
TOLERANCE = 1e-3
#: Of the rows of test input. Small values keep curves from saturating, and large ones get past a ReLU's bias.
SPREADS = (0.25, 2.0, 16.0)
ROWS_EACH = 8
#: A large model gets fewer rows of each spread, so that they give about this many values in all its layers.
VALUES_EACH = 1 << 24
#: Later versions of the file format add nothing that is read here, and onnxruntime lags behind onnx.
IR_VERSION = 9


def trial_rows(gain: Floats, offset: Floats, row_values: int = 1) -> Floats:
    """Seeded rows that are of order 1 after the host's gain and offset, and that float32 holds exactly."""
    spreads = np.repeat(SPREADS, min(max(VALUES_EACH // row_values, 1), ROWS_EACH))[:, None]
    rows = np.random.default_rng(0).normal(size=(len(spreads), len(gain))) * spreads
    with np.errstate(over="ignore"):
        x = ((rows - offset) / gain).astype(np.float32)
    if not np.isfinite(x).all():
        raise RefusedError("The model scales its input by so little that no float32 input gives values of order 1.")
    return x.astype(np.float64)


def expected(source: Source, reading: Reading, x: Floats) -> Floats:
    """Flat rows of the model's output before its ending, which could hide a difference."""
    proto = onnx.ModelProto()
    proto.CopyFrom(source.proto)
    proto.ir_version = min(proto.ir_version, IR_VERSION)
    del proto.graph.output[:], proto.graph.value_info[:]
    proto.graph.output.append(onnx.helper.make_empty_tensor_value_info(reading.result))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with refusing(f"onnxruntime cannot run {source.name}, so its import cannot be checked"):
        session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])

        def in_batches(size: int) -> Floats:
            batches = np.resize(x.astype(np.float32), (-(-len(x) // size), size, *x.shape[1:]))
            rows = [session.run(None, {source.input: batch})[0].reshape(size, -1) for batch in batches]
            return np.concatenate(rows)[: len(x)].astype(np.float64)

        # Running rows together shows a first axis that is not a batch. Some models leave it open yet take only 1.
        if not source.sizes[0]:
            with suppress(Exception):
                return in_batches(len(x))
        return in_batches(source.sizes[0] or 1)


def check_agreement(name: str, ours: Floats, theirs: Floats) -> None:
    if not np.isfinite(theirs).all():
        raise RefusedError(f"{name} gives values that are not finite, for inputs of order 1.")
    for own, other in zip(np.split(ours, len(SPREADS)), np.split(theirs, len(SPREADS)), strict=True):
        reach, error = np.abs(other).max(), np.abs(own - other).max() if own.shape == other.shape else np.inf
        if not error <= TOLERANCE * reach + 1e-6:
            raise RefusedError(
                f"{name} cannot be imported: the layers read from it differ from onnxruntime by {error:.3g} on outputs "
                f"of up to {reach:.3g}. One cause is an input or output whose first axis is not the batch."
            )
