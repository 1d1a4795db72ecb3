"""What a run found: its predictions, their form in results.json, and what to warn of."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.conventions import NO_PREDICTION
from vqa_cl.data.questions import Questions
from vqa_cl.errors import some
from vqa_cl.evaluation.baselines import harmonic, shifted_pair
from vqa_cl.evaluation.breakdown import labels_by_name, rows_by_label
from vqa_cl.evaluation.circular import has_copies, originals, warn_of_missing_copies, with_copies
from vqa_cl.evaluation.habits import warn_of_habits
from vqa_cl.evaluation.leaks import Leaks
from vqa_cl.evaluation.metric import Accuracy, Metrics, accuracy, warn_of_form
from vqa_cl.evaluation.yes_no import true_and_heard, yes_figures
from vqa_cl.files import digest

RESULTS_FORMAT = 1
LEAST_QUESTIONS = 20
NEARLY_EMPTY_SHARE = 0.02
Breakdown = dict[str, dict[str, Metrics]]  # By a column's name, and then by its value.


@dataclass(frozen=True)
class Predictions:
    """One answer for each row of `questions`."""

    questions: Questions
    answers: list[str]

    @cached_property
    def missing(self) -> list[int]:
        """The rows that have no prediction, or an empty one."""
        return [
            row for row, said in enumerate(self.answers) if not said.strip().strip(NO_PREDICTION)
        ]

    def without(self, rows: NDArray[np.bool_]) -> "Predictions":
        """The predictions without the masked rows and their turned copies."""
        kept = np.flatnonzero(~with_copies(self.questions, rows))
        return Predictions(self.questions.select(kept), [self.answers[row] for row in kept])

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """The scores, or None for a split without answers."""
        return accuracy(self.questions, self.answers) if self.questions.annotated else None

    def breakdown(self, columns: Sequence[str] = ()) -> Breakdown:
        """The scores by the benchmark's categories and by `columns`.

        A turned copy goes by its original's values.
        """
        if not self.accuracy:
            return {}
        percent = self.accuracy.by_question
        counted = originals(self.questions)
        is_pope = self.questions.conventions.metric == "pope"
        pairs = true_and_heard(self.questions, self.answers) if is_pope else None

        def metrics(rows: list[int]) -> Metrics:
            yes_no = {} if pairs is None else yes_figures(pairs[:, counted[rows]])
            return {"all": float(percent[rows].mean()), **yes_no, "questions": len(rows)}

        found = {}
        for name, labels in labels_by_name(self.questions, columns).items():
            groups = rows_by_label([labels[row] for row in counted])
            found[name] = {label: metrics(rows) for label, rows in groups.items()}
        return found

    @property
    def asked(self) -> str:
        """A hash that is equal for the same questions and metric, whichever files held them."""
        questions = self.questions
        pairs = sorted(zip(map(str, questions.ids), questions.majority[:], strict=True))
        rule = " circular" if has_copies(questions) else ""
        return digest(json.dumps([questions.conventions.metric + rule, pairs]))

    def to_json(self) -> str:
        """The official results format, which the evaluation server takes."""
        ids = self.questions.ids
        as_text = self.questions.conventions.text_ids
        answers = (None if said == NO_PREDICTION else said for said in self.answers)
        pairs = zip(map(str, ids) if as_text else ids, answers, strict=True)
        return json.dumps([{"question_id": key, "answer": answer} for key, answer in pairs])


def metrics_of(splits: Mapping[str, Predictions]) -> dict[str, Metrics]:
    """The metrics of the splits that have annotations."""
    return {name: split.accuracy.metrics for name, split in splits.items() if split.accuracy}


def last_stage(epochs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The epochs of the run's last stage."""
    return [epoch for epoch in epochs if epoch["stage"] == epochs[-1]["stage"]]


def selected_epoch(epochs: list[dict[str, Any]], by: str) -> dict[str, Any]:
    """The last stage's epoch that the hold-out chose. Epoch 0 is the model before fine-tuning."""
    if by == "last" or not epochs:
        return {}
    final = last_stage(epochs)
    kept = next((epoch for epoch in final if epoch["selected"]), {"epoch": 0})
    selected = {"by": by, "stage": final[0]["stage"], "epoch": kept["epoch"]}
    if "blend" in kept:
        selected["blend"] = kept["blend"]
    return selected


def curriculum_inputs(document: dict[str, Any]) -> dict[str, str]:
    """Hashes of the user's class and files that a run's curriculum read."""
    data = document["data"]
    found = {}
    if data.get("code", {}).get("curriculum"):
        found["code"] = data["code"]["curriculum"]
    for key, contents in data.get("files", {}).items():
        if key.startswith("curriculum."):
            found[f"{key.removeprefix('curriculum.')}.contents"] = contents
    return found


def needs_control(epochs: list[dict[str, Any]]) -> bool:
    """Whether any epoch was other than one pass over the whole pool."""
    return any(
        admitted(epoch) != epoch["pool"] or "distinct" in epoch or "lr_factors" in epoch
        for epoch in epochs
    )


def admitted(epoch: dict[str, Any]) -> int:
    """How many samples the curriculum chose. Under a budget, it may train on more or fewer."""
    return epoch.get("admitted", epoch["trained_on"])


def control_settings(epochs: list[dict[str, Any]]) -> dict[str, Any]:
    """What makes a `RandomSubset` take the steps of those epochs, at their learning rates."""
    rates = [epoch.get("lr_factors", [1.0]) for epoch in epochs]
    varies = any("lr_factors" in epoch for epoch in epochs)
    return {"counts": [*map(admitted, epochs)], "lr_factors": rates if varies else None}


def measure_of(select: str) -> str:
    """The hold-out's score that counts under that value of `select`."""
    return select if select in ("accuracy", "robust") else "balanced"


def holdout_merit(document: dict[str, Any]) -> float | None:
    """The hold-out's score of a run's last epoch, by the measure that its `select` names."""
    measure = measure_of(document["settings"].get("select"))
    return document["epochs"][-1].get("holdout", {}).get(measure) if document["epochs"] else None


def best_epochs(epochs: list[dict[str, Any]], splits: Iterable[str]) -> dict[str, Metrics]:
    """Each split's best epoch of the last stage, which is what the official code reports."""
    best = {}
    for split in splits:
        scored = [epoch for epoch in last_stage(epochs) if split in epoch["metrics"]]
        if scored:
            accuracies = [epoch["metrics"][split]["all"] for epoch in scored]
            epoch = scored[accuracies.index(max(accuracies))]
            best[split] = {**epoch["metrics"][split], "epoch": epoch["epoch"]}
    return best


@dataclass
class Results:
    """Everything that a run found, from which results.json is written."""

    predictions: dict[str, Predictions] = field(default_factory=dict)
    before_finetune: dict[str, Metrics] = field(default_factory=dict)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    epochs: list[dict[str, Any]] = field(default_factory=list)
    augment: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    runtime: dict[str, Any] = field(default_factory=dict)
    leaks: Leaks = field(default_factory=Leaks)
    missing: dict[str, int] = field(default_factory=dict)  # Predictions that a file lacks.
    warnings: list[str] = field(default_factory=list)
    predictions_before: dict[str, Predictions] = field(default_factory=dict)  # Before fine-tuning.
    predictions_last: dict[str, Predictions] = field(default_factory=dict)  # After the last epoch.
    refitted: bool = False  # The saved model was trained again, with the hold-out.
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)
    prior_shift: dict[str, float] = field(default_factory=dict)
    selected: dict[str, Any] = field(default_factory=dict)  # The epoch that the hold-out chose.
    files: dict[str, Callable[[Path], object]] = field(default_factory=dict)  # More files to write.
    by: Sequence[str] = ()  # The columns that the user wants scores by.

    @property
    def shifted_pair(self) -> list[str]:
        """The split with changed priors and the one without, if the run has both."""
        return shifted_pair(self.prior_shift)

    @property
    def harmonic_mean(self) -> dict[str, Any]:
        """The harmonic mean of those two splits' accuracies, at three points of the run."""
        pair = self.shifted_pair
        if not pair:
            return {}
        states = {
            name: getattr(self, name) for name in ("metrics", "before_finetune", "last_epoch")
        }
        return {"splits": pair, **{name: harmonic(found, pair) for name, found in states.items()}}

    @property
    def metrics(self) -> dict[str, Metrics]:
        """Each split's scores for the model that the run ends with."""
        return metrics_of(self.predictions)

    @property
    def unseen(self) -> dict[str, Metrics]:
        """The scores without the questions that leak, for each split in which some do."""
        rest = {}
        for name, rows in self.leaks.scored.items():
            if rows.any() and not with_copies(self.predictions[name].questions, rows).all():
                rest[name] = self.predictions[name].without(rows)
        return metrics_of(rest)

    @property
    def breakdowns(self) -> dict[str, Breakdown]:
        """The scores by category and column, for each split that has any."""
        every = {name: found.breakdown(self.by) for name, found in self.predictions.items()}
        return {name: breakdown for name, breakdown in every.items() if breakdown}

    @property
    def last_epoch(self) -> dict[str, Metrics]:
        """The scores after the last epoch, whichever epoch the hold-out chose."""
        return self.epochs[-1]["metrics"] if self.epochs else {}

    @property
    def best_on_test(self) -> dict[str, Metrics]:
        """Each split's scores at its own best epoch."""
        return best_epochs(self.epochs, self.metrics)

    def to_document(self) -> dict[str, Any]:
        """The contents of results.json."""
        splits = self.predictions.items()
        return {
            "format": RESULTS_FORMAT,
            "metrics": self.metrics,
            "metric": {name: p.questions.conventions.metric for name, p in splits if p.accuracy},
            "asked": {name: p.asked for name, p in splits if p.accuracy},
            "circular": [name for name, p in splits if p.accuracy and has_copies(p.questions)],
            "before_finetune": self.before_finetune,
            "last_epoch": self.last_epoch,
            "best_on_test": self.best_on_test,
            "stages": self.stages,
            "augment": self.augment,
            "data": self.data,
            "runtime": self.runtime,
            "leaks": self.leaks.counts,
            "leaks_left_out": self.leaks.left_out,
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
            "by": self.breakdowns,
        }


def warn_of_findings(results: Results) -> None:
    """Give the warnings about a finished run's training and predictions."""
    if not results.selected:
        _warn_of_harm(results)
    _warn_of_empty_epochs(results.epochs)
    warn_of_forms(results.predictions)


def warn_of_forms(splits: Mapping[str, Predictions]) -> None:
    """Warn of each split whose score depends on how its predictions are written."""
    for name, found in splits.items():
        if found.questions.annotated:
            warn_of_form(found.questions, found.answers, name)
            warn_of_habits(found.questions, found.answers, name)
            warn_of_missing_copies(found.questions, name)


def warn_of_answer_order(splits: Mapping[str, Predictions]) -> None:
    """Warn if official weights seem to be read with the wrong list of answers.

    Such weights do not say which answer each output stands for.
    """
    given = [
        answer in ("yes", "no")
        for found in splits.values()
        for answer, kind in zip(found.answers, found.questions.kind[:], strict=True)
        if kind == "yes/no"
    ]
    if len(given) >= LEAST_QUESTIONS and sum(given) < len(given) / 2:
        console.warn(
            f"The checkpoint says yes or no to only {sum(given):,} of {len(given):,} yes/no "
            "questions. Check that official.answers is the list that it was trained with: one in "
            "another order has this effect.",
            "answer_order",
        )


def _warn_of_harm(results: Results) -> None:
    """Warn if fine-tuning lowered a score, in a run that keeps its last epoch unchecked."""
    before = results.before_finetune
    after = results.metrics
    changes = {split: (before[split]["all"] or 0, after[split]["all"] or 0) for split in before}
    moves = [
        f"{name} from {old:.2f} to {new:.2f}" for name, (old, new) in changes.items() if new < old
    ]
    if moves:
        console.warn(
            f"Fine-tuning lowered {' and '.join(moves)}. The model before it is in "
            "before_finetune.pt.",
            "finetune_harmed",
        )


def _warn_of_empty_epochs(every: list[dict[str, Any]]) -> None:
    for stage in dict.fromkeys(epoch["stage"] for epoch in every):
        epochs = [epoch for epoch in every if epoch["stage"] == stage]
        size = epochs[0]["pool"]
        small = []
        for epoch in epochs:
            # Under a budget, a round may be short, and then needs no more samples than it takes.
            is_budgeted = "spent" in epoch and epoch["trained_on"]
            needed = epoch["trained_on"] if is_budgeted else size
            if admitted(epoch) < NEARLY_EMPTY_SHARE * needed:
                small.append(epoch)
        if small:
            counts = some([f"{admitted(e):,} in epoch {e['epoch']}" for e in small])
            console.warn(
                f"The curriculum of {stage} kept almost none of the {size:,} samples: {counts}. "
                "Under ECL, lower curriculum.q or raise curriculum.p.",
                "epoch_nearly_empty",
            )
