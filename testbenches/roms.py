"""Written out a word a line, a large ROM takes Yosys the square of its length, and half of Verilator's build."""

import json
import re
from pathlib import Path

_CONTENTS = re.compile(r"^  initial begin\n((?:    (\w+)\[\d+\] = \d+'h[0-9a-f]+;\n)+)  end\n", re.MULTILINE)
_WORD = re.compile(r"(\w+)\[(\d+)\] = \d+'h(\w+)")


def write_with_roms_apart(file: Path, verilog: str) -> None:
    """Each ROM's words go to a file beside `file`, which must stay where it is. Lines keep their numbers."""

    def moved(rom: re.Match[str]) -> str:
        words, table = _WORD.findall(rom[1]), file.with_suffix(f".{rom.start()}.mem")
        if any(name != rom[2] for name, _, _ in words):
            return rom[0]
        table.write_text("".join(f"@{int(at):x} {word}\n" for _, at, word in words))
        path = json.dumps(str(table.absolute()), ensure_ascii=False)
        return f"  initial $readmemh({path}, {rom[2]});" + "\n" * rom[0].count("\n")

    file.write_text(_CONTENTS.sub(moved, verilog), encoding="utf-8")
