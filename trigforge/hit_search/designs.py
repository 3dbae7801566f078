"""The catalogue designs `ambiguity` and `hit-search`, which are chains of circuits."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec
import numpy as np

from trigforge.chain import Chain, ChainSettings, Stages, make_stage
from trigforge.golden.errors import RefusedError
from trigforge.golden.tracking.track_networks import SEED_HITS
from trigforge.hit_search.candidates import Candidates
from trigforge.hit_search.detector import encode, regions
from trigforge.hit_search.path_finder import Scoring, ScoringSettings
from trigforge.hit_search.review import review_resolution
from trigforge.hit_search.search import Search, SearchSettings, listed, whole_numbers
from trigforge.hit_search.seeds import own_seeds, positions_of, target_seeds, true_roads
from trigforge.kernel import Arrays, Review
from trigforge.settings import Settings
from trigforge.tracking.event import Event
from trigforge.tracking.event_arrays import as_event, read_event_arrays
from trigforge.tracking.hits import SAMPLE_EVENT
from trigforge.tracking.overlaps import Overlaps, OverlapsSettings

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

#: Candidates that share a whole seed compete, and there is room for all that grow from a full event's own seeds.
_DEFAULTS = {"shared": SEED_HITS - 1, "candidates": 1 << 18, "rows": 1 << 21}
_COMMON = {*Settings.__struct_fields__, "score_bits"}


def _chain_settings(name: str, kinds: tuple[type[Settings], ...], **own: tuple[Any, object]) -> Any:
    """A chain takes the keys of its stages, and passes each to all the stages that have it."""
    given = (field for kind in kinds for field in msgspec.structs.fields(kind) if field.name not in _COMMON)
    fields = {field.name: (field.type, _DEFAULTS.get(field.name, field.default)) for field in given} | own
    options: dict[str, Any] = {"bases": (ChainSettings,), "module": __name__, "frozen": True, "kw_only": True}
    listing = [(key, kind, default) for key, (kind, default) in fields.items()]
    return msgspec.defstruct(name, listing, namespace={"paths": ScoringSettings.paths}, **options)


_RESOLVING = ScoringSettings, OverlapsSettings
AmbiguitySettings = _chain_settings("AmbiguitySettings", _RESOLVING)
HitSearchSettings = _chain_settings(
    "HitSearchSettings", (*_RESOLVING, SearchSettings), seeds=(Literal["own", "truth"], "own")
)


def _stage(kind: Any, settings: Any, name: str) -> Any:
    keys = set(kind.settings_type.__struct_fields__) - _COMMON
    return make_stage(kind, settings, name, **{key: getattr(settings, key) for key in keys})


@cache
def _sample() -> Arrays:
    return read_event_arrays(SAMPLE_EVENT)


class Ambiguity(Chain):
    """Scores the candidates that `node` and `track` list among an event's hits, and keeps the best of each overlap."""

    settings_type: ClassVar[type[ChainSettings]] = AmbiguitySettings

    def __init__(self, settings: Any, inputs: Arrays | None) -> None:
        self.settings, self.scoring = settings, _stage(Scoring, settings, "score")
        self.stages = {"score": self.scoring, "overlaps": _stage(Overlaps, settings, "overlaps")}

    @staticmethod
    def read(path: Path) -> Arrays:
        return read_event_arrays(path)

    def found(self, inputs: Arrays, event: Event, run: Stages) -> Arrays:
        """The `node` and `track` of the candidates."""
        if not {"node", "track"} <= inputs.keys():
            raise RefusedError(
                "ambiguity takes an .npz of hits (x, y, z) and of candidates (node, track). "
                "For a hits file, use hit-search."
            )
        ranges = {"node": range(len(event)), "track": range(1 << 53)}
        node, track = (whole_numbers(inputs, name, (), allowed) for name, allowed in ranges.items())
        if len(node) != len(track):
            raise RefusedError(f"node and track must be two lists of one length, not {len(node):,} and {len(track):,}.")
        return {"node": node, "track": track}

    def flow(self, inputs: Arrays, run: Stages) -> Arrays:
        event = as_event(inputs)
        candidates = Candidates(positions_of(event), **self.found(inputs, event, run))
        scores, kept = np.empty(0, np.int64), np.empty(0, bool)
        if len(candidates.numbers):
            scored = run("score", {"x": candidates.scored_hits()})
            scores, kept = scored["scores"], scored["kept"]
        room, chosen = self.scoring.plan.score, kept[candidates.index]
        merits = (scores[kept] - room.lo) / (room.hi - room.lo + 1)
        stay = run("overlaps", {"node": candidates.node[chosen], "track": candidates.index[chosen], "scores": merits})
        return {
            "hit_id": event.hit_id[stay["node"]],
            "track_id": np.unique(stay["track"], return_inverse=True)[1] + 1,
            "candidate_hit_id": event.hit_id[candidates.node],
            "candidate_id": candidates.numbers[candidates.index],
            "scores": scores,
            "stays": np.isin(np.arange(len(scores)), stay["track"]),
        }

    def host_steps(self) -> list[str]:
        return [
            "Before score: list each candidate's hits once, by rising distance from the origin.",
            "Before overlaps: drop the candidates that were not kept, and scale the others' scores to lie from 0 to 1.",
        ]

    def assess(self, inputs: Arrays, outputs: Arrays) -> Review:
        return review_resolution(inputs, outputs)

    def example(self, count: int, seed: int) -> Arrays:
        """`count` true tracks of the small event, each also with a hit fewer and with another's hits at its end."""
        event, rng = as_event(_sample()), np.random.default_rng(seed)
        assert event.truth
        roads = true_roads(positions_of(event), event.truth.particle_row)
        roads = rng.permutation(roads[roads[:, 5] >= 0])[: min(count, self.settings.candidates // 3)]
        mixed = np.hstack([roads[:, :SEED_HITS], np.roll(roads, 1, axis=0)[:, SEED_HITS:]])
        return self._fitted(listed(np.vstack([roads, np.where(np.arange(roads.shape[1]) == 4, -1, roads), mixed])))

    def _fitted(self, found: Arrays) -> Arrays:
        if len(_sample()["x"]) <= self.settings.capacity:
            return {**_sample(), **found}
        rows, node = np.unique(found["node"][: self.settings.capacity], return_inverse=True)
        return {**{axis: _sample()[axis][rows] for axis in "xyz"}, "node": node, "track": found["track"][: len(node)]}

    def workload(self, seed: int) -> Arrays:
        return self.example(20, seed)

    def corners(self) -> Mapping[str, Arrays]:
        once = {"node": np.array([2, 0, 2, 1]), "track": np.array([7, 3, 7, 7])}
        return {"no candidates": self.example(0, 0), "a hit listed twice, and a lone hit": self._fitted(once)}

    def stimuli(self) -> SearchStrategy[Arrays]:
        from hypothesis import strategies as st

        return st.builds(self.example, st.integers(0, 30), st.integers(0, 1 << 30))


class HitSearch(Ambiguity):
    """Grows seeds into candidates, and then resolves their ambiguities."""

    settings_type = HitSearchSettings

    def __init__(self, settings: Any, inputs: Arrays | None) -> None:
        super().__init__(settings, inputs)
        self.stages = {"search": _stage(Search, settings, "search"), **self.stages}

    def found(self, inputs: Arrays, event: Event, run: Stages) -> Arrays:
        positions = positions_of(event)
        if "seeds" in inputs:
            seeds = inputs["seeds"]
        else:
            seeds = target_seeds(event) if self.settings.seeds == "truth" else own_seeds(positions)
        return run("search", {"hits": encode(positions), "region": regions(positions), "seeds": seeds})

    def host_steps(self) -> list[str]:
        return ["Before search: find each hit's codes and region, and make the seeds.", *super().host_steps()]

    def assess(self, inputs: Arrays, outputs: Arrays) -> Review:
        source = "given" if "seeds" in inputs else self.settings.seeds
        notes = ["The seeds were taken from the truth."] * (source == "truth")
        return super().assess(inputs, outputs) + Review(None, facts={"seeds": source}, notes=notes)

    def example(self, count: int, seed: int) -> Arrays:
        """The hits of `count` particles of the small event, with a seed for each."""
        event, rng = as_event(_sample()), np.random.default_rng(seed)
        assert event.truth
        particle = event.truth.particle_row
        rows = np.flatnonzero(np.isin(particle, rng.permutation(len(event.truth.particles))[:count]))
        rows = rows[: self.settings.capacity]
        seeds = true_roads(positions_of(event)[rows], particle[rows])[:, :SEED_HITS]
        return {**{axis: _sample()[axis][rows] for axis in "xyz"}, "seeds": seeds[seeds[:, -1] >= 0]}

    def workload(self, seed: int) -> Arrays:
        return _sample() if len(_sample()["x"]) <= self.settings.capacity else self.example(20, seed)

    def corners(self) -> Mapping[str, Arrays]:
        origin = dict.fromkeys("xyz", np.zeros(SEED_HITS))
        return {"no hits": self.example(0, 0), "hits at the origin": {**origin, "seeds": np.array([[0, 1, 1]])}}
