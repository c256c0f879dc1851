"""Parses dates and times in the spellings that other programs write, onto one clock."""

from datetime import timedelta

import polars as pl

YEAR_LAST = r"^\s*\d\d?[-/.]\d\d?[-/.]\d{4}"
_DAY_LESS_AN_INSTANT = timedelta(days=1, microseconds=-1)
_PARTS = (
    r"(?i)^(?<date>.*?)(?:[ T:,]+(?<clock>\d\d?:\d\d[\d:.]*(?: ?[AP]M)?)"
    r" ?(?<zone>Z|UTC|(?<hours>[+-]\d\d):?(?<minutes>\d\d)?)?)?$"
)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
_DATES = {
    r"^\d{4} ": "%Y %m %d",
    r"^\d{8}$": "%Y%m%d",
    r"^\d\d\D{3}\d{4}$": "%d%b%Y",
    r"^\d+ \D+ \d{4}$": "%d %B %Y",
    r"^\D+ \d+ \d{4}$": "%B %d %Y",
}


def day_end(time: pl.Expr) -> pl.Expr:
    """The last instant of the day, which is when a bare date is surely known."""
    return time.dt.truncate("1d") + _DAY_LESS_AN_INSTANT


def earliest(moment: pl.Expr) -> pl.Expr:
    """A bare date, which `day_end` stands for, may mean any time from its day's start."""
    return pl.when(moment == day_end(moment)).then(moment.dt.truncate("1d")).otherwise(moment)


def has_clock(time: pl.Expr) -> pl.Expr:
    """Many programs write a bare date as its midnight."""
    return earliest(time) != time.dt.truncate("1d")


def parts_of_text(text: pl.Series, day_and_month: str | None) -> pl.DataFrame:
    """`time` as written, its `offset` from UTC if it has one, and whether it `is_bare`."""
    dates = _DATES | ({r"^\d\d? \d\d? \d{4}$": day_and_month} if day_and_month else {})
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    parts = parts.with_columns(
        pl.col("date").str.replace_all(r"[-/., ]+", " "),
        pl.col("clock").str.replace(" ", "").fill_null("00:00"),
        is_bare=pl.col("clock").is_null(),
        minutes=pl.col("hours").str.head(1) + pl.col("minutes"),
    )
    date, clock = pl.col("date"), pl.col("clock")
    day = pl.coalesce(
        pl.when(date.str.contains(shape)).then(date).str.to_date(spelling, strict=False)
        for shape, spelling in dates.items()
    )
    time = pl.coalesce(clock.str.to_time(spelling, strict=False) for spelling in _CLOCKS)
    hours, minutes = (pl.col(name).cast(int).fill_null(0) for name in ("hours", "minutes"))
    offset = pl.duration(hours=hours, minutes=minutes, time_unit="us")
    return parts.select(
        "is_bare",
        time=day.dt.combine(time, "us"),
        offset=pl.when(pl.col("zone").is_not_null()).then(offset),
    )


def parts_of_typed(times: pl.Series) -> pl.DataFrame:
    written, offset = pl.col("time").cast(pl.Datetime("us")), pl.lit(None, pl.Duration("us"))
    if getattr(times.dtype, "time_zone", None):
        utc, written = written, pl.col("time").dt.replace_time_zone(None).cast(pl.Datetime("us"))
        offset = written - utc
    return times.to_frame("time").select(
        time=written, offset=offset, is_bare=pl.lit(times.dtype == pl.Date)
    )


def on_one_clock(parts: pl.DataFrame, timezone: str | None, marks_dates: bool) -> pl.Series:
    """A time with an offset moves to the timezone, or to UTC. A bare date may become its end."""
    time, offset = pl.col("time"), pl.col("offset")
    moved = (time - offset).dt.replace_time_zone("UTC").dt.convert_time_zone(timezone or "UTC")
    plain = pl.when("is_bare", marks_dates).then(day_end(time)).otherwise(time)
    return parts.select(pl.coalesce(moved.dt.replace_time_zone(None), plain)).to_series()


def clocks_of(parts: pl.DataFrame) -> set[str]:
    """Which of "plain", "UTC" and "shifted" the times are on."""
    offsets = parts.drop_nulls("time")["offset"].unique()
    return {"plain" if x is None else "shifted" if x else "UTC" for x in offsets}
