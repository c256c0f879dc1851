"""Checks a file's header against the columns that are wanted from it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from icuflow.errors import UserError
from icuflow.pipeline.sources.locate import NOT_MIMIC_IV

# One wrong letter in seven. Less would take `time` for `intime`.
_LEAST_LIKENESS = 0.85


def require_columns(path: Path, names: list[str], required: list[str]) -> None:
    missing = [name for name in required if name not in names]
    if missing and {"row_id", "subject_id"} <= set(names):
        raise UserError(f"{path} has no column {missing[0]}. {NOT_MIMIC_IV}")
    if missing:
        alike = _look_alike(missing[0], set(names) - set(required))
        if missing == required and not alike:
            raise UserError(
                f"{path} has no header with the columns {', '.join(required)}. "
                "If it has, set the source's `encoding` to the one that it was saved in."
            )
        hint = f" Is it the column {alike!r}?" if alike else ""
        raise UserError(f"{path} has no column {', '.join(missing)}.{hint}")
    if repeated := [name for name in required if names.count(name) > 1]:
        raise UserError(f"{path} has more than one column {repeated[0]}.")


def refuse_look_alikes(path: Path, unread: Iterable[str], absent: Iterable[str]) -> None:
    """An optional column under a slightly wrong name would be missed without a word."""
    for name in absent:
        if alike := _look_alike(name, unread):
            raise UserError(
                f"{path} has no column {name}, but has {alike!r}. If they are the same, rename it "
                f'or, in a table source, set {name} = "{alike}" for this file. If not, add '
                f'ignore_columns = ["{alike}"] to the source.'
            )


def _look_alike(name: str, others: Iterable[str]) -> str | None:
    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text)

    by_letters = {letters(other): other for other in others}
    found = get_close_matches(letters(name), by_letters, n=1, cutoff=_LEAST_LIKENESS)
    return by_letters[found[0]] if found else None
