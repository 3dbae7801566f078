"""Writes a trained network as ONNX, the way a user of PyTorch would."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import nn

from training.lar.networks import WINDOW, Recurrent, TaggedCnn
from training.lar.recipes import Recipe


def export(network: nn.Module, recipe: Recipe, path: Path) -> None:
    if not isinstance(network, Recurrent):
        example, axes = torch.zeros(1, 1, 32), {0: "batch", 2: "time"}
    elif network.sliding:
        example, axes = torch.zeros(1, WINDOW, 1), {0: "batch"}
    else:
        example, axes = torch.zeros(1, 32, 1), {0: "batch", 1: "time"}
    file = io.BytesIO()
    with warnings.catch_warnings():
        # This exporter warns of its own age, and of recurrent cells whose initial state is left at zero.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (example,),
            file,
            dynamo=False,
            opset_version=17,
            input_names=["x"],
            output_names=["y"],
            dynamic_axes={"x": axes, "y": axes},
        )
    model = onnx.load_from_string(file.getvalue())
    if isinstance(network, TaggedCnn):
        _name_the_tag(model.graph)
    entries = {"lookahead": recipe.lookahead, "max_sample": recipe.max_sample}
    onnx.helper.strip_doc_string(model)
    onnx.helper.set_model_props(model, {key: f"{value:g}" for key, value in entries.items() if value is not None})
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


def _name_the_tag(graph: onnx.GraphProto) -> None:
    old = [node for node in graph.node if node.op_type == "Sigmoid"][-1].output[0]
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["tag" if name == old else name for name in names]
