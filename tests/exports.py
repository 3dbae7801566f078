"""What the tests of exports share."""

import json
import subprocess
from functools import cache

import pytest

import trigforge
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import ICARUS, find

#: At full size, these would take Icarus hours.
HUGE = {"muon-cnn", "muon-lstm"}
#: And these take from half a minute to ten minutes each.
LARGE = {*HUGE, "embedding", "embedding-unrolled", "graph-builder", "interaction", "tracking", "regions"}
LARGE |= {"path-finder", "ambiguity", "hit-search", "lar-lstm", "lar-lstm-window"}
DEFAULT = {name for name, entry in trigforge.CATALOGUE.items() if entry.default}


def slow_but(quick, names=trigforge.CATALOGUE):
    """`names` as a test's parameters."""
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@cache
def simulable(name):
    return trigforge.load(name, **trigforge.CATALOGUE[name].small if name in HUGE else {})


def circuits(design):
    """A chain's stages, or else the design itself."""
    return list(design.stages.values()) or [design]


def folders(manifest):
    """Those of an export that hold a circuit."""
    return [manifest.parent / stage for stage in json.loads(manifest.read_text()).get("stages", ["."])]


def listed(folder, key):
    """The files that an export's manifest lists under `key`."""
    return [folder / path for path in json.loads((folder / "manifest.json").read_text())[key]]


def icarus(cwd, *arguments):
    """The exit status and the output of a simulation that is compiled and run in `cwd`."""
    run(find(ICARUS), "-g2005", "-o", "bench.vvp", *arguments, cwd=cwd)
    done = subprocess.run([find(ICARUS).with_name("vvp"), "-n", "bench.vvp"], cwd=cwd, capture_output=True, text=True)
    return done.returncode, done.stdout
