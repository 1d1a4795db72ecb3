"""The official VQA accuracy (Antol et al., 2015), and the metrics of its relatives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.columns import NO_ANSWER, Column
from vqa_cl.data.conventions import BY_OPTION, BY_VOTES, METRICS, NO_PREDICTION, Conventions
from vqa_cl.data.programs import CATEGORIES, CATEGORY_OF, last_step
from vqa_cl.data.questions import VQA_PEOPLE, Questions
from vqa_cl.data.text import (
    ANSWER_TYPES,
    normalise_answer,
    without_capitals_or_punctuation,
    without_spreadsheet_zero,
)
from vqa_cl.errors import UserError
from vqa_cl.evaluation import scorers
from vqa_cl.evaluation.circular import has_copies, originals, worst_of_copies
from vqa_cl.evaluation.options import choices
from vqa_cl.evaluation.replies import final_answer, has_form, in_form
from vqa_cl.evaluation.sentences import short_answers
from vqa_cl.evaluation.yes_no import true_and_heard, yes_figures

Metrics = dict[str, float | None]
SCORERS: dict[str, Callable[[str, str], float]] = {
    "anls": scorers.anls,
    "relaxed": scorers.relaxed,
    "pope": scorers.pope,
}
NOTABLE_POINTS = 0.1


@dataclass(frozen=True)
class Accuracy:
    """A split's accuracy in percent, overall and by group.

    `metrics` is overall, by answer type and by CLEVR's categories if they apply.

    A type without questions has None. Under the circular rule, a question is all its copies.
    """

    metrics: Metrics
    question_types: dict[str, Metrics]
    by_image: NDArray[np.float64]  # (2, images): summed accuracy, and the number of questions.
    by_question: NDArray[np.float64]
    images: NDArray[np.int32]  # Beside `by_question`: the number of its image.


def question_accuracy(
    questions: Questions, predictions: Sequence[str], *, forgiving: bool = False
) -> NDArray[np.float64]:
    """Each row's accuracy from 0 to 1, by the metric of its conventions.

    VQA's is min(1, matches / 3) over leave-one-out sets, and a plain match for a single answer.
    `forgiving` also takes what differs only in capitals or punctuation.
    """
    metric = questions.conventions.metric
    questions = _with_final_answers(questions)
    predictions = [*map(final_answer, predictions)]
    if reads_sentences(questions):
        predictions = short_answers(questions, predictions)
    if metric in SCORERS:
        return _best(questions, predictions, SCORERS[metric])
    if metric in BY_OPTION:
        return _by_option(questions, predictions)
    same = _matches(questions, predictions, forgiving)
    matches = same.sum(axis=1)
    people = (questions.answers.codes != NO_ANSWER).sum(axis=1)
    if metric in ("exact", "accepted"):
        return (matches > 0).astype(np.float64)
    if questions.scores is not None:
        return (same * questions.scores).max(axis=1)
    without_a_match = np.clip((matches - 1) / 3, 0, 1)
    without_another = np.minimum(matches / 3, 1)
    if metric == "aokvqa":
        return without_another
    leave_one_out = (matches * without_a_match + (people - matches) * without_another) / people
    return np.where(people == 1, matches, leave_one_out)


def reads_sentences(questions: Questions) -> bool:
    """Whether a reply that is a sentence counts by the answer that it states."""
    rules = questions.conventions
    return rules.sentences and rules.metric in ("vqa", "vqa_normalised", "accepted")


def mean_accuracy(questions: Questions, predictions: Sequence[str]) -> float:
    """The accuracy in percent, over the questions that count."""
    return 100 * float(worst_of_copies(questions, question_accuracy(questions, predictions)).mean())


def without_reply_rules(questions: Questions) -> Questions:
    """The questions without their rules for reading replies, for answers picked from a list."""
    conventions = questions.conventions
    extract: dict[str, list[str]] = {metric: [] for metric in conventions.extract}
    return replace(questions, conventions=replace(conventions, extract=extract, sentences=False))


def _with_final_answers(questions: Questions) -> Questions:
    """Strip thinking from the true answers, as data that teaches a model to think has it."""
    answers = questions.answers
    final = Column.of(map(final_answer, answers.names))
    if final.names == answers.names:
        return questions
    codes = np.where(answers.codes == NO_ANSWER, NO_ANSWER, final.codes[answers.codes])
    return replace(questions, answers=Column(codes, final.names))


def _comparable(questions: Questions, predictions: Sequence[str]) -> tuple[list[str], list[str]]:
    """The distinct true answers and the predictions, in the benchmark's form if it has one."""
    names = questions.answers.names
    rules = questions.conventions.reply_rules
    if has_form(rules):
        return [in_form(n, rules) for n in names], [in_form(p, rules) for p in predictions]
    return names, [*map(questions.conventions.written, predictions)]


def _best(
    questions: Questions, predictions: Sequence[str], score: Callable[[str, str], float]
) -> NDArray[np.float64]:
    """Score each prediction against its nearest true answer. An empty one earns nothing."""
    names, said = _comparable(questions, predictions)
    best = []
    for codes, text in zip(questions.answers.codes.tolist(), said, strict=True):
        scores = []
        if text.strip(NO_PREDICTION):
            scores = [score(names[code], text) for code in codes if code >= 0]
        best.append(max(scores, default=0))
    return np.array(best, np.float64)


def _by_option(questions: Questions, predictions: Sequence[str]) -> NDArray[np.float64]:
    """Every row is scored as an open question first, and then those with options anew."""
    if questions.conventions.metric == "mmmu":
        each = _best(questions, predictions, scorers.mmmu_open)
    else:
        each = np.asarray(_matches(questions, predictions, forgiving=False).any(axis=1), np.float64)
    for row, choice in choices(questions, predictions).items():
        each[row] = choice.taken == choice.right
    return each


def _matches(
    questions: Questions, predictions: Sequence[str], forgiving: bool
) -> NDArray[np.bool_]:
    """(questions, people): who gave the predicted answer."""
    human = questions.answers.codes
    rules = questions.conventions
    present = human != NO_ANSWER
    people = present.sum(axis=1, keepdims=True)
    names, said = _comparable(questions, predictions)
    written = Column.of([*names, *said])
    true = written.codes[human]
    predicted = written.codes[len(names) :, None]

    def alike(form: Callable[[str], str]) -> NDArray[np.bool_]:
        codes = Column.of(map(form, written.names)).codes
        return codes[true] == codes[predicted]

    same = true == predicted
    if has_form(rules.reply_rules):
        return same & present
    normal = normalise_answer if rules.official or _by_ten(questions) else rules.answer_class
    alone = ((people == 1) & (questions.scores is None)) | (rules.metric not in BY_VOTES)
    if rules.metric in ("exact", "aokvqa"):
        same = np.where(alone, alike(without_spreadsheet_zero), same)
    else:
        unanimous = ((human == human[:, :1]) | ~present).all(axis=1, keepdims=True)
        # Officially, strings are normalised only where the people disagree.
        as_written = (unanimous | (questions.scores is not None)) & (rules.metric == "vqa")
        single = alike(partial(_single_form, rules))
        same = np.where(alone, single, np.where(as_written, same, alike(normal)))
    if forgiving:
        same = same | alike(without_capitals_or_punctuation)
    return same & present


def _single_form(rules: Conventions, answer: str) -> str:
    """The form in which a question's only answer is compared.

    A boolean is read as yes or no from JSON, and comes as True or False from a CSV.
    """
    form = rules.answer_class(without_spreadsheet_zero(answer))
    return form if rules.official else {"true": "yes", "false": "no"}.get(form, form)


def _by_ten(questions: Questions) -> bool:
    """Whether every question has ten answers. That marks VQA's data, even after a conversion."""
    return bool(((questions.answers.codes != NO_ANSWER).sum(axis=1) == VQA_PEOPLE).all())


def describe_metric(questions: Questions) -> str:
    """The split's metric and what it means, for the terminal."""
    rules = questions.conventions
    meaning = METRICS[rules.metric]
    if rules.metric.startswith("vqa") and questions.scores is not None:
        meaning = "the score that the data gives the answer"
    elif rules.metric.startswith("vqa") and questions.answers.codes.shape[1] == 1:
        meaning = "with one answer each, an exact match after normalising"
    if rules.metric == "pope":
        meaning += "; f1, precision and recall are those of yes"
    if rules.reply_rules:
        meaning += f"; replies are read by {', '.join(rules.reply_rules)}"
    if has_copies(questions):
        meaning += f"; circular: of {len(questions):,} rows, a question needs all its turned copies"
    return f"{rules.metric} ({meaning})"


def counted(questions: Questions, source: str) -> Questions:
    """The questions without those that a benchmark's own evaluation leaves out."""
    unscored = {*questions.conventions.unscored} if questions.annotated else set()
    rows = np.flatnonzero([key not in unscored for key in questions.ids])
    if len(rows) in (0, len(questions)):
        return questions
    console.say(
        f"{len(questions) - len(rows):,} questions of {source} are left out, as "
        f"{questions.conventions.benchmark}'s own evaluation leaves them out"
    )
    return questions.select(rows)


def require_clear_metric(questions: Questions, source: str) -> None:
    """Refuse `metric=auto` if two or three people disagree, which fits no metric for certain."""
    if questions.conventions.metric == "accepted":
        rows = [[code for code in row if code >= 0] for row in questions.answers.codes.tolist()]
        repeating = [row for row in rows if len({*row}) < len(row)]
        if 2 * len(repeating) > len(rows) and any(len({*row}) > 1 for row in repeating):
            raise UserError(
                f"The answers of {source} repeat as people's votes do, but are too few for VQA's "
                "metric. Set metric=accepted to take any of them, or metric=aokvqa to give each "
                "vote a third."
            )


def warn_of_few_answers(questions: Questions, source: str) -> None:
    """Warn if VQA's metric is used on answers that are too few, or are not votes."""
    people = (questions.answers.codes != NO_ANSWER).sum(axis=1)
    by_votes = questions.scores is None and questions.conventions.metric.startswith("vqa")
    if not by_votes:
        return
    few = int(np.isin(people, (2, 3)).sum())
    if few:
        console.warn(
            f"{few:,} questions of {source} have 2 or 3 answers. The official metric gives them at "
            "most 33% or 67%; give one answer, or four or more, or set metric=accepted."
        )
    elif people.max() > 1 and not _any_agree(questions):
        console.warn(
            f"No question of {source} has the same answer twice, and the official metric counts "
            "votes. If each list holds the accepted answers, set metric=accepted."
        )


def _any_agree(questions: Questions) -> bool:
    codes = np.sort(questions.answers.codes)
    return bool(((codes[:, 1:] == codes[:, :-1]) & (codes[:, 1:] != NO_ANSWER)).any())


def warn_of_form(questions: Questions, predictions: Sequence[str], source: str) -> None:
    """Warn where the way that answers are written, and not what they say, moves the score."""
    rules = questions.conventions
    predictions = [*map(final_answer, predictions)]
    if rules.metric not in BY_VOTES or has_form(rules.reply_rules):
        return
    each = question_accuracy(questions, predictions)
    strict = 100 * each.mean()
    lenient = 100 * question_accuracy(questions, predictions, forgiving=True).mean()
    if lenient - strict >= NOTABLE_POINTS:
        remedy = ""
        if rules.metric != "vqa_normalised":
            remedy = " metric=vqa_normalised overlooks them."
        console.warn(
            f"Capitals or punctuation alone cost {source} {lenient - strict:.2f} points: "
            f"{strict:.2f} under metric={rules.metric} would be {lenient:.2f}.{remedy}",
            "answer_form",
        )
    _warn_of_decimals(questions, predictions, each, source)
    if not rules.official and _by_ten(questions) and questions.scores is None:
        given = np.array([*map(rules.answer_class, questions.answers.names)], dtype=object)
        said = np.array([*map(rules.answer_class, predictions)], dtype=object)[:, None]
        merged = (each > 0) & ~(given[questions.answers.codes] == said).any(axis=1)
        if 100 * each[merged].sum() / len(each) >= NOTABLE_POINTS:
            console.warn(
                f"{merged.sum():,} answers of {source}, such as {predictions[merged.argmax()]!r}, "
                "score only because VQA's metric drops signs and symbols. metric=exact keeps them.",
                "answer_form",
            )


def _warn_of_decimals(
    questions: Questions, predictions: Sequence[str], each: NDArray[np.float64], source: str
) -> None:
    """Warn if writing 2.0 for 2 costs points. `each` is what the predictions earn now."""
    whole = [*map(without_spreadsheet_zero, predictions)]
    if whole == [*predictions]:
        return
    gain = np.maximum(question_accuracy(questions, whole) - each, 0)
    points = 100 * gain.mean()
    if points >= NOTABLE_POINTS:
        row = int(gain.argmax())
        console.warn(
            f"Whole numbers written as {predictions[row]!r} for {whole[row]!r} cost {source} "
            f"{points:.2f} points under metric={questions.conventions.metric}. Drop the decimals.",
            "answer_form",
        )


def accuracy(questions: Questions, predictions: Sequence[str]) -> Accuracy:
    """Score a split's predictions, overall and by answer type, question type and image."""
    percent = 100 * worst_of_copies(questions, question_accuracy(questions, predictions))
    yes_no: dict[str, float] = {}
    if questions.conventions.metric == "pope":
        yes_no = yes_figures(true_and_heard(questions, predictions))
    if has_copies(questions):
        questions = questions.select(originals(questions))
    overall: Metrics = {"all": float(percent.mean()), **yes_no, "questions": len(percent)}
    by_answer = _by_group(percent, questions.answer_type)
    types = {name: group["all"] for name, group in by_answer.items() if name not in overall}
    kinds = Column.of(CATEGORY_OF.get(last_step(name), "") for name in questions.program.names)
    if questions.has_programs and any(kinds.names):
        by_kind = _by_group(percent, Column(kinds.codes[questions.program.codes], kinds.names))
        types |= {name: by_kind.get(name, {}).get("all") for name in CATEGORIES}
    metrics = {"all": overall["all"], **dict.fromkeys(ANSWER_TYPES), **types, **overall}
    images = questions.image.codes
    by_image = np.stack([np.bincount(images, percent), np.bincount(images)], dtype=np.float64)
    return Accuracy(metrics, _by_group(percent, questions.question_type), by_image, percent, images)


def _by_group(percent: NDArray[np.float64], groups: Column) -> dict[str, Metrics]:
    totals = np.bincount(groups.codes, percent)
    counts = np.bincount(groups.codes)
    return {
        name: {"all": float(total / count), "questions": int(count)}
        for name, total, count in sorted(zip(groups.names, totals, counts, strict=True))
    }
