"""Turns a circuit into Verilog files."""

import gc
import os
import re
from importlib import resources

from amaranth import Elaboratable, Signal
from amaranth.back import verilog
from amaranth.hdl import Fragment

from trigforge.hdl_gen.ports import PREFIX
from trigforge.hdl_gen.tidy import tidy

# The Yosys that writes the Verilog is the pinned one, so that every machine writes the same text.
os.environ.setdefault("AMARANTH_USE_YOSYS", "builtin")


def verilog_files(circuit: Elaboratable, name: str, ports: list[Signal]) -> dict[str, str]:
    """The module `name` and those below it, with the hand-written ones that they use. Elaboration may add `ports`."""
    # Amaranth makes millions of objects that all stay alive, and searching them for garbage is half of its time.
    gc.disable()
    try:
        fragment = Fragment.get(circuit, None)
        text = tidy(verilog.convert(fragment, name=name, ports=ports, emit_src=False, strip_internal_attrs=True))
    finally:
        gc.enable()
    return {f"{name}.v": text} | hand_written(text)


def hand_written(text: str) -> dict[str, str]:
    """The files of rtl/ whose modules `text` makes instances of."""
    names = sorted({f"{module}.v" for module in re.findall(rf"^ +({PREFIX}\w+) #\(", text, re.MULTILINE)})
    return {name: resources.files("trigforge.rtl").joinpath(name).read_text() for name in names}
