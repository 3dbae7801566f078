"""Which kernel a model file is."""

from collections.abc import Collection
from pathlib import Path

from trigforge.importers.real_models import is_quantised, open_model
from trigforge.nn import layer_file

#: A float model is a calorimeter's if any of these is set, or stands in the file's metadata.
STREAM_KEYS = {"channels", "lookahead", "sliding"}


def kernel_for(path: Path, keys: Collection[str]) -> str:
    """The kernel's class as `module:name`, given the keys of the settings. It takes `path` as a third argument."""
    if path.suffix == layer_file.SUFFIX:
        return "trigforge.nn.layer_file:LayerGraph"
    model = open_model(path)
    if is_quantised(model):
        return "trigforge.nn.imported:QonnxModel"
    streams = STREAM_KEYS & {*keys, *(entry.key for entry in model.metadata_props)}
    return "trigforge.lar.kernel:StreamModel" if streams else "trigforge.nn.trained:TrainedModel"
