"""Reads a bundle's files all at once, and checks each against the checksum made with it."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from icuflow.errors import UserError

FORMAT = 2
_CHECKSUMS = "checksums.json"
_DOCUMENTS_OF_FORMAT_1 = ("bundle", "definitions", "scaling", "imputer", "manifest")

Files = dict[str, bytes]
"""By path within the bundle."""


def write_files(folder: Path, files: Files) -> None:
    checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    for name, content in (files | {_CHECKSUMS: json.dumps(checksums, indent=1).encode()}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def read_files(folder: Path) -> Files:
    if not (folder / "bundle.json").is_file():
        raise UserError(
            f"{folder} is not a whole bundle. A workspace has them in tasks/TASK/models/."
        )
    version = _parsed(folder / "bundle.json").get("format")
    if isinstance(version, int) and version > FORMAT:
        raise UserError(f"{folder} was made by a later icuflow. Upgrade to open it.")
    if version == 1 and not (folder / _CHECKSUMS).exists():
        checksums = _of_format_1(folder)
    else:
        checksums = {"bundle.json": ""} | _parsed(folder / _CHECKSUMS)
    files = {}
    for name, checksum in checksums.items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise damaged(folder / _CHECKSUMS)
        files[name] = _content(folder / name)
        if checksum not in (None, hashlib.sha256(files[name]).hexdigest()):
            raise damaged(folder / name)
    return files


def damaged(path: Path) -> UserError:
    return UserError(
        f"{path} is missing or damaged, so its folder is not a whole bundle. Copy it again, "
        "or wait for the run that is writing it."
    )


def _of_format_1(folder: Path) -> dict[str, Any]:
    """Its only checksums are in the workspace's manifest, which a copy may lack."""
    names = [f"{name}.json" for name in _DOCUMENTS_OF_FORMAT_1]
    found = [file for name in (*names, "seed-*.npz") for file in folder.glob(f"**/{name}")]
    checksums = dict.fromkeys(file.relative_to(folder).as_posix() for file in found)
    with suppress(KeyError, TypeError, AttributeError):
        if "manifest.json" in checksums:
            listed = _parsed(folder / "manifest.json")["files"]
            checksums |= {path.split("/", 4)[-1]: file["sha256"] for path, file in listed.items()}
    return checksums


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError, IsADirectoryError, NotADirectoryError:
        raise damaged(path) from None


def _parsed(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_content(path)))
    except ValueError, TypeError:
        raise damaged(path) from None
