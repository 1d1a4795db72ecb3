"""Samples as columns: what a network is trained on or asked about."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.conventions import BY_VOTES
from vqa_cl.data.pixels import PictureSource, Pixels
from vqa_cl.data.questions import NO_ANSWER, Column, Questions
from vqa_cl.data.store import FeatureStore
from vqa_cl.data.text import question_words
from vqa_cl.data.vocabulary import Vocabulary

# The target of an answer that 0, 1, 2, 3 and more people gave.
TARGET_BY_VOTES = np.array([0.0, 0.3, 0.6, 0.9, 1.0], dtype=np.float32)


@dataclass(frozen=True)
class Targets:
    """Sparse targets, both (samples, slots). A slot that is not in use has score 0."""

    answers: NDArray[np.int32]
    scores: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, rows: Any) -> "Targets":
        return Targets(self.answers[rows], self.scores[rows])

    @property
    def top(self) -> NDArray[np.int32]:
        """Each sample's answer of highest score, or NO_ANSWER."""
        best = self.answers[np.arange(len(self)), self.scores.argmax(axis=1)]
        return np.where(self.scores.any(axis=1), best, NO_ANSWER)

    def renamed(self, old: Sequence[str], new: Sequence[str]) -> "Targets":
        """From one list of answers to another. An answer that `new` lacks loses its score."""
        if old == new:
            return self
        index = {answer: position for position, answer in enumerate(new)}
        answers = np.array([index.get(answer, -1) for answer in old], dtype=np.int32)[self.answers]
        return Targets(np.maximum(answers, 0), np.where(answers < 0, np.float32(0), self.scores))


@dataclass(frozen=True)
class Samples:
    """`image` is a row of `store`, and `question` a row of `tokens` (distinct questions, length).

    Without a store, `image` only tells images apart. `text` is a question's words in lower case,
    and `written` the question as people wrote it. `kind` is the answer type, or the rule that
    made an augmented pair.
    """

    image: NDArray[np.int64]
    question: NDArray[np.int32]
    question_type: NDArray[np.int32]
    targets: Targets
    tokens: NDArray[np.int32]
    store: FeatureStore | None
    text: Column | None = None
    program: Column | None = None
    kind: Column | None = None
    written: Column | None = None
    pixels: Pixels | None = None
    type_names: Sequence[str] = ()  # What `question_type` stands for.
    corrupted: NDArray[np.bool_] | None = None  # Where `dataset.label_noise` changed the answers.

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: Any) -> "Samples":
        """Some rows, with all the distinct questions and names."""
        kept: dict[str, Any] = {
            name: Column(column.codes[rows], column.names)
            for name in ("text", "program", "kind", "written")
            if (column := getattr(self, name)) is not None
        }
        for name in ("image", "question", "question_type", "targets", "corrupted"):
            if (values := getattr(self, name)) is not None:
                kept[name] = values[rows]
        return replace(self, **kept)

    def joined(self, other: "Samples") -> "Samples":
        """These and then `other`, which must be about images of the same split."""
        assert self.text and other.text and self.kind and other.kind
        slots = max(self.targets.answers.shape[1], other.targets.answers.shape[1])

        def stacked(*parts: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([np.pad(p, ((0, 0), (0, slots - p.shape[1]))) for p in parts])

        ours, theirs = (Column(s.question_type, list(s.type_names)) for s in (self, other))
        types = ours.joined(theirs)
        return replace(
            self,
            image=np.concatenate([self.image, other.image]),
            question=np.concatenate([self.question, other.question + len(self.tokens)]),
            question_type=types.codes,
            targets=Targets(
                stacked(self.targets.answers, other.targets.answers),
                stacked(self.targets.scores, other.targets.scores),
            ),
            tokens=np.concatenate([self.tokens, other.tokens]),
            text=self.text.joined(other.text),
            program=None,
            kind=self.kind.joined(other.kind),
            written=(self.written or self.text).joined(other.written or other.text),
            type_names=types.names,
            corrupted=None,
        )

    def as_split(self, answers: list[str]) -> "Split":
        """As questions whose only answer is their top target: what an objective is built from."""
        assert self.text is not None
        best, blank = self.targets.top, Column(np.zeros(len(self), np.int32), [""])
        rows, image = np.unique(self.image, return_inverse=True)
        names = [self.store.keys[row] if self.store else str(row) for row in rows]
        texts = [" ".join(question_words(text)) for text in self.text.names]
        questions = Questions(
            ids=list(range(len(self))),
            image=Column(image.astype(np.int32), names),
            text=Column(self.text.codes, texts),
            answers=Column(best[:, None], answers),
            majority=Column(best.clip(0), answers),
            question_type=Column(self.question_type, list(self.type_names)),
            answer_type=self.kind or blank,
            program=blank,
        )
        return Split(questions, self.store, rows)


@dataclass(frozen=True)
class Split:
    """A split's questions with its features. `rows` places each of its images in `store`."""

    questions: Questions
    store: FeatureStore | None
    rows: NDArray[np.int64]
    pictures: PictureSource | None = None
    _made: dict[object, Samples] = field(default_factory=dict, init=False, repr=False)

    @property
    def has_labels(self) -> bool:
        """Whether a detector labelled the regions of every image."""
        return self.store is not None and bool(self.store.labelled[self.rows].all())

    def samples(self, vocabulary: Vocabulary) -> Samples:
        key = type(vocabulary), vocabulary.words_key, vocabulary.answers_key
        if key not in self._made:
            self._made[key] = self._new_samples(vocabulary)
        return self._made[key]

    def _new_samples(self, vocabulary: Vocabulary) -> Samples:
        questions, inputs = self.questions, vocabulary.inputs(self.questions)
        return Samples(
            image=self.rows[questions.image.codes],
            question=inputs.codes,
            question_type=questions.question_type.codes,
            targets=(commonest if vocabulary.is_open else soft_targets)(questions, vocabulary),
            tokens=vocabulary.tokenise(inputs.names),
            store=self.store,
            text=questions.text,
            program=questions.program if questions.has_programs else None,
            kind=questions.kind,
            written=vocabulary.written(questions),
            pixels=self.pixels,
            type_names=questions.question_type.names,
            corrupted=questions.corrupted,
        )

    @cached_property
    def pixels(self) -> Pixels:
        return Pixels(self.pictures, self.rows)


def commonest(questions: Questions, vocabulary: Vocabulary) -> Targets:
    """Only each question's majority answer, for a model that is taught to write one."""
    known = [vocabulary.answer_index.get(name, NO_ANSWER) for name in questions.majority.names]
    answers = np.array(known, np.int32)[questions.majority.codes, None]
    return Targets(np.maximum(answers, 0), (answers != NO_ANSWER).astype(np.float32))


def soft_targets(questions: Questions, vocabulary: Vocabulary) -> Targets:
    """Score each known answer by its votes, unless the data gives scores.

    An only answer scores 1, as does each of a list of accepted ones.
    """
    given = questions.answers.codes
    named = map(questions.conventions.answer_class, questions.answers.names)
    classes = [vocabulary.answer_index.get(name, -1) for name in named]
    answers = np.array([*classes, -1], dtype=np.int32)[given]  # NO_ANSWER picks the last entry.
    scores = np.zeros(answers.shape, dtype=np.float32)
    for person in range(answers.shape[1]):
        agree = answers == answers[:, person, None]
        first_to_say_it = (answers[:, person] >= 0) & ~agree[:, :person].any(axis=1)
        votes = np.minimum(agree.sum(axis=1), len(TARGET_BY_VOTES) - 1)
        scores[:, person] = first_to_say_it * (
            TARGET_BY_VOTES[votes] if questions.scores is None else questions.scores[:, person]
        )
    alone = ((given != NO_ANSWER).sum(axis=1) == 1) & (questions.scores is None)
    full = alone | (questions.conventions.metric not in BY_VOTES and questions.scores is None)
    scores[full] = scores[full] > 0
    return Targets(np.maximum(answers, 0), scores)


def answer_prior(questions: Questions, vocabulary: Vocabulary) -> NDArray[np.float32]:
    """(question types, answers): the mean target of each question type."""
    types, targets = questions.question_type.codes, soft_targets(questions, vocabulary)
    totals = np.zeros((len(questions.question_type.names), len(vocabulary.answers)))
    np.add.at(totals, (types[:, None], targets.answers), targets.scores)
    counts = np.bincount(types, minlength=len(totals)).clip(min=1)
    return (totals / counts[:, None]).astype(np.float32)
