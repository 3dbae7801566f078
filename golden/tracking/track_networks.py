"""The networks that read tracks: the path finder, which predicts a track's next hit, and the scorer of candidates.

A hit is three codes: log r, phi and eta. In these, turning a track about the beam is a subtraction, and a window of
one size holds about as many hits in every layer. Sums and differences of codes wrap, as phi does.
"""

from dataclasses import dataclass

import numpy as np

from trigforge.golden.formats import Format, Ints
from trigforge.golden.nn.graph import Network

CODE, FEATURE = Format.of_bits(15, signed=True), Format.of_bits(11, signed=True)
RADIUS, PHI, ETA = range(3)
#: The hits that the path finder reads. The last of them also anchors a candidate for the scorer.
SEED_HITS = 3
#: The hits of a candidate that the scorer reads.
SCORED_HITS = 13
#: A region is a barrel layer or a pair of discs. `END` is where a track goes that leaves the detector.
REGION_BITS, END = 5, 29
#: The bits that a feature drops: of the anchor's radius and eta, and of each code of a step from hit to hit.
ANCHOR_SHIFTS, STEP_SHIFTS = {RADIUS: 3, ETA: 4}, (2, 0, 2)
#: The bits that a region's number gains as a feature.
REGION_SHIFT = 5


def feature_count(hits: int) -> int:
    return len(ANCHOR_SHIFTS) + len(STEP_SHIFTS) * (hits - 1)


def wrapped(codes: Ints) -> Ints:
    return (codes - CODE.lo & CODE.hi - CODE.lo) + CODE.lo


def mirrors(hits: Ints) -> Ints:
    """For N x K x 3 hits, the N x 3 masks whose XOR makes each track turn to rising phi and lie at positive eta."""
    anchor = hits[:, SEED_HITS - 1].astype(np.int32)
    turn = wrapped(anchor[:, PHI] - hits[:, 0, PHI])
    return -np.stack([np.zeros(len(hits), bool), turn < 0, anchor[:, ETA] < 0], axis=1).astype(np.int32)


def features(hits: Ints) -> Ints:
    """The mirrored anchor's radius and eta, and each step. No phi is left, so all tracks point the same way."""
    mirrored = hits ^ mirrors(hits)[:, None]
    anchor = mirrored[:, SEED_HITS - 1, list(ANCHOR_SHIFTS)] >> list(ANCHOR_SHIFTS.values())
    steps = (wrapped(np.diff(mirrored, axis=1)) >> STEP_SHIFTS).reshape(len(hits), 3 * (hits.shape[1] - 1))
    return np.hstack([anchor, steps]).clip(FEATURE.lo, FEATURE.hi).astype(FEATURE.dtype)


def path_features(hits: Ints, region: Ints) -> Ints:
    """The nine values of three hits, of which the last lies in `region`."""
    return np.column_stack([features(hits), region.astype(FEATURE.dtype) << REGION_SHIFT])


def _check(network: Network, inputs: int, outputs: int) -> None:
    x, y = network.input, network.vectors[network.output]
    if (x.size, x.format, x.length, y.size) != (inputs, FEATURE, 1, outputs):
        raise ValueError(f"A network from {inputs} values of {FEATURE} to {outputs} is needed, not from {x} to {y}")


def _outputs(network: Network, x: Ints) -> Ints:
    if not len(x):
        return np.empty((0, network.vectors[network.output].size), np.int32)
    pieces = (x[start : start + (1 << 14)] for start in range(0, len(x), 1 << 14))
    return np.concatenate([network.evaluate(piece).values[network.output] for piece in pieces]).astype(np.int32)


@dataclass(frozen=True)
class Prediction:
    """The next region and hit of each track, after what each network took and gave."""

    features: Ints
    scores: Ints
    placed: Ints
    step: Ints
    region: Ints
    hit: Ints


@dataclass(frozen=True, eq=False)
class PathFinder:
    """`picker` scores the regions. `predictor` also reads the best one's row of `places`, and gives the step there."""

    picker: Network
    predictor: Network
    places: Ints

    def __post_init__(self) -> None:
        if self.places.ndim != 2 or len(self.places) != END + 1 or Format.covering(self.places) not in FEATURE:
            raise ValueError(f"Each of {END + 1} regions needs a row of {FEATURE}, unlike {self.places}")
        _check(self.picker, feature_count(SEED_HITS) + 1, END + 1)
        _check(self.predictor, self.picker.input.size + self.places.shape[1], len(STEP_SHIFTS))

    def __call__(self, hits: Ints, region: Ints) -> Prediction:
        """Of regions with equal scores, the first is picked."""
        x, masks = path_features(hits, region), mirrors(hits)
        scores = _outputs(self.picker, x)
        placed = np.hstack([x, self.places[picked := scores.argmax(axis=1)]])
        step = _outputs(self.predictor, placed)
        return Prediction(
            x, scores, placed, step, picked, wrapped((hits[:, -1] ^ masks) + (step << STEP_SHIFTS)) ^ masks
        )


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores candidates of `SCORED_HITS` hits, from the inside out. A shorter one repeats its last hit."""

    network: Network

    def __post_init__(self) -> None:
        _check(self.network, feature_count(SCORED_HITS), 1)

    @property
    def format(self) -> Format:
        return self.network.vectors[self.network.output].format

    def __call__(self, hits: Ints) -> Ints:
        return _outputs(self.network, features(hits))[:, 0]
