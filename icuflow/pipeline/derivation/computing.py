"""All that is worked out from a shard's checked readings: treatments' changes, and formulas."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from icuflow import sql
from icuflow.pipeline import database
from icuflow.pipeline.concepts.derivation import Needs, derivable, with_parts
from icuflow.pipeline.derivation.derive import Derivation, Fates
from icuflow.pipeline.derivation.formulas import Formula

_KEPT = """
    CREATE OR REPLACE TABLE computed AS
    SELECT subject_id, stay_id, time, known_at, replaced_at, concept, value FROM checked LIMIT 0;
    CREATE OR REPLACE VIEW kept AS
    SELECT subject_id, stay_id, time, known_at, replaced_at, concept, value FROM checked
    WHERE problem IS NULL AND concept NOT IN (SELECT concept FROM concepts WHERE is_treatment)
    UNION ALL FROM computed"""
_STAYS = """
    CREATE OR REPLACE TABLE shard_stays AS
    SELECT row_number() OVER (ORDER BY stay_id) - 1 AS position, subject_id, stay_id, intime,
        outtime, age
    FROM stays WHERE intime IS NOT NULL AND ({})"""
_INSERT = "INSERT INTO computed BY NAME"
EVERY_STAY = "SELECT stay_id, intime AS since FROM stays"


def to_derive(concepts: dict[str, dict[str, Any]], needs: Needs, recorded: set[str]) -> list[str]:
    """In order. A formula gives way to what the source reports, and is of use only to an input."""
    needs = {n: x for n, x in needs.items() if n not in recorded or "formula" not in concepts[n]}
    possible = derivable(needs, recorded)
    wanted = with_parts(needs, (name for name in possible if concepts[name]["is_input"]))
    return [name for name in possible if name in wanted]


@dataclass(frozen=True)
class Computation:
    recording: dict[str, str]
    """By treatment, SQL for each `stay_id` whose record would show it, and `since` when."""
    derivation: Derivation | None
    has_coded_scores: bool = False

    @classmethod
    def of(
        cls,
        concepts: dict[str, dict[str, Any]],
        present: Iterable[str],
        derived: list[str],
        valid: dict[str, tuple[float, float]],
        recording: dict[str, str],
        has_coded_scores: bool = False,
    ) -> Computation:
        formulas = [Formula.of(n, concepts[n]) for n in derived if "formula" in concepts[n]]
        names = {formula.name for formula in formulas}
        used = {x for f in formulas for x in (*f.at, *(part.of for part in f.parts.values()))}
        parts = {n: "state" in concepts[n] for n in {*present, *derived} - names if n in used}
        written = {name for name in names if concepts[name]["is_input"]}
        derivation = Derivation(formulas, parts, valid, written) if formulas else None
        return cls(recording, derivation, has_coded_scores)

    def run(self, db: database.Connection, stays: str = "true") -> Fates:
        """From `checked` to the view `kept`."""
        db.execute(_KEPT)
        if self.recording or self.derivation or self.has_coded_scores:
            db.execute(_STAYS.format(stays))
        fates = Fates()
        if self.has_coded_scores:
            db.execute(f"{_INSERT} FROM coded_scores SEMI JOIN shard_stays USING (stay_id)")
            counts = db.execute("SELECT concept::TEXT, count(*) FROM computed GROUP BY ALL")
            fates.update({(concept, "kept"): rows for concept, rows in counts.fetchall()})
        if self.recording:
            queries = sorted(set(self.recording.values()))
            recording = " UNION ALL ".join(
                f"SELECT *, unnest(${n + 1}::TEXT[]::concept_name[]) AS concept FROM ({query})"
                for n, query in enumerate(queries)
            )
            db.execute(
                f"{_INSERT} {sql.over('events/treatments', recording=recording)}",
                [[name for name, x in self.recording.items() if x == query] for query in queries],
            )
        return fates + self.derivation.run(db) if self.derivation else fates
