"""A split's predictions, as a run makes them or as a file gives them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.conventions import NO_PREDICTION
from vqa_cl.data.questions import Questions
from vqa_cl.evaluation.metric import Accuracy, Metrics, accuracy


@dataclass(frozen=True)
class Predictions:
    """One answer for each row of `questions`."""

    questions: Questions
    answers: list[str]

    @cached_property
    def missing(self) -> list[int]:
        return [
            row for row, said in enumerate(self.answers) if not said.strip().strip(NO_PREDICTION)
        ]

    def without(self, rows: NDArray[np.bool_]) -> "Predictions":
        kept = np.flatnonzero(~rows)
        return Predictions(self.questions.select(kept), [self.answers[row] for row in kept])

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """None for a split without annotations."""
        return accuracy(self.questions, self.answers) if self.questions.annotated else None

    def to_json(self) -> str:
        """The official results format, which the evaluation server takes."""
        ids, as_text = self.questions.ids, self.questions.conventions.text_ids
        answers = (None if said == NO_PREDICTION else said for said in self.answers)
        pairs = zip(map(str, ids) if as_text else ids, answers, strict=True)
        return json.dumps([{"question_id": key, "answer": answer} for key, answer in pairs])


def metrics_of(splits: Mapping[str, Predictions]) -> dict[str, Metrics]:
    """The metrics of the splits that have annotations."""
    return {name: split.accuracy.metrics for name, split in splits.items() if split.accuracy}
