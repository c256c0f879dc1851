"""Which tables and columns each kind of source has, from `sql/<kind>/layout.toml`."""

from functools import cache
from typing import Literal

from icuflow import sql
from icuflow.pipeline.settings import Settings

EXPORT_FORMAT = 2
"""Of what a MEDS export holds beyond the standard."""


class Table(Settings):
    columns: dict[str, Literal["integer", "number", "time", "date", "text"]] = {}
    optional: tuple[str, ...] = ()
    """Columns that are empty if the file lacks them."""
    hindsight: tuple[str, ...] = ()
    """Columns about how a stay ended. They are optional when new patients are scored."""
    codes: dict[str, list[str]] = {}
    """All that each of these columns may hold, in lower case."""
    only_without: dict[str, str] = {}
    """Text columns that matter only where a column of numbers is empty."""
    is_essential: bool = False
    """If not, only a concept that a task names requires it."""
    query: str | None = None
    """What makes its events, if that is not named after it."""
    also_reads: tuple[str, ...] = ()
    """Other raw tables of that query."""
    shows_recording: str | None = None
    """If only some hospitals chart treatments here: SQL for the time of a row that shows it."""
    keeps_all_rows: bool = False
    reader: str = "database"
    """Names a case of `workflow/staging.py`."""
    item_column: str | None = None
    item_if_empty: str | None = None
    """A column that names the item where `item_column` does not."""
    item_match: Literal["exact", "pattern", "column"] = "exact"
    """How a concept's item picks its values: by `item_column`, or by naming a column."""
    detail_column: str | None = None
    """It holds what an item's `label` names."""
    described_by: tuple[str, ...] = ()
    """Items that are no measurement, but describe a stay or a specimen."""
    also_kept: tuple[str, ...] = ()
    """Items that another common table than `events` reads."""
    other_items: tuple[str, ...] = ()
    """Columns of measurements that no concept reads, to count in the ledger."""
    dictionary: str | None = None
    """The table that labels this one's items."""
    published_rows: dict[str, int] = {}

    @property
    def holds_events(self) -> bool:
        return self.item_column is not None or self.item_match == "column"


class Starter(Settings):
    """What `icuflow init` writes for a source."""

    name: str
    """Of its option, and of the source in the study."""
    split: str
    usual_path: str | None = None
    """Makes it the source of a study for which no folder is given."""


class OpenData(Settings):
    """A data set that `icuflow fetch` can get from PhysioNet."""

    project: str
    credit: str
    licence: str
    files: tuple[str, ...] = ()
    """By default, the tables that icuflow reads, as the publisher's checksums list them."""
    folders: tuple[str, ...] = ()
    """Or all the files that these folders' pages list."""


class Layout(Settings):
    title: str
    folder: str
    shard_key: str
    """The column of every event table by which a large source is processed in parts."""
    shards_are_of: Literal["subject_id", "stay_id"] = "subject_id"
    """What the stays call that column."""
    code_systems: tuple[str, ...] = ()
    """Those of its diagnoses that scores may be made from."""
    has_treatments: bool = True
    """If not, a treatment's rows are single measurements."""
    has_cut_records: bool = False
    """If so, `outtime` is where a record ends, which the stay may outlast."""
    version_table: str | None = None
    """The table whose row count tells the release."""
    names_own_concepts: bool = False
    """If so, the files say which concepts there are. If not, the dictionary's items do."""
    has_own_splits: bool = False
    """If so, a person's group may be the split that the dataset's makers gave them."""
    may_lack_outtime: bool = False
    has_follow_up: bool = False
    """Whether people can be followed for years."""
    is_searched: bool = True
    """Whether its files are looked for in subfolders too."""
    may_be_export: bool = False
    codes_of: str | None = None
    """The kind whose item ids its codes may hold."""
    settings: tuple[str, ...] = ()
    """Those of a source in the study that only some kinds take."""
    own_tables: dict[str, str] = {}
    """Tables that only this kind's queries use, each with its description."""
    default_min_age: float = 18
    outcomes: tuple[str, ...] = ("hospital",)
    starter: Starter | None = None
    open_data: dict[str, OpenData] = {}
    mended_since_format_1: dict[str, str] = {}
    """By concept, a digest of the items in a bundle of that format, which today's replace."""
    needs: dict[str, tuple[str, ...]]
    """The tables behind each common table but `events`."""
    tables: dict[str, Table]


def source_kinds() -> list[str]:
    return list(sql.layouts())


@cache
def layout_of(source_kind: str) -> Layout:
    return Layout(folder=source_kind.replace("-", "_"), **sql.layouts()[source_kind])
