"""Turns a model of a sequence, or of one window of it, into a causal network on an unbounded stream of samples."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from trigforge.golden.errors import RefusedError
from trigforge.golden.nn.images import Reduce, Window2D
from trigforge.golden.nn.operations import Concat, Vector, Window
from trigforge.golden.nn.walk import INPUT
from trigforge.importers.onnx_windows import TooShortError
from trigforge.importers.real_agreement import check_agreement, expected, trial_rows
from trigforge.importers.real_cells import Cell
from trigforge.importers.real_draft import Draft, Part
from trigforge.importers.real_graph import REAL, RealStream
from trigforge.importers.real_reader import Reading, Source, checked, read

#: A model that takes any length is read at the first of these that is long enough for its convolutions.
TRIAL_LENGTHS = (96, 768, 6144)
MAX_WINDOW = 256

#: A part of the stream's draft, and the sample at which it holds the value in question.
Timed = tuple[str, int]


def read_stream(
    proto: onnx.ModelProto,
    name: str,
    *,
    sliding: bool | None = None,
    lookahead: int | None = None,
    length: int | None = None,
) -> RealStream:
    """`length` is the window of a sliding model whose file leaves it open. The result agrees with onnxruntime."""
    source = checked(proto, name)
    reading, shape = _reading(source, length)
    for part in (part for part in reading.draft.parts.values() if isinstance(part.op, Window2D | Reduce)):
        raise RefusedError(f"{name} cannot run on a stream: {part.origin} pools, upsamples or works on an image.")
    samples, output = math.prod(shape), reading.draft.vectors[reading.output]
    if reading.ending or output.size != 1 or (np.diff(reading.output_index) != 1).any():
        raise RefusedError(
            f"{name} must give one value for each position or window, in order and with no Softmax, to run on a "
            f"stream. Its output has the shape {reading.output_shape}."
        )
    slides = output.length == 1
    if sliding and not slides:
        raise RefusedError(f"{name} cannot slide: it gives {output.length} values for {samples} samples, and not one.")
    if slides and sliding is False and samples > 1:
        raise RefusedError(f"{name} gives one value for {samples} samples, so it can only run as a sliding window.")
    if slides and source.is_endless and length is None:
        raise RefusedError(f"{name} gives one value for a sequence of any length, so it needs its window's length.")
    if slides and samples > MAX_WINDOW:
        raise RefusedError(f"{name} has a window of {samples} samples, and the limit is {MAX_WINDOW}.")

    stream = _Stream(name)
    parts, stride, delay = stream.slide(reading, samples) if slides else stream.follow(reading)
    network, names = stream.draft.network(parts[reading.output])
    gain, offset = reading.host["gain"], reading.host["offset"]
    x = trial_rows(gain, offset)
    theirs = expected(source, reading, x.reshape(-1, *shape))
    with np.errstate(all="ignore"):  # The check refuses what has overflowed.
        ours = network.evaluate(x * gain + offset)[network.output][:, delay::stride][:, : theirs.shape[1]]
    if not ours.size:
        raise RefusedError(f"{name} looks {delay} samples ahead, which is past the end of its {samples} samples.")
    check_agreement(name, ours, theirs[:, : ours.shape[1]])

    tensors = {tensor: names[parts[part]] for tensor, part in reading.tensors.items() if parts.get(part) in names}
    ahead = _lookahead(proto, name, lookahead, delay)
    if (ahead - delay) % stride:
        raise RefusedError(
            f"{name} has a stride of {stride} and gives its first output on sample {delay}, so its lookahead must "
            f"differ from {delay} by a multiple of {stride}, unlike {ahead}."
        )
    return RealStream(network, ahead, stride, delay if slides else 0, float(gain[0]), float(offset[0]), tensors)


def _reading(source: Source, length: int | None) -> tuple[Reading, tuple[int, ...]]:
    endless = source.is_endless and length is None
    lengths: list[int | None] = [*TRIAL_LENGTHS] if endless else [length]
    while True:
        shape = source.shape(lengths.pop(0))
        if math.prod(shape) != max(shape):
            sizes = " x ".join(str(size or "time") for size in source.sizes[1:])
            raise RefusedError(f"{source.name} must take one sample at each position to run on a stream, not {sizes}.")
        try:
            return read(source, shape, np.arange(max(shape))[:, None], stream=True, endless=endless), shape
        except RefusedError as error:
            if not (lengths and isinstance(error.__cause__, TooShortError)):
                raise


def _lookahead(proto: onnx.ModelProto, name: str, given: int | None, implied: int) -> int:
    stated = {entry.key: entry.value for entry in proto.metadata_props}.get("lookahead", implied)
    text = str(stated if given is None else given).strip()
    if not (text.isdecimal() and int(text[:9]) <= max(TRIAL_LENGTHS[-1], implied)):
        raise RefusedError(f"The lookahead of {name} must be from 0 to {TRIAL_LENGTHS[-1]} samples, not {text[:40]!r}.")
    return int(text)


class _Stream:
    """Both conversions give the stream's part for each part of the frame, and the output's stride and delay."""

    def __init__(self, name: str) -> None:
        self.name, self.draft = name, Draft(Vector(1, REAL, None))

    def window(self, part: str, taps: Sequence[int], start: int = 0) -> str:
        before = self.draft.parts.get(part)
        if len(taps) == 1 and not start and before and isinstance(before.op, Window):
            part, taps, start = before.inputs[0], [tap + taps[0] for tap in before.op.taps], before.op.start
        return part if list(taps) == [0] and not start else self.draft.add(Window(tuple(taps), None, 1, start), part)

    def aligned(self, values: Sequence[Timed]) -> tuple[list[str], int]:
        latest = max(sample for _, sample in values)
        return [self.window(part, [sample - latest]) for part, sample in values], latest

    def follow(self, reading: Reading) -> tuple[dict[str, str], int, int]:
        """A part holds position p at the sample `p * stride + delay`."""
        timed, strides = {INPUT: (INPUT, 0)}, {INPUT: 1}
        for key, part in reading.draft.parts.items():
            self.draft.origin, op = part.origin, part.op
            inputs, delay = self.aligned([timed[source] for source in part.inputs])
            stride, *others = {strides[source] for source in part.inputs}
            if others:
                raise RefusedError(f"{self.name} cannot run on a stream: {part.origin} joins unequal strides.")
            # What has looked ahead has values before the model's first position, where the file has zeros.
            start = delay if delay >= stride else 0
            if isinstance(op, Window):
                ahead = max(op.taps[-1], 0)
                made = self.window(inputs[0], [(tap - ahead) * stride for tap in op.taps], start * (op.taps[0] < 0))
                timed[key], strides[key] = (made, delay + ahead * stride), stride * op.stride
                continue
            if isinstance(op, Cell):
                made = op.loop(self.draft, inputs[0], stride, start)
            else:
                made = self.draft.add(op, *inputs, then=part.activation)
            timed[key], strides[key] = (made, delay), stride
        return {key: made for key, (made, _) in timed.items()}, strides[reading.output], timed[reading.output][1]

    def slide(self, reading: Reading, samples: int) -> tuple[dict[str, str], int, int]:
        """Makes every position of a window that starts at sample 0. Those that do the same work become one part."""
        # In place of a position that needs padding stands the origin of that padding. It may never be read.
        frames: dict[str, list[Timed | str]] = {INPUT: [(INPUT, sample) for sample in range(samples)]}
        for key, part in reading.draft.parts.items():
            self.draft.origin, frames[key], states = part.origin, [], list[Timed]()
            for position in range(reading.draft.vectors[key].length or 0):
                needs = self._needs(part, position, frames) + (frames[key][-1:] if isinstance(part.op, Cell) else [])
                values = [value for value in needs if not isinstance(value, str)]
                if len(values) < len(needs):
                    frames[key].append(next(value for value in needs if isinstance(value, str)))
                elif isinstance(part.op, Cell):
                    (x, *before), sample = self.aligned([values[0], *states])
                    states = [(state, sample) for state in part.op.step(self.draft, x, before, chained=True)]
                    frames[key].append(states[0])
                else:
                    frames[key].append(self._made(part, values))
        (last,) = frames[reading.output]
        if isinstance(last, str):
            raise RefusedError(
                f"{self.name} cannot slide: {last} reads padding at the edge of the window, where a stream has samples."
            )
        parts = {}
        for key, frame in frames.items():
            if len(made := {value[0] for value in frame if not isinstance(value, str)}) == 1:
                parts[key] = made.pop()
        return parts | {reading.output: self.window(last[0], [last[1] - (samples - 1)])}, 1, samples - 1

    def _needs(self, part: Part, position: int, frames: Mapping[str, list[Timed | str]]) -> list[Timed | str]:
        if not isinstance(part.op, Window):
            return [frames[source][position] for source in part.inputs]
        frame, start = frames[part.inputs[0]], position * part.op.stride
        return [frame[start + tap] if 0 <= start + tap < len(frame) else part.origin for tap in part.op.taps]

    def _made(self, part: Part, values: list[Timed]) -> Timed:
        if isinstance(part.op, Window) and len({made for made, _ in values}) == 1:
            latest = values[-1][1]
            return self.window(values[0][0], [sample - latest for _, sample in values]), latest
        inputs, latest = self.aligned(values)
        return self.draft.add(
            Concat() if isinstance(part.op, Window) else part.op, *inputs, then=part.activation
        ), latest
