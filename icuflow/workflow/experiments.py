"""The papers' experiments, as variants of a task's own models."""

from typing import Any

from icuflow.errors import UserError

Variants = dict[str, dict[str, Any]]

_NO_TEMPORAL, _NO_FEATURE = {"temporal_attention": False}, {"feature_attention": False}
_IMBALANCES = ("none", "weighted", "balanced", "smote", "adasyn", "enn", "smote_enn", "tsmote")

# By experiment, then by the model that it varies.
_EXPERIMENTS: dict[str, dict[str, Variants]] = {
    "ablation": {
        "coi": {
            "coi_no_temporal": _NO_TEMPORAL,
            "coi_no_feature": _NO_FEATURE,
            "coi_no_transformer": {"layers": 0},
            "coi_temporal_only": _NO_FEATURE | {"layers": 0},
            "coi_feature_only": _NO_TEMPORAL | {"layers": 0},
            "coi_transformer_only": _NO_TEMPORAL | _NO_FEATURE,
            "coi_layer_norm": {"normalisation": "layer_norm"},
        },
        "chirp": {
            # The paper's "reverse" edges are the ones that lead to the visit (its section 5.6).
            "chirp_no_reverse": {"edges": "from_visit"},
            "chirp_no_time": {"edge_time": False},
            "chirp_one_relation": {"typed_relations": False},
            "chirp_no_auxiliary": {"auxiliary_weight": 0.0},
        },
        "eigen_transformer": {
            "ablation_0_standard": {"heads": 8, "eigenvector_start": False, "layers": 4},
            "ablation_1_heads": {"eigenvector_start": False, "layers": 4},
            "ablation_2_start": {"layers": 4},
            "ablation_3_depth": {},
        },
    },
    "imbalance": {"coi": {f"coi_{name}": {"imbalance": name} for name in _IMBALANCES}},
    "heads": {
        "eigen_transformer": {f"variance_{n}": {"variance": n / 100} for n in (80, 85, 90, 95)}
        | {f"heads_{count:02}": {"heads": count} for count in (2, 4, 8, 12, 16)}
    },
}


def variants_of(
    experiments: tuple[str, ...], models: Variants, where: str
) -> dict[str, tuple[str, dict[str, Any]]]:
    """By name: the model that it varies, and the settings that differ."""
    found: dict[str, tuple[str, dict[str, Any]]] = {}
    for experiment in experiments:
        varied = _EXPERIMENTS[experiment]
        if not varied.keys() & models.keys():
            raise UserError(f"{where}: {experiment!r} needs {' or '.join(varied)} in `models`.")
        for base in varied.keys() & models.keys():
            found |= {name: (base, changes) for name, changes in varied[base].items()}
    if "ablation" in experiments and "chirp" in models:
        usual = "balanced" if models["chirp"].get("preset") == "paper" else "none"
        if models["chirp"].get("imbalance", usual) == "balanced":
            found["chirp_no_balancing"] = ("chirp", {"imbalance": "none"})
        else:
            found["chirp_balanced"] = ("chirp", {"imbalance": "balanced"})
    return dict(sorted(found.items()))
