"""Writes the quantised network as QONNX in its full shape, and the float one as ONNX. Both give output steps."""

import io
import warnings
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from brevitas.export import export_qonnx
from torch import nn

from training.embedding.network import RADIUS_STEPS, SHAPE, TOP
from training.embedding.quantised import QuantisedNetwork
from training.embedding.recipe import Trained

_NAMES = {"input_names": ["x"], "output_names": ["y"], "opset_version": 17, "dynamo": False}


def export_quantised(trained: Trained, path: Path) -> None:
    """The neurons that were dropped come back, with weights and biases of zero."""
    layers = [nn.Linear(*sizes) for sizes in pairwise(SHAPE)]
    network = QuantisedNetwork(layers, output_step=1.0)
    for index, (layer, narrow, scales) in enumerate(zip(layers, trained.quantised.layers, trained.scales, strict=True)):
        gain = RADIUS_STEPS if layer is layers[-1] else 1
        rows, columns = layer.out_features - narrow.out_features, layer.in_features - narrow.in_features
        layer.weight.data = nn.functional.pad(gain * narrow.weight.detach(), (0, columns, 0, rows))
        layer.bias.data = nn.functional.pad(gain * narrow.bias.detach(), (0, rows))
        network.quantise_weights(index, nn.functional.pad(gain * scales, (0, rows), value=float(scales.median())))
    with warnings.catch_warnings():
        # This exporter warns of its own age.
        warnings.simplefilter("ignore")
        _save(export_qonnx(network.eval(), torch.zeros(1, SHAPE[0]), **_NAMES), path)


def export_float(trained: Trained, path: Path) -> None:
    *hidden, last = trained.real.layers
    outputs = nn.Linear(last.in_features, last.out_features)
    outputs.load_state_dict({name: RADIUS_STEPS * values for name, values in last.state_dict().items()})
    network = nn.Sequential(*(part for layer in hidden for part in (layer, nn.Hardtanh(0, TOP))), outputs)
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        batched = {name: {0: "batch"} for name in "xy"}
        torch.onnx.export(network.eval(), (torch.zeros(1, SHAPE[0]),), file, dynamic_axes=batched, **_NAMES)
    _save(onnx.load_from_string(file.getvalue()), path)


def set_radius(path: Path, radius: float) -> None:
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"radius": f"{radius:g}"})
    onnx.save(model, path)


def _save(model: onnx.ModelProto, path: Path) -> None:
    onnx.helper.strip_doc_string(model)
    onnx.save(model, path)
