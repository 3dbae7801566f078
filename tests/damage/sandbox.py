"""Loads a design in a child process with caps on memory and processor time, and judges what came of it."""

import faulthandler
import multiprocessing
import re
import resource
import signal
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import trigforge
from trigforge.fuzz.trials import Staged
from trigforge.tracking.hits import read_event

MEMORY = 3 << 30
#: Processor time, which a busy machine does not stretch. The wait only catches a reader that blocks.
SECONDS, WAIT = 5, 120
#: A message may quote long names, but not a whole file.
LONGEST_MESSAGE = 20_000
#: When our own code raises one of these, it has stumbled over the file and cannot say what is wrong with it.
STUMBLES = (AssertionError, AttributeError, LookupError, OverflowError, StopIteration, TypeError, ZeroDivisionError)
_EXHAUSTED = re.compile(r"bad_alloc|(Failed|Unable) to allocate|Cannot allocate", re.IGNORECASE)
_OURS = re.compile(r"(?<!tests)/(trigforge|golden|hdl_gen|testbenches)/(?!.*site-packages)")
_PRELOADED = ("designs", "nn.imported", "nn.trained", "lar.designs", "tracking.radius", "tracking.components")


@dataclass(frozen=True)
class Outcome:
    #: "loaded", "refused", or the kind of fault, which is the same for files that go wrong at the same place.
    kind: str
    detail: str = ""

    @property
    def is_allowed(self):
        return self.kind in ("loaded", "refused")


def use(folder, source, inputs=None, settings=None):
    """All that `trigforge sim` does before it builds. A `source` of None stands for the reader of hits."""
    if source is None:
        assert np.isfinite(read_event(folder / inputs).x).all()
        return
    design = trigforge.load(
        source if source in trigforge.CATALOGUE else folder / source, inputs and folder / inputs, **settings or {}
    )
    if design.trial:
        Staged(design.kernel, design.trial)
        return
    arrays = design.inputs or design.kernel.workload(0)
    design.kernel.bench(arrays)
    for name, values in design.predict(arrays).items():
        assert np.isfinite(values).all(), f"{name} is not finite"


def _place(error):
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _OURS.search(frame.filename)]
    return f"{type(error).__name__} in " + "".join(f"{Path(at.filename).name}:{at.lineno}" for at in frames[-1:])


def judge(action, *arguments):
    try:
        with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as heard:
            action(*arguments)
    except trigforge.RefusedError as refusal:
        cause, text = refusal, traceback.format_exc()
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, MemoryError) or _EXHAUSTED.search(str(refusal)):
            return Outcome(f"only the memory cap stopped it: {_place(cause)}", text)
        if isinstance(cause, STUMBLES) and _OURS.search(traceback.extract_tb(cause.__traceback__)[-1].filename):
            return Outcome(f"the refusal names no cause: {_place(cause)}", text)
        if len(str(refusal)) > LONGEST_MESSAGE:
            return Outcome(f"the refusal is too long to read: {_place(refusal)}", str(refusal)[:LONGEST_MESSAGE])
        return Outcome("refused", str(refusal))
    except Exception as error:
        return Outcome(_place(error), traceback.format_exc())
    # A design that came through an overflow or a NaN is not to be trusted.
    for warning in (each for each in heard if each.category is RuntimeWarning):
        return Outcome(f"RuntimeWarning in {Path(warning.filename).name}:{warning.lineno}", str(warning.message))
    return Outcome("loaded")


def _serve(pipe, log):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with log.open("w") as file:
        faulthandler.enable(file, all_threads=False)
        # The signal's default action then ends the process, even in the middle of a C library's loop.
        faulthandler.register(signal.SIGPROF, file, all_threads=False, chain=True)
        while True:
            job = pipe.recv()
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            pipe.send(judge(*job))


class Sandbox:
    """One child serves many files. When it dies, the next is forked with everything imported already."""

    def __init__(self, log):
        self.log, self.child = log, None
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload([__name__, *(f"trigforge.{name}" for name in _PRELOADED)])

    def run(self, action, *arguments):
        if self.child is None:
            self.pipe, theirs = self.context.Pipe()
            self.child = self.context.Process(target=_serve, args=(theirs, self.log), daemon=True)
            self.child.start()
            theirs.close()
        self.pipe.send((action, *arguments))
        try:
            if self.pipe.poll(WAIT):
                return self.pipe.recv()
        except EOFError, ConnectionError:
            self.child.join()
        status, stack = self.close(), self.log.read_text()
        what = {-signal.SIGPROF: "too slow", -signal.SIGKILL: "blocked"}.get(status, f"died with status {status}")
        places = re.findall(r'/trigforge/(?:\w+/)*(\w+\.py)", line \d+ in (\w+)', stack)
        return Outcome(f"{what} in {':'.join(places[0]) if places else 'no reader'}", stack)

    def close(self):
        child, self.child = self.child, None
        if child is None:
            return None
        child.kill()
        child.join()
        self.pipe.close()
        return child.exitcode
