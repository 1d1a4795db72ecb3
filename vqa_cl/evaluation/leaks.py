"""The leak guard: which evaluation questions a model or its teacher was trained on.

A question leaks if the same words were asked of the same image, whatever its id. VQA-CP splits
the questions of VQA v2 anew, so training on either leaks into the other.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.columns import Column
from vqa_cl.data.questions import Questions
from vqa_cl.data.text import question_words
from vqa_cl.data.written import USER, messages_of, words_of

# (marks, 2): a hash of a question's text and image, and which of the four below named the image.
Marks = NDArray[np.int64]
WHOLE_NAME, SHORTENED, FILE_NAME, CONTENT = range(4)  # SHORTENED lacks some leading folders.
_SPLIT_WORD = re.compile(r"train|val|test|dev")
_COCO_FOLDERS = re.compile(r".*(?:train|val|test)20\d\d/")  # An id means one image in all.


class Seen(NamedTuple):
    """A training set that a model has learnt from."""

    role: str  # "model", or "teacher" if only through a teacher.
    marks: Marks | None  # None if it is unknown.


@dataclass
class Leaks:
    """By split: the evaluation questions that the data of a model or teacher holds too."""

    counts: dict[str, dict[str, int | None]] = field(default_factory=dict)  # None is unknown.
    left_out: dict[str, int] = field(default_factory=dict)  # Of training, or of the score.
    scored: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # The rows that still leak.


def marks_of(questions: Questions) -> Marks:
    """Hashes of a training set's questions and images, by which leaks are found later."""
    return _marks(_with_later_turns(questions)[1])


def is_leaked(asked: Questions, trained: Marks) -> NDArray[np.bool_]:
    """A mask of the `asked` questions that are in the training set with those marks."""
    return np.any([_is_marked(form, trained) for form in _forms(asked)], axis=0)


def leaked_to(seen: Sequence[Seen], asked: Questions) -> NDArray[np.bool_]:
    """The questions that are known to be in any of those training sets."""
    found = np.zeros(len(asked), bool)
    for _, marks in seen:
        if marks is not None:
            found |= is_leaked(asked, marks)
    return found


def leaking_rows(train: Questions, asked: Questions) -> NDArray[np.bool_]:
    """The training rows that give away any of `asked`. A chat counts as a whole."""
    rows, turns = _with_later_turns(train)
    marks = np.concatenate([_marks(form) for form in _forms(asked)])
    chats = train.first_of_chat[rows[_is_marked(turns, marks)]]
    return np.isin(train.first_of_chat, chats)


def check_leaks(
    read: Mapping[str, Questions],
    scored: Mapping[str, Questions],
    seen: Sequence[Seen],
    left_out: Marks | None = None,
) -> Leaks:
    """Count each split's leaked questions, and warn of those that are still scored.

    `scored` is what remains of the splits that were `read`. `left_out` was not trained on.
    """
    unknown = {role for role, marks in seen if marks is None}
    if unknown:
        console.warn(
            f"Leaks cannot be ruled out: official files do not record what the "
            f"{' and the '.join(sorted(unknown))} was trained on, and one made on VQA v2 has seen "
            "VQA-CP's test questions, as has one made on VQA-CP those of VQA v2 val. Set "
            "official.train_questions to check."
        )
    leaks = Leaks()
    in_data = [*seen, Seen("model", left_out)]
    for name, questions in scored.items():
        leaks.counts[name] = {}
        for role in sorted({role for role, _ in seen}):
            count = int(leaked_to([s for s in in_data if s.role == role], read[name]).sum())
            leaks.counts[name][role] = None if role in unknown and not count else count
            if not count:
                continue
            learnt = leaked_to([s for s in seen if s.role == role], questions).sum()
            if learnt:
                console.warn(
                    f"LEAK: the {role} was trained on {learnt:,} of the {len(questions):,} "
                    f"questions of split {name}, so this is not an accuracy on unseen questions."
                )
        if any(leaks.counts[name].values()):
            leaks.scored[name] = leaked_to(seen, questions)
            found = leaked_to(in_data, read[name]).sum()
            leaks.left_out[name] = int(found - leaks.scored[name].sum())
    return leaks


def warn_of_pretraining(known: Mapping[str, str], splits: Iterable[Questions]) -> None:
    """Warn of each split whose benchmark a pretrained model has seen.

    `known` says what a pretrained model has seen, by benchmark.
    """
    for benchmark in sorted({split.conventions.benchmark for split in splits} & known.keys()):
        console.warn(
            f"{known[benchmark]} On questions from there, its accuracy is not one on unseen "
            "questions.",
            "pretrained_on",
        )


def may_have_seen(held: Questions, seen: Sequence[Seen]) -> bool:
    """Whether any of those training sets holds one of the questions, or is unknown."""
    return any(marks is None or is_leaked(held, marks).any() for _, marks in seen)


class _Asked(NamedTuple):
    image: Column
    text: Column
    picture_hashes: Mapping[str, str] | None


def _forms(questions: Questions) -> list[_Asked]:
    """The forms under which a question is looked for in training sets.

    Its words alone and, if it has more, the words with its options, context and other pictures.

    Training rows go by the last form, so the same words with other options are another question.
    """
    bare = _Asked(questions.image, questions.text, questions.picture_hashes)
    written = questions.as_written
    if written is None:
        return [bare]
    has_further_pictures = any('","' in names for names in written.pictures.names)
    if not (any(written.options.names) or any(written.context.names) or has_further_pictures):
        return [bare]
    texts = []
    for row, words in enumerate(questions.text[:]):
        more = [*sorted(written.options_of(row)), written.context[row]]
        more += [name.rpartition("/")[2] for name in written.pictures_of(row)[1:]]
        texts.append(" ".join([words, *question_words(" ".join(more))]))
    return [bare, bare._replace(text=Column.of(texts))]


def _with_later_turns(questions: Questions) -> tuple[NDArray[np.int64], _Asked]:
    """Every question that is trained on, and its row. One row may stand for a whole chat."""
    asked = _forms(questions)[-1]
    written = questions.as_written
    if written is None or not any(written.chat.names):
        return np.arange(len(questions)), asked
    rows = [*range(len(questions))]
    texts = [*asked.text[:]]
    for row in questions.training_rows.tolist():
        for message in messages_of(written.chat[row] or "[]"):
            if message.role == USER:
                rows.append(row)
                texts.append(" ".join(question_words(words_of(message))))
    image = Column(asked.image.codes[rows], asked.image.names)
    return np.array(rows), asked._replace(image=image, text=Column.of(texts))


def _marks(asked: _Asked) -> Marks:
    whole, *shortened = _by_names(asked)
    parts = [(WHOLE_NAME, whole), *((SHORTENED, np.setdiff1d(part, whole)) for part in shortened)]
    parts += [(kind, part[part != 0]) for kind, part in _by_aliases(asked).items()]
    return np.concatenate([np.stack([part, np.full_like(part, kind)], 1) for kind, part in parts])


def _is_marked(asked: _Asked, marks: Marks) -> NDArray[np.bool_]:
    """A mask of the questions that are among the marks.

    Either side may name more of an image's leading folders than the other.

    Under other names, two images are one if their bytes are. If a side lacks those, its file names
    stand in.
    """
    hashes, kinds = marks.T
    whole, *shortened = _by_names(asked)
    found = _among(whole, hashes[kinds <= SHORTENED])
    for part in shortened:
        found |= _among(part, hashes[kinds == WHOLE_NAME])
    aliases = _by_aliases(asked)
    kind = CONTENT if CONTENT in aliases and CONTENT in kinds else FILE_NAME
    if kind in aliases:
        found |= _among(aliases[kind], hashes[kinds == kind])
    return found


def _by_names(asked: _Asked) -> list[NDArray[np.int64]]:
    """A hash for each question: with its image's whole name, then one folder less, and so on."""
    image, text, _ = asked
    paths = [_COCO_FOLDERS.sub("", name).split("/") for name in image.names]
    texts = _hashes(text.names)[text.codes]
    return [
        texts ^ _hashes(f"image {'/'.join(p[cut:] or p)}" for p in paths)[image.codes]
        for cut in range(max(map(len, paths)))
    ]


def _by_aliases(asked: _Asked) -> dict[int, NDArray[np.int64]]:
    """For FILE_NAME and CONTENT, a hash for each question. It is 0 where the image has no such."""
    image, text, contents = asked
    aliases = {FILE_NAME: _file_names(image.names), CONTENT: contents}
    found = {}
    for kind, alias in aliases.items():
        if alias:
            images = _hashes(f"{kind} {alias.get(name)}" for name in image.names)
            known = np.array([name in alias for name in image.names])
            both = _hashes(text.names)[text.codes] ^ images[image.codes]
            found[kind] = np.where(known[image.codes], both, 0)
    return found


def _file_names(images: Sequence[str]) -> dict[str, str]:
    """Each image's file name, with any split that its folders name.

    Empty unless they tell the images apart. Each split's folder may count its files anew.
    """
    paths = {name: name.rpartition("/") for name in images}
    if len({file for _, _, file in paths.values()}) < max(len(images), 2):
        return {}
    return {
        name: f"{_SPLIT_WORD.findall(folders)} {file}"
        for name, (folders, _, file) in paths.items()
        if folders
    }


def _among(hashes: NDArray[np.int64], known: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The same as `np.isin`, which would take seconds on a data set's worth of hashes."""
    known = np.sort(known)
    return known.searchsorted(hashes, "right") > known.searchsorted(hashes, "left")


def _hashes(texts: Iterable[str]) -> NDArray[np.int64]:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    return np.frombuffer(
        b"".join(hashlib.blake2b(e, digest_size=8).digest() for e in encoded), "<i8"
    )
