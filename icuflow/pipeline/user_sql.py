"""A study's own queries over the common tables."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.store.step import Build, Summary

_MISTAKES = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


def rows_by_stay(
    build: Build, tables: dict[str, Path], setting: str, query: str, columns: Iterable[str] = ()
) -> pl.DataFrame:
    """The distinct rows of `stay_id` and the columns."""
    return own_rows(build, tables, setting, query, ["stay_id::BIGINT AS stay_id", *columns])


def own_rows(
    build: Build, tables: dict[str, Path], setting: str, query: str, columns: list[str]
) -> pl.DataFrame:
    with database.connect(build, tables) as db:
        # A file that the store does not know of could change without a rebuild.
        db.execute("SET allowed_paths = ?", [[str(path) for path in tables.values()]])
        db.execute("SET allowed_directories = ?", [[str(build.scratch)]])
        db.execute("SET enable_external_access = false")
        try:
            kinds = [statement.type for statement in db.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise UserError(f"{setting}: must be one SELECT.")
            return db.sql(query).select(", ".join(columns)).distinct().pl()
        except _MISTAKES as error:  # these quote the query, never a row
            raise UserError(f"{setting}: {error}") from None
        except duckdb.PermissionException:
            raise UserError(f"{setting}: may read only the common tables, and no file.") from None


def select_stays(build: Build, tables: dict[str, Path], query: str) -> Summary:
    rows_by_stay(build, tables, "cohort_sql", query).write_parquet(build.out)
    return Summary()


def labels_by_stay(build: Build, tables: dict[str, Path], query: str) -> pl.DataFrame:
    labels = rows_by_stay(build, tables, "label_sql", query, ["label::DOUBLE AS label"])
    labels = labels.drop_nulls()
    if not labels["label"].is_in([0.0, 1.0]).all() or labels["stay_id"].is_duplicated().any():
        raise UserError("label_sql: must give each stay one label: true, false or NULL.")
    return labels
