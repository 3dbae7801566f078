"""The designs that have names. A kernel's code is imported only when its design is asked for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    #: A class that follows `trigforge.kernel.Kernel`, as `module:name`.
    kernel: str
    summary: str
    #: Whether `trigforge sim` runs it when no design is named.
    default: bool = False


CATALOGUE = {
    "mvau": Entry("trigforge.nn.seeded:Mvau", "One folded matrix-vector layer (random weights)", default=True),
    "mlp": Entry("trigforge.nn.seeded:Mlp", "MVAU layers in a chain, 16-64-32-32-5 (random weights)", default=True),
    "radius": Entry("trigforge.tracking.radius:Radius", "Every pair of points within a radius", default=True),
    "components": Entry("trigforge.tracking.components:Components", "Connected components of a graph", default=True),
}

#: The kernel of a model file, by the file's suffix. It takes the file's path as a third argument.
MODEL_FILES = {".onnx": "trigforge.nn.imported:QonnxModel", ".qonnx": "trigforge.nn.imported:QonnxModel"}
