"""Folders in the user's cache, named by what they were made from."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import platformdirs
from filelock import FileLock


def cache_root() -> Path:
    return Path(os.environ.get("TRIGFORGE_CACHE") or platformdirs.user_cache_dir("trigforge")).absolute()


@contextmanager
def scratch_cache() -> Iterator[None]:
    """For the while, this process and its children keep only tools and the runtime."""
    with tempfile.TemporaryDirectory(prefix="trigforge-") as scratch:
        for kept in ("downloads", "runtime", "tools"):
            (cache_root() / kept).mkdir(parents=True, exist_ok=True)
            (Path(scratch) / kept).symlink_to(cache_root() / kept)
        before, os.environ["TRIGFORGE_CACHE"] = cache_root(), scratch
        try:
            yield
        finally:
            os.environ["TRIGFORGE_CACHE"] = str(before)


def fingerprint(recipe: object) -> str:
    """A hash of nested dataclasses, containers, paths and arrays."""

    def plain(value: object) -> object:
        if isinstance(value, np.ndarray):
            return str(value.dtype), value.shape, value.tolist() if value.dtype == object else value.tobytes()
        if isinstance(value, Path):
            return str(value)
        raise TypeError(f"A {type(value).__name__} cannot be part of a cache key")

    return hashlib.sha256(msgspec.json.encode(recipe, enc_hook=plain)).hexdigest()[:24]


def cached(kind: str, recipe: object, make: Callable[[Path], object]) -> Path:
    """The folder that `make` fills for `recipe`, made only if no earlier run has finished making it.

    Each attempt has a folder of its own, and a link to it appears only when it is complete. So neither a run that
    was killed nor a compiler that outlived it can touch what a later run uses.
    """
    entry = cache_root() / kind / fingerprint(recipe)
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not entry.exists():
                for abandoned in entry.parent.glob(f"{entry.name}-*"):
                    shutil.rmtree(abandoned, ignore_errors=True)
                attempt = Path(tempfile.mkdtemp(prefix=f"{entry.name}-", dir=entry.parent))
                make(attempt)
                entry.unlink(missing_ok=True)
                entry.symlink_to(attempt.name)
    return entry.resolve()
