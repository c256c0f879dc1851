"""Which concepts a source reads and derives, for the tasks that use it."""

from dataclasses import dataclass

from icuflow.errors import UserError
from icuflow.pipeline.concepts.derivation import Needs, with_parts
from icuflow.pipeline.concepts.dictionary import available, needs_of
from icuflow.workflow.study import Study


@dataclass(frozen=True)
class SourceConcepts:
    all: list[str]
    wanted: set[str]
    """Those that a task uses. The others are their parts."""
    inputs: set[str]
    """With their parts."""
    named: set[str]
    """Those that a task asks for by name, with the parts that they cannot do without."""
    derived: Needs


def concepts_of(
    study: Study, name: str, tasks: list[str], used: list[str] | None
) -> SourceConcepts:
    """A source that no task uses gives all that it has. A bundle gives those that it has `used`."""
    source, needs = study.sources[name], needs_of(study.concepts)
    is_own = source.layout.names_own_concepts
    offered = set(study.concepts if is_own else available(study.concepts, source.kind))
    if not is_own:
        reported = {n for n, c in study.concepts.items() if c.formula and c.items(source.kind)}
        needs = {n: parts for n, parts in needs.items() if n not in reported}
    usual = {concept for concept in offered if study.concepts[concept].is_input}
    inputs, named, others = set() if tasks else usual, set[str](), set[str]()
    for task, settings in ((task, study.tasks[task]) for task in tasks):
        inputs |= set(study.inputs_of(task) or offered - study.left_out(task))
        others |= settings.concepts_of_cohort(settings.model_dump())
        if used is None:
            named |= {*(settings.concepts or ()), *settings.named_comparators.values()}
            named |= {x for names in settings.required_concepts.values() for x in names}
            others |= set(study.comparators_of(task).values()) | settings.named_by_label
    if not is_own and tasks and inputs.isdisjoint(offered):
        raise UserError(f"sources.{name}: has none of the concepts of tasks.{tasks[0]}.")
    wanted = (inputs | others) & offered
    if is_own:  # a task's own SQL may read any
        wanted |= {concept for concept in offered if study.concepts[concept].derive_from}
        wanted &= set(used or wanted)
    # An export holds what was derived.
    derived = with_parts(needs, wanted) & offered if not source.exported_from else set()
    return SourceConcepts(
        sorted(offered if is_own else derived),
        wanted,
        with_parts(needs, inputs & offered),
        with_parts(needs, named & offered, only_required=True),
        {concept: needs[concept] for concept in sorted(derived & needs.keys())},
    )
