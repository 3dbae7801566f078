"""Reads an HDF5 file in a process of its own, with limits on its time and memory.

The HDF5 library trusts the sizes in a file. One wrong byte can make it ask for gigabytes or loop for ever, and nothing
can be checked before it does.
"""

import io
import os
import resource
import signal
import subprocess
import sys
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from trigforge.golden.errors import RefusedError

#: Processor time. A file at the limit of its size takes about one second.
MAX_SECONDS = 4
MAX_MEMORY = 2 << 30
#: The attributes that are read.
_KEYS = ("model_config", "layer_names", "weight_names")


class Item(msgspec.Struct):
    """A group or a data set. An attribute that is neither text nor a list of texts is None."""

    attributes: dict[str, str | list[str] | None]
    #: Why it gives no array, to follow its name.
    objection: str = ""
    shape: tuple[int, ...] = ()
    dtype: str = "f4"
    data: bytes = b""


@lru_cache(maxsize=1)  # A model is opened to tell its kind, and then again to be read.
def read_hdf5(data: bytes, limit: int) -> dict[str, Item]:
    """Each item by its path, with "" for the root. No link is followed. `limit` is on the bytes of all the arrays."""
    command = [sys.executable, "-P", "-m", __name__, str(limit)]
    # Each of BLAS's threads would take its share of the address space.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run(command, input=data, capture_output=True, env=environment, check=False)
    if child.returncode == -signal.SIGPROF:
        raise ValueError(f"the HDF5 library had not finished with it at the limit of {MAX_SECONDS} s")
    if child.returncode < 0:
        raise ValueError(f"it crashes the HDF5 library with {signal.Signals(-child.returncode).name}")
    if child.returncode:
        raise RefusedError(f"Cannot run the reader of HDF5 files: {child.stderr.decode(errors='replace')[-500:]}")
    found: dict[str, Item] | str = msgspec.msgpack.Decoder(dict[str, Item] | str).decode(child.stdout)
    if isinstance(found, str):
        raise ValueError(found)
    return found


def _text(value: object) -> str | None:
    data = value.encode(errors="replace") if isinstance(value, str) else value
    return data.decode(errors="replace") if isinstance(data, bytes) else None


def _attribute(value: Any) -> str | list[str] | None:
    if np.ndim(value) != 1:
        return _text(value)
    texts = [text for text in map(_text, value) if text is not None]
    return texts if len(texts) == len(value) else None


def _items(data: bytes, limit: int) -> dict[str, Item]:
    import h5py

    signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
    file, items, room = h5py.File(io.BytesIO(data)), {}, limit

    def visit(name: str | bytes, found: Any) -> None:
        nonlocal room
        item = Item({key: _attribute(found.attrs[key]) for key in _KEYS if key in found.attrs})
        # On Windows, Keras joined some names with backslashes.
        items[str(_text(name)).replace("\\", "/")] = item
        # A virtual data set opens its sources even to tell its size, so that is asked for last.
        stored = isinstance(found, h5py.Dataset) and not (found.external or found.is_virtual)
        if not stored or found.dtype.kind not in ("f" if found.shape else "fi") or not found.size:
            item.objection = "must be an array of floats that is stored in that file"
        elif found.chunks:  # HDF5 would load a plug-in for a filter that it does not know.
            item.objection = "is compressed or in chunks. Give the file as Keras saved it"
        elif found.nbytes > room:
            item.objection = f"makes the arrays larger than the limit of {limit >> 20} MiB"
        else:
            room -= found.nbytes
            item.shape, item.dtype, item.data = found.shape, found.dtype.str, found[()].tobytes()

    visit("", file)
    file.visititems(visit)
    return items


def _main() -> None:
    if sys.platform == "linux":  # No other system enforces it.
        cap, hard = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (cap if 0 <= cap < MAX_MEMORY else MAX_MEMORY, hard))
    found: dict[str, Item] | str
    try:
        found = _items(sys.stdin.buffer.read(), int(sys.argv[1]))
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError, MemoryError) as error:
        found = f"the HDF5 library says: {error}"  # h5py maps the library's errors onto all of these.
    sys.stdout.buffer.write(msgspec.msgpack.encode(found))


if __name__ == "__main__":
    _main()
