"""The leak guard: which evaluation questions a model or its teacher was trained on.

VQA-CP splits the questions of VQA v2 anew, so training on either leaks into the other.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.ids import without_zeros
from vqa_cl.data.questions import Questions

Marks = NDArray[np.int64]  # (questions, 2): a hash of image and text, and one of the id or 0.
_COCO_FOLDERS = re.compile(r".*(?:train|val|test)20\d\d/")  # An id means one image in all.


class Seen(NamedTuple):
    """A training set that a model has learnt from."""

    role: str  # "model", or "teacher" if only through a teacher.
    marks: Marks | None  # None if it is unknown.


def marks_of(questions: Questions) -> Marks:
    """Row numbers are not ids, so they are left out."""
    names = (f"image {_COCO_FOLDERS.sub('', name)}" for name in questions.image.names)
    images = _hashes(names)[questions.image.codes]
    content = images ^ _hashes(questions.text.names)[questions.text.codes]
    has_ids = questions.ids != list(range(len(questions)))
    ids = (str(without_zeros(key)) for key in questions.ids)
    return np.stack([content, _hashes(ids) if has_ids else 0 * content], axis=1)


def is_leaked(asked: Marks, trained: Marks) -> NDArray[np.bool_]:
    """The same text on the same image, and with the same id where both sides have ids."""
    (content, ids), (known, known_ids) = asked.T, trained.T
    with_id = _among(content ^ ids, known ^ known_ids) | _among(content, known[known_ids == 0])
    return np.where(ids == 0, _among(content, known), with_id)


def check_leaks(
    splits: Mapping[str, Questions], seen: Sequence[Seen]
) -> dict[str, dict[str, int | None]]:
    """For each split and role, how many questions leak; None if that cannot be known."""
    roles = sorted({role for role, _ in seen})
    unknown = {role for role, marks in seen if marks is None}
    if unknown:
        console.warn(
            f"Leaks cannot be ruled out: official files do not record what the "
            f"{' and the '.join(sorted(unknown))} was trained on, and one made on VQA v2 has seen "
            "VQA-CP's test questions, as has one made on VQA-CP those of VQA v2 val. Set "
            "official.train_questions to check."
        )
    counts: dict[str, dict[str, int | None]] = {name: {} for name in splits}
    for name, questions in splits.items():
        asked = marks_of(questions)
        for role in roles:
            found = [is_leaked(asked, m) for other, m in seen if other == role and m is not None]
            count = int(np.any(found, axis=0).sum())
            counts[name][role] = None if role in unknown and not count else count
            if count:
                console.warn(
                    f"LEAK: the {role} was trained on {count:,} of the {len(questions):,} "
                    f"questions of split {name}, so this is not an accuracy on unseen questions."
                )
        known = [marks[:, 0] for _, marks in seen if marks is not None]
        alike = int(np.any([_among(asked[:, 0], content) for content in known], axis=0).sum())
        if alike and not any(counts[name].values()):
            console.warn(
                f"{alike:,} of the {len(questions):,} questions of split {name} were also asked of "
                "the same image in training, under another question id."
            )
    return counts


def may_have_seen(held: Questions, seen: Sequence[Seen]) -> bool:
    asked = marks_of(held)
    return any(marks is None or is_leaked(asked, marks).any() for _, marks in seen)


def warn_of_seen_holdout(held: Questions, seen: Sequence[Seen]) -> None:
    """A given model or teacher may have been trained on the whole training set."""
    if may_have_seen(held, seen):
        console.warn(
            "A given checkpoint, or its teacher, was or may have been trained on the hold-out, "
            "which then flatters it. Train it with the same holdout, or set select=last to save "
            "the fine-tuned model whatever the hold-out says.",
            "holdout_seen",
        )


def _among(hashes: NDArray[np.int64], known: NDArray[np.int64]) -> NDArray[np.bool_]:
    """`np.isin`, which takes seconds on a data set's worth of hashes."""
    known = np.sort(known)
    return known.searchsorted(hashes, "right") > known.searchsorted(hashes, "left")


def _hashes(texts: Iterable[str]) -> NDArray[np.int64]:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.frombuffer(
        b"".join(hashlib.blake2b(e, digest_size=8).digest() for e in encoded), "<i8"
    )
