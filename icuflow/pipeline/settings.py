"""The base of all settings, and plain messages for mistakes in them."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from icuflow.errors import UserError

# Columns and folders of the workspace that a name would collide with.
RESERVED_NAMES = (
    *("example", "hour", "stay_id", "visit"),
    *("evaluation", "explanations", "exports", "models", "preprocessing", "searches"),
)
MOST_CONCEPTS = 1000
MOST_STEPS = 672
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class Settings(BaseModel):
    """A table of a TOML file. An unknown key is an error, since it is usually a typing mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def require_known(setting: str, names: Iterable[str], known: Iterable[str]) -> None:
    choices = sorted(known)
    for name in names:
        if name not in choices:
            close = difflib.get_close_matches(name.lower(), choices, n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(choices)}."
            raise UserError(f"{setting}: {name!r} is unknown. {advice}")


def explain(error: ValidationError, prefix: tuple[str, ...] = ()) -> str:
    """One line for each mistake, starting with the setting's name."""
    plainer = {
        "extra_forbidden": "unknown setting",
        "missing": "is required",
        "union_tag_not_found": "is required",
        "string_pattern_mismatch": "a name is a letter, then letters, digits, - or _",
    }
    lines = []
    mistakes = error.errors()
    # A list whose only entry is wrong is also called too short.
    for mistake in [m for m in mistakes if m["type"] != "too_short"] or mistakes:
        parts = [*prefix, *(str(part) for part in mistake["loc"] if part != "[key]")]
        if mistake["loc"][:1] == ("tasks",) and "[key]" not in mistake["loc"][:3]:
            # After a task's name, pydantic puts its kind, or nothing if that is the mistake.
            parts[2:3] = ["kind"] if mistake["type"].startswith("union_tag") else []
        setting = ".".join(parts)
        message = plainer.get(mistake["type"], mistake["msg"].removeprefix("Value error, "))
        lines.append(f"{setting}: {message}" if setting else message)
    return "\n".join(lines)
