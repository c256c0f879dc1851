"""Units as hospitals spell them, and whether values are plausible in the one that we assume."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy import ndarray

AS_DEFINED = "(the concept's own)"
# Scores and ratios, which have no unit to get wrong.
_UNITLESS = ("flag", "ph", "points", "ratio")
_REWRITES = {
    r"μ|micro|mc(?=[gml])": "u",
    r"lit(re|er)s?": "l",
    r" per ": "/",
    r"deg(rees?)?|[°\s\[\]{}()]": "",
    r"^[x\N{MULTIPLICATION SIGN}*]": "",
    r"^10[\^*e]?(3|6|9|12)\b": r"10^\1",
    r"mm\^?3|cumm": "ul",
    r"/(hour|hr)s?$": "/h",
    r"^(units?|iu)/(?=h|min)": "u/",
}
_SYNONYMS = {
    "/min": "bpm beats/min beats/minute breaths/min breaths/minute insp/min 1/min /minute rpm",
    "c": "celsius cel oc",
    "f": "fahrenheit of",
    "u/l": "iu/l units/l unit/l",
    "k/ul": "10^3/ul 10^9/l /nl 1000/ul thousand/ul thou/ul",
    "/ul": "cells/ul 10^6/l",
    "m/ul": "10^6/ul 10^12/l /pl million/ul mil/ul t/l",
    "%": "percent pct",
    "fraction": "l/l 1 ratio",
    "s": "sec secs second seconds",
    "kg": "kgs kilogram kilograms",
    "lb": "lbs pound pounds lb_av",
    "in": "inch inches in_i",
    "ml": "cc mls",
    "mmhg": "torr",
    "mmol/l": "mm",
    "ml/min/1.73m2": "ml/min/1.73m^2 ml/min/1.73_m2 ml/min/1.73 ml/min/1,73m2 ml/min",
}
_USUAL_SPELLING = {other: usual for usual, others in _SYNONYMS.items() for other in others.split()}
_FEWEST_MIXED_IN = 5
_SHARE_MIXED_IN = 0.05
_FEWEST_UNEXPLAINED = 10


def plain_unit(unit: str) -> str:
    text = unicodedata.normalize("NFKC", unit).lower()
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    return _USUAL_SPELLING.get(text, text)


@dataclass(frozen=True)
class Conversion:
    """A value in another unit is ours times `factor`, plus `zero`."""

    factor: float = 1
    zero: float = 0

    def to_ours(self, values: Any) -> Any:
        return (values - self.zero) / self.factor


def conversions(concept: dict[str, Any]) -> dict[str, Conversion]:
    """By unit, with the concept's own first."""
    others = {
        unit: Conversion(*given) if isinstance(given, list | tuple) else Conversion(given)
        for unit, given in concept["other_units"].items()
    }
    return {concept["unit"]: Conversion(), **others}


def conversion_from(unit: str, concept: dict[str, Any]) -> Conversion | None:
    if unit == AS_DEFINED or plain_unit(concept["unit"]) in (*_UNITLESS, "fraction"):
        return Conversion()
    known = {plain_unit(name): found for name, found in reversed(conversions(concept).items())}
    return known.get(plain_unit(unit))


@dataclass(frozen=True)
class Doubt:
    is_certain: bool
    """If not, a very sick cohort could have these values."""
    likely_unit: str | None
    share: float
    """Of the values, those outside the concept's usual range."""


def doubt_about(concept: dict[str, Any], values: ndarray, counts: ndarray) -> Doubt | None:
    """`values` rise, and each occurs `counts` times. None if they look like the concept's unit."""
    low, typical, high = concept["usual"]

    def median(rows: ndarray) -> float:
        totals = counts[rows].cumsum()
        return float(values[rows][totals.searchsorted(totals[-1] / 2)])

    def distance(value: float) -> float:
        return abs(math.log(value / typical)) if value * typical > 0 else math.inf

    def best_fit(value: float) -> tuple[str | None, float]:
        fits = {
            unit: distance(ours)
            for unit, found in conversions(concept).items()
            if found != Conversion() and low <= (ours := found.to_ours(value)) <= high
        }
        return min(fits.items(), key=lambda fit: fit[1], default=(None, math.inf))

    # Files often put 0 or -1 for "not measured", which says nothing of the unit.
    is_counted = values > 0 if low > 0 else values == values
    if not is_counted.any():
        return None
    for is_outside in (is_counted & (values < low), values > high):
        outside = counts[is_outside].sum()
        share = outside / counts[is_counted].sum()
        unit = best_fit(median(is_outside))[0] if outside else None
        if share > 0.5 and (unit or outside >= _FEWEST_UNEXPLAINED):
            return Doubt(True, best_fit(median(is_counted))[0] or unit, share)
        if unit and share > _SHARE_MIXED_IN and outside >= _FEWEST_MIXED_IN:
            return Doubt(True, unit, share)
    unit, nearness = best_fit(middle := median(is_counted))
    is_off = distance(middle) > math.log(2) and nearness < min(distance(middle), math.log(2.5))
    return Doubt(False, unit, 0) if is_off and counts.sum() >= _FEWEST_UNEXPLAINED else None
