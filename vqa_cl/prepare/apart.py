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


def with_picture_hashes(questions: Questions, folder: Path | None, cache: StageCache) -> Questions:
    """Add a hash of each picture's contents, so that it is known under another name."""
    names = [name for name in questions.image.names if not name.startswith(NO_PICTURE)]
    hashes = {found.string: found[1] for found in map(_HELD.match, names) if found}
    if folder and len(hashes) < len(names):
        with suppress(UserError):  # A blind model runs without its pictures.
            hashes = dict(zip(names, cache.hashes(find_pictures(folder, names)), strict=True))
    return replace(questions, picture_hashes=hashes)


def drop_leaks(
    questions: dict[str, Questions],
    keys: dict[str, str],
    evaluation: dict[str, Questions],
    seen: Sequence[Seen],
) -> Marks | None:
    """Drop leaking questions in place: from training if possible, else from the scored splits.

    `evaluation` has the splits that a training set must not give away, and `seen` is what given
    checkpoints have learnt. Returns the marks of the training rows that went.
    """
    left_out = None
    if evaluation:
        train = questions[TRAIN]
        leaking = {name: leaking_rows(train, asked) for name, asked in evaluation.items()}
        rows = np.any(list(leaking.values()), axis=0)
        if rows.all():  # Nothing would be left to train on.
            seen = [*seen, Seen("model", marks_of(train))]
        elif rows.any():
            splits = " and ".join(name for name, found in leaking.items() if found.any())
            console.warn(
                f"Left out of training: {rows.sum():,} of {len(train):,} rows, which ask what "
                f"{splits} asks about the same picture.",
                "leaks_left_out",
            )
            left_out = marks_of(train.select(np.flatnonzero(rows)))
            _drop(questions, keys, TRAIN, rows)
    _drop_from_scores(questions, keys, seen)
    return left_out


def _drop_from_scores(
    questions: dict[str, Questions], keys: dict[str, str], seen: Sequence[Seen]
) -> None:
    """Drop the questions that were trained on from each scored split.

    A split that has no other questions stays whole: it tests how well they were learnt.
    """
    for name, asked in questions.items():
        if name == TRAIN or not asked.annotated:
            continue
        leaked = with_copies(asked, leaked_to(seen, asked))
        if leaked.any() and not leaked.all():
            console.warn(
                f"Left out of split {name}: {leaked.sum():,} of {len(asked):,} questions, which "
                "the model or its teacher is trained on.",
                "leaks_left_out",
            )
            _drop(questions, keys, name, leaked)


def _drop(
    questions: dict[str, Questions], keys: dict[str, str], name: str, rows: NDArray[np.bool_]
) -> None:
    questions[name] = questions[name].select(np.flatnonzero(~rows))
    keys[name] = digest(f"{keys[name]} without {json.dumps(np.flatnonzero(rows).tolist())}")
