"""Finds a source's files, whatever their letter case, packed or not."""

import re
from itertools import chain
from pathlib import Path

from icuflow.errors import UserError

# Enough for a path that names the folder above a release: 3.1/hosp/patients.csv.gz.
_DEPTH = 3
_ENDINGS = r"\.(csv|csv\.gz|tsv|tsv\.gz|parquet|xlsx)"
HOURLY_RECORD = r"[pP](\d{1,15})\.(?i:psv)"
_HOURLY_SET = r"(?i)training_set([a-z])(\.zip)?"
NOT_MIMIC_IV = "It looks like MIMIC-III, and icuflow reads MIMIC-IV."
_MISTAKEN = {
    r"\w+events_[mc]v\..*": NOT_MIMIC_IV,
    r".*\.zip": "If the data are in its .zip file, unpack that.",
}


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


def _side_by_side(copies: list[Path]) -> list[Path]:
    """Such as a packed and an unpacked one. Their reader checks that they agree."""
    if len({path.parent for path in copies}) > 1:
        raise UserError(f"Both {copies[0]} and {copies[-1]} match. Set `path` to one release.")
    return copies


def database_table(folder: Path, table: str, advice: str | None) -> list[Path]:
    """Its copies, or BigQuery's numbered parts. With no advice on its absence, it is optional."""
    found = [p for p in _search(folder, rf"{table}([-_]?\d{{12}})?{_ENDINGS}") if p.is_file()]
    if advice and not found:
        advice = next((cause for sign, cause in _MISTAKEN.items() if _search(folder, sign)), advice)
        raise UserError(f"{folder} has no {table}.csv.gz, .csv, .parquet or .xlsx. {advice}")
    numbers = {int(x[0]) if (x := re.search(r"\d{12}", path.name)) else -1 for path in found}
    if -1 in numbers and len(numbers) > 1:
        raise UserError(f"{found[0].parent} has {table} both whole and in parts. Keep one form.")
    if max(numbers, default=-1) >= len(numbers):
        raise UserError(f"{found[0].parent} lacks some of the numbered parts of {table}.")
    return _side_by_side(found)


def own_files(folder: Path, name: str) -> list[Path]:
    """A name with no ending matches CSV, packed or not, Parquet and Excel. A * matches any text."""
    wanted = folder / name
    pattern = re.escape(wanted.name).replace(r"\*", ".*") + f"({_ENDINGS})?"
    files = [path for path in _search(wanted.parent, pattern, depth=1) if path.is_file()]
    if not files:
        hint = f' For a folder of files, set file = "{name}/*.csv".' if wanted.is_dir() else ""
        raise UserError(f"{folder} has no {name} as CSV, Parquet or .xlsx.{hint}")
    return files


def meds_shards(folder: Path) -> list[Path]:
    places = [path for path in _search(folder, "data", depth=2) if path.is_dir()]
    shards = sorted(_side_by_side(places)[0].rglob("[!.]*.parquet")) if places else []
    if not shards:
        raise UserError(f"{folder} is no MEDS dataset: it has no Parquet file under data/.")
    return shards


def meds_metadata(folder: Path, name: str, advice: str | None = None) -> list[Path]:
    """With no advice on its absence, the file is optional."""
    places = _search(folder, "metadata", depth=2) if folder.is_dir() else []
    found = [place / name for place in places[:1] if (place / name).exists()]
    if advice and not found:
        raise UserError(f"{folder} has no metadata/{name}. {advice}")
    return found


def set_name(path: Path) -> str:
    """Of a Challenge archive or record file: "set-a"."""
    return (path.parent.name if path.suffix.lower() == ".txt" else path.name)[:5].lower()


def _challenge_sets(folder: Path) -> dict[str, list[Path]]:
    found = _search(folder, r"set-[a-z](\.tar\.gz)?")
    if not found:
        raise UserError(f"{folder} has no Challenge 2012 set, such as set-a/ or set-a.tar.gz.")
    names = sorted({set_name(path) for path in found})
    return {name: _side_by_side([p for p in found if set_name(p) == name]) for name in names}


def challenge_records(folder: Path) -> list[Path]:
    files = []
    for place in chain.from_iterable(_challenge_sets(folder).values()):
        members = sorted(place.glob("[0-9]*.txt")) if place.is_dir() else [place]
        if not members:
            raise UserError(f"{place} holds no record files.")
        files += members
    return files


def challenge_outcomes(folder: Path, are_needed: bool) -> list[Path]:
    files = []
    for name, (place, *_) in _challenge_sets(folder).items():
        expected = f"Outcomes-{name[-1]}.txt"
        found = _search(place.parent, re.escape(expected), depth=1)
        if are_needed and not found:
            raise UserError(f"{place.parent} has {place.name} but no {expected}.")
        files += found
    return files


def hourly_records(path: Path) -> list[Path]:
    """Of Challenge 2019. `path` may also be one set."""
    sets = [path] if re.fullmatch(_HOURLY_SET, path.name) and path.exists() else []
    if not (sets := sets or _side_by_side(_search(path, _HOURLY_SET.removeprefix("(?i)")))):
        raise UserError(f"{path} has no Challenge 2019 set, such as training_setA/ or its .zip.")
    files = []
    for place in sets:
        if not (members := _search(place, HOURLY_RECORD, 2) if place.is_dir() else [place]):
            raise UserError(f"{place} holds no record, such as p000001.psv.")
        files += members
    return files


def hospital_of(path: Path) -> str:
    """Of a Challenge 2019 archive or record file: "A"."""
    found = (re.fullmatch(_HOURLY_SET, part) for part in reversed(path.parts))
    return next(filter(None, found))[1].upper()


def label_files(path: Path) -> list[Path]:
    """One file, or the shards of MEDS labels."""
    if not (files := [path] if path.is_file() else sorted(path.rglob("*.parquet"))):
        raise UserError(f"{path} is no file, nor a folder of Parquet files.")
    return files
