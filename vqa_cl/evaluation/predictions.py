"""A split's predictions, as a run makes them or as a file gives them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.ids import QuestionId, matched
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError, some
from vqa_cl.evaluation.metric import Accuracy, Metrics, accuracy


@dataclass(frozen=True)
class Predictions:
    """One answer for each row of `questions`."""

    questions: Questions
    answers: list[str]

    @classmethod
    def by_id(
        cls, questions: Questions, given: Mapping[QuestionId, str], source: Path
    ) -> "Predictions":
        theirs = matched([*{*questions.ids, *questions.conventions.unscored}], given)
        if missing := [question for question in questions.ids if question not in theirs]:
            raise UserError(
                f"{source} has no prediction for {len(missing):,} of {len(questions):,} "
                f"questions: {some(missing)}. The official metric needs all of them; check "
                "that the annotations are of the same split."
            )
        if extra := len(given) - len(theirs):
            console.warn(f"{extra:,} predictions in {source} have no annotation and are left out.")
        return cls(questions, [given[theirs[question]] for question in questions.ids])

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """None for a split without annotations."""
        return accuracy(self.questions, self.answers) if self.questions.annotated else None

    def to_json(self) -> str:
        """The official results format, which the evaluation server takes."""
        ids, as_text = self.questions.ids, self.questions.conventions.text_ids
        pairs = zip(map(str, ids) if as_text else ids, self.answers, strict=True)
        return json.dumps([{"question_id": key, "answer": answer} for key, answer in pairs])


def metrics_of(splits: Mapping[str, Predictions]) -> dict[str, Metrics]:
    """The metrics of the splits that have annotations."""
    return {name: split.accuracy.metrics for name, split in splits.items() if split.accuracy}
