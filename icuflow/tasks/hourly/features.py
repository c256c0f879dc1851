"""The steps from an hourly task's examples to its tensors."""

from collections.abc import Mapping

from icuflow.pipeline import schemas
from icuflow.pipeline.step_settings import Alarms, Windows
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.icu import IcuTask
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner

with unimported():
    from icuflow.pipeline.features.timeline import (
        build_grid,
        build_timeline,
        sample_hours,
        training_values,
    )
    from icuflow.pipeline.features.timeline_tensors import (
        build_graph_view,
        build_hourly_view,
        build_summary_view,
    )


def plan_features(
    task: IcuTask, planner: TaskPlanner, look_back_hours: float, alarms: Alarms
) -> Prepared:
    examples, partitions, tables = {}, {}, {}
    for source in planner.sources:
        examples[source.name] = hours = task.plan_examples(planner, source)
        partitions[source.name] = planner.partition(source, hours)
        tables[source.name] = _tables(task, planner, source, hours, look_back_hours)
    first = planner.sources[0]
    fitted = planner.bundled or planner.preprocessing(
        partitions[first.name], tables[first.name], training_values, sample_hours
    )
    tensors = {n: _tensors(task, planner, n, partitions[n], tables[n] | fitted) for n in tables}
    return Prepared(
        examples,
        partitions,
        {name: made["observations"] for name, made in tables.items()},
        tensors,
        fitted,
        task.grid(),
        task.folds,
        for_users=[step for made in tensors.values() for step in made.values()],
        alarms=alarms,
        selection=None if first.has_labels else task.selection(planner, first),
    )


def _tables(
    task: IcuTask, planner: TaskPlanner, source: PlannedSource, hours: Step, look_back_hours: float
) -> dict[str, Step]:
    tables = {name: source.tables[name] for name in ("events", "stays")} | {"hours": hours}
    observations = planner.step(
        f"{source.name}/observations.parquet",
        "Each value of a stay up to its last prediction, at the time when it became known.",
        call(
            build_timeline,
            tables=paths(tables),
            choice=planner.choice(source),
            states=planner.states(source),
            look_back_hours=look_back_hours,
        ),
        schema=schemas.observations("stay_id", "hour"),
        schemas={"coverage.parquet": schemas.COVERAGE},
        sql=("features/timeline", "macros"),
        checks=("concepts_are_observed",),
    )
    grid = planner.step(
        f"{source.name}/hourly.parquet",
        "A row for each hour of each stay, with what became known in it, in clinical units.",
        call(
            build_grid,
            examples=hours.path,
            observations=observations.path,
            aggregates=planner.aggregates,
            states=planner.states(source),
            grid=task.grid(),
        ),
        schema=schemas.grid("stay_id", "hour"),
        sql=("features/hourly", "macros"),
    )
    return {"observations": observations, "grid": grid}


def _tensors(
    task: IcuTask, planner: TaskPlanner, source: str, split: Step, steps: Mapping[str, Step]
) -> dict[str, Step]:
    given, windows = paths(steps), Windows(hours=task.window_hours, categories=task.categories)
    hourly = planner.step(
        f"{source}/hourly.pt",
        "Each stay's z-scores with every gap filled, masks, and hours since seen.",
        call(
            build_hourly_view,
            partition=split.path,
            grid=given["grid"],
            scaling=given["scaling"],
            imputer=given["imputer"],
            zero_filled=planner.zero_filled,
            windows=windows,
        ),
        name=f"{source}/hourly_tensors",
    )
    graphs = planner.step(
        f"{source}/graphs.pt",
        "Each stay's observations, from which each window's graph is made.",
        call(
            build_graph_view,
            partition=split.path,
            observations=given["observations"],
            scaling=given["scaling"],
            kinds=planner.kinds,
            windows=windows,
        ),
    )
    summary = planner.step(
        f"{source}/summary.pt",
        "Each stay's latest values by hour, from which each window's statistics are made.",
        call(
            build_summary_view,
            partition=split.path,
            grid=given["grid"],
            scaling=given["scaling"],
            windows=windows,
            trusted=[*task.trusted_inputs],
        ),
        checks=("no_input_gives_the_label_away",),
    )
    return {"hourly": hourly, "history": hourly, "graphs": graphs, "summary": summary}
