"""Finds Verilator, Yosys and Icarus on PATH, or installs them from conda-forge into the user's cache."""

import logging
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trigforge.golden.errors import RefusedError
from trigforge.testbenches.cache import cache_root, cached

log = logging.getLogger("trigforge")


@dataclass(frozen=True)
class Tool:
    """A conda-forge package, its program, the oldest version that works and the version that is installed."""

    package: str
    program: str
    oldest: str
    pinned: str


# `verilator` itself is a Perl script around this program, and a laptop need not have Perl.
VERILATOR = Tool("verilator", "verilator_bin", oldest="5.036", pinned="5.052")
YOSYS = Tool("yosys", "yosys", oldest="0.69", pinned="0.69")
ICARUS = Tool("iverilog", "iverilog", oldest="12.0", pinned="13_0")


@cache
def find(tool: Tool) -> Path:
    """The tool's program: the one on PATH if it is new enough, or else the pinned one."""
    for name in (tool.package, tool.program):
        if (found := shutil.which(name)) and _number(version(Path(found))) >= _number(tool.oldest):
            return Path(found)
    return cached("tools", (tool.package, tool.pinned), lambda prefix: _install(tool, prefix)) / "bin" / tool.program


@cache
def version(program: Path) -> str:
    """The line in which a program states its version, or nothing if it does not run."""
    return subprocess.run([program, "-V"], capture_output=True, text=True).stdout.partition("\n")[0]


def _number(text: str) -> tuple[int, ...]:
    match = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()


def _install(tool: Tool, prefix: Path) -> None:
    advice = f"Install {tool.package} {tool.oldest} or later and put it on PATH"
    if os.environ.get("TRIGFORGE_NO_DOWNLOAD"):
        raise RefusedError(f"No usable {tool.package} was found, and TRIGFORGE_NO_DOWNLOAD is set. {advice}.")
    import asyncio

    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{tool.package} =={tool.pinned}"],
            gateway=rattler.Gateway(cache_dir=cache_root() / "downloads"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache_root() / "downloads", show_progress=False)

    log.warning("Installing %s %s from conda-forge into %s (once)", tool.package, tool.pinned, cache_root())
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no narrower base class
        raise RefusedError(f"Could not install {tool.package} from conda-forge ({error}). {advice}.") from error
