"""A methods paragraph and provenance, from the settings and files that the run used."""

from collections import Counter
from typing import Any

from icuflow.pipeline.report.blocks import Section, Table
from icuflow.pipeline.report.results import Results
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.manifest import Manifest

_NAMES = {
    "logistic": "logistic regression",
    "lightgbm": "LightGBM",
    "coi": "Chain-of-Influence",
    "chirp": "CHIRP-Net",
    "bilstm": "a BiLSTM",
    "retain": "RETAIN",
    "stagenet": "StageNet",
    "behrt": "a BEHRT-style Transformer",
    "gru_d": "GRU-D",
    "mtand": "mTAND",
    "transformer": "a Transformer",
    "eigen_transformer": "the Eigen-Guided Transformer",
    "last_value": "the last value",
}
_EXTREMES = {"clip": "winsorised", "compress": "compressed by the inverse hyperbolic sine"}


def _series(items: list[Any]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def methods(
    results: Results,
    question: str,
    task: dict[str, Any],
    kinds: dict[str, str],
    bundles: dict[str, dict[str, Any]],
    given_splits: bool,
) -> Section:
    people = results.tables["table_one"].filter(attribute="people", source=results.source)
    sizes = Counter(dict(people["split", "people"].rows()))
    titles = {name: f"{layout_of(kind).title} ({name})" for name, kind in kinds.items()}
    how = f"a hash of their id (seed {task['split_seed']})"
    if given_splits:
        how = "the dataset's own splits"
    elif task["test_groups"]:
        how = f"holding out {_series(task['test_groups'])} and otherwise by {how}"
    own = {name: bundles[name] for name in results.models if name != "ensemble"}
    fitted = [f"{_NAMES.get(b['model'], b['model'])} ({name})" for name, b in own.items()]
    sentences = [
        f"{question}.",
        f"We studied {sizes.total():,} people in {titles[results.source]}{_cohort(task)}.",
        f"They were divided by {how} into {sizes['train']:,} for training, "
        f"{sizes['validation']:,} for validation and {sizes['test']:,} for testing.",
        _inputs(task, results.tables["concepts"].filter(source=results.source).height),
        "Z-scores and chained imputation were fitted on the training patients, and values past "
        f"their 1st and 99th percentiles were {_EXTREMES[task['scaling_rule']]}.",
        f"We fitted {_series(fitted)}, and averaged each over the seeds {_series(task['seeds'])}.",
        *(
            f"The settings of {name} were chosen on the validation patients in up to "
            f"{search['trials']} trials."
            for name, search in task["search"].items()
        ),
        *(
            f"For {name}, the training patients were rebalanced by the method {method!r}."
            for name, bundle in own.items()
            if (method := bundle["settings"].get("imbalance", "none")) != "none"
        ),
        *_calibration(task, bundles, results),
        *(
            f"The fitted models were applied unchanged to {titles[name]}."
            for name in task["external"]
        ),
        "Intervals are the 2.5th and 97.5th percentiles over 1,000 resamples of patients.",
    ]
    settings = [
        [name, ", ".join(f"{key} {value}" for key, value in bundle["settings"].items())]
        for name, bundle in bundles.items()
        if bundle["settings"]
    ]
    table = Table("settings", "Each model's settings.", ["Model", "Settings"], settings, 2, True)
    return Section("Methods", [" ".join(sentences), table])


def _cohort(task: dict[str, Any]) -> str:
    if task["kind"] != "icu-mortality":
        return ", who had chronic kidney disease or were at risk of it"
    hours = task["shortest_stay_hours"]
    chosen = " among those that a query selected" if task["cohort_sql"] else ""
    staying = f", alive and in the unit at hour {hours}" if hours else ", however short"
    return f" at their first ICU stay{chosen}{staying}"


def _inputs(task: dict[str, Any], variables: int) -> str:
    if task["kind"] == "icu-mortality":
        span = f"the first {task['window_hours']} hours, in steps of {task['bin_hours']:g} h"
        if hours := task["look_back_hours"]:
            span += f", and the {hours:g} hours before admission"
    elif task["kind"] == "kidney-failure":
        span = f"{task['visits']} visits of {task['days_per_visit']} days"
    else:
        span = f"the last {task['history_days']} days"
    return (
        f"The inputs were age, sex{', the type of unit' * task.get('unit_type', False)} "
        f"and {variables} variables over {span}, "
        "each used only if it was known at the prediction time."
    )


def _calibration(
    task: dict[str, Any], bundles: dict[str, dict[str, Any]], results: Results
) -> list[str]:
    lead = bundles[results.lead]
    if results.is_forecast:
        sentences = [
            "Targets were real measurements within a quarter of the horizon.",
            f"Conformal {task['coverage']:.0%} intervals were set on the validation patients.",
        ]
        blend = "the mean of {}"
    else:
        folds = max(len(set(bundle["folds"])) for bundle in bundles.values())
        held_out = f"each seed's own fold of the training and validation patients ({folds} folds)"
        sentences = [
            "Early stopping, calibration and the F1 threshold used "
            f"{held_out if folds > 1 else 'the validation patients'}."
        ]
        blend = "a weighted mean of the calibrated log-odds of {}"
    if lead["model"] == "ensemble":
        sentences.append(f"The ensemble is {blend.format(_series(lead['members']))}.")
    return sentences


def provenance(manifest: Manifest) -> Section:
    versions = ", ".join(f"{name} {version}" for name, version in manifest.libraries.items())
    files = [
        [name.removeprefix("raw/"), sha] for name, sha in sorted(manifest.lineage["raw"].items())
    ]
    caption = (
        "The raw tables when this page was made. report.html.manifest.json follows later copies "
        "with the same content, and has every step's settings and code digest."
    )
    table = Table("raw-files", caption, ["Table", "SHA-256"], files, 2, is_folded=True)
    return Section("Provenance", [f"Made with {versions}.", table])
