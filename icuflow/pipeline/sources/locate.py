"""Finds a source's files, whatever their letter case, packed or not."""

import re
from pathlib import Path

from icuflow.errors import UserError

# Enough for a path that names the folder above a release: 3.1/hosp/patients.csv.gz.
_DEPTH = 3


def _search(folder: Path, pattern: str, depth: int = _DEPTH) -> list[Path]:
    """The matches nearest to the top, so that a copy in a subfolder does not count."""
    if not folder.is_dir():
        raise UserError(f"The source folder {folder} does not exist.")
    level = [folder]
    for _ in range(depth):
        entries = [e for parent in level for e in parent.iterdir() if not e.name.startswith(".")]
        if found := [e for e in entries if re.fullmatch(pattern, e.name, re.IGNORECASE)]:
            return sorted(found)
        level = [entry for entry in entries if entry.is_dir()]
    return []


def _newest(copies: list[Path]) -> Path:
    """Of a packed and an unpacked copy, the one that was updated or edited last."""
    if len({path.parent for path in copies}) > 1:
        raise UserError(f"Both {copies[0]} and {copies[-1]} match. Set `path` to one release.")
    return max(copies, key=lambda path: path.stat().st_mtime_ns)


def csv_table(folder: Path, table: str, advice: str) -> list[Path]:
    copies = [path for path in _search(folder, rf"{table}\.csv(\.gz)?") if path.is_file()]
    if not copies:
        raise UserError(f"{folder} has no {table}.csv.gz or {table}.csv. {advice}")
    return [_newest(copies)]


def own_files(folder: Path, names: list[str]) -> list[Path]:
    """A name with no ending matches CSV, packed or not, and Parquet."""
    files = []
    for name in names:
        wanted = folder / name
        pattern = rf"{re.escape(wanted.name)}(\.csv|\.csv\.gz|\.parquet)?"
        copies = [path for path in _search(wanted.parent, pattern, depth=1) if path.is_file()]
        if not copies:
            raise UserError(f"{folder} has no {name} as CSV or Parquet.")
        files.append(_newest(copies))
    return files


def set_name(path: Path) -> str:
    """Of a Challenge archive or record file: "set-a"."""
    return (path.parent.name if path.suffix.lower() == ".txt" else path.name)[:5].lower()


def _challenge_sets(folder: Path) -> dict[str, Path]:
    found = _search(folder, r"set-[a-z](\.tar\.gz)?")
    if not found:
        raise UserError(f"{folder} has no Challenge 2012 set, such as set-a/ or set-a.tar.gz.")
    names = sorted({set_name(path) for path in found})
    return {name: _newest([p for p in found if set_name(p) == name]) for name in names}


def challenge_records(folder: Path) -> list[Path]:
    files = []
    for place in _challenge_sets(folder).values():
        members = sorted(place.glob("[0-9]*.txt")) if place.is_dir() else [place]
        if not members:
            raise UserError(f"{place} holds no record files.")
        files += members
    return files


def challenge_outcomes(folder: Path, are_needed: bool) -> list[Path]:
    files = []
    for name, place in _challenge_sets(folder).items():
        expected = f"Outcomes-{name[-1]}.txt"
        found = _search(place.parent, re.escape(expected), depth=1)
        if are_needed and not found:
            raise UserError(f"{place.parent} has {place.name} but no {expected}.")
        files += found
    return files
