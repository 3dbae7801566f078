"""The designs that have names. A kernel's code is imported only when its design is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points


@dataclass(frozen=True)
class Entry:
    #: A class that follows `trigforge.kernel.Kernel`, as `module:name`.
    kernel: str
    summary: str
    #: Whether `trigforge sim` runs it when no design is named.
    default: bool = False
    #: Settings that make it small enough to simulate as gates, to fuzz and to mutate. Each kind of circuit has some.
    small: Mapping[str, object] | None = None


#: Three channels in turn, with narrow numbers.
_FEW_BITS = {"clock_mhz": 120, "weight_bits": 6, "internal_bits": 7, "io_bits": 8, "crossings": 30}

CATALOGUE = {
    "mvau": Entry(
        "trigforge.nn.seeded:Mvau",
        "One folded matrix-vector layer (random weights)",
        default=True,
        small={"input_size": 50, "output_size": 11, "pe": 3, "simd": 3},
    ),
    "mlp": Entry(
        "trigforge.nn.seeded:Mlp",
        "MVAU layers in a chain, 16-64-32-32-5 (random weights)",
        default=True,
        small={"shape": "7-10-3", "ii": 12},
    ),
    "radius": Entry(
        "trigforge.tracking.radius:Radius",
        "Every pair of points within a radius",
        default=True,
        small={
            "dimensions": 3,
            "width": 7,
            "max_radius": 7,
            "capacity": 200,
            "lanes": 4,
            "cell_bits": 3,
            "most_neighbours": 21,
        },
    ),
    "components": Entry(
        "trigforge.tracking.components:Components",
        "Connected components of a graph",
        default=True,
        small={"capacity": 300, "lanes": 3, "label_lanes": 4, "queue": 12},
    ),
    "embedding": Entry(
        "trigforge.tracking.embedding:Embedding",
        "The trained metric-learning MLP, folded and skipping zeros",
        small={"shape": "3-20-14-4", "ii": 12, "form": "sparse"},
    ),
    "embedding-unrolled": Entry(
        "trigforge.tracking.embedding:UnrolledEmbedding",
        "The same with half the weights, at one hit a cycle",
        small={"shape": "3-12-9-4"},
    ),
    "graph-builder": Entry(
        "trigforge.tracking.graph_builder:HitsToEdges",
        "Hits to edges: that MLP streaming into the radius search",
        small={"shape": "3-6-2", "capacity": 40, "lanes": 2, "axes": 2, "cell_bits": 2},
    ),
    "interaction": Entry(
        "trigforge.tracking.interaction:Interaction",
        "An interaction network that scores the edges of a graph",
        small={
            "random_width": 2,
            "edge_input": "ends",
            "steps": 2,
            "aggregation": "max",
            "lanes": 2,
            "capacity": 21,
            "edge_capacity": 45,
            "score_bits": 5,
        },
    ),
    "edge-filter": Entry(
        "trigforge.tracking.edge_filter:EdgeFilter",
        "Keeps the edges that an MLP on their two nodes scores above a cut (random weights)",
        small={"random_width": 3, "lanes": 2, "capacity": 45, "outward": True, "score_bits": 6},
    ),
    "walkthrough": Entry(
        "trigforge.tracking.walkthrough:Walkthrough",
        "Tracks from scored edges and their components",
        small={"capacity": 100, "edge_capacity": 250, "longest": 80, "score_bits": 7},
    ),
    "overlaps": Entry(
        "trigforge.tracking.overlaps:Overlaps",
        "Of track candidates that share hits, keeps the best",
        small={"capacity": 100, "candidates": 40, "rows": 300, "longest": 14, "reuses": 150, "score_bits": 9},
    ),
    "region-split": Entry(
        "trigforge.tracking.region_split:RegionSplit",
        "Each hit into every overlapping eta-phi region whose tracks could have made it",
        small={"eta_regions": 6, "phi_regions": 5, "capacity": 50, "lanes": 2},
    ),
    "module-map": Entry(
        "trigforge.tracking.module_map:ModuleMap",
        "Hits to edges, from a table of connected modules with geometric cuts",
        small={"capacity": 60, "lanes": 2, "modules": 60, "connections": 100},
    ),
    "tracking": Entry("trigforge.tracking.tracking:Tracking", "Hits to tracks: the whole GNN chain"),
    "regions": Entry("trigforge.tracking.regions:Regions", "The same in overlapping eta-phi regions"),
    "path-finder": Entry(
        "trigforge.hit_search.path_finder:NextHit",
        "From three hits of a track, the next region and hit",
        small={"hidden": 4},
    ),
    "ambiguity": Entry("trigforge.hit_search.designs:Ambiguity", "Scores track candidates and removes overlaps"),
    "hit-search": Entry(
        "trigforge.hit_search.designs:HitSearch",
        "Hits to tracks: seeds grow where the path finder points",
        small={
            **{"hidden": 4, "capacity": 120, "cell_bits": 2, "lanes": 2, "batch": 3, "forks": 2, "layers": 7},
            **{"candidates": 130, "rows": 900, "longest": 14, "reuses": 400},
        },
    ),
    "muon-cluster": Entry("trigforge.muon.designs:MuonCluster", "Muons: a cluster's position, by a dense network"),
    "muon-lstm": Entry(
        "trigforge.muon.designs:MuonLstm", "Muons: the hits in a road, by an LSTM", small={"units": 3, "events": 2}
    ),
    "muon-cnn": Entry(
        "trigforge.muon.designs:MuonCnn",
        "Muons: the hits in a 3000 x 16 image, by an autoencoder",
        small={"strips": 8, "channels": 1},
    ),
    "lar-of": Entry(
        "trigforge.lar.designs:OptimalFilter", "Calorimeter: optimal filter and maximum finder", small={"crossings": 40}
    ),
    "lar-cnn2": Entry("trigforge.lar.designs:Cnn2", "Calorimeter: two convolutions"),
    "lar-cnn3": Entry("trigforge.lar.designs:Cnn3", "Calorimeter: tagger and one convolution"),
    "lar-cnn4": Entry(
        "trigforge.lar.designs:Cnn4", "Calorimeter: tagger and two convolutions", default=True, small=_FEW_BITS
    ),
    "lar-rnn": Entry(
        "trigforge.lar.designs:Rnn", "Calorimeter: RNN on a sliding window", default=True, small=_FEW_BITS
    ),
    "lar-lstm": Entry("trigforge.lar.designs:Lstm", "Calorimeter: LSTM as a single cell"),
    "lar-lstm-window": Entry("trigforge.lar.designs:LstmWindow", "Calorimeter: LSTM on a sliding window"),
}

# Other installed packages add their kernels as entry points.
for _point in entry_points(group="trigforge.kernels"):
    CATALOGUE.setdefault(_point.name, Entry(_point.value, f"From {_point.module}", small={}))
