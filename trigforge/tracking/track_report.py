"""What the report says of an event's tracks, and the file of them in TrackML's submission format."""

import numpy as np

from trigforge.kernel import SUBMISSION, Arrays, Review
from trigforge.report.panels import Panel, Plot, Series, share
from trigforge.tracking.event import Event, Reals, Rows, pseudorapidity, rows_of
from trigforge.tracking.event_arrays import as_event
from trigforge.tracking.track_truth import CANDIDATE_HITS, RATES, TARGET_HITS, match_tracks, rates
from trigforge.tracking.truth_plots import Counted, rate_plots

#: The pT in GeV of a track whose circle has a radius of 1 mm in the field of 2 T.
GEV_A_MM = 0.0006


def review_tracks(inputs: Arrays, outputs: Arrays) -> Review:
    """`outputs` has `hit_id` and `track_id`, with tracks numbered from 1."""
    event = as_event(inputs)
    rows = rows_of(outputs["hit_id"], event.hit_id)
    order = np.lexsort((np.hypot(event.r, event.z)[rows], outputs["track_id"]))
    rows, track = rows[order], outputs["track_id"][order]
    facts = {"hits": len(event), "tracks": len(np.unique(track))}
    files = {SUBMISSION: _submission(event, int(np.max(inputs.get("event_id", 0))), rows, track)}
    review = Review(None, _display(event, rows, track), facts, files=files)
    return review if event.truth is None else review + _against_truth(event, rows, track)


def _submission(event: Event, number: int, rows: Rows, track: Rows) -> str:
    """Every hit once, in order of `hit_id`: with the first track that holds it, or else with track 0."""
    owner, order = np.zeros(len(event), np.int64), np.argsort(event.hit_id)
    held, first = np.unique(rows, return_index=True)
    owner[held] = track[first]
    pairs = zip(event.hit_id[order].tolist(), owner[order].tolist(), strict=True)
    return "event_id,hit_id,track_id\n" + "".join(f"{number},{hit},{owned}\n" for hit, owned in pairs)


def _display(event: Event, rows: Rows, track: Rows) -> list[Plot]:
    breaks = np.flatnonzero(np.diff(track)) + 1

    def view(title: str, names: str, x: Reals, y: Reals) -> Plot:
        lines = (np.insert(axis[rows], breaks, np.nan) for axis in (x, y))
        series = [Series("hits", x, y, line=False, fine=True), Series("tracks", next(lines), next(lines), fine=True)]
        return Plot(title, f"{names[0]} (mm)", f"{names[1]} (mm)", series, square=names == "xy")

    return [
        view("The event along the beam", "xy", event.x, event.y),
        view("The event from the side", "zr", event.z, event.r),
    ]


def _kinematics(event: Event, rows: Rows, track: Rows, chosen: Rows) -> tuple[Reals, Reals]:
    """Rough: from the circle through the beam and each chosen track's first and last hits."""
    inner, outer = rows[np.searchsorted(track, chosen)], rows[np.searchsorted(track, chosen, "right") - 1]
    dx, dy, dr, dz = (axis[outer] - axis[inner] for axis in (event.x, event.y, event.r, event.z))
    bend = np.maximum(2 * abs(np.sin(event.phi[outer] - event.phi[inner])), 1e-9)
    return GEV_A_MM * np.hypot(dx, dy) / bend, pseudorapidity(abs(dr), dz)


def _against_truth(event: Event, rows: Rows, track: Rows) -> Review:
    assert event.truth
    matching, particles = match_tracks(event, rows, track), event.truth.particles
    counts, target, found = matching.counts, matching.target, matching.found
    figures = rates(counts)
    titles = {name: name.replace("_", " ").capitalize() for name in RATES}
    caption = (
        f"A candidate has {CANDIDATE_HITS} or more hits, and matches a particle that gave over half of them. Targets "
        f"are primary, of 1 GeV or more, with {TARGET_HITS} or more hits and |eta| up to 4, and no electrons."
    )
    notes = []
    if counts["targets"] and counts["candidates"]:
        notes.append(
            f"{counts['found']:,} of {counts['targets']:,} targets were found ({figures['efficiency']:.1%}), and "
            f"{counts['fakes']:,} of {counts['candidates']:,} candidates are fakes ({figures['fake_rate']:.1%})."
        )
    if not (covered := event.truth.covered).all():
        notes.append(f"The truth covers {covered.sum():,} of {len(event):,} hits. Tracks are judged on those alone.")
    table = [(titles[key], counts[part], counts[whole], share(figures[key])) for key, (part, whole) in RATES.items()]
    samples = {
        "efficiency": Counted(particles.pt[target], particles.eta[target], found[target]),
        "fake_rate": Counted(*_kinematics(event, rows, track, matching.tracks), matching.particle_row < 0),
        "duplicate_rate": Counted(particles.pt[found], particles.eta[found], matching.matches[found] - 1),
    }
    rough = {"fake_rate": "A candidate's pT and eta are estimated from its first and last hits."}
    plots = [
        plot
        for key, each in samples.items()
        for plot in rate_plots(titles[key], {"hardware": each}, rough.get(key, ""))
    ]
    return Review(None, [Panel("Tracks", ("", "Count", "Of", "Rate"), table, caption), *plots], counts | figures, notes)
