"""`model-card.md`: what a colleague must know of a bundle before they use it."""

import re
from typing import Any

from icuflow.pipeline.profiles.profile import Input, Profile

_USE = """\
## Using it

    icuflow predict THIS_FOLDER --kind table --path YOUR_FOLDER --out scores.csv

Your folder needs `patients.csv` (subject_id, age, sex, intime) and `events.csv` (subject_id, time,
concept, value), with the concepts named as above. For other names give `--mapping`, and for other
units `--unit`. Data unlike those described here are refused.

## Limits

It is for research only, not for the care of patients. It learned from one source, and may be less
accurate or wrongly calibrated elsewhere. The data use agreement of that source may cover it.
"""


def model_card(
    title: str, about: dict[str, Any], profile: Profile, figures: dict[str, float]
) -> str:
    """`about` has the task's wording, and its `source`."""
    people = f"About {profile.people:,}" if profile.people else "Very few"
    population = [f"{people} training patients in {about['source']}{about['cohort']}."]
    if profile.outcome_share:
        population.append(f"About {profile.outcome_share:.0%} had the outcome.")
    population.append(f"It scores {profile.population.in_words}.")
    inputs = about["inputs"].format(variables=len(profile.inputs))
    by_weight = sorted(profile.inputs.items(), key=lambda item: -item[1].weight)
    parts = [
        f"# {_text(about['question'])}",
        f"The model is {_text(title)}. {about['warning'] or ''}".strip(),
        "## Population",
        _text(" ".join(population)),
        "## Inputs",
        f"It takes {_text(inputs)}. Data that lack a key input are refused. The usual range holds "
        "98% of the training values. A row is empty if too few patients had a value.",
        "| Concept | Unit | Key | Measured in at least | Usual range |\n|---|---|---|---|---|\n"
        + "\n".join(_row(name, found) for name, found in by_weight),
        "## Accuracy",
        "On patients of the same source whom it was not trained on. They set when its training "
        "stopped, so these figures are a little too good. The study's report has test results.",
        "\n".join(f"- {name}: {value:.2f}" for name, value in figures.items())
        or "Too few patients were held out to say.",
        _USE,
    ]
    return "\n\n".join(parts)


def _row(name: str, found: Input) -> str:
    cells = [_text(name), _text(found.unit or "not stated"), "yes" * found.is_key, "", ""]
    if found.coverage and found.usual:
        cells[3:] = f"{found.coverage:.0%}", f"{found.usual.low:g} to {found.usual.high:g}"
    return f"| {' | '.join(cells)} |"


def _text(given: str) -> str:
    """Names and units come from a user, and must not become Markdown or HTML."""
    return re.sub(r"[\\`*<>\[\]|&]", r"\\\g<0>", " ".join(given.split()))
