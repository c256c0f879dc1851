"""A methods paragraph and provenance, from the settings and files that the run used."""

from typing import Any

from icuflow.pipeline.report.blocks import Section, Table
from icuflow.pipeline.report.results import Bundles, Results
from icuflow.pipeline.small_cells import shown
from icuflow.store.manifest import Manifest

_EXTREMES = {"clip": "winsorised", "compress": "compressed by the inverse hyperbolic sine"}


def _series(items: list[Any]) -> str:
    *others, last = map(str, items or [""])
    return f"{', '.join(others)} and {last}" if others else last


def _comparators(scores: list[str], named: list[str]) -> str:
    baseline = " The baseline 'hour' knows only the hour since admission." * ("hour" in scores)
    scores = [name for name in scores if name != "hour"]
    chosen = "" if set(scores) <= set(named) else ", the best of those on the validation patients"
    return (
        f"Bedside scores were taken at the prediction time and calibrated on the training and "
        f"validation patients: {_series(scores)}{chosen}."
    ) * bool(scores) + baseline


def methods(
    results: Results,
    task: dict[str, Any],
    titles: dict[str, str],
    model_titles: dict[str, str],
    bundles: Bundles,
    given_splits: bool,
) -> Section:
    people = results.tables["table_one"].filter(attribute="people", source=results.source)
    uses = {"train": "training", "validation": "validation", "test": "testing"}
    sizes = [
        f"{shown(count)} for {' or '.join(map(uses.__getitem__, split.split(' or ')))}"
        for split, count in people["split", "people"].rows()
    ]
    total = shown(int(people["people"].sum()))
    wording = results.wording
    variables = results.tables["concepts"].filter(source=results.source).height
    members = bundles["ensemble"]["members"] if "ensemble" in bundles else []
    how = f"a hash of their id (seed {task['split_seed']})"
    if given_splits:
        how = "the dataset's own splits"
    elif task["test_groups"]:
        how = f"holding out {_series(task['test_groups'])} and otherwise by {how}"
    own = {name: bundles[name] for name in results.models if name != "ensemble"}
    fitted = [f"{model_titles[name]} ({name})" for name in own]
    sentences = [
        f"{wording['question']}.",
        f"We studied {total} people in {titles[results.source]}{wording['cohort']}.",
        f"They were divided by {how} into {_series(sizes)}.",
        f"The inputs were {wording['inputs'].format(variables=variables)}, "
        "each used only if it was known at the prediction time.",
        *wording.get("remarks", ()),
        "Z-scores and chained imputation were fitted on the training patients, and values past "
        f"their 1st and 99th percentiles were {_EXTREMES[task['scaling_rule']]}.",
        f"We fitted {_series(fitted)}, and averaged each over the seeds {_series(task['seeds'])}."
        * bool(fitted),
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
        *results.presentation.calibration(results, bundles),
        f"The ensemble is {results.presentation.blend.format(_series(members))}." * bool(members),
        _comparators(results.comparators, task["models"]),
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
    return Section("Methods", [" ".join(filter(None, map(str.strip, sentences))), table])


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
