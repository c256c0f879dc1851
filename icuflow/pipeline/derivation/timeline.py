"""Many stays on one axis of seconds, each with room to spare, so that no window reaches another."""

from dataclasses import dataclass

import numpy as np

HOUR = 3600
ROOM = 2**34
"""Of each stay, with its arrival in the middle."""
FARTHEST = 2**32
"""From the arrival: 136 years."""
NEVER = FARTHEST + FARTHEST // 2


def arrival_of(moments: np.ndarray) -> np.ndarray:
    return moments // ROOM * ROOM + ROOM // 2


def on_axis(stays: np.ndarray, seconds: np.ndarray | int) -> np.ndarray:
    """From each stay's position, and the seconds since its arrival."""
    return stays * ROOM + ROOM // 2 + seconds


@dataclass(frozen=True)
class Rows:
    """One concept's values, in order of time or, for a state, of becoming known."""

    time: np.ndarray
    known: np.ndarray
    until: np.ndarray
    """When it was revised or, for a state, changed."""
    value: np.ndarray
    """NaN where a state is unknown."""
    is_state: bool

    @classmethod
    def of_state(cls, time: np.ndarray, known: np.ndarray, value: np.ndarray) -> Rows:
        never = arrival_of(known) + NEVER
        return cls(time, known, np.minimum(np.append(known[1:], never[-1:]), never), value, True)

    @classmethod
    def none(cls) -> Rows:
        moments = np.empty(0, np.int64)
        return cls(moments, moments, moments, np.empty(0), False)

    def __getitem__(self, chosen: np.ndarray) -> Rows:
        columns = (self.time, self.known, self.until, self.value)
        time, known, until, value = (column[chosen] for column in columns)
        return Rows(time, known, until, value, self.is_state)
