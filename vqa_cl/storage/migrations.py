"""The settings that format 1 gained after release 0.1.

Cache entries and a sweep's folders are named by a hash of their settings. Those names stay the
same for any run that does not use the new settings, because `without_defaults` leaves them out.
"""

from copy import deepcopy
from typing import Any

_STAGE = {
    "objective": {},
    "curriculum": {},
    "warmup": 0,
    "decay": "none",
    "weight_decay": None,
    "dropout": True,
}
_FIELDS = (
    "image",
    "question",
    "answer",
    "question_id",
    "prediction",
    "options",
    "question_type",
    "answer_type",
    "program",
    "split",
)
# Each with the value that means what release 0.1 did.
ADDED: dict[str, Any] = {
    "train": _STAGE,
    "finetune": _STAGE | {"replay": 0},
    "dataset": {
        "reader": {},
        "max_questions": None,
        "shift": "none",
        "shift_seed": 0,
        "clevr_world": None,
        "train_split": None,
        "eval_splits": None,
        "columns": dict.fromkeys(_FIELDS),
        "metric": "auto",
        "benchmark": "auto",
        "detector": None,
        "detector_size": 384,
    },
    "model": {"calibrate": False, "null_region": False, "synonyms": False, "word_vectors": None},
    "augment": {
        "teacher": {"lr": None, "optimiser": None, "method": "lmh", "members": 1, "network": {}},
        "paraphrase": {"filter": False},
        "pool": "paper",
        "as_stored": None,
    },
    "amended": False,
    "holdout": 0,
    "holdout_by": "images",
    "select": "last",
    "deterministic": False,
}
_TRANSFORMERS = ("encoder", "encoder_lr", "layers", "heads", "max_tokens")


def without_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as release 0.1 would have stored them, and those new ones that are in use."""
    kept = _without(_without_unread(_migrated(settings)), _added_to(settings))
    if kept.get("augment", {}).get("as_stored") == []:  # Its folder in a sweep stays its own.
        del kept["augment"]["as_stored"]
    kept.get("dataset", {}).pop("as_stored", None)
    for objective in _rubi_objectives(kept):
        if objective.get("loss") == "sigmoid":
            del objective["loss"]
    if kept.get("dataset", {}).get("columns") == {}:
        del kept["dataset"]["columns"]
    return kept


def with_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings of any release, in one form."""
    return _with(_without_unread(_migrated(settings)), _added_to(settings))


def curriculum_defaults(curriculum: dict[str, Any], augmented: bool) -> dict[str, Any]:
    if curriculum.get("_target_") != "vqa_cl.curricula.ecl.ECL":
        return {}
    return {"within_kind": False, "difficulty": "loss", "warm_epochs": None if augmented else 0}


def _migrated(settings: dict[str, Any]) -> dict[str, Any]:
    """A run from before `amended` goes on with the pool and the losses that it started with.

    `dataset.as_stored` keeps how its tables were read, its words whole, and a ViT's block.

    `augment.as_stored` stands for that pool: TextBlob's singulars and not WordNet's, the rules
    before they were matched to the official code, and those of two former options that it lists.
    """
    settings = deepcopy(settings)
    if "dataset" in settings:
        settings["dataset"].setdefault("as_stored", "benchmark" not in settings["dataset"])
    if "amended" in settings or "model" not in settings:
        return settings
    augment = settings["augment"]
    options = [name for name in ("balance", "mask_targets") if augment.pop(name, False)]
    augment["as_stored"] = options if augment["method"] == "kddaug" else None
    for objective in _rubi_objectives(settings):
        objective["loss"] = "sigmoid"
    return settings


def _rubi_objectives(settings: dict[str, Any]) -> list[dict[str, Any]]:
    found = (settings.get(name, {}).get("objective", {}) for name in ("model", "train", "finetune"))
    return [o for o in found if o.get("_target_") == "vqa_cl.objectives.rubi.RUBi"]


def _added_to(settings: dict[str, Any]) -> dict[str, Any]:
    augmented = settings.get("augment", {}).get("method") != "none"
    added = curriculum_defaults(settings.get("curriculum", {}), augmented)
    return ADDED | {"curriculum": added} if added else ADDED


def _without_unread(settings: dict[str, Any]) -> dict[str, Any]:
    """New settings that this run cannot use count as their old value, whatever they are."""
    settings = deepcopy(settings)
    if (model := settings.get("model", {})).get("network") != "transformer":
        for key in _TRANSFORMERS:
            model.pop(key, None)
    if not settings.get("holdout"):
        settings.pop("holdout_by", None)
    if (paraphrase := settings.get("augment", {}).get("paraphrase", {})).get("count") == 0:
        paraphrase.pop("filter", None)
    return settings


def _without(settings: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without(value, added[key]) if _is_section(added.get(key)) else value
        for key, value in settings.items()
        if key not in added or _is_section(added[key]) or value != added[key]
    }


def _with(settings: dict[str, Any], added: dict[str, Any]) -> dict[str, Any]:
    filled = dict(settings)
    for key, default in added.items():
        if not _is_section(default):
            filled.setdefault(key, default)
        elif key in settings or key == "columns":
            filled[key] = _with(settings.get(key, {}), default)
    return filled


def _is_section(value: object) -> bool:
    return isinstance(value, dict) and bool(value)
