"""What went wrong in a run, as warnings that say what to try."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from vqa_cl import console
from vqa_cl.errors import some
from vqa_cl.evaluation.baselines import harmonic
from vqa_cl.evaluation.metric import warn_of_form
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.evaluation.results import Results

COLLAPSE_SHARE, COLLAPSE_POINTS, LEAST_QUESTIONS = 0.5, 5, 20
STARVED_SHARE, NEARLY_EMPTY_SHARE = 0.2, 0.02
KEEP_THE_BEST = (
    "holdout=0.1 select=balanced keeps the better model, and recipe=robust does that too"
)


def warn_of_findings(results: Results, replay: float) -> None:
    for kind, message in (*_of_scores(results, replay), *_of_curriculum(results.epochs)):
        console.warn(message, kind)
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


def _of_scores(results: Results, replay: float) -> Iterator[tuple[str, str]]:
    before, after, pair = results.before_finetune, results.metrics, results.shifted_pair
    try_replay = "finetune.replay=1, or " * (not replay and bool(before))
    changes = {split: (before[split]["all"] or 0, after[split]["all"] or 0) for split in before}
    if lowered := [split for split, (old, new) in changes.items() if new < old]:
        if pair:
            changes["HM"] = harmonic(before, pair) or 0, harmonic(after, pair) or 0
        moves = ", ".join(f"{name} {old:.2f} to {new:.2f}" for name, (old, new) in changes.items())
        remedy = (
            "The hold-out preferred it, so try a larger holdout or a lower finetune.lr."
            if results.selected
            else f"Try {try_replay}a lower finetune.lr; {KEEP_THE_BEST}."
        )
        yield (
            "finetune_harmed",
            f"Fine-tuning lowered the score on {' and '.join(lowered)} ({moves}). {remedy}",
        )
    if before and results.selected.get("epoch") == 0:
        yield (
            "finetune_unused",
            "No epoch of fine-tuning beat the model before it on the hold-out, so that model is "
            "kept. Try a better teacher, or go without fine-tuning.",
        )
    for split, final in after.items():
        epochs = (epoch["metrics"][split] for epoch in results.epochs)
        earlier = [before[split]] if before else list(epochs)
        counts = Counter(results.predictions[split].questions.answer_type[:].tolist())
        for name, count in counts.items():
            best, now = max((m.get(name) or 0 for m in earlier), default=0), final.get(name) or 0
            if count >= LEAST_QUESTIONS and now < min(
                COLLAPSE_SHARE * best, best - COLLAPSE_POINTS
            ):
                yield (
                    "type_collapsed",
                    f"Answers of type '{name}' fell from {best:.2f} to {now:.2f} on {split}. Try "
                    f"{try_replay}curriculum.within_kind=true under ECL and CL, or recipe=robust.",
                )


def _of_curriculum(every: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for stage in dict.fromkeys(epoch["stage"] for epoch in every):
        epochs = [epoch for epoch in every if epoch["stage"] == stage]
        size = epochs[0]["pool"]
        if small := [e for e in epochs if e["trained_on"] < NEARLY_EMPTY_SHARE * size]:
            counts = some([f"{e['trained_on']:,} in epoch {e['epoch']}" for e in small])
            yield (
                "epoch_nearly_empty",
                f"The curriculum of {stage} kept almost none of the {size:,} samples: {counts}. "
                "Under ECL, lower curriculum.q or raise curriculum.p.",
            )
        chosen = [epoch for epoch in epochs if "selection" in epoch]
        pool = (
            sum(map(Counter, chosen[0]["selection"]["counts"].values()), Counter[str]())
            if chosen
            else {}
        )
        kept = sum((Counter(e["selection"]["counts"].get("kept")) for e in chosen), Counter[str]())
        for kind, count in pool.items():
            fair = kept.total() * count / size
            if fair >= LEAST_QUESTIONS and kept[kind] < STARVED_SHARE * fair:
                yield (
                    "kind_starved",
                    f"'{kind}' is {count / size:.0%} of the pool of {stage}, but "
                    f"{kept[kind] / kept.total():.1%} of what the curriculum chose. Under ECL and "
                    "CL, try curriculum.within_kind=true.",
                )
