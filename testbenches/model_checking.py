"""Runs the ABC that comes with Yosys, whose answers hold for runs of any length."""

import re
import subprocess
from pathlib import Path
from signal import SIGKILL, SIGXCPU

from trigforge.testbenches.tools import YOSYS, find

#: From word-level cells to AND gates, inverters and plain flip-flops. Each X becomes a free input on the way.
TO_GATES = "memory_map; techmap; setundef -undriven -anyseq; opt_expr; opt_clean; dffunmap; aigmap; opt_clean"


def abc(script: str, folder: Path, seconds: int) -> str | None:
    """What ABC says for `script`, or None if it takes over `seconds` of processor time. Its own limits are partial."""
    limited = ["sh", "-c", f'ulimit -c 0; ulimit -t {seconds}; exec "$@"', "sh"]
    program = find(YOSYS).resolve().with_name("yosys-abc")
    done = subprocess.run([*limited, program, "-s", "-q", script], cwd=folder, capture_output=True, text=True)
    return None if -done.returncode in (SIGKILL, SIGXCPU) else done.stdout + done.stderr


def asserted(said: str) -> set[int]:
    """The outputs for which ABC has found a run that makes them high."""
    return set(map(int, re.findall(r"Output +(\d+) (?:of miter \S+ )?was (?:trivially )?asserted", said)))


def reachable(aiger: Path, seconds: int) -> dict[str, bool | None]:
    """Whether each output of a circuit can ever be high, by property-directed reachability, or None if time ran out."""
    said = abc(f"read_aiger {aiger.name}; pdr -a", aiger.parent, seconds) or ""
    high = asserted(said)
    others = False if f"Disproved = {len(high)}. Undecided = 0." in said else None
    outputs = re.findall(r"^o(\d+) (\S+)$", aiger.read_text(errors="replace"), re.MULTILINE)
    return {name: int(index) in high or others for index, name in outputs}
