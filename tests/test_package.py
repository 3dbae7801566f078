import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FOLDERS = ("trigforge", "golden", "hdl_gen", "rtl", "testbenches")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A clean copy of the sources, and the wheel made from it."""
    copy = tmp_path_factory.mktemp("sources")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__", "generated", ".*"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=copy, check=True, capture_output=True
    )
    return copy, zipfile.ZipFile(next(copy.glob("dist/*.whl")))


def test_the_wheel_holds_every_module_and_data_file(built):
    copy, wheel = built
    sources = (path.relative_to(copy) for folder in FOLDERS for path in (copy / folder).rglob("*") if path.is_file())
    wanted = {str(path) if path.parts[0] == "trigforge" else f"trigforge/{path}" for path in sources}
    assert {name for name in wheel.namelist() if ".dist-info" not in name} == wanted


def test_the_wheel_works_beside_a_users_own_golden_module(built, tmp_path):
    built[1].extractall(tmp_path / "site")
    for name in FOLDERS[1:]:
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('the user\\'s own')")
    code = "import trigforge.golden as g, trigforge; print(trigforge.simulate('mvau').passed, g.__file__)"
    # -S leaves out the hook of the editable install, so only the wheel can be found.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])}
    done = subprocess.run(
        [sys.executable, "-S", "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == f"True {tmp_path / 'site/trigforge/golden/__init__.py'}", done.stderr


def test_the_pins_are_only_names_and_versions():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert lines and all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
