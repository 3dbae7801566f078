"""Model files for graph networks, and plain implementations of them that share no code with ours."""

from itertools import pairwise

import numpy as np
import onnxruntime
from scipy.special import expit

from tests.onnx_models import Graph, execute


def quantised_file(path, shape, *, entry=(0.125, 6), leaving=(0.125, 6), relu=False, sigmoid=False, **options):
    """`entry` and `leaving` are a Quant's scale and bits."""
    graph = Graph(shape[0]).quant(*entry, **options)
    for number, (inputs, outputs) in enumerate(pairwise(shape)):
        bias = np.random.default_rng([number, *shape]).integers(-9, 10, outputs) / 32
        graph.dense(inputs, outputs, seed=[number, *shape]).op("Add", bias)
        if number < len(shape) - 2:
            graph.op("Relu").quant(0.125, 5, signed=0)
    if relu:
        graph.op("Relu")
    if leaving:
        graph.quant(*leaving)
    return str((graph.op("Sigmoid") if sigmoid else graph).save(path))


def float_file(path, shape, *, activation="Relu", ending=None, normalised=False):
    graph, rng = Graph(shape[0], batch="batch"), np.random.default_rng(shape)
    if normalised:
        graph.op("Sub", rng.normal(size=shape[0]) / 4).op("Mul", rng.uniform(0.5, 2, shape[0]))
    for number, (inputs, outputs) in enumerate(pairwise(shape)):
        graph.op("MatMul", rng.normal(0, 1.4 / inputs**0.5, (inputs, outputs))).op("Add", rng.normal(0, 0.3, outputs))
        if number < len(shape) - 2:
            graph.op(activation)
    return str((graph.op(ending) if ending else graph).save(path))


def by_qonnx(path):
    return lambda rows: execute(path, np.array(rows))


def by_onnxruntime(path):
    session = onnxruntime.InferenceSession(path)
    return lambda rows: session.run(None, {"x": np.array(rows, np.float32)})[0]


def plain_interaction(mlps, event, steps=1, aggregation="sum", directions="in"):
    """The scores of one event, edge by edge and node by node."""
    x, pairs = event["x"], event["edge_index"].T.tolist()
    h = mlps["node_encoder"](x) if "node_encoder" in mlps else x
    e = event["edge_attr"] if "edge_attr" in event else [[*x[r], *x[s]] for s, r in pairs]
    e = mlps["edge_encoder"](e) if "edge_encoder" in mlps else e

    def at(node, end):
        messages = [message for message, pair in zip(e, pairs, strict=True) if pair[end] == node]
        return getattr(np, aggregation)(np.array(messages, float), axis=0) if messages else np.zeros(len(e[0]))

    def on_edges(role):
        return mlps[role]([[*h[r], *h[s], *own] for (s, r), own in zip(pairs, e, strict=True)])

    for _ in range(steps):
        e = on_edges("edge_model")
        h = mlps["node_model"]([[*h[n], *at(n, 1), *(at(n, 0) if directions == "both" else ())] for n in range(len(x))])
    return expit(on_edges("classifier")[:, 0].astype(float))


def random_event(nodes, edges, features, attributes=0, seed=0):
    """Its last node is isolated, and it has a self-loop and a duplicate edge."""
    rng = np.random.default_rng(seed)
    edge_index = np.append([[1, 0, 0], [1, 2, 2]], rng.integers(0, nodes - 1, (2, edges - 3)), axis=1)
    event = {"x": rng.normal(size=(nodes, features)).astype(np.float32), "edge_index": edge_index}
    return event | ({"edge_attr": rng.normal(size=(edges, attributes)).astype(np.float32)} if attributes else {})
