"""Measures the ONNX files against the optimal filter with onnxruntime. It needs no PyTorch."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trigforge.lar.merit import resolution
from trigforge.lar.optimal_filter import design_filter
from trigforge.lar.pulses import FULL_SCALE, Conditions, simulate

WEIGHTS = Path(str(files("trigforge.lar"))) / "weights"


def run(path: Path, samples: NDArray[np.float64], tensor: str = "y") -> NDArray[np.float32]:
    """A network's `tensor` for each crossing of `samples` (crossings x channels), with zeros before and after."""
    model = onnx.load(path)
    if tensor != "y":
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(tensor))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    lookahead = int(session.get_modelmeta().custom_metadata_map["lookahead"])
    x = np.pad(samples.T.astype(np.float32), ((0, 0), (0, lookahead)))
    match session.get_inputs()[0].shape:
        case [_, 1, "time"]:
            batch = x[:, None]
        case [_, "time", 1]:
            batch = x[..., None]
        case [_, window, 1]:
            batch = sliding_window_view(np.pad(x, ((0, 0), (window - 1, 0))), window, axis=1).reshape(-1, window, 1)
    return session.run([tensor], {"x": batch})[0].reshape(x.shape)[:, lookahead:].T


def table(paths: Iterable[Path], conditions: Conditions, seeds: Iterable[int] = range(5), channels: int = 64) -> str:
    """RMS errors in MeV as Markdown: the mean and standard deviation over `seeds`, of one orbit each."""
    readouts = [simulate(conditions, channels=channels, seed=seed) for seed in seeds]
    baseline = design_filter(conditions)
    results = {
        "Optimal filter": [baseline.energies(readout.samples) for readout in readouts],
        "The same, no maximum finder": [baseline.amplitudes(readout.samples) for readout in readouts],
        **{f"`{path.stem}`": [run(path, readout.samples) for readout in readouts] for path in paths},
    }
    lines = ["| | Deposits | Gaps under 20 | Elsewhere |", "|---|---|---|---|"]
    for name, measured in results.items():
        merits = [resolution(y, readout.energy) for y, readout in zip(measured, readouts, strict=True)]
        columns = 1000 * np.array([(merit.overall, merit.close, merit.elsewhere) for merit in merits]).T
        lines.append(f"| {name} | {' | '.join(f'{mev.mean():.0f} ± {mev.std(ddof=1):.0f}' for mev in columns)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    for largest in (Conditions.max_signal, FULL_SCALE):
        print(
            f"Signals of up to {largest:g} GeV\n{table(sorted(WEIGHTS.glob('*.onnx')), Conditions(max_signal=largest))}"
        )
