"""Makes events with truth: our particles, carried through the TrackML detector by ACTS Fatras."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trigforge.golden.errors import RefusedError
from trigforge.tracking import collisions
from trigforge.tracking.columns import read_table, write_table
from trigforge.tracking.event import Event, Particles, Reals, Rows, Truth, rows_of
from trigforge.tracking.hits import BARCODE, event_files, refuse_existing, unpack_geometry, write_event

MAX_HITS = 300_000
#: A collision leaves about 645 hits, so this stays below `MAX_HITS` by several standard deviations.
MAX_PILEUP = 460
MAX_COUNT = 100_000
NOISE_SHARE = 0.14
#: The chance that a primary and a secondary hadron end in a module that they hit. These stand in for nuclear
#: interactions, which Fatras in pyacts does not simulate.
_PRIMARY_ENDS, _SECONDARY_ENDS = 0.034, 0.12
#: Resolutions in mm across and along a module, from the pitch of pixels, short strips and long strips.
_RESOLUTION = np.array([[0.05, 0.05625], [0.08, 1.2], [0.12, 10.8]]) / np.sqrt(12)
_FIRST_STRIP_VOLUMES = (12, 16)
_TRAPEZOID = 7


def make_events(
    out: Path,
    *,
    count: int = 1,
    pileup: int = 200,
    seed: int = 0,
    progress: Callable[[Path, Event], object] | None = None,
) -> list[Path]:
    """Writes events into `out` in TrackML's layout, and returns their hits files. `progress` is told of each."""
    events = simulate_events(count=count, pileup=pileup, seed=seed)
    stems = [out / f"event{number:09d}" for number in range(count)]
    try:
        refuse_existing(stems)
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RefusedError(f"Cannot make the folder {out}: {error.strerror}.") from error
    for stem, event in zip(stems, events, strict=True):
        path = write_event(event, stem)
        if progress:
            progress(path, event)
    return [event_files(stem)[0] for stem in stems]


def simulate_events(*, count: int, pileup: int, seed: int, min_pt: float = 0.0) -> Iterator[Event]:
    """Events of `pileup` collisions each. One depends only on these arguments and its number.

    Particles at or below `min_pt` GeV are left out, which saves most of the time where only targets matter.
    """
    if not 1 <= pileup <= MAX_PILEUP:
        raise RefusedError(
            f"The pile-up must be from 1 to {MAX_PILEUP}, which gives up to {MAX_HITS:,} hits, and not {pileup}."
        )
    if not 1 <= count <= MAX_COUNT:
        raise RefusedError(f"The count of events must be from 1 to {MAX_COUNT:,}, not {count}.")
    if seed < 0:
        raise RefusedError(f"The seed must be 0 or more, not {seed}.")
    detector = _Detector()
    return (_event(detector, pileup, min_pt, np.random.default_rng([seed, number])) for number in range(count))


@dataclass(frozen=True)
class _Crossings:
    """Where particles crossed modules, by particle and then in order of flight."""

    particle: Rows
    module: Rows
    position: Reals

    def __getitem__(self, chosen: NDArray[Any]) -> _Crossings:
        return _Crossings(self.particle[chosen], self.module[chosen], self.position[chosen])


class _Detector:
    """ACTS's generic detector in a solenoid. Arrays pass to and from ACTS as CSV files, its only bulk interface."""

    def __init__(self) -> None:
        try:
            import acts.examples
        except ImportError as error:
            raise RefusedError(
                f"Making events needs pyacts ({error}). Install it with: pip install 'trigforge[events]'"
            ) from error
        self._examples, self._quiet = acts.examples, acts.logging.FATAL
        # The geometry does not keep its detector alive.
        self._owner = acts.examples.GenericDetector(logLevel=self._quiet)
        self._geometry = self._owner.trackingGeometry()
        coil = acts.SolenoidBField(radius=1200, length=3900, nCoils=100, bMagCenter=2 * acts.UnitConstants.T)
        self._field = acts.solenoidFieldMap((0, 1150), (-3300, 3300), (24, 67), coil)
        self._read_modules()

    def _sequencer(self) -> Any:
        return self._examples.Sequencer(
            events=1, numThreads=1, logLevel=self._quiet, trackFpes=False, outputTimingFile=""
        )

    def _read_modules(self) -> None:
        centre, across, along = ([pattern.format(axis) for axis in "xyz"] for pattern in ("c{}", "rot_{}u", "rot_{}v"))
        reals = [*centre, *across, *along, "bounds_type", "bound_param1", "bound_param2", "bound_param3"]
        with tempfile.TemporaryDirectory() as folder:
            sequencer = self._sequencer()
            sequencer.addWriter(
                self._examples.CsvTrackingGeometryWriter(
                    level=self._quiet, trackingGeometry=self._geometry, outputDir=folder
                )
            )
            sequencer.run()
            types = {"geometry_id": np.uint64, **dict.fromkeys([*reals, "bound_param0"], np.float64)}
            table = read_table(Path(folder, "detectors.csv"), types)
        sensitive = np.flatnonzero(unpack_geometry(table["geometry_id"])["module_id"])
        sensitive = sensitive[np.argsort(table["geometry_id"][sensitive])]

        def stacked(*names: str) -> Reals:
            return np.stack([table[name][sensitive] for name in names], axis=1)

        self.geometry_id = table["geometry_id"][sensitive]
        self.centre = stacked(*centre)
        #: Modules x 2 x 3: the unit vectors across and along each.
        self.axes = np.stack([stacked(*across), stacked(*along)], axis=1)
        #: Of the largest rectangle inside each module.
        self.half_size = np.where(
            stacked("bounds_type") == _TRAPEZOID,
            stacked("bound_param0", "bound_param2"),
            stacked("bound_param2", "bound_param3"),
        )

    def cross(self, particles: Particles, rng: np.random.Generator) -> _Crossings:
        """Fatras's propagation, with multiple scattering and energy loss."""
        if not len(particles):
            return _Crossings(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 3)))
        examples, zeros = self._examples, np.zeros(len(particles), np.int64)
        listing = {
            **dict(zip(BARCODE, (zeros + 1, zeros, np.arange(1, len(particles) + 1), zeros, zeros), strict=True)),
            **{name: getattr(particles, name) for name in ("particle_type", "vx", "vy", "vz", "px", "py", "pz")},
            **{"process": zeros, "vt": zeros, "m": collisions.masses(particles), "q": particles.charge},
        }
        with tempfile.TemporaryDirectory() as folder:
            write_table(Path(folder, "event000000000-particles.csv"), listing)
            sequencer = self._sequencer()
            sequencer.addReader(
                examples.CsvParticleReader(
                    level=self._quiet, inputDir=folder, inputStem="particles", outputParticles="generated"
                )
            )
            sequencer.addAlgorithm(
                examples.FatrasSimulation(
                    level=self._quiet,
                    inputParticles="generated",
                    outputParticles="simulated",
                    outputSimHits="hits",
                    randomNumbers=examples.RandomNumbers(seed=int(rng.integers(1 << 31))),
                    trackingGeometry=self._geometry,
                    magneticField=self._field,
                    generateHitsOnSensitive=True,
                    emScattering=True,
                    emEnergyLossIonisation=True,
                    emEnergyLossRadiation=True,
                    emPhotonConversion=False,
                    pMin=0.1,
                )
            )
            sequencer.addWriter(
                examples.CsvSimHitWriter(level=self._quiet, inputSimHits="hits", outputDir=folder, outputStem="hits")
            )
            sequencer.run()
            types = {"geometry_id": np.uint64, "particle_id_part": np.int64, "index": np.int64}
            hits = read_table(Path(folder, "event000000000-hits.csv"), types | dict.fromkeys(("tx", "ty", "tz"), float))
        position = np.stack([hits["tx"], hits["ty"], hits["tz"]], axis=1)
        crossings = _Crossings(hits["particle_id_part"] - 1, rows_of(hits["geometry_id"], self.geometry_id), position)
        return crossings[np.lexsort((hits["index"], crossings.particle))]


def _interact(crossings: _Crossings, particles: Particles, rng: np.random.Generator) -> tuple[_Crossings, _Crossings]:
    """The crossings up to each hadron's first nuclear interaction, and those at which it had one."""
    hadron = abs(particles.particle_type[crossings.particle]) > 100
    chance = np.where(particles.primary[crossings.particle], _PRIMARY_ENDS, _SECONDARY_ENDS)
    strikes = hadron & (rng.random(len(hadron)) < chance)
    earlier: Rows = np.cumsum(strikes) - strikes
    alive: NDArray[np.bool_] = earlier == earlier[np.searchsorted(crossings.particle, crossings.particle)]
    return crossings[alive], crossings[alive & strikes]


def _event(detector: _Detector, pileup: int, min_pt: float, rng: np.random.Generator) -> Event:
    primaries = collisions.primaries(pileup, rng)
    primaries = collisions.chosen(primaries, primaries.pt > min_pt)
    first, ends = _interact(detector.cross(primaries, rng), primaries, rng)
    secondaries = collisions.knock_ons(primaries.particle_id[ends.particle], ends.position, rng)
    secondaries, ends = collisions.chosen(secondaries, kept := secondaries.pt > min_pt), ends[kept]
    second = detector.cross(secondaries, rng)
    # In the module where it starts, a secondary is part of its parent's hit.
    second, _ = _interact(second[second.module != ends.module[second.particle]], secondaries, rng)

    # TrackML's noise is spread evenly over modules, whatever their size.
    noise = round((len(first.module) + len(second.module)) * NOISE_SHARE / (1 - NOISE_SHARE))
    noisy = rng.integers(len(detector.centre), size=noise)
    module = np.concatenate([first.module, second.module, noisy])
    position = np.concatenate([first.position, second.position, detector.centre[noisy]])
    makers = [primaries.particle_id[first.particle], secondaries.particle_id[second.particle], np.zeros(noise, "u8")]

    places = unpack_geometry(detector.geometry_id[module])
    offset = rng.normal(0, _RESOLUTION[np.digitize(places["volume_id"], _FIRST_STRIP_VOLUMES)])
    offset[len(module) - noise :] = rng.uniform(-1, 1, (noise, 2)) * detector.half_size[noisy]
    position += np.einsum("ha,hax->hx", offset, detector.axes[module])

    # By module as in TrackML, and at random within one, so that the order gives no truth away.
    order = np.lexsort((rng.random(len(module)), module))
    truth = Truth(np.concatenate(makers)[order], np.ones(len(order), bool), collisions.joined(primaries, secondaries))
    x, y, z = position[order].T
    volume, layer, module = (column[order] for column in places.values())
    return Event(np.arange(1, len(order) + 1), x, y, z, volume, layer, module, truth)
