"""What the tests of exports share."""

import json
import os
import subprocess
from functools import cache

import trigforge
from trigforge.testbenches.programs import run
from trigforge.testbenches.tools import ICARUS, find

#: At full size these would take Icarus hours.
SMALL = {name: trigforge.CATALOGUE[name].small for name in ("muon-cnn", "muon-lstm")}
#: At full size these take minutes, which they get with TRIGFORGE_TEST_FULL_SIZE. The graph builder's two halves are
#: designs of their own, the LSTMs serve two channels, and the regions share their stages with `tracking`.
SMALLER = {
    "graph-builder": trigforge.CATALOGUE["graph-builder"].small,
    "lar-lstm": {"clock_mhz": 200},
    "lar-lstm-window": {"clock_mhz": 80, "crossings": 12},
    "regions": {"capacity": 163_840, "edge_capacity": 655_360},
}


@cache
def sized(name):
    return trigforge.load(name, **{} if os.environ.get("TRIGFORGE_TEST_FULL_SIZE") else SMALLER.get(name, {}))


def simulable(name):
    return trigforge.load(name, **SMALL[name]) if name in SMALL else sized(name)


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
