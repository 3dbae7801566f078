"""Valid files of every kind that is read, each with the design that reads it."""

import gzip
import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import onnx

from tests.onnx_models import Graph
from tests.trigforge.importers.models import Model, ints
from trigforge import Item, Trial
from trigforge.fuzz.saved import SavedFailure


@dataclass(frozen=True)
class Original:
    #: Any of these may be damaged.
    files: dict[str, bytes]
    source: str | None
    inputs: str | None = None
    settings: dict[str, object] = field(default_factory=dict)
    #: These lie beside them and stay whole.
    others: dict[str, bytes] = field(default_factory=dict)


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def quantised_models():
    plain = Graph(5).op("Sub", normal(5)).quant(0.125, 5).dense(5, 4).op("Relu").quant(0.25, 4, signed=0).dense(4, 2)
    norm = Graph(2, 3, batch=4).op("Transpose", perm=[0, 2, 1]).op("Reshape", ints(4, -1)).op("BipolarQuant", 0.5)
    norm.op("Gemm", norm.weights(normal(3, 6), 0.25, 3), normal(3), transB=1, alpha=0.5)
    norm.op("BatchNormalization", *normal(3, 3), normal(3) ** 2 + 1, epsilon=0.01).quant(0.1, 6).op("Softmax", axis=1)
    cut = Graph(4).dense(4, 4).op("Clip", -0.5, 1.25).op("Trunc", 2**-6, 0, 10, 2**-3, 4, rounding_mode="ROUND")
    skip = cut.last
    cut.op("MatMul", cut.op("Transpose", on=cut.weights(normal(4, 4), 0.25, 3)).last, on=skip).op("Add", skip)
    models = [graph.save(io.BytesIO()).getvalue() for graph in (plain, norm, cut.op("Div", 2.0).op("Flatten"))]
    return [Original({"model.onnx": model}, "model.onnx") for model in models]


def float_models():
    dense = Model(4).op("Div", normal(4)).linear(4, 3).norm(3).op("Clip", 0.0, 6.0).op("Gemm", normal(2, 3), transB=1)
    frames = Model(2, 5, batch=2).op("Pad", ints(0, 0, 1, 0, 0, 0)).conv(2, 2, 2, dilations=[2], strides=[1], group=1)
    frames.op("Tanh").op("Slice", ints(1), ints(4), ints(2)).op("Reshape", ints(2, -1)).linear(6, 2)
    cell = Model(3, 2).recurrent("GRU", 2, 2, last=True, linear_before_reset=1).op("Concat", "tensor2", axis=1)
    stream = Model(1, "time").conv(1, 2, 2, pads=[1, 0]).op("Relu").conv(2, 1, 2, auto_pad="SAME_LOWER")
    protos = [dense.op("Softmax").proto(), frames.proto(), cell.proto(), stream.proto(lookahead="1")]
    onnx.external_data_helper.set_external_data(weights := protos[0].graph.initializer[1], "model.data", 0, 48)
    beside = {"model.data": weights.raw_data}
    weights.ClearField("raw_data")
    return [Original({"model.onnx": proto.SerializeToString()}, "model.onnx", None, FIXED, beside) for proto in protos]


#: With every width given, no time goes into a search for them.
FIXED = {"weight_bits": 8, "internal_bits": 8, "io_bits": 8, "table_bits": 6}


def keras_models():
    """Keras saved these. Each is a whole .h5 file, an archive, or JSON with its weights beside it."""
    found = []
    for version, weights, one, other in (
        (2, "_weights.h5", "cells", "branches"),
        (3, ".weights.h5", "branches", "cells"),
    ):
        with zipfile.ZipFile(Path(__file__).parents[1] / f"trigforge/importers/keras{version}.zip") as archive:
            for names in ([f"{one}.h5"], [f"{other}.keras"], [f"{other}-apart.json", f"{other}-apart{weights}"]):
                found.append(Original({name: archive.read(name) for name in names}, names[0], None, FIXED))
    return found


def design_files():
    texts = (
        'design = "mlp"  # a comment\nformat = 1\n\n[set]\nshape = "6-5-2"\nii = 8\nclock_mhz = 240\n',
        'design = "mvau"\n[set]\ninput_size = 7\noutput_size = 3\npe = 2\nweight_bits = 3\npack = false\n',
        'design = "model.onnx"\n[set]\ninput_bits = 8\ninput_range = 2.5\n',
        'design = "lar-of"\n[set]\npulse = "pulse.csv"\npulse_row = 0\ncrossings = 20\nchannels = 2\n'
        'pileup = 80.0\nformats = { x = "s16.10" }\n',
        'design = "components"\n[set]\ncapacity = 40\nlanes = 2\nscore_bits = 8\ncut = 0.5\n',
        'design = "radius"\n[set]\ncapacity = 40\ndimensions = 3\nradius = 4\nsort_on = [0, 1]\n',
    )
    others = {**quantised_models()[2].files, "pulse.csv": saved(np.savetxt, PULSE)}
    return [Original({"design.toml": text.encode()}, "design.toml", others=others) for text in texts]


PULSE = np.array([0, 0.6, 1, 0.7, 0.25, -0.05, -0.15, -0.15])


def _in_each_form(name, array, **more):
    yield "in.npz", saved(np.savez, **{name: array}, **more)
    yield "in.npz", saved(np.savez_compressed, **{name: array}, **more)
    yield "in.npy", saved(np.save, array)
    header = ",".join(f"column{index}" for index in range(array.shape[1]))
    yield "in.csv", saved(np.savetxt, array, "%.4g", ",", header=header, comments="")


def network_inputs():
    designs = [("mlp", {"shape": "4-3"}, {})]
    designs += [("model.onnx", each.settings, each.files | each.others) for each in float_models()[:1]]
    designs += [("model.onnx", {}, quantised_models()[2].files)]
    return [
        Original({name: data}, source, name, settings, others)
        for source, settings, others in designs
        for name, data in _in_each_form("x", normal(5, 4))
    ]


def calorimeter_inputs():
    more = {"energy": normal(12, 2) ** 2, "dense1.weights": normal(2, 1, 5) / 4, "dense1.bias": normal(2, 1) / 9}
    return [Original({name: data}, "lar-of", name) for name, data in _in_each_form("x", normal(12, 2), **more)]


def pulse_tables():
    atlas = np.concatenate([[3, 0, 1, 2], np.resize(PULSE, 64)])[None].repeat(2, axis=0)
    forms = [*_in_each_form("pulse", np.stack([PULSE, PULSE**3])), ("in.txt", saved(np.savetxt, atlas, "%g"))]
    design = 'design = "lar-of"\n[set]\npulse = "{}"\ncrossings = 20\n'
    return [Original({name: data}, "a.toml", others={"a.toml": design.format(name).encode()}) for name, data in forms]


def radius_inputs():
    return [
        Original({name: data}, "radius", name, {} if name == "in.npz" else {"radius": 30})
        for points in (normal(9, 3) * 20, (normal(9, 3) * 20).astype(np.int16))
        for name, data in _in_each_form("points", points, radius=30)
    ]


def components_inputs():
    edges = {"edge_index": [[0, 1, 4, 2, 0], [1, 2, 3, 2, 1]], "scores": np.linspace(0, 1, 5), "cut": 0.2}
    return [
        Original({"in.npz": saved(save, **edges, **sizes)}, "components", "in.npz", settings)
        for save, settings in ((np.savez, {}), (np.savez_compressed, {"score_bits": 8}))
        for sizes in ({"n_nodes": 6}, {"n_nodes": [5, 3], "n_edges": [3, 2]})
    ]


def saved_failures():
    edges = {"edge_index": np.array([[0, 1], [1, 2]]), "scores": np.float32([0.5, 1]), "n_nodes": np.array(4)}
    points = {"points": np.int16([[1, 2], [3, 5]]), "radius": np.array(4)}
    cases = [
        (
            "mlp",
            {"shape": "2-3"},
            [Item({"x": normal(2, 2)}, pause=3, cut=0.5), Item({"x": normal(1, 2)}, joined=True)],
        ),
        ("model.onnx", {}, [Item({"x": normal(1, 4)})]),
        ("lar-of", {"crossings": 20, "pulse": "pulse.csv"}, [Item({"x": normal(2, 2)})]),
        ("components", {"capacity": 40, "cut": 0.5}, [Item(None), Item(edges)]),
        ("radius", {"capacity": 40, "dimensions": 2}, [Item(None, registers=True), Item(points)]),
    ]
    others = design_files()[0].others
    failures = [
        SavedFailure(message="made up", design=design, set=settings).with_trial(Trial(tuple(items), 0.1, 0.5, 7))
        for design, settings, items in cases
    ]
    return [
        Original({"a.failure.json": msgspec.json.encode(each)}, "a.failure.json", others=others) for each in failures
    ]


def hits_files():
    ids = [1 << 52, 2 << 52]
    particles = "particle_id,vx,vy,vz,px,py,pz,q\n" + "".join(f"{each},0,0,1.5,1,2,0.5,-1\n" for each in ids)
    trackml = {
        "hits": "hit_id,x,y,z,volume_id,layer_id,module_id\n1,30.5,-2,7,8,2,11\n2,70,-5,16.25,8,4,3\n3,1,33,0,8,2,9\n",
        "truth": f"hit_id,particle_id\n1,{ids[0]}\n2,{ids[1]}\n3,0\n",
        "particles": particles,
    }
    rows = "".join(f"{each},{8 << 56 | 2 << 36 | 5 << 8},30.5,-2,{z}\n" for z, each in enumerate(ids))
    acts = {"hits": f"particle_id,geometry_id,tx,ty,tz\n{rows}", "particles_initial": particles}
    return [
        Original({f"e-{part}{suffix}": pack(text.encode()) for part, text in parts.items()}, None, f"e-hits{suffix}")
        for parts in (trackml, acts)
        for suffix, pack in ((".csv", bytes), (".csv.gz", lambda data: gzip.compress(data, mtime=0)))
    ]
