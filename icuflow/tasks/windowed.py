"""The base of task kinds that predict yes or no from a window of fixed length."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from icuflow.outcomes.binary import BINARY
from icuflow.outcomes.outcome import Outcome
from icuflow.pipeline import schemas
from icuflow.pipeline.step_settings import Gate, Grid, Query
from icuflow.store.step import Call, Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.kind import TaskKind
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.settings import Names

with unimported():
    from icuflow.pipeline.features.graphs import build_graphs
    from icuflow.pipeline.features.hourly import build_hourly_tensors, sample_steps
    from icuflow.pipeline.features.hourly_table import build_hourly_table, training_values
    from icuflow.pipeline.features.observations import build_observations
    from icuflow.pipeline.features.single_inputs import check_single_inputs
    from icuflow.pipeline.features.summary import build_summary

CENSORING = (
    "Anyone lost to follow-up before their outcome was known was left out, and the others were "
    "weighted by the inverse of their chance of being followed, in fits and metrics."
)


class WindowedTask(TaskKind):
    OUTCOME: ClassVar[Outcome] = BINARY

    models: Names = Field(("logistic", "lightgbm"), min_length=1)
    experiments: tuple[Literal["ablation", "imbalance"], ...] = ()
    folds: bool = True
    """Each seed holds out another fold, so that together they learn from all but the test set."""
    trusted_inputs: Names = ()
    """Inputs that may predict the label almost perfectly by themselves."""

    @abstractmethod
    def grid(self) -> Grid: ...

    @abstractmethod
    def plan_examples(self, planner: TaskPlanner, source: PlannedSource) -> Step: ...

    def candidates(self, planner: TaskPlanner, source: PlannedSource) -> Query | None:
        """If one query over `patients`, `stays` and `events` gives new patients' candidates, and
        `observe` is as here, then `predict_frames` can score a few patients in memory."""
        return None

    @property
    def categories(self) -> list[str]:
        """The columns of the examples that are inputs, besides `age`."""
        return ["sex"]

    @property
    def may_leak(self) -> bool:
        """Whether the user has asked for a cohort that is known to."""
        return False

    def gate(self, planner: TaskPlanner, source: PlannedSource) -> Gate:
        grid, spreads = self.grid(), self.volume_fill == "spread"
        return Gate(
            look_back_hours=0,
            summed=planner.volumes,
            states=planner.states(source),
            spreads_volumes=spreads,
            width=grid["width"],
            steps=grid["steps"],
        )

    def observe(
        self, planner: TaskPlanner, source: PlannedSource, examples: Step
    ) -> tuple[Call, tuple[str, ...]]:
        """What writes the observations, and its queries."""
        tables = {name: source.tables[name] for name in ("events", "stays")}
        does = call(
            build_observations,
            tables=paths(tables | {"examples": examples}),
            gate=self.gate(planner, source),
            choice=planner.choice(source),
            key=self.grid()["key"],
        )
        return does, ("features/observations", "features/left_out", "macros")

    def prepare(self, planner: TaskPlanner) -> Prepared:
        grid, by_source, partitions, tables = self.grid(), {}, {}, {}
        for source in planner.sources:
            examples = by_source[source.name] = self.plan_examples(planner, source)
            partitions[source.name] = planner.partition(source, examples)
            does, sql = self.observe(planner, source, examples)
            observations = planner.step(
                f"{source.name}/observations.parquet",
                "Each value of an example's window that was known when the window ended.",
                does,
                schema=schemas.observations(grid["key"], grid["unit"]),
                schemas=schemas.as_files(
                    {"coverage": schemas.COVERAGE, "left_out": schemas.LEFT_OUT}
                ),
                sql=sql,
                checks=("concepts_are_observed",),
            )
            table = planner.step(
                f"{source.name}/{grid['stem']}.parquet",
                f"A row for each {grid['unit']}, in clinical units, and empty if not measured.",
                call(
                    build_hourly_table,
                    examples=examples.path,
                    observations=observations.path,
                    aggregates=planner.aggregates,
                    states=self.gate(planner, source)["states"],
                    grid=grid,
                ),
                schema=schemas.grid(grid["key"], grid["unit"]),
                sql=("features/hourly", "macros"),
            )
            tables[source.name] = {"observations": observations, "grid": table}
        first = planner.sources[0].name
        fitted = planner.bundled or planner.preprocessing(
            partitions[first],
            tables[first],
            training_values,
            sample_steps,
            after=(self._leak_check(planner, partitions[first], tables[first]["observations"]),),
        )
        tensors = {
            x.name: self._tensors(planner, x, partitions[x.name], tables[x.name] | fitted)
            for x in planner.sources
        }
        for made in tensors.values():  # with one prediction, the window is all the history
            made["history"] = made["hourly"]
        values = {name: made["observations"] for name, made in tables.items()}
        for_users = [made[kind] for made in tensors.values() for kind in ("hourly", "graphs")]
        return Prepared(
            by_source,
            partitions,
            values,
            tensors,
            fitted,
            grid,
            self.folds,
            for_users=for_users,
            step_width=grid["width"],
        )

    def _leak_check(self, planner: TaskPlanner, partition: Step, observations: Step) -> Step:
        return planner.step(
            "preprocessing/single_inputs.json",
            "Inputs that give the label away by themselves.",
            call(
                check_single_inputs,
                partition=partition.path,
                observations=observations.path,
                trusted=[*self.trusted_inputs],
                defined=sorted(planner.concepts.keys() & set(self.trusted_inputs)),
                may_leak=self.may_leak,
            ),
            checks=("no_input_gives_the_label_away",),
        )

    def _tensors(
        self, planner: TaskPlanner, planned: PlannedSource, split: Step, steps: Mapping[str, Step]
    ) -> dict[str, Step]:
        source, grid, given = planned.name, self.grid(), paths(steps)
        partition, observations, scaling = split.path, given["observations"], given["scaling"]
        return {
            "hourly": planner.step(
                f"{source}/{grid['stem']}.pt",
                f"Z-scores, with every gap filled, masks, and {grid['unit']}s since seen.",
                call(
                    build_hourly_tensors,
                    partition=partition,
                    hourly=given["grid"],
                    scaling=scaling,
                    imputer=given["imputer"],
                    categories=self.categories,
                    zero_filled=planner.zero_filled,
                    steps=grid["steps"],
                ),
                name=f"{source}/{grid['stem']}_tensors",
            ),
            "graphs": planner.step(
                f"{source}/graphs.pt",
                "CT-HEG graphs: a node per variable and an edge per observation.",
                call(
                    build_graphs,
                    partition=partition,
                    observations=observations,
                    scaling=scaling,
                    kinds=planner.kinds,
                    categories=self.categories,
                    grid=grid,
                ),
                schemas={"graphs.parquet": schemas.nodes(grid["key"])},
            ),
            "summary": planner.step(
                f"{source}/summary.pt",
                "Statistics of each variable over the window.",
                call(
                    build_summary,
                    partition=partition,
                    observations=observations,
                    scaling=scaling,
                    categories=self.categories,
                    zero_filled=planner.zero_filled,
                    states=self.gate(planner, planned)["states"],
                    length=grid["length"],
                ),
            ),
        }
