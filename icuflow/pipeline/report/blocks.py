"""What a report is made of. A table or figure also exports itself, under its `name`."""

import base64
import io
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import figure, rc_context

from icuflow.pipeline.report.spreadsheets import as_text

STYLE: Any = {
    "svg.hashsalt": "icuflow",  # else the ids in an SVG are random
    "svg.fonttype": "none",  # text stays text, for editing
    "text.parse_math": False,  # a name from the data may hold a dollar sign
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    """How many of the first columns hold words, not numbers."""
    is_folded: bool = False

    def export(self, folder: Path) -> None:
        table = pd.DataFrame(self.rows, columns=self.header)
        table.map(as_text).rename(columns=as_text).to_csv(folder / f"{self.name}.csv", index=False)
        alignment = "l" * self.labels + "r" * (len(self.header) - self.labels)
        latex = table.to_latex(index=False, escape=True, column_format=alignment)
        (folder / f"{self.name}.tex").write_text(latex, encoding="utf-8")


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    drawing: figure.Figure

    @cached_property
    def svg(self) -> bytes:
        image = io.BytesIO()
        with rc_context(STYLE):
            self.drawing.savefig(image, format="svg", metadata={"Date": None})
        return image.getvalue()

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"

    def export(self, folder: Path) -> None:
        (folder / f"{self.name}.svg").write_bytes(self.svg)


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[str | Table | Figure] = field(default_factory=list)
    """A string is a paragraph."""


def number(value: float | None, pattern: str = ".3f") -> str:
    return "n/a" if value is None else format(value, pattern)


def estimate(row: dict[str, Any], pattern: str = ".3f") -> str:
    """A metric's value with its interval."""
    text = number(row["value"], pattern)
    return (
        text
        if row["low"] is None
        else f"{text} ({row['low']:{pattern}} to {row['high']:{pattern}})"
    )
