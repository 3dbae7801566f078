"""Runs other programs, several at a time, so that Ctrl-C ends them all at once."""

import ctypes
import subprocess
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from loky import cpu_count

from trigforge.golden.errors import RefusedError

_running: set[subprocess.Popen[str]] = set()
_busy: set[int] = set()


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """What a program prints. If it fails, the end of that is the error."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=cwd, stdout=pipe, stderr=pipe, text=True, errors="replace") as program:
        _running.add(program)
        try:
            printed, complained = program.communicate()
        finally:
            _running.discard(program)
            program.terminate()
    if program.returncode:
        said = "\n".join((printed + complained).strip().splitlines()[-20:])
        raise RefusedError(f"{Path(command[0]).name} failed with status {program.returncode}:\n{said}")
    return printed


def in_threads[Outcome](
    work: Callable[[Any], Outcome], items: Iterable[Any], count: int | None = None
) -> list[Outcome]:
    """`work` on each item, by default on as many at a time as there are cores. After an error, no more are begun."""
    failed = threading.Event()

    def one(item: object) -> Any:
        try:
            _busy.add(threading.get_ident())
            return None if failed.is_set() else work(item)
        except BaseException:
            failed.set()
            raise
        finally:
            _busy.discard(threading.get_ident())

    with ThreadPoolExecutor(count or cpu_count()) as pool:
        try:
            futures = [pool.submit(one, item) for item in items]
            for future in as_completed(futures):
                future.result()
        except KeyboardInterrupt:
            failed.set()
            if threading.current_thread() is threading.main_thread():
                _interrupt()
            raise
    return [future.result() for future in futures]


def _interrupt() -> None:
    """Python tells only the main thread of Ctrl-C, and another may be a minute from the end of writing Verilog."""
    for thread in list(_busy):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(KeyboardInterrupt))
    for program in list(_running):
        program.terminate()
