"""The one rule for counts that leave the workspace: none under 11 is shown, or can be worked out.

Hiding a count is not enough where its total is shown. So it is added to others, and only the sum
appears. Which others does not depend on their sizes, since that would tell something too.
"""

from collections.abc import Callable, Iterable

FEWEST = 11
TOO_FEW = f"under {FEWEST}"


def shown(count: int | None) -> str:
    """For a count that is no part of a total."""
    return f"{count:,}" if count is not None and count >= FEWEST else TOO_FEW


def merged[T](cells: Iterable[T], is_enough: Callable[[list[T]], bool]) -> list[list[T]]:
    """Runs of neighbours, each just long enough. If all together are too few, they are one run."""
    runs: list[list[T]] = []
    run: list[T] = []
    for cell in cells:
        if is_enough(run := [*run, cell]):
            runs.append(run)
            run = []
    return [*runs[:-1], runs[-1] + run] if runs else [run] * bool(run)


def pooled[T](cells: list[T], is_enough: Callable[[list[T]], bool]) -> tuple[list[T], list[T]]:
    """For many cells in no order: those that stand alone, and the rest. Never name the rest."""
    is_alone = [is_enough([cell]) for cell in cells]
    rest = [cell for cell, stands in zip(cells, is_alone, strict=True) if not stands]
    alone = [cell for cell, stands in zip(cells, is_alone, strict=True) if stands]
    if rest and alone and not is_enough(rest):
        rest.append(alone.pop())
    return alone, rest


def least_share(part: int, whole: int) -> float | None:
    """Exact, unless so few are left over that it would count them. Then it is a lower bound."""
    return None if part < FEWEST else min(part, whole - FEWEST + 1) / whole
