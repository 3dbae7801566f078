"""Compiles Verilog into one shared library that serves both engines.

Verilator's runtime and the stream loop are compiled once for all designs, with a precompiled header, so a design
costs only its own code.
"""

import logging
import os
import re
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.ports import CLOCK, RESET, Channel
from trigforge.hdl_gen.top import Rtl
from trigforge.testbenches.cache import cached
from trigforge.testbenches.programs import in_threads, run
from trigforge.testbenches.roms import write_with_roms_apart
from trigforge.testbenches.tools import VERILATOR, find, version

log = logging.getLogger("trigforge")
HERE = Path(__file__).parent

VERILATE = (
    *("--cc", "--vpi", "--prefix", "Vtop", "--Mdir", "cpp", "--timescale", "1ns/1ps"),
    *("--x-initial", "unique", "--x-assign", "unique", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
)
#: What Verilator and the compiler are told for a design of up to SMALL_BYTES of Verilog, where optimising costs
#: seconds, and for a larger one, where short functions and few passes keep their time linear in its size.
SMALL_BYTES = 1_000_000
#: Verilator's own optimiser is slow on a graph of more adders than this, and gains nothing there.
SMALL_ADDERS = 2000
SMALL = ("--output-split-cfuncs", "2500"), "-O2"
LARGE = ("--output-split-cfuncs", "300", "-fno-dfg"), "-O1"
COMPILE = (
    *("-std=c++17", "-fPIC", "-pthread", "-w", "-DVM_VPI=1", "-DVL_USER_FATAL"),
    # Lets calls within a shared library be direct, and be inlined.
    *("-fno-semantic-interposition", "-fvisibility-inlines-hidden", "-finline-functions"),
    # cocotb passes values as text, which Verilator cuts at 2,048 bits unless told otherwise.
    "-DVL_VALUE_STRING_MAX_WORDS=4096",
)
#: Code that runs once is over half of a large design, and is not worth optimising.
RUN_ONCE = "-O0"
LEVELS = (RUN_ONCE, LARGE[1], SMALL[1])
RUNTIME = {
    "verilated": "-O2",
    "verilated_vpi": "-O1",
    "verilated_vcd_c": "-O1",
    "verilated_threads": "-O0",
    "verilated_dpi": "-O0",
}
#: Verilator extends the signs of a product's operands a second time, which cannot change the bits that it keeps.
PRELUDE = "".join(f'#include "{name}.h"\n' for name in (*RUNTIME, "verilated_syms")) + "".join(
    f"#define VL_MULS_{kind}(bits, a, b) ({word}(a) * {word}(b))\n"
    for kind, word in (("III", "IData"), ("QQQ", "QData"))
)
#: Generated C++ is compiled in pieces of about this many bytes, several at a time.
PIECE_BYTES = 1_500_000


@dataclass(frozen=True)
class Toolchain:
    verilator: Path
    version: str
    include: Path
    compiler: Path
    compiler_version: str
    #: The libraries that Verilator's runtime needs on this platform.
    libraries: list[str]

    def compile(self, *arguments: str | Path, cwd: Path) -> None:
        run(self.compiler, *COMPILE, "-I", self.include, "-I", self.include / "vltstd", *arguments, cwd=cwd)

    def link(self, output: Path, *arguments: str | Path) -> Path:
        # conda's GCC is newer than the C++ library that Python may have loaded, so its own is linked in privately.
        private = ("-static-libstdc++", "-Wl,--exclude-libs,ALL") if "conda-linux" in self.compiler.name else ()
        # The runtime asks the program, if there is one, for the time, and Apple's linker wants to be told so.
        late = ("-Wl,-undefined,dynamic_lookup",) if sys.platform == "darwin" else ()
        self.compile("-o", output, *arguments, *self.libraries, *private, *late, cwd=output.parent)
        return output


@dataclass(frozen=True)
class Model:
    """A compiled design."""

    folder: Path
    runtime: Path
    top: str
    channels: tuple[Channel, ...]
    waves: bool

    @property
    def library(self) -> Path:
        return self.folder / "libmodel.so"


@cache
def toolchain() -> Toolchain:
    """Verilator, with the compiler that was installed beside it or else the machine's own."""
    verilator = find(VERILATOR)
    include = Path(run(verilator, "--getenv", "VERILATOR_ROOT").strip()) / "include"
    configured = dict(re.findall(r"^(\w+) *\??= *(.*)", (include / "verilated.mk").read_text(), re.MULTILINE))
    compiler = shutil.which(configured["CXX"], path=verilator.resolve().parent) or shutil.which("c++")
    if compiler is None:
        raise RefusedError(f"{verilator} needs a C++ compiler. Install g++ or clang, so that `c++` is on PATH.")
    libraries = configured["CFG_LDLIBS_THREADS"].split()
    return Toolchain(verilator, version(verilator), include, Path(compiler), run(compiler, "--version"), libraries)


def _compile_all(tools: Toolchain, folder: Path, jobs: list[tuple[str | Path, ...]]) -> None:
    in_threads(lambda arguments: tools.compile(*arguments, cwd=folder), jobs)


def runtime() -> Path:
    """The folder of what all designs share."""
    tools, loop = toolchain(), HERE / "stream_loop.cpp"

    def make(folder: Path) -> None:
        log.warning("Compiling Verilator's runtime (once)")
        jobs: list[tuple[str | Path, ...]] = [(RUNTIME[name], "-c", tools.include / f"{name}.cpp") for name in RUNTIME]
        jobs.append(("-O2", "-c", loop))
        # A header serves only the level that it was compiled at: GCC 12 crashes on any other.
        for level in LEVELS:
            (folder / f"prelude{level}.h").write_text(PRELUDE)
            jobs.append((level, "-x", "c++-header", f"prelude{level}.h", "-o", f"prelude{level}.h.gch"))
        _compile_all(tools, folder, jobs)
        tools.link(folder / "libruntime.so", "-shared", *sorted(folder.glob("*.o")))

    return cached("runtime", (tools, COMPILE, LEVELS, RUNTIME, PRELUDE, loop.read_text()), make)


def flags(runtime: Path, level: str, waves: bool) -> tuple[str | Path, ...]:
    """For compiling a design's code against the runtime's precompiled header, which VM_TRACE makes GCC pass over."""
    return level, "-include", runtime / f"prelude{level}.h", *["-DVM_TRACE=1"] * waves


def build(rtl: Rtl, *, waves: bool = False, coverage: bool = False) -> Model:
    """Compile `rtl`, or find it in the cache. One that writes waveforms or coverage is slower, and is built apart."""
    tools, shared = toolchain(), runtime()
    entry, public = (HERE / "model_entry.cpp").read_text(), _public(rtl)

    effort, level = SMALL if _is_small(rtl) and not coverage else LARGE
    if level == SMALL[1] and os.environ.get("TRIGFORGE_QUICK_BUILD"):
        level = RUN_ONCE
    counting = ("--coverage-line", "--coverage-toggle") * coverage

    def make(folder: Path) -> None:
        sources = [f"./{name}" for name in rtl.files if name.endswith((".v", ".sv"))]
        for name, text in rtl.files.items():
            if len(text) > SMALL_BYTES and not coverage:
                write_with_roms_apart(folder / name, text)
            else:
                (folder / name).write_text(text)
        (folder / "public.vlt").write_text(public)
        options = (*VERILATE, *effort, *counting, "--top-module", rtl.top, *["--trace"] * waves)
        run(tools.verilator, *options, "public.vlt", *sources, cwd=folder)
        (folder / "cpp" / "Vtop_entry.cpp").write_text(entry)
        files: dict[str, list[Path]] = {level: [], RUN_ONCE: []}
        for file in (folder / "cpp").glob("Vtop*.cpp"):
            files[RUN_ONCE if file.stem.endswith("__Slow") else level].append(file)
        pieces = {piece: own for own in files for piece in _pieces(files[own], own)}
        defined = ["-DVM_COVERAGE=1"] * coverage
        jobs = [(*flags(shared, own, waves), *defined, "-c", piece) for piece, own in pieces.items()]
        _compile_all(tools, folder / "cpp", jobs)
        objects = [piece.with_suffix(".o") for piece in pieces]
        tools.link(folder / "libmodel.so", "-shared", *objects, shared / "libruntime.so")
        for scrap in (*objects, *(folder / "cpp").glob("*.cpp")):
            scrap.unlink()

    return Model(
        cached("models", (rtl, shared, VERILATE, effort, level, public, entry, waves, counting), make),
        shared,
        rtl.top,
        rtl.channels,
        waves,
    )


def _is_small(rtl: Rtl) -> bool:
    texts = rtl.files.values()
    return sum(map(len, texts)) <= SMALL_BYTES and sum(text.count(" + ") for text in texts) <= SMALL_ADDERS


def _public(rtl: Rtl) -> str:
    """Makes visible only what the engines touch: anything more slows both the build and the run."""
    names = {CLOCK: "rw", RESET: "rw"}
    for channel in rtl.channels:
        for name in (channel.valid, *(wire.name for wire in channel.wires)):
            names[name] = "rw" if channel.role == "source" else "rd"
        if channel.ready:
            names[channel.ready] = "rw" if channel.role == "sink" else "rd"
    lines = (f'public_flat_{access} -module "{rtl.top}" -var "{name}"\n' for name, access in names.items())
    return "`verilator_config\n" + "".join(lines)


def _pieces(files: list[Path], level: str) -> list[Path]:
    """Joins Verilator's many small files of one level into a few, so that their headers are read only a few times."""
    files = sorted(files, key=lambda file: file.stat().st_size, reverse=True)
    count = min(len(files), 1 + sum(file.stat().st_size for file in files) // PIECE_BYTES)
    pieces = [files[0].parent / f"piece{level}-{index}.cpp" for index in range(count)]
    for index, piece in enumerate(pieces):
        piece.write_text("".join(f'#include "{file.name}"\n' for file in files[index::count]))
    return pieces
