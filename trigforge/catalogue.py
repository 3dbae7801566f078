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
    "lar-of": Entry("trigforge.lar.designs:OptimalFilter", "Calorimeter: optimal filter and maximum finder"),
    "lar-cnn2": Entry("trigforge.lar.designs:Cnn2", "Calorimeter: two convolutions"),
    "lar-cnn3": Entry("trigforge.lar.designs:Cnn3", "Calorimeter: tagger and one convolution"),
    "lar-cnn4": Entry("trigforge.lar.designs:Cnn4", "Calorimeter: tagger and two convolutions", default=True),
    "lar-rnn": Entry("trigforge.lar.designs:Rnn", "Calorimeter: RNN on a sliding window", default=True),
    "lar-lstm": Entry("trigforge.lar.designs:Lstm", "Calorimeter: LSTM as a single cell"),
    "lar-lstm-window": Entry("trigforge.lar.designs:LstmWindow", "Calorimeter: LSTM on a sliding window"),
}
