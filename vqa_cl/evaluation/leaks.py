"""The leak guard: which evaluation questions a model or its teacher was trained on.

A question leaks if the same words were asked of the same image, whatever its id. VQA-CP splits
the questions of VQA v2 anew, so training on either leaks into the other.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.columns import Column
from vqa_cl.data.questions import Questions
from vqa_cl.data.text import question_words
from vqa_cl.data.written import USER, messages_of, words_of

# (any, 2): a hash of image and text, and SHORTENED if the image's name lacks some of its folders.
Marks = NDArray[np.int64]
SHORTENED = 1
_COCO_FOLDERS = re.compile(r".*(?:train|val|test)20\d\d/")  # An id means one image in all.


class Seen(NamedTuple):
    """A training set that a model has learnt from."""

    role: str  # "model", or "teacher" if only through a teacher.
    marks: Marks | None  # None if it is unknown.


def marks_of(questions: Questions) -> Marks:
    whole, *shortened = _contents(*_with_later_turns(questions))
    parts = [whole, *(np.setdiff1d(hashes, whole) for hashes in shortened)]
    flags = np.repeat([0, SHORTENED], [len(whole), sum(map(len, parts[1:]))])
    return np.stack([np.concatenate(parts), flags], axis=1)


def is_leaked(asked: Questions, trained: Marks) -> NDArray[np.bool_]:
    """Either side may name more of an image's leading folders than the other."""
    (whole, *shortened), known = (
        _contents(asked.image, asked.text),
        trained[trained[:, 1] != SHORTENED, 0],
    )
    return np.any([_among(whole, trained[:, 0]), *(_among(s, known) for s in shortened)], axis=0)


def check_leaks(
    splits: Mapping[str, Questions],
    seen: Sequence[Seen],
    twins: Mapping[str, Mapping[str, str]] | None = None,
) -> tuple[dict[str, dict[str, int | None]], dict[str, NDArray[np.bool_]]]:
    """For each split, how many questions leak to each role (None if unknown), and which do.

    `twins` gives, by split, the training image that has the same picture as one of its own.
    """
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
    leaked = {name: np.zeros(len(questions), bool) for name, questions in splits.items()}
    for name, questions in splits.items():
        twin, image = (twins or {}).get(name, {}), questions.image
        asked = replace(questions, image=Column(image.codes, [twin.get(n, n) for n in image.names]))
        for role in roles:
            found = [is_leaked(asked, m) for other, m in seen if other == role and m is not None]
            count = int(np.any(found, axis=0).sum())
            leaked[name] |= np.any(found, axis=0)
            counts[name][role] = None if role in unknown and not count else count
            if count:
                console.warn(
                    f"LEAK: the {role} was trained on {count:,} of the {len(questions):,} "
                    f"questions of split {name}, so this is not an accuracy on unseen questions."
                )
    return counts, leaked


def warn_of_pretraining(known: Mapping[str, str], splits: Iterable[Questions]) -> None:
    """`known` says what a pretrained model has seen, by benchmark."""
    for benchmark in sorted({split.conventions.benchmark for split in splits} & known.keys()):
        console.warn(
            f"{known[benchmark]} On questions from there, its accuracy is not one on unseen "
            "questions.",
            "pretrained_on",
        )


def may_have_seen(held: Questions, seen: Sequence[Seen]) -> bool:
    return any(marks is None or is_leaked(held, marks).any() for _, marks in seen)


def warn_of_seen_holdout(held: Questions, seen: Sequence[Seen]) -> None:
    """A given model or teacher may have been trained on the whole training set."""
    if may_have_seen(held, seen):
        console.warn(
            "A given checkpoint, or its teacher, was or may have been trained on the hold-out, "
            "which then flatters it. Train it with the same holdout, or set select=last to save "
            "the fine-tuned model whatever the hold-out says.",
            "holdout_seen",
        )


def _with_later_turns(questions: Questions) -> tuple[Column, Column]:
    """Images and texts. One question may stand for a chat, and all of the chat is trained on."""
    image, written = questions.image, questions.as_written
    if written is None or not any(written.chat.names):
        return image, questions.text
    rows, texts = [*range(len(questions))], [*questions.text[:]]
    for row in questions.training_rows.tolist():
        for message in messages_of(written.chat[row] or "[]"):
            if message.role == USER:
                rows.append(row)
                texts.append(" ".join(question_words(words_of(message))))
    return Column(image.codes[rows], image.names), Column.of(texts)


def _contents(image: Column, text: Column) -> list[NDArray[np.int64]]:
    """A hash for each question: with its image's whole name, then one folder less, and so on."""
    paths = [_COCO_FOLDERS.sub("", name).split("/") for name in image.names]
    texts = _hashes(text.names)[text.codes]
    return [
        texts ^ _hashes(f"image {'/'.join(p[cut:] or p)}" for p in paths)[image.codes]
        for cut in range(max(map(len, paths)))
    ]


def _among(hashes: NDArray[np.int64], known: NDArray[np.int64]) -> NDArray[np.bool_]:
    """`np.isin`, which takes seconds on a data set's worth of hashes."""
    known = np.sort(known)
    return known.searchsorted(hashes, "right") > known.searchsorted(hashes, "left")


def _hashes(texts: Iterable[str]) -> NDArray[np.int64]:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.frombuffer(
        b"".join(hashlib.blake2b(e, digest_size=8).digest() for e in encoded), "<i8"
    )
