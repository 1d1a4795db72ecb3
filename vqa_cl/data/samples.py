"""Samples as columns: what a network is trained on or asked about."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.asking import Asking
from vqa_cl.data.columns import Column
from vqa_cl.data.conventions import QuestionId
from vqa_cl.data.pixels import PictureSource, Pixels
from vqa_cl.data.questions import Questions
from vqa_cl.data.store import FeatureStore
from vqa_cl.data.targets import Targets, soft_targets
from vqa_cl.data.text import question_words
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.data.written import Written


@dataclass(frozen=True)
class Samples:
    """What a network is trained on or asked about, with one row for each sample.

    `image` is a row of `store`, and `question` a row of `tokens` (distinct questions, length).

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
    # Only for a model that reads whole rows: the rows, and the prompts around their questions.
    as_written: Written | None = None
    asking: Asking | None = None

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, rows: Any) -> "Samples":
        """The samples in those rows. They keep all the distinct questions and names."""
        kept: dict[str, Any] = {}
        for name in ("text", "program", "kind", "written"):
            column = getattr(self, name)
            if column is not None:
                kept[name] = Column(column.codes[rows], column.names)
        for name in ("image", "question", "question_type", "targets", "corrupted", "as_written"):
            values = getattr(self, name)
            if values is not None:
                kept[name] = values[rows]
        return replace(self, **kept)

    def rows(self, answers: Sequence[str]) -> Written:
        """The rows as written. An augmented pair's reply is its top target among `answers`."""
        if self.as_written:
            return self.as_written
        questions = self.written or self.text
        assert questions is not None and self.pixels is not None
        replies = Column(self.targets.top + 1, ["", *answers])  # NO_ANSWER gives the empty one.
        return Written.of_questions(questions, self.pixels.keys(self.image), replies)

    def joined(self, other: "Samples", vocabulary: Vocabulary) -> "Samples":
        """These samples followed by `other`, which must be about images of the same split."""
        assert self.text and other.text and self.kind and other.kind
        slots = max(self.targets.answers.shape[1], other.targets.answers.shape[1])

        def stacked(*parts: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([np.pad(p, ((0, 0), (0, slots - p.shape[1]))) for p in parts])

        answers = vocabulary.spelled_answers
        width = max(self.tokens.shape[1], other.tokens.shape[1])
        tokens = [
            np.pad(part, ((0, 0), (width - part.shape[1], 0)), constant_values=vocabulary.padding)
            for part in (self.tokens, other.tokens)
        ]
        ours, theirs = (Column(s.question_type, list(s.type_names)) for s in (self, other))
        types = ours.joined(theirs)
        rows = self.rows(answers).joined(other.as_written) if other.as_written else None
        return replace(
            self,
            image=np.concatenate([self.image, other.image]),
            question=np.concatenate([self.question, other.question + len(self.tokens)]),
            question_type=types.codes,
            targets=Targets(
                stacked(self.targets.answers, other.targets.answers),
                stacked(self.targets.scores, other.targets.scores),
            ),
            tokens=np.concatenate(tokens),
            text=self.text.joined(other.text),
            program=None,
            kind=self.kind.joined(other.kind),
            written=(self.written or self.text).joined(other.written or other.text),
            type_names=types.names,
            corrupted=None,
            as_written=rows,
        )

    def as_split(self, answers: list[str]) -> "Split":
        """A split whose only answers are the top targets. Objectives are built from one."""
        assert self.text is not None
        best = self.targets.top
        blank = Column(np.zeros(len(self), np.int32), [""])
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
    cache: Any = None  # The stage cache.
    _made: dict[object, Samples] = field(default_factory=dict, init=False, repr=False)

    @property
    def has_labels(self) -> bool:
        """Whether a detector labelled the regions of every image."""
        return self.store is not None and bool(self.store.labelled[self.rows].all())

    def samples(self, vocabulary: Vocabulary) -> Samples:
        """One sample for each question. They are made once for each vocabulary."""
        key = (
            type(vocabulary),
            vocabulary.words_key,
            vocabulary.answers_key,
            str(vocabulary.to_plain()),
        )
        if key not in self._made:
            self._made[key] = self._new_samples(vocabulary)
        return self._made[key]

    def training_samples(self, vocabulary: Vocabulary) -> Samples:
        """One sample for each chat, and one for each question outside a chat."""
        samples = self.samples(vocabulary)
        rows = self.questions.training_rows
        if len(rows) == len(samples):
            return samples
        if samples.corrupted is not None:
            in_chat = np.bincount(self.questions.first_of_chat, samples.corrupted, len(samples))
            samples = replace(samples, corrupted=in_chat > 0)
        return samples[rows]

    @property
    def training_ids(self) -> list[QuestionId]:
        """The question id of each of `training_samples`."""
        return [self.questions.ids[row] for row in self.questions.training_rows]

    def _new_samples(self, vocabulary: Vocabulary) -> Samples:
        questions = self.questions
        inputs = vocabulary.inputs(self.questions)
        return Samples(
            image=self.rows[questions.image.codes],
            question=inputs.codes,
            question_type=questions.question_type.codes,
            targets=vocabulary.targets(questions),
            tokens=vocabulary.tokenise(inputs.names),
            store=self.store,
            text=questions.text,
            program=questions.program if questions.has_programs else None,
            kind=questions.kind,
            written=vocabulary.written(questions),
            pixels=self.pixels,
            type_names=questions.question_type.names,
            corrupted=questions.corrupted,
            as_written=questions.as_written if vocabulary.reads_whole_rows else None,
            asking=vocabulary.asking(questions),
        )

    @cached_property
    def pixels(self) -> Pixels:
        """The split's pictures, for a network that reads them itself."""
        return Pixels(self.pictures, self.rows, self.cache)


def answer_prior(questions: Questions, vocabulary: Vocabulary) -> NDArray[np.float32]:
    """(question types, answers): the mean target of each question type."""
    types = questions.question_type.codes
    targets = soft_targets(questions, vocabulary.answer_index)
    totals = np.zeros((len(questions.question_type.names), len(vocabulary.answers)))
    np.add.at(totals, (types[:, None], targets.answers), targets.scores)
    counts = np.bincount(types, minlength=len(totals)).clip(min=1)
    return (totals / counts[:, None]).astype(np.float32)
