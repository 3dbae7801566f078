"""Which kernel a model file is."""

from collections.abc import Collection
from pathlib import Path

import onnx

from trigforge.golden.errors import RefusedError
from trigforge.importers.onnx_file import QUANTISERS, live_tensors, refusing
from trigforge.importers.real_models import is_quantised, open_model
from trigforge.nn import layer_file

#: A float model is a calorimeter's if any of these is set, or stands in the file's metadata.
STREAM_KEYS = {"channels", "lookahead", "sliding"}


def _needs_formats(model: onnx.ModelProto, path: Path) -> bool:
    """Whether it quantises only its weights, and has activations that cannot be held exactly."""
    with refusing(f"{path} is not a whole, valid ONNX model"):
        live = live_tensors(model.graph)
    if any(node.op_type in QUANTISERS and live.intersection(node.input) for node in model.graph.node):
        return False
    # Only such a file is worth the wait for qonnx here.
    from trigforge.importers.builder import UnquantisedError
    from trigforge.importers.qonnx_file import read_model
    from trigforge.importers.qonnx_graph import translate
    from trigforge.nn.imported import ASSUMED_RANGE, ModelSettings

    try:
        translate(read_model(path), ModelSettings().input_bits, ASSUMED_RANGE)
    except RefusedError as error:
        return isinstance(error.__cause__, UnquantisedError)
    return False


def kernel_for(path: Path, keys: Collection[str]) -> str:
    """The kernel's class as `module:name`, given the keys of the settings. It takes `path` as a third argument."""
    if path.suffix == layer_file.SUFFIX:
        return "trigforge.nn.layer_file:LayerGraph"
    model = open_model(path)
    if is_quantised(model) and not _needs_formats(model, path):
        return "trigforge.nn.imported:QonnxModel"
    streams = STREAM_KEYS & {*keys, *(entry.key for entry in model.metadata_props)}
    return "trigforge.lar.kernel:StreamModel" if streams else "trigforge.nn.trained:TrainedModel"
