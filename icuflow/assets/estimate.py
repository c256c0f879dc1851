"""The time left in a step, from the pace of its progress so far."""

from dataclasses import dataclass

_SECONDS_BEFORE_A_GUESS = 2


@dataclass
class Estimate:
    what: str = ""
    since: float = 0.0
    first_share: float = 0.0
    """Work that an earlier run left must not count toward the pace."""

    def describe(self, what: str, share: float, now: float) -> str:
        if what != self.what or share < self.first_share:
            self.what, self.since, self.first_share = what, now, share
        gained, elapsed = share - self.first_share, now - self.since
        if not gained or elapsed < _SECONDS_BEFORE_A_GUESS:
            return f"{what}, {share:.0%}"
        left = elapsed * max(0, 1 - share) / gained
        rounded = f"{left:.0f} s" if left < 90 else f"{left / 60:.0f} min"
        return f"{what}, {share:.0%}, about {rounded} left"
