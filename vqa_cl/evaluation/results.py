"""What a run found, and its form in results.json."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.evaluation.baselines import harmonic, shifted_pair
from vqa_cl.evaluation.metric import Metrics
from vqa_cl.evaluation.predictions import Predictions, metrics_of

FORMAT = 1


def last_stage(epochs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [epoch for epoch in epochs if epoch["stage"] == epochs[-1]["stage"]]


def selected_epoch(epochs: list[dict[str, Any]], by: str) -> dict[str, Any]:
    """The last stage's epoch that the hold-out chose. Epoch 0 is the model before fine-tuning."""
    if by == "last" or not (final := last_stage(epochs)):
        return {}
    number = next((epoch["epoch"] for epoch in final if epoch["selected"]), 0)
    return {"by": by, "stage": final[0]["stage"], "epoch": number}


def curriculum_code(document: dict[str, Any]) -> dict[str, str]:
    """For `control_of`: the hash of a run's curriculum, if that is the user's."""
    key = document["data"].get("code", {}).get("curriculum")
    return {"code": key} if key else {}


def needs_control(epochs: list[dict[str, Any]]) -> bool:
    """Whether any epoch was other than one pass over the whole pool."""
    return any(epoch["trained_on"] != epoch["pool"] or "distinct" in epoch for epoch in epochs)


def best_epochs(epochs: list[dict[str, Any]], splits: Iterable[str]) -> dict[str, Metrics]:
    """Each split's best epoch of the last stage: what the official code would report."""
    best = {}
    for split in splits:
        if scored := [epoch for epoch in last_stage(epochs) if split in epoch["metrics"]]:
            accuracies = [epoch["metrics"][split]["all"] for epoch in scored]
            epoch = scored[accuracies.index(max(accuracies))]
            best[split] = {**epoch["metrics"][split], "epoch": epoch["epoch"]}
    return best


@dataclass
class Results:
    predictions: dict[str, Predictions] = field(default_factory=dict)
    before_finetune: dict[str, Metrics] = field(default_factory=dict)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    epochs: list[dict[str, Any]] = field(default_factory=list)
    augment: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    runtime: dict[str, Any] = field(default_factory=dict)
    leaks: dict[str, dict[str, int | None]] = field(default_factory=dict)
    leaked: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # By split and question.
    missing: dict[str, int] = field(default_factory=dict)  # Predictions that a file lacks.
    warnings: list[str] = field(default_factory=list)
    predictions_before: dict[str, Predictions] = field(default_factory=dict)  # Of fine-tuning.
    predictions_last: dict[str, Predictions] = field(default_factory=dict)  # Of the last epoch.
    refitted: bool = False  # The saved model was trained again, with the hold-out.
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)
    prior_shift: dict[str, float] = field(default_factory=dict)
    selected: dict[str, Any] = field(default_factory=dict)  # The epoch that the hold-out chose.

    @property
    def shifted_pair(self) -> list[str]:
        return shifted_pair(self.prior_shift)

    @property
    def harmonic_mean(self) -> dict[str, Any]:
        if not (pair := self.shifted_pair):
            return {}
        states = {
            name: getattr(self, name) for name in ("metrics", "before_finetune", "last_epoch")
        }
        return {"splits": pair, **{name: harmonic(found, pair) for name, found in states.items()}}

    @property
    def metrics(self) -> dict[str, Metrics]:
        """Of the model that the run ends with."""
        return metrics_of(self.predictions)

    @property
    def unseen(self) -> dict[str, Metrics]:
        """The same without the questions that leak, for each split in which some do."""
        partly = {n: rows for n, rows in self.leaked.items() if rows.any() and not rows.all()}
        return metrics_of({n: self.predictions[n].without(rows) for n, rows in partly.items()})

    @property
    def last_epoch(self) -> dict[str, Metrics]:
        """Of the last stage's final weights, whichever the hold-out chose."""
        return self.epochs[-1]["metrics"] if self.epochs else {}

    @property
    def best_on_test(self) -> dict[str, Metrics]:
        return best_epochs(self.epochs, self.metrics)

    def to_document(self) -> dict[str, Any]:
        splits = self.predictions.items()
        return {
            "format": FORMAT,
            "metrics": self.metrics,
            "metric": {name: p.questions.conventions.metric for name, p in splits if p.accuracy},
            "before_finetune": self.before_finetune,
            "last_epoch": self.last_epoch,
            "best_on_test": self.best_on_test,
            "stages": self.stages,
            "augment": self.augment,
            "data": self.data,
            "runtime": self.runtime,
            "leaks": self.leaks,
            "unseen": self.unseen,
            "missing": self.missing,
            "baselines": self.baselines,
            "prior_shift": self.prior_shift,
            "harmonic_mean": self.harmonic_mean,
            "selected": self.selected,
            "refitted": self.refitted,
            "warnings": [
                {"kind": getattr(warning, "kind", "other"), "message": str(warning)}
                for warning in self.warnings
            ],
            "epochs": self.epochs,
            "question_types": {name: p.accuracy.question_types for name, p in splits if p.accuracy},
        }
