"""From raw files to tensors and graphs. The ratio is the time over that for a tenth of the rows."""

from typing import Any

from benchmarks.commands import new_study, run_until
from benchmarks.inputs import add_options, repeated
from benchmarks.timing import in_turns

__all__ = ["add_options", "run"]


def run(copies: int, **inputs: Any) -> float:
    with (
        repeated(copies=copies // 10, **inputs) as few,
        repeated(copies=copies, **inputs) as many,
        new_study(few) as small,
        new_study(many) as large,
    ):
        shorter, longer = in_turns(
            {
                f"{copies // 10} copies": lambda: run_until("features", small),
                f"{copies} copies": lambda: run_until("features", large),
            },
            rounds=1,
        )
    return longer / shorter
