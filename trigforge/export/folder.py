"""Puts an export into a folder, and never over a file that is not its own."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from trigforge.designs import Design
from trigforge.export.bundle import Files, prefixed
from trigforge.golden.errors import RefusedError
from trigforge.report.files import json_bytes, write_bytes

MANIFEST = "manifest.json"


class _Owned(msgspec.Struct):
    """What an earlier export's manifest says is its own."""

    generator: str
    name: str
    files: dict[str, str]
    settings: dict[str, Any] = {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _earlier(out: Path, name: str) -> dict[str, str]:
    try:
        owned = msgspec.json.decode((out / MANIFEST).read_bytes(), type=_Owned)
    except FileNotFoundError:
        return {}
    except msgspec.MsgspecError as error:
        raise RefusedError(f"{out / MANIFEST} is not an export's, so it stays. Choose another --out.") from error
    if (owned.generator, owned.name) != ("trigforge", name):
        raise RefusedError(f"{out} holds the export of {owned.name}, not of {name}. Choose another --out.")
    return {
        path: digest for path, digest in owned.files.items() if (out / path).resolve().is_relative_to(out.resolve())
    }


def other_origin(folder: Path, design: Design) -> str | None:
    """What to tell a user who checks the export in `folder` against a design that it was not made from."""
    try:
        owned = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Owned)
    except OSError, msgspec.MsgspecError:
        return None
    ours = {_digest(prefixed(owned.name, text).encode()) for text in design.verilog.values()}
    if ours <= set(owned.files.values()):
        return None
    settings = msgspec.json.decode(json_bytes(design.settings))
    others = [f"{key}={value}" for key, value in owned.settings.items() if settings.get(key, value) != value]
    difference = f", which had {', '.join(others)}" if others else ""
    return (
        f"{folder} is the export of another circuit than this one{difference}. "
        "Unless another version of trigforge made it, give the same design, --input and --set as to the export."
    )


def prepare(out: Path, files: Files, manifest: dict[str, Any]) -> Callable[[], None]:
    """Refuses, or gives what writes them. That replaces or removes only what the manifest in `out` lists, unedited."""
    contents = {path: text.encode() for path, text in files.items()}
    digests = {path: _digest(content) for path, content in sorted(contents.items())}
    earlier = _earlier(out, manifest["name"])
    found = {path: _digest((out / path).read_bytes()) for path in {*earlier, *contents} if (out / path).is_file()}
    in_the_way = [
        path
        for path in digests
        if ((out / path).exists() or (out / path).is_symlink())
        and found.get(path, "") not in (digests[path], earlier.get(path))
    ]
    folders = {str(folder) for path in digests for folder in Path(path).parents}
    in_the_way += sorted(folder for folder in folders if (out / folder).is_file())
    if in_the_way:
        raise RefusedError(
            f"In {out}, the export would overwrite {', '.join(in_the_way)}, which it did not write or which has been "
            "edited since. Nothing was written. Move that away, or choose another --out."
        )

    def write() -> None:
        for path, content in contents.items():
            write_bytes(out / path, content)
        for path in earlier.keys() - contents.keys():
            if found.get(path) == earlier[path]:
                (out / path).unlink()
        write_bytes(out / MANIFEST, json_bytes({"generator": "trigforge", **manifest, "files": digests}))

    return write
