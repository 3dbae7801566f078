"""What the tests of exports share."""

import json
import os
import subprocess
from functools import cache

import pytest

import trigforge
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import ICARUS, find

EVERYTHING = bool(os.environ.get("TRIGFORGE_TEST_ALL"))
#: At full size, these would take Icarus hours.
HUGE = {"muon-cnn", "muon-lstm"}
#: And these take the catalogue's tests from half a minute to ten minutes each.
LARGE = {*HUGE, "embedding", "embedding-unrolled", "graph-builder", "interaction", "tracking", "regions"}
LARGE |= {"path-finder", "ambiguity", "hit-search", "lar-lstm", "lar-lstm-window"}


@cache
def sized(name, *, simulated=False):
    """At its default settings, or if those are too large for this run, at its small ones."""
    if name not in (LARGE if not EVERYTHING else HUGE if simulated else ()):
        return trigforge.load(name)
    if (small := trigforge.CATALOGUE[name].small) is None:
        pytest.skip("it has no small settings, and TRIGFORGE_TEST_ALL is not set")
    return trigforge.load(name, **small)


def simulable(name):
    return sized(name, simulated=True)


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
