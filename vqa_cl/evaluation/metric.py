"""The official VQA accuracy (Antol et al., 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.programs import CATEGORIES, CATEGORY_OF, last_step
from vqa_cl.data.questions import NO_ANSWER, Column, Questions
from vqa_cl.data.text import answer_class, normalise_answer, trim_answer, without_spreadsheet_zero
from vqa_cl.data.types import ANSWER_TYPES

Metrics = dict[str, float | None]


@dataclass(frozen=True)
class Accuracy:
    """In percent. `metrics` is overall, by answer type and by CLEVR's categories if they apply.

    A type without questions has None.
    """

    metrics: Metrics
    question_types: dict[str, Metrics]
    by_image: NDArray[np.float64]  # (2, images): summed accuracy, and the number of questions.


def question_accuracy(questions: Questions, predictions: Sequence[str]) -> NDArray[np.float64]:
    """Each question's accuracy from 0 to 1: min(1, matches / 3) over leave-one-out sets.

    Strings are normalised only where the people disagree. A question with a single answer is a
    match of the normalised strings.
    """
    human = questions.answers.codes
    present = human != NO_ANSWER
    people = present.sum(axis=1)
    written = Column.of([*questions.answers.names, *map(trim_answer, predictions)])
    predicted = written.codes[len(questions.answers.names) :, None]
    normal, named = (Column.of(map(f, written.names)).codes for f in (normalise_answer, _single))
    unanimous = ((human == human[:, :1]) | ~present).all(axis=1) & (people > 1)
    same = np.where(unanimous[:, None], human == predicted, normal[human] == normal[predicted])
    matches = (same & present).sum(axis=1)
    without_a_match, without_another = np.clip((matches - 1) / 3, 0, 1), np.minimum(matches / 3, 1)
    leave_one_out = (matches * without_a_match + (people - matches) * without_another) / people
    return np.where(people == 1, named[human[:, 0]] == named[predicted[:, 0]], leave_one_out)


def _single(answer: str) -> str:
    return answer_class(without_spreadsheet_zero(answer))


def warn_of_few_answers(questions: Questions, source: str) -> None:
    people = (questions.answers.codes != NO_ANSWER).sum(axis=1)
    if few := int(np.isin(people, (2, 3)).sum()):
        console.warn(
            f"{few:,} questions of {source} have 2 or 3 answers. The official metric gives them at "
            "most 33% or 67%; give one answer, or four or more."
        )


def accuracy(questions: Questions, predictions: Sequence[str]) -> Accuracy:
    percent = 100 * question_accuracy(questions, predictions)
    overall: Metrics = {"all": float(percent.mean()), "questions": len(percent)}
    by_answer = _by_group(percent, questions.answer_type)
    types = {name: group["all"] for name, group in by_answer.items() if name not in overall}
    kinds = Column.of(CATEGORY_OF.get(last_step(name), "") for name in questions.program.names)
    if questions.has_programs and any(kinds.names):
        by_kind = _by_group(percent, Column(kinds.codes[questions.program.codes], kinds.names))
        types |= {name: by_kind.get(name, {}).get("all") for name in CATEGORIES}
    metrics = {"all": overall["all"], **dict.fromkeys(ANSWER_TYPES), **types, **overall}
    images = questions.image.codes
    by_image = np.stack([np.bincount(images, percent), np.bincount(images)], dtype=np.float64)
    return Accuracy(metrics, _by_group(percent, questions.question_type), by_image)


def _by_group(percent: NDArray[np.float64], groups: Column) -> dict[str, Metrics]:
    totals, counts = np.bincount(groups.codes, percent), np.bincount(groups.codes)
    return {
        name: {"all": float(total / count), "questions": int(count)}
        for name, total, count in sorted(zip(groups.names, totals, counts, strict=True))
    }
