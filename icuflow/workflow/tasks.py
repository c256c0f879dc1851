"""What a task takes from its study, and what its bundles keep of that."""

from icuflow.pipeline.concepts.derivation import with_parts
from icuflow.pipeline.concepts.dictionary import needs_of
from icuflow.store.step import LITTLE, Step, call
from icuflow.store.wiring import unimported
from icuflow.tasks.planner import PlannedSource, TaskPlanner
from icuflow.workflow.study import Study

with unimported():
    from icuflow.store.file_steps import write_document

_NOT_ABOUT_INPUTS = {
    *("source", "external", "models", "settings", "search", "experiments", "seeds", "folds"),
    *("validation_share", "test_share", "test_groups", "split_seed", "scaling_rule"),
    "trusted_inputs",
}


def task_planner(
    study: Study, name: str, sources: list[PlannedSource], bundled: dict[str, Step] | None = None
) -> TaskPlanner:
    task, inputs = study.tasks[name], study.inputs_of(name)
    excluded = [] if inputs else sorted(study.left_out(name))
    trained_on, conditions = study.sources[task.source], [*study.conditions]
    return TaskPlanner(
        name, task, trained_on, sources, study.concepts, conditions, inputs, excluded, bundled
    )


def plan_definitions(study: Study, planner: TaskPlanner) -> Step:
    """What a bundle needs to make the same inputs from other raw files."""
    task, source = study.tasks[planner.name], planner.trained_on
    dictionary = study.concepts_in(task.source)
    names = {*planner.concepts, *task.concepts_of_cohort(task.model_dump())}
    saved = with_parts(needs_of(dictionary), names)
    helpers = {name for name, concept in dictionary.items() if not concept.is_input}
    mapping = source.model_dump(exclude={"path", "label_only"}, exclude_unset=True)
    if static := source.patients.static:  # new patients have no label
        hidden = study.label_only(planner.name)
        mapping["patients"]["static"] = [name for name in static if name.lower() not in hidden]
    document = {
        "about": {**task.wording(), "source": source.traits.title},
        "source": mapping,
        "task": task.model_dump(exclude={*_NOT_ABOUT_INPUTS, *task.LABEL_SETTINGS})
        | {
            "concepts": planner.inputs,
            "extremes": task.scaling_rule,
            "exclude_concepts": [x for x in planner.excluded if x not in helpers],
        },
        "concepts": {
            name: concept.model_dump(by_alias=True, exclude_none=True)
            for name, concept in dictionary.items()
            if name in saved
        },
    }
    if "conditions" in task.further_tables:
        document["conditions"] = study.conditions
    description = "The concepts and the window, which each bundle holds a copy of."
    does = call(write_document, document=document)
    return planner.step("preprocessing/definitions.json", description, does, needs=LITTLE)
