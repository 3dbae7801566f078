"""Opens ONNX and Keras files, and reads a float model on vectors or finite frames."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import onnx

from trigforge.golden.errors import RefusedError
from trigforge.golden.formats import Ints
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.keras_file import open_keras
from trigforge.importers.onnx_file import QUANTISERS, label, open_onnx
from trigforge.importers.real_agreement import check_agreement, expected, trial_rows
from trigforge.importers.real_cells import Cell
from trigforge.importers.real_draft import Draft
from trigforge.importers.real_elements import MisfitError, image_layouts, layouts
from trigforge.importers.real_graph import RealModel
from trigforge.importers.real_reader import Reading, Source, checked, read

ONNX_SUFFIXES = (".onnx", ".qonnx")
KERAS_SUFFIXES = (".h5", ".hdf5", ".json", ".keras")
MODEL_SUFFIXES = (*ONNX_SUFFIXES, *KERAS_SUFFIXES)
#: The most channels that are tried for a flat input.
MAX_CUTS = 64


def open_model(path: Path) -> onnx.ModelProto:
    if path.suffix.lower() in ONNX_SUFFIXES:
        return open_onnx(path)
    if path.suffix.lower() in KERAS_SUFFIXES:
        return open_keras(path)
    raise RefusedError(f"{path} is not a model file: its name must end in one of {', '.join(MODEL_SUFFIXES)}.")


def is_quantised(proto: onnx.ModelProto) -> bool:
    return any(node.op_type in QUANTISERS for node in proto.graph.node)


def read_real(proto: onnx.ModelProto, name: str, length: int | None = None) -> RealModel:
    """`length` fills a time axis that the file leaves open. The result has been checked against onnxruntime."""
    if is_quantised(proto):
        from trigforge.importers.qonnx_file import with_float_weights

        proto = with_float_weights(proto, name)
    source = checked(proto, name)
    shape = source.shape(length)
    reading, layout = _fitted(source, shape)
    draft, parts = Draft(reading.draft.vectors[INPUT]), {INPUT: INPUT}
    for key, part in reading.draft.parts.items():
        draft.origin, inputs = part.origin, [parts[each] for each in part.inputs]
        if isinstance(part.op, Cell):
            parts[key] = part.op.loop(draft, inputs[0])
        else:
            parts[key] = draft.add(part.op, *inputs, then=part.activation)
    network, names = draft.network(parts[reading.output])
    tensors = {tensor: names[parts[part]] for tensor, part in reading.tensors.items() if part in parts}

    index, gain, offset = layout.ravel(), reading.host["gain"].copy(), reading.host["offset"].copy()
    with np.errstate(all="ignore"):  # The check refuses what has overflowed.
        rows = trial_rows(gain, offset, network.row_values)
        ours = network.outputs(rows * gain + offset)[:, reading.output_index]
    check_agreement(name, ours, expected(source, reading, rows[:, np.argsort(index)].reshape(-1, *shape)))
    return RealModel(
        network, shape, reading.output_shape, index, gain, offset, reading.output_index, reading.ending, tensors
    )


def _fitted(source: Source, shape: tuple[int, ...]) -> tuple[Reading, Ints]:
    """A file does not say which axis of its input is the time, so the first layout that its operators fit is taken."""
    *frames, flat = layouts(shape)
    # A model with a flat input may cut it into channels itself.
    counts = [count for count in range(2, min(flat.size, MAX_CUTS + 1)) if flat.size % count == 0]
    cuts = chain((flat.reshape(count, -1).T for count in counts), (flat.reshape(-1, count) for count in counts))
    misfits: list[tuple[int, Ints, RefusedError]] = []
    places = {label(node): place for place, node in enumerate(source.proto.graph.node)}

    def attempts() -> Iterator[tuple[Ints, bool]]:
        yield from ((layout, False) for layout in chain([flat], frames, image_layouts(shape), cuts))
        furthest = max(place for place, _, _ in misfits)
        yield from [(layout, True) for place, layout, _ in misfits if place == furthest]

    for layout, lavish in attempts():
        try:
            return read(source, shape, layout, stream=False, lavish=lavish), layout
        except RefusedError as error:
            if not isinstance(error.__cause__, MisfitError):
                raise
            misfits.append(
                (max((place for node, place in places.items() if node in str(error)), default=0), layout, error)
            )
    # The layout that got furthest names the node that is at fault.
    raise max(misfits, key=lambda misfit: misfit[0])[2]
