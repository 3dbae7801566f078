"""Writes report.json, report.html and each design's folder. No file is ever left half written."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import jinja2
import msgspec
import numpy as np

from trigforge.designs import Source
from trigforge.kernel import SUBMISSION
from trigforge.report import figures, panels, plots
from trigforge.report.diagram import diagram
from trigforge.result import Result

FORMAT = 1


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with _replacing(path) as file:
        file.write(content)


def json_bytes(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath)) + b"\n"


def write_report(results: Sequence[Result], out: Source = "build") -> Path:
    """Write both reports into `out`, and each design's outputs and Verilog into a folder of its name.

    Returns the path of the HTML page.
    """
    folder = Path(out)
    entries = [_entry(result) for result in results]
    page = render("page.html", results=results, figures=figures, diagram=diagram)
    for result in results:
        outputs = folder / result.name / "outputs.npz"
        if result.outputs is None:
            for stale in (outputs, outputs.with_name(SUBMISSION)):
                stale.unlink(missing_ok=True)
        else:
            with _replacing(outputs) as file:
                np.savez(file, allow_pickle=False, **result.outputs)
        for name, text in result.review.files.items():
            write_bytes(folder / result.name / name, text.encode())
        for place, part in {"": result, **{stage.name: stage for stage in result.stages}}.items():
            for name, text in (part.verilog or {}).items():
                write_bytes(folder / result.name / "rtl" / place / name, text.encode())
    write_bytes(folder / "report.json", json_bytes({"format": FORMAT, "designs": entries}))
    write_bytes(folder / "report.html", page.encode())
    return folder / "report.html"


def _entry(result: Result) -> dict[str, Any]:
    plain = ("name", "passed", "engine", "latency", "ii", "cycles", "clock_mhz", "declared", "stall", "seed")
    return {
        **{
            key: getattr(result, key)
            for key in (*plain, "failures", "first_difference", "replay", "estimate", "corners", "coverage")
        },
        "trace_sha256": result.run.digest,
        "streams": figures.stream_shares(result),
        "notes": result.review.notes,
        **result.review.facts,
    }


def render(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("trigforge.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["text"] = panels.text
    templates.filters["svg"] = plots.svg
    templates.tests["plot"] = lambda panel: isinstance(panel, panels.Plot)
    templates.tests["share"] = lambda cell: isinstance(cell, panels.Share)
    return templates.get_template(template).render(**values)
