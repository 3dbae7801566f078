"""Turns machine-learning trigger kernels into Verilog, and proves it equal to a fixed-point model, cycle by cycle."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trigforge import strategies
    from trigforge.catalogue import CATALOGUE, Entry
    from trigforge.chain import Chain, ChainSettings
    from trigforge.designs import Design, load
    from trigforge.export.writing import write_export
    from trigforge.fuzz.campaign import Fuzzed, run_fuzzer
    from trigforge.fuzz.trials import Item, Trial
    from trigforge.golden.errors import FailedError, RefusedError
    from trigforge.hdl_gen.resources import Resources
    from trigforge.kernel import Bench, Declared, Hosting, Kernel, Review
    from trigforge.mutation.campaign import Mutation, mutate
    from trigforge.own_tests import check_dut, run_cocotb
    from trigforge.report.files import write_report
    from trigforge.result import Result
    from trigforge.settings import Settings
    from trigforge.simulation import simulate, simulate_each
    from trigforge.sweeps import sweep
    from trigforge.synth.resources import Synthesis, synthesise
    from trigforge.testbenches.run import Run
    from trigforge.testbenches.script import Exactly, Script, Step

# Each name is imported on first use, so that `trigforge --help` does not wait for numpy and Amaranth.
_HOMES = {
    "catalogue": ("CATALOGUE", "Entry"),
    "chain": ("Chain", "ChainSettings"),
    "designs": ("Design", "load"),
    "export.writing": ("write_export",),
    "fuzz.campaign": ("Fuzzed", "run_fuzzer"),
    "fuzz.trials": ("Item", "Trial"),
    "golden.errors": ("FailedError", "RefusedError"),
    "hdl_gen.resources": ("Resources",),
    "kernel": ("Bench", "Declared", "Hosting", "Kernel", "Review"),
    "mutation.campaign": ("Mutation", "mutate"),
    "own_tests": ("check_dut", "run_cocotb"),
    "report.files": ("write_report",),
    "result": ("Result",),
    "settings": ("Settings",),
    "simulation": ("simulate", "simulate_each"),
    "sweeps": ("sweep",),
    "synth.resources": ("Synthesis", "synthesise"),
    "testbenches.run": ("Run",),
    "testbenches.script": ("Exactly", "Script", "Step"),
}
__all__ = ["strategies", *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> object:
    if name == "strategies":
        return import_module("trigforge.strategies")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"trigforge.{home}"), name)
    raise AttributeError(f"module 'trigforge' has no attribute {name!r}")
