"""Reads the CSV files of TrackML and of ACTS, and writes those of TrackML."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.tracking.columns import Table, read_table, write_table
from trigforge.tracking.event import Event, Particles, Truth, rows_of

#: The small simulated event that ships with the package.
SAMPLE_EVENT = Path(__file__).parent / "data" / "event000000000-hits.csv.gz"

#: Newer versions of ACTS write a particle's barcode as these, and older ones as one `particle_id`.
BARCODE = ("particle_id_pv", "particle_id_sv", "particle_id_part", "particle_id_gen", "particle_id_subpart")
#: The lowest bit and the width of each field of ACTS's `geometry_id`.
_GEOMETRY = {"volume_id": (56, 8), "layer_id": (36, 12), "module_id": (8, 20)}
#: The bits of a `particle_id` that are zero for a primary particle.
_TRACKML_DESCENT = (1 << 36) - 1
_ACTS_DESCENT = (0xFFF << 40) | ((1 << 24) - 1)

_KINEMATICS = ("vx", "vy", "vz", "px", "py", "pz")
_IDENTITY = dict.fromkeys(("particle_id", *BARCODE), np.uint64)
_HITS = {
    **dict.fromkeys(("x", "y", "z", "tx", "ty", "tz"), np.float64),
    **dict.fromkeys(("hit_id", *_GEOMETRY), np.int64),
    "geometry_id": np.uint64,
    **_IDENTITY,
}
_PARTICLES = {**dict.fromkeys((*_KINEMATICS, "q"), np.float64), "particle_type": np.int64, **_IDENTITY}


def read_event(path: Path | str) -> Event:
    """The hits in a TrackML or ACTS CSV file, with the truth in it or beside it.

    Beside `NAME-hits.csv` lie `NAME-truth.csv` and `NAME-particles.csv`, any of them gzipped. The event has truth only
    if both the particle of each hit and the list of particles are there.
    """
    hits = read_table(Path(path), _HITS)
    simulated = "x" not in hits and "tx" in hits
    x, y, z = (hits["t" * simulated + axis] for axis in "xyz")
    hit_id = _unique(hits, "hit_id") if "hit_id" in hits else np.arange(hits.rows)
    places = unpack_geometry(hits["geometry_id"]) if "geometry_id" in hits else {}
    if places and not places["module_id"].all():
        # Modules count from 1, so this is an older ACTS, whose module number took the lowest byte too.
        places["module_id"] = hits["geometry_id"].astype(np.int64) & ((1 << 28) - 1)
    volume, layer, module = (hits.columns.get(name, places.get(name)) for name in _GEOMETRY)
    return Event(hit_id, x, y, z, volume, layer, module, _read_truth(hits))


def unpack_geometry(geometry_id: NDArray[np.uint64]) -> dict[str, NDArray[np.int64]]:
    """The volume, layer and module in each of ACTS's identifiers."""
    return {name: (geometry_id >> low).astype(np.int64) & ((1 << bits) - 1) for name, (low, bits) in _GEOMETRY.items()}


def event_files(stem: Path) -> list[Path]:
    """The hits, truth and particles files that `write_event` makes."""
    return [stem.with_name(f"{stem.name}-{part}.csv.gz") for part in ("hits", "truth", "particles")]


def refuse_existing(stems: Iterable[Path]) -> None:
    """An old file of any of these events, gzipped or not, would be replaced or be read as part of the new event."""
    for stem in stems:
        for path in event_files(stem):
            if taken := [name for name in (path, path.with_suffix("")) if name.exists()]:
                raise RefusedError(f"{taken[0]} exists. Remove it, or choose another folder.")


def write_event(event: Event, stem: Path) -> Path:
    """Writes `STEM-hits.csv.gz` in TrackML's layout, with any truth beside it, and returns its path."""
    refuse_existing([stem])
    hits_file, truth_file, particles_file = event_files(stem)
    write_table(hits_file, event.columns)
    if truth := event.truth:
        particles, rows = truth.particles, truth.particle_row
        ids = particles.particle_id
        if not np.array_equal(particles.primary, ids & _TRACKML_DESCENT == 0):
            # In this layout only its identifier says whether a particle is primary.
            ids = (np.arange(1, len(ids) + 1) << 36 | np.where(particles.primary, 0, 1 << 24)).astype(np.uint64)
            makers = np.append(ids, np.uint64(0))[rows]
            covered = truth.covered & ((rows >= 0) | (truth.particle_id == 0))
        else:
            makers, covered = truth.particle_id, truth.covered
        write_table(truth_file, {"hit_id": event.hit_id[covered], "particle_id": makers[covered]})
        write_table(
            particles_file,
            {
                "particle_id": ids,
                "particle_type": particles.particle_type,
                **{name: getattr(particles, name) for name in _KINEMATICS},
                "q": particles.charge,
                "nhits": np.bincount(rows[rows >= 0], minlength=len(particles)),
            },
        )
    return hits_file


def _unique(table: Table, name: str) -> NDArray[Any]:
    ordered = np.sort(table[name])
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise RefusedError(f"{table.path} has {name} {twice[0]} twice. A file must hold one event.")
    return table[name]


def _beside(hits: Path, *parts: str) -> Path | None:
    """The first file there is whose name is that of `hits`, with one of `parts` for its last word 'hits'."""
    prefix, word, _ = hits.name.rpartition("hits.")
    names = [f"{prefix}{part}{suffix}" for part in parts for suffix in (".csv", ".csv.gz")] if word else []
    return next((path for path in map(hits.with_name, names) if path.is_file()), None)


def _read_truth(hits: Table) -> Truth | None:
    # ACTS's plain list has only the generator's particles, so it comes last.
    listing = _beside(hits.path, "particles_simulated", "particles_initial", "particles")
    if listing is None:
        return None
    if "particle_id" in hits or BARCODE[0] in hits:
        makers, rows = hits, np.arange(hits.rows)
    elif path := _beside(hits.path, "truth", "pixel-truth"):
        makers = read_table(path, {"hit_id": np.int64, **_IDENTITY})
        rows = rows_of(hits["hit_id"], makers["hit_id"])
    else:
        return None
    listed = read_table(listing, _PARTICLES)
    if BARCODE[0] in makers:
        maker_ids, ids = _number_barcodes(makers, listed)
        primary = (listed["particle_id_sv"] | listed["particle_id_gen"] | listed["particle_id_subpart"]) == 0
    else:
        maker_ids, ids = makers["particle_id"], _unique(listed, "particle_id")
        primary = ids & (_ACTS_DESCENT if "geometry_id" in hits else _TRACKML_DESCENT) == 0
    particles = Particles(
        particle_id=ids,
        **{name: listed[name] for name in _KINEMATICS},
        charge=listed["q"],
        particle_type=listed.columns.get("particle_type", np.zeros(listed.rows, np.int64)),
        primary=primary,
    )
    # Row -1, of a hit that is not covered, finds the 0 at the end.
    return Truth(np.append(maker_ids, np.uint64(0))[rows], rows >= 0, particles)


def _number_barcodes(makers: Table, listed: Table) -> list[NDArray[np.uint64]]:
    """Five fields need not fit 64 bits, so barcodes are numbered from 1 in their order. That of all zeros gets 0."""
    fields = [np.concatenate([[np.uint64(0)], makers[name], listed[name]]) for name in BARCODE]
    order = np.lexsort(fields[::-1])
    numbers = np.zeros(len(order), np.uint64)
    numbers[order[1:]] = np.cumsum(np.any([np.diff(field[order]) != 0 for field in fields], axis=0))
    return np.split(numbers[1:], [makers.rows])
