"""`dataset.label_noise`: wrong training answers, for studying what a curriculum makes of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.columns import Column
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError


def can_be_wrong(questions: Questions) -> NDArray[np.bool_]:
    """The questions whose question type has another answer too."""
    types = questions.question_type.codes
    pairs = np.unique(np.stack([types, questions.majority.codes], axis=1), axis=0)
    return np.bincount(pairs[:, 0])[types] > 1


def with_noise(questions: Questions, share: float, seed: int) -> Questions:
    """Give that `share` of the questions the answers of another question of their type.

    The other question is drawn at random among those whose answer differs. Under one seed, the
    wrong answers of a smaller share are also those of a larger one.
    """
    types = questions.question_type.codes
    answers = questions.majority.codes
    size = len(questions)
    pairs = types.astype(np.int64) * len(questions.majority.names) + answers
    order = np.argsort(pairs, kind="stable")
    # In that order, each type is one stretch, and each of its answers a stretch within it.
    type_start, type_end = (types[order].searchsorted(types, side) for side in ("left", "right"))
    own_start, own_end = (pairs[order].searchsorted(pairs, side) for side in ("left", "right"))
    others = (type_end - type_start) - (own_end - own_start)
    count = round(share * size)
    most = np.count_nonzero(others)
    if count > most:
        raise UserError(
            f"dataset.label_noise={share} needs {count:,} training questions whose question type "
            f"has another answer too, and there are {most:,}."
        )
    luck, draw = np.random.default_rng(seed).random((2, size))
    rows = np.argsort(np.where(others > 0, luck, 2))[:count]
    place = type_start + (draw * others).astype(np.int64)
    place += (place >= own_start) * (own_end - own_start)
    source = np.arange(size)
    source[rows] = order[place[rows]]
    written = questions.as_written
    if written:
        replies = {}
        for row in rows.tolist():  # A model that is shown options is taught a wrong one of those.
            wrong = [
                text for text in written.options_of(row) if text not in ("", written.reply[row])
            ]
            replies[row] = (
                wrong[int(draw[row] * len(wrong))] if wrong else written.reply[source[row]]
            )
        written = written.with_replies(replies)
    return replace(
        questions,
        answers=questions.answers.select(source),
        majority=questions.majority.select(source),
        answer_type=Column(questions.answer_type.codes[source], questions.answer_type.names),
        scores=None if questions.scores is None else questions.scores[source],
        as_written=written,
        corrupted=source != np.arange(size),
    )
