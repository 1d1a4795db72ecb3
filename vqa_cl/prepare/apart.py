"""Keeps training and evaluation apart, so that no known leak raises a score."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.questions import Questions
from vqa_cl.data.written import NO_PICTURE
from vqa_cl.errors import UserError
from vqa_cl.evaluation.circular import with_copies
from vqa_cl.evaluation.leaks import Marks, Seen, leaked_to, leaking_rows, marks_of
from vqa_cl.files import digest
from vqa_cl.formats.pictures import find_pictures
from vqa_cl.formats.tables.finding import TRAIN
from vqa_cl.storage.cache import StageCache

_HELD = re.compile(r"p([0-9a-f]{20})")  # A picture that a table holds is named by its hash.
_REMEDY = "or set dataset.leaks=keep to score it all the same"


def with_picture_hashes(questions: Questions, folder: Path | None, cache: StageCache) -> Questions:
    """By these, a picture is known again under another name."""
    names = [name for name in questions.image.names if not name.startswith(NO_PICTURE)]
    hashes = {found.string: found[1] for found in map(_HELD.match, names) if found}
    if folder and len(hashes) < len(names):
        with suppress(UserError):  # A blind model runs without its pictures.
            hashes = dict(zip(names, cache.hashes(find_pictures(folder, names)), strict=True))
    return replace(questions, picture_hashes=hashes)


def drop_from_training(
    questions: dict[str, Questions], keys: dict[str, str], evaluation: dict[str, Questions]
) -> Marks | None:
    """Removes the training rows that a scored split asks too, in place. Returns their marks."""
    train = questions[TRAIN]
    leaking = np.zeros(len(train), bool)
    for name, asked in evaluation.items():
        rows = leaking_rows(train, asked) if asked.annotated else np.zeros(len(train), bool)
        leaking |= rows
        if leaking.all():
            raise UserError(
                f"Every training question is also asked in split {name} or another, about the same "
                f"picture. Evaluate on questions that are not trained on, {_REMEDY}."
            )
        if rows.any():
            console.warn(
                f"Split {name} shares questions with the training set, so {rows.sum():,} of the "
                f"{len(train):,} training rows are left out.",
                "leaks_left_out",
            )
    if not leaking.any():
        return None
    _drop(questions, keys, TRAIN, leaking)
    return marks_of(train.select(np.flatnonzero(leaking)))


def drop_from_scores(
    questions: dict[str, Questions], keys: dict[str, str], seen: Sequence[Seen], trains: bool
) -> None:
    """Removes the evaluation questions that a given checkpoint has learnt, in place.

    If those are all of a split, a run that `trains` is refused. `eval` has then been asked how well
    the model knows its training data.
    """
    for name, asked in questions.items():
        if name == TRAIN or not asked.annotated:
            continue
        leaked = with_copies(asked, leaked_to(seen, asked))
        if leaked.all() and trains:
            raise UserError(
                f"A given checkpoint was trained on every question of split {name}. Evaluate on "
                f"another split, {_REMEDY}."
            )
        if leaked.any() and not leaked.all():
            console.warn(
                f"A given checkpoint was trained on {leaked.sum():,} of the {len(asked):,} "
                f"questions of split {name}, so those are neither answered nor scored.",
                "leaks_left_out",
            )
            _drop(questions, keys, name, leaked)


def _drop(
    questions: dict[str, Questions], keys: dict[str, str], name: str, rows: NDArray[np.bool_]
) -> None:
    questions[name] = questions[name].select(np.flatnonzero(~rows))
    keys[name] = digest(f"{keys[name]} without {json.dumps(np.flatnonzero(rows).tolist())}")
