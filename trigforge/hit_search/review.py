"""What the report says of candidates before and after their ambiguities are resolved."""

from trigforge.kernel import Arrays, Review
from trigforge.report.panels import Panel, share
from trigforge.tracking.event import Event, Rows, rows_of
from trigforge.tracking.event_arrays import as_event
from trigforge.tracking.track_report import review_tracks
from trigforge.tracking.track_truth import match_tracks

#: A track from the origin within this crosses every barrel layer, or all but the last.
BARREL_ETA = 1.0


def judged(event: Event, rows: Rows, track: Rows) -> dict[str, int]:
    """The counts of `Matching`, and those of the targets in the barrel."""
    assert event.truth
    matching, barrel = match_tracks(event, rows, track), abs(event.truth.particles.eta) <= BARREL_ETA
    in_barrel = {"barrel_targets": matching.target & barrel, "barrel_found": matching.found & barrel}
    return matching.counts | {name: int(chosen.sum()) for name, chosen in in_barrel.items()}


def comparison(event: Event, outputs: Arrays) -> dict[str, dict[str, int]]:
    lists = {"before": ("candidate_hit_id", "candidate_id"), "after": ("hit_id", "track_id")}
    return {
        when: judged(event, rows_of(outputs[hits], event.hit_id), outputs[tracks])
        for when, (hits, tracks) in lists.items()
    }


def review_resolution(inputs: Arrays, outputs: Arrays) -> Review:
    review, event = review_tracks(inputs, outputs), as_event(inputs)
    if event.truth is None:
        return review
    counts = comparison(event, outputs)
    rows = [
        (
            when.capitalize(),
            *(each[key] for key in ("candidates", "fakes", "duplicates")),
            *(
                share(each[f"{part}found"] / targets if (targets := each[f"{part}targets"]) else None)
                for part in ("", "barrel_")
            ),
        )
        for when, each in counts.items()
    ]
    columns = ("", "Candidates", "Fakes", "Duplicates", "Efficiency", "In the barrel")
    caption = f"A target in the barrel has |eta| up to {BARREL_ETA:g}."
    return review + Review(None, [Panel("Ambiguity resolution", columns, rows, caption)], {"resolution": counts})
