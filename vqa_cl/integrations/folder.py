"""The run folder of a user's own loop, and its equal-budget control."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from vqa_cl import __version__
from vqa_cl.curricula.base import Curriculum, settings_of
from vqa_cl.curricula.random import RandomSubset
from vqa_cl.curricula.registry import CURRICULA
from vqa_cl.errors import UserError, require_number
from vqa_cl.evaluation.metric import Metrics
from vqa_cl.evaluation.results import (
    RESULTS_FORMAT,
    Results,
    best_epochs,
    control_settings,
    curriculum_inputs,
    last_stage,
)
from vqa_cl.files import read_versioned
from vqa_cl.plugins import Plugin, class_name, plugin_of
from vqa_cl.storage.code import code_of
from vqa_cl.storage.run_folder import RESULTS_FILE, RunFolder


class Control(RandomSubset):
    """Draws random samples, with the counts and learning rates of the run in `folder`.

    Example:
        CurriculumSampler(Control("outputs/study/ecl"), len(data), epochs=5)
    """

    def __init__(self, folder: Path | str) -> None:
        results = read_versioned(Path(folder).expanduser() / RESULTS_FILE, RESULTS_FORMAT)
        if not results.get("epochs"):
            raise UserError(f"{folder} holds no training run.")
        self.given = control_settings(last_stage(results["epochs"]))
        super().__init__(0, **self.given)
        choice = results["choices"]["curriculum"]
        settings = results["settings"]["curriculum"]
        self.copied = {"choice": choice, "settings": settings, **curriculum_inputs(results)}


def describe_curriculum(curriculum: Curriculum) -> Plugin:
    """The curriculum's class and settings, as results.json records them."""
    if isinstance(curriculum, Control):
        return plugin_of(RandomSubset, p=0, **curriculum.given)
    return _as_json(plugin_of(type(curriculum)) | settings_of(curriculum))


def as_metrics(split: str, given: float | Mapping[str, float]) -> Metrics:
    """Check a split's accuracies as the user gave them, and put them in our form."""
    named = given if isinstance(given, Mapping) else {"all": given}
    if "all" not in named:
        raise UserError(f"The accuracies of {split} need the key 'all'.")
    for name, value in named.items():
        require_number(f"The accuracy '{name}' of {split}, in percent,", float(value), 0, 100)
    return {name: float(value) for name, value in named.items()}


def write_run(
    out: Path,
    curriculum: Curriculum,
    results: Results,
    seed: int,
    names: Mapping[str, str],
    settings: Mapping[str, object],
    generated: bool,
) -> None:
    """Write a folder that the report can read. `names` names the model and the data set."""
    *earlier, last = results.epochs
    metrics = last["metrics"] | results.metrics
    epochs = results.epochs = [*earlier, last | {"metrics": metrics}]
    if not metrics:
        raise UserError("A report needs the last epoch's accuracy: call end_epoch(test=PERCENT).")
    described = describe_curriculum(curriculum)
    own_names = {kind: name for name, kind in CURRICULA.items()}
    name = own_names.get(type(curriculum))
    code_key = code_of([type(curriculum)]).key
    document = {
        "metrics": metrics,
        "best_on_test": best_epochs(epochs, metrics),
        "data": {
            "generated": generated,
            "questions": {"train": str(epochs[0]["pool"])},  # All that is known of the data.
            "features": {},
            "sources": {},
            "code": {"curriculum": code_key} if code_key else {},
        },
        "runtime": {"device": "unknown", "precision": "unknown", "vqa_cl": __version__},
        "warnings": [
            {"kind": "epoch_nearly_empty", "message": f"Epoch {e['epoch']} had no sample."}
            for e in epochs
            if "skipped" in e
        ],
        "choices": {
            **names,
            "curriculum": name or class_name(described),
            "augment": "none",
            "regularizer": "none",
        },
        "settings": {
            "seed": seed,
            "curriculum": described,
            "augment": {"method": "none"},
            "train": _as_json(settings, exact=True),
        },
        "control_of": curriculum.copied if isinstance(curriculum, Control) else None,
    }
    RunFolder(out, "loop").write_results(results, document)


def _as_json(settings: Mapping[str, object], *, exact: bool = False) -> dict[str, Any]:
    """The settings as plain JSON values.

    Unless `exact`, an object that JSON lacks goes by its type, such as a curriculum's model.
    """

    def plain(value: Any) -> object:
        if isinstance(value, np.generic | np.ndarray | Tensor):
            return value.tolist()
        if isinstance(value, Path):
            return str(value)
        if is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        if exact:
            raise UserError(
                "The report tells runs apart by their settings, and cannot read a "
                f"{type(value).__name__}. Give numbers, text, lists, dicts or dataclasses."
            )
        return type(value).__name__

    return json.loads(json.dumps(settings, default=plain))
