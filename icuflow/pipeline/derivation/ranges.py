"""Statistics over ranges: row i counts at the places from `low[i]` up to, not at, `high[i]`.

The time taken hardly depends on how long the ranges are.
"""

import numpy as np

_MILLIONTHS = 1e6


def greatest(low: np.ndarray, high: np.ndarray, ranks: np.ndarray, places: int) -> np.ndarray:
    """At each place the highest rank, or -1. Two blocks of a power of two cover each range."""
    found, lengths = np.full(places, -1), high - low
    levels = np.where(lengths > 0, np.frexp(lengths)[1] - 1, -1)
    for level in range(levels.max(initial=-1), -1, -1):
        rows, block = np.flatnonzero(levels == level), 1 << level
        np.maximum.at(found, low[rows], ranks[rows])
        np.maximum.at(found, high[rows] - block, ranks[rows])
        if half := block // 2:
            found[half:] = np.maximum(found[half:], found[:-half])
    return found


def total(low: np.ndarray, high: np.ndarray, values: np.ndarray, places: int) -> np.ndarray:
    """Added up as whole numbers, so that a row that has left leaves no rounding error behind."""
    whole = np.where(high > low, np.round(values * _MILLIONTHS), 0).astype(np.int64)
    changes = np.zeros(places + 1, np.int64)
    np.add.at(changes, low, whole)
    np.subtract.at(changes, high, whole)
    return changes.cumsum()[:-1] / _MILLIONTHS


def members(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a row and a place in its range."""
    lengths = np.maximum(high - low, 0)
    rows = np.repeat(np.arange(len(low)), lengths)
    return rows, np.arange(len(rows)) + (low - lengths.cumsum() + lengths)[rows]


def distinct(*parts: np.ndarray) -> np.ndarray:
    merged = np.sort(np.concatenate(parts), kind="stable")  # the parts are nearly in order
    return merged[np.diff(merged, prepend=-1) > 0]
