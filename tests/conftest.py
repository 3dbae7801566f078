import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from trigforge.cli import output

# Most tests compile a small circuit and run it for a few thousand cycles.
os.environ.setdefault("TRIGFORGE_QUICK_BUILD", "1")

# A shell's background jobs ignore Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# What a command prints must not depend on how busy the machine is.
output.LOG_SECONDS = 1e6

# Most examples compile a circuit, so tests ask for few, the same ones on every run, and no shrinking.
settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("TRIGFORGE_TEST_ALL"):
        pytest.skip("it is slow, and TRIGFORGE_TEST_ALL is not set")


@pytest.fixture
def optimised(monkeypatch):
    """Builds as users get them, for long runs."""
    monkeypatch.delenv("TRIGFORGE_QUICK_BUILD")


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def outside_data():
    """The folder of other people's models and events."""
    if not os.environ.get("TRIGFORGE_TEST_DATA"):
        pytest.skip("TRIGFORGE_TEST_DATA is not set")
    return Path(os.environ["TRIGFORGE_TEST_DATA"])
