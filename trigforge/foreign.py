"""Reads Verilog from anywhere that has a design's ports: an export, or a hand-written or HLS kernel."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from trigforge.designs import Design
from trigforge.golden.errors import RefusedError
from trigforge.hdl_gen.ports import CLOCK, RESET, Channel
from trigforge.hdl_gen.top import Rtl

MAX_BYTES = 1 << 29
_SOURCES, _HEADERS = (".v", ".sv"), (".vh", ".svh", ".h")
#: What HLS tools call the clock and the reset.
_ALIASES = {CLOCK: "ap_clk", RESET: "ap_rst_n"}
#: Inputs that HLS tools add, which are held high: every byte is in use, and the kernel is always started.
_HELD_HIGH = re.compile(r"s_axis_\w+_t(keep|strb)|ap_start|ap_continue", re.IGNORECASE)
_ADAPTER = "trigforge_adapter"

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MODULE = re.compile(r"\bmodule\s+(\w+)((?:\s+import[^;]*;)*[^;]*);(.*?)\bendmodule\b", re.DOTALL)


def read_rtl(folder: Path, design: Design) -> Rtl:
    """The Verilog in and below `folder`, with the ports of `design` and whichever of its probes it has kept."""
    channels, exported = design.rtl.channels, (folder / "manifest.json").is_file()
    files = _files(folder / "rtl" if exported else folder)
    if exported:
        from trigforge.export.folder import other_origin

        if warning := other_origin(folder, design):
            logging.getLogger("trigforge").warning(warning)
    ports = {CLOCK: 1, RESET: 1}
    for channel in channels:
        if channel.role != "probe":
            ports |= channel.signals
    top, spelling, body = _top(folder, files, list(ports))
    words = set(re.findall(r"\w+", body))
    if all(spelling.get(port.lower()) == port for port in ports):
        return Rtl(files, tuple(each for each in channels if each.role != "probe" or each.valid in words), top)
    outer = tuple(channel for channel in channels if channel.role != "probe")
    return Rtl({**files, f"{_ADAPTER}.v": _adapter(top, spelling, outer)}, outer, _ADAPTER)


def _files(folder: Path) -> dict[str, str]:
    everything = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    paths = [path for path in everything if path.suffix.lower() in (*_SOURCES, *_HEADERS)]
    if not any(path.suffix.lower() in _SOURCES for path in paths):
        raise RefusedError(f"{folder} holds no Verilog file (.v or .sv).")
    if (size := sum(path.stat().st_size for path in paths)) > MAX_BYTES:
        raise RefusedError(f"{folder} holds {size:,} bytes of Verilog, and the limit is {MAX_BYTES:,}.")
    data = {path.name: path for path in everything if path not in paths}

    def located(literal: re.Match[str]) -> str:
        """A simulator looks for a memory file in its own working folder, so it is given the whole path."""
        name = Path(literal[1]).name
        if name in data:
            return json.dumps(str(data[name].absolute()), ensure_ascii=False)
        return f'"{name}"' if Path(name).suffix in _HEADERS else literal[0]

    files: dict[str, str] = {}
    # Packages must be read before those who import them.
    for path in sorted(paths, key=lambda path: not re.search(r"(^|_)(pkg|package)(_|$)", path.stem)):
        text = re.sub(r'"([^"\n]+\.\w+)"', located, path.read_text(encoding="utf-8-sig", errors="replace"))
        if files.setdefault(path.stem + path.suffix.lower(), text) != text:
            raise RefusedError(f"{folder} holds different files named {path.name}. Name a folder with only one.")
        for wanted in re.findall(r'\$readmem[hb]\s*\(\s*"([^"]+)"', _COMMENT.sub("", text)):
            if Path(wanted).name not in data:
                raise RefusedError(f"{path} reads the memory file {wanted}, which is not in {folder}.")
    return files


def _top(folder: Path, files: Mapping[str, str], ports: list[str]) -> tuple[str, dict[str, str], str]:
    """The outermost module with all of `ports`, the words of its header by our names for them, and its body."""
    modules = {}
    for name, header, body in _MODULE.findall(_COMMENT.sub("", "\n".join(files.values()))):
        spelling = {word.lower(): word for word in re.findall(r"\w+", header)}
        spelling = {ours: spelling[alias] for ours, alias in _ALIASES.items() if alias in spelling} | spelling
        modules[name] = spelling, body
    missing = {name: [port for port in ports if port not in spelling] for name, (spelling, _) in modules.items()}
    fitting = [name for name in modules if not missing[name]]
    if not modules:
        raise RefusedError(f"No whole module is in {folder}.")
    if not fitting:
        nearest = min(missing, key=lambda name: len(missing[name]))
        lacked = ", ".join(missing[nearest])
        raise RefusedError(f"No module in {folder} has this design's ports. The nearest, {nearest}, lacks {lacked}.")
    outermost = [name for name in fitting if not any(re.search(rf"\b{name}\b", modules[other][1]) for other in fitting)]
    if len(outermost) != 1:
        raise RefusedError(f"Each of {', '.join(fitting)} in {folder} could be the top module. Keep only one.")
    return outermost[0], *modules[outermost[0]]


def _adapter(top: str, spelling: Mapping[str, str], channels: tuple[Channel, ...]) -> str:
    """A module with our spelling of the ports, around one with its own."""
    declared = {CLOCK: "input", RESET: "input"}
    for channel in channels:
        for name, width in channel.signals.items():
            declared[name] = f"{'input' if channel.is_input(name) else 'output'} [{width - 1}:0]"
    joined = [f".{spelling[name]}({name})" for name in declared]
    joined += [f".{word}('1)" for word in spelling.values() if _HELD_HIGH.fullmatch(word)]
    header = ", ".join(f"{kind} {name}" for name, kind in declared.items())
    return f"module {_ADAPTER}({header});\n  {top} kernel({', '.join(joined)});\nendmodule\n"
