"""The steps that describe a task's training patients, and hold external sources against them."""

from icuflow.store.step import Step, call
from icuflow.store.wiring import unimported
from icuflow.tasks.planner import Prepared, TaskPlanner

with unimported():
    from icuflow.pipeline.profiles.external import compare_external
    from icuflow.pipeline.profiles.measuring import fit_profile


def plan_profile(planner: TaskPlanner, prepared: Prepared) -> Step:
    source = planner.sources[0]
    return planner.step(
        "preprocessing/profile.json",
        "The training patients' population, and each input's unit, coverage and usual range.",
        call(
            fit_profile,
            partition=prepared.partitions[source.name].path,
            values=prepared.values[source.name].path,
            scaling=prepared.fitted["scaling"].path,
            events=source.tables["events"].path,
            units={name: concept.unit for name, concept in planner.concepts.items()},
            states=planner.states(source),
            width=prepared.step_width,
        ),
    )


def plan_comparisons(planner: TaskPlanner, prepared: Prepared, profile: Step) -> dict[str, Step]:
    """By external source."""
    return {
        source.name: planner.step(
            f"{source.name}/shift.json",
            "How the source's inputs differ from those of the training patients.",
            call(
                compare_external,
                profile=profile.path,
                examples=prepared.examples[source.name].path,
                values=prepared.values[source.name].path,
                events=source.tables["events"].path,
                concepts=planner.units,
                fixed_units=planner.fixed_units(source),
                width=prepared.step_width,
                source=source.name,
            ),
            checks=("inputs_are_shared", "units_are_as_in_training", "is_like_training"),
        )
        for source in planner.sources[1:]
    }
