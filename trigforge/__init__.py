"""Turns machine-learning trigger kernels into Verilog, and proves it equal to a fixed-point model, cycle by cycle."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trigforge.catalogue import CATALOGUE
    from trigforge.designs import Design, load
    from trigforge.export.writing import write_export
    from trigforge.golden.errors import FailedError, RefusedError
    from trigforge.report.files import write_report
    from trigforge.simulation import Result, simulate
    from trigforge.synth.resources import Synthesis, synthesise

__all__ = [
    "CATALOGUE",
    "Design",
    "FailedError",
    "RefusedError",
    "Result",
    "Synthesis",
    "load",
    "simulate",
    "synthesise",
    "write_export",
    "write_report",
]

# Each name is imported on first use, so that `trigforge --help` does not wait for numpy and Amaranth.
_HOMES = {
    "CATALOGUE": "catalogue",
    "Design": "designs",
    "load": "designs",
    "write_export": "export.writing",
    "FailedError": "golden.errors",
    "RefusedError": "golden.errors",
    "write_report": "report.files",
    "Result": "simulation",
    "simulate": "simulation",
    "Synthesis": "synth.resources",
    "synthesise": "synth.resources",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'trigforge' has no attribute {name!r}")
    return getattr(import_module(f"trigforge.{_HOMES[name]}"), name)
