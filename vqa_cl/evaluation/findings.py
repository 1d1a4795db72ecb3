"""What went wrong in a run, as warnings that say what to try."""

from collections.abc import Mapping
from typing import Any

from vqa_cl import console
from vqa_cl.errors import some
from vqa_cl.evaluation.metric import warn_of_form
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.evaluation.results import Results

LEAST_QUESTIONS, NEARLY_EMPTY_SHARE = 20, 0.02


def warn_of_findings(results: Results) -> None:
    if not results.selected:
        _warn_of_harm(results)
    _warn_of_empty_epochs(results.epochs)
    warn_of_forms(results.predictions)


def warn_of_forms(splits: Mapping[str, Predictions]) -> None:
    for name, found in splits.items():
        if found.questions.annotated:
            warn_of_form(found.questions, found.answers, name)


def warn_of_answer_order(splits: Mapping[str, Predictions]) -> None:
    """For official weights, which do not say which answer each output stands for."""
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
    """For a run that keeps its last epoch unchecked, as the papers do."""
    before, after = results.before_finetune, results.metrics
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
        if small := [e for e in epochs if e["trained_on"] < NEARLY_EMPTY_SHARE * size]:
            counts = some([f"{e['trained_on']:,} in epoch {e['epoch']}" for e in small])
            console.warn(
                f"The curriculum of {stage} kept almost none of the {size:,} samples: {counts}. "
                "Under ECL, lower curriculum.q or raise curriculum.p.",
                "epoch_nearly_empty",
            )
