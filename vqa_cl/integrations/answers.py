"""Our metrics, for answers that a user's own code has made."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.conventions import AUTO, METRICS, Conventions, metric_for
from vqa_cl.data.questions import VQA_PEOPLE, Questions, Record
from vqa_cl.errors import UserError, require_choice
from vqa_cl.evaluation.metric import question_accuracy, require_clear_metric
from vqa_cl.evaluation.results import Predictions


def vqa_accuracy(
    predictions: Sequence[str], answers: Sequence[str | Sequence[str]], metric: str = AUTO
) -> NDArray[np.float64]:
    """Each question's accuracy, from 0 to 1. A question has one right answer, or a list of them.

    Example:
        vqa_accuracy(["two", "red"], [["2"] * 10, "blue"]).mean()
    """
    records = [Record(row, "", "", given) for row, given in enumerate(answers)]
    found = as_predictions(records, predictions, metric, "`answers`")
    return question_accuracy(found.questions, found.answers)


def as_predictions(
    records: Sequence[Record], said: Sequence[str], metric: str, source: str
) -> Predictions:
    """Pair a user's answers, one in `said` for each record, with the metric that scores them."""
    require_choice("metric", metric, (AUTO, *METRICS))
    if len(said) != len(records):
        raise UserError(f"{source} has {len(records):,} questions, for {len(said):,} predictions.")
    records = [record._replace(answers=listed(record.answers)) for record in records]
    answers = [record.answers for record in records]
    if not all(answers):
        raise UserError(f"Every question of {source} needs an answer.")
    is_vqa = all(len(given) == VQA_PEOPLE for given in answers)
    rules = Conventions(metric_for(answers) if metric == AUTO else metric, official=is_vqa)
    questions = Questions.from_records(records, source, rules)
    if metric == AUTO:
        require_clear_metric(questions, source)
    by_id = {record.id: str(answer) for record, answer in zip(records, said, strict=True)}
    return Predictions(questions, [by_id[key] for key in questions.ids])


def listed(answers: object) -> list[str]:
    """One answer or several, as a list of strings."""
    several = isinstance(answers, list | tuple | np.ndarray)
    return [*map(str, answers if several else [answers])]  # type: ignore[call-overload]
