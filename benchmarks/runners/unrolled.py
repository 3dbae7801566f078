"""`unrolled.py TOOL FOLDER` times one tool on the network in FOLDER, on one core, and writes FOLDER/TOOL.json.

It runs in the peers' environment for a peer, and in ours for trigforge. Times are CPU seconds, children included.
Every tool's outputs must equal those in the folder.
"""

import json
import os
import resource
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

tool, folder = sys.argv[1], Path(sys.argv[2])
given, job = dict(np.load(folder / "network.npz")), json.loads((folder / "job.json").read_text())
x, y, BITS = given["x"], given["y"], 6
figures: dict[str, float] = {}


def layers() -> Iterator[tuple[Any, Any, float, bool]]:
    """Weights as inputs x outputs, biases, the scale of the sums, and whether it is the last layer."""
    for index, shift in enumerate(given["shifts"]):
        yield given[f"w{index}"].T, given[f"b{index}"], 2.0**-shift, index == len(given["shifts"]) - 1


def seconds() -> float:
    return sum(os.times()[:4])


def rate(predict: Callable[[Any], Any], prepare: Callable[[Any], Any] = lambda batch: batch) -> float:
    """Inferences a second, on a batch that is doubled until it takes two seconds or is all of `x`."""
    rows = 250
    while True:
        batch = prepare(x[:rows].astype(np.float64))
        began = seconds()
        outputs = predict(batch)
        spent = seconds() - began
        assert np.array_equal(outputs, y[:rows]), f"{tool} gives other outputs"
        if spent > 2 or rows >= len(x):
            return len(outputs) / spent
        rows *= 2


def built(began: float) -> None:
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    figures.update(build_s=seconds() - began, build_gb=peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def run_trigforge() -> None:
    import trigforge
    from trigforge.harness import Harness

    def with_answers(rows: Any) -> Any:
        """A peer's RTL is timed with no golden model beside it, so for that figure ours is run beforehand."""
        bench = design.kernel.bench({"x": rows})
        script = replace(script := bench.script(), steps=list(script.steps))
        bench.script = lambda: script
        return bench

    def played(bench: Any) -> Any:
        run = Harness(design, None).play_bench(bench)
        assert run.passed
        return bench.outputs(run)

    def checked(rows: Any) -> Any:
        result = trigforge.simulate(design, {"x": rows})
        assert result.passed
        return result.outputs["y"]

    began = seconds()
    design = trigforge.load("mlp", **job["settings"])
    checked(x[:2])
    built(began)
    figures.update(rtl=rate(played, with_answers), verdict=rate(checked))
    figures.update(software=rate(lambda rows: design.predict({"x": rows})["y"]))


def traced(inputs: Any) -> Any:
    values = inputs = inputs.quantize(1, BITS - 1, 0)
    for weights, bias, scale, last in layers():
        values = (values @ weights + bias) * scale
        values = values.quantize(int(last), BITS - last, 0, overflow_mode="SAT", round_mode="TRN")
    return values


def run_alkaid() -> None:
    from alkaid.codegen import RTLModel
    from alkaid.trace import FVArrayInput, trace

    began, inputs = seconds(), FVArrayInput(x.shape[1:], solver_options=job["solver"])
    logic = trace(inputs, traced(inputs))
    model = RTLModel(logic, folder / tool, "model", n_stages=job["depth"])
    model.compile(nproc=1, openmp=False)
    built(began)
    figures.update(rtl=rate(lambda rows: model.predict(rows, 1)), software=rate(lambda rows: logic.predict(rows, 1)))


def run_da4ml() -> None:
    from da4ml.codegen import RTLModel
    from da4ml.trace import FixedVariableArrayInput, comb_trace, to_pipeline

    began, inputs = seconds(), FixedVariableArrayInput(x.shape[1:], solver_options=job["solver"])
    logic = comb_trace(inputs, traced(inputs))
    # It has a register before its first stage and after each. So this gives it our depth.
    pipeline = to_pipeline(logic, logic.latency[1] / (job["depth"] - 1), verbose=False)
    model = RTLModel(pipeline, "model", folder / tool)
    model.compile(nproc=1, openmp=False)
    built(began)
    figures.update(rtl=rate(lambda rows: model.predict(rows, 1)), software=rate(lambda rows: logic.predict(rows, 1)))
    figures["depth"] = len(pipeline.solutions) + 1


def as_qonnx(rows: int) -> Any:
    from onnx import TensorProto, helper, numpy_helper
    from qonnx.core.modelwrapper import ModelWrapper
    from qonnx.util.cleanup import cleanup_model

    nodes, constants = [], []

    def node(kind: str, *operands: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else f"c{len(nodes)}_{k}" for k, each in enumerate(operands)]
        for name, operand in zip(names, operands, strict=True):
            if not isinstance(operand, str):
                constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), name))
        domain = "qonnx.custom_op.general" * (kind == "Quant")
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], domain=domain, **attributes))
        return nodes[-1].output[0]

    def quant(value: Any, scale: float, bits: int, signed: bool) -> str:
        return node("Quant", value, scale, 0, bits, signed=int(signed), narrow=0, rounding_mode="FLOOR")

    value = quant("x", 1, BITS, True)
    for weights, bias, scale, last in layers():
        value = node("MatMul", value, quant(weights * scale, scale, BITS, True))
        value = node("Add", value, quant(bias * scale, scale, 20, True))
        value = quant(value if last else node("Relu", value), 1, BITS, last)
    ends = [
        helper.make_tensor_value_info(*end)
        for end in (("x", TensorProto.FLOAT, (rows, x.shape[1])), (value, TensorProto.FLOAT, (rows, y.shape[1])))
    ]
    graph = helper.make_graph(nodes, "network", ends[:1], ends[1:], constants)
    return cleanup_model(
        ModelWrapper(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8))
    )


def run_qonnx() -> None:
    from qonnx.core.onnx_exec import execute_onnx

    model = as_qonnx(batch := 4000)

    def predict(rows: Any) -> Any:
        padded = np.resize(rows, (-(-len(rows) // batch), batch, x.shape[1])).astype(np.float32)
        return np.concatenate([execute_onnx(model, {"global_in": each})["global_out"] for each in padded])[: len(rows)]

    figures["software"] = rate(predict)


def run_hls4ml() -> None:
    import hls4ml

    model = as_qonnx(1)
    config = hls4ml.utils.config.config_from_onnx_model(model, granularity="name", backend="Vitis")
    converted = hls4ml.converters.convert_from_onnx_model(
        model, output_dir=str(folder / tool), hls_config=config, backend="Vitis"
    )
    converted.compile()
    figures["software"] = rate(lambda rows: converted.predict(np.ascontiguousarray(rows)))


if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
globals()[f"run_{tool}"]()
(folder / f"{tool}.json").write_text(json.dumps(figures))
