"""What fine-tuning takes from any kind of augmentation, and how a user's own is run."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.augment.changed import renewed
from vqa_cl.augment.stored import describe_kinds
from vqa_cl.data.image_keys import locate_images
from vqa_cl.data.questions import Questions, Record
from vqa_cl.data.samples import Samples, Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.data.written import NO_PICTURE
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import Seen, marks_of
from vqa_cl.files import digest
from vqa_cl.formats.own import checked_records, records_key
from vqa_cl.plugins import TARGET, Plugin, build_plugin, class_name
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.workspace import Workspace


class PoolSource(Protocol):
    """Anything that makes the pool of samples for fine-tuning.

    Its constructor refuses bad input before training starts. `pool` then makes the samples.
    """

    summary: dict[str, Any]  # `augment` in results.json; `pool` adds to it.
    seen: list[Seen]

    def pool(self, student: Checkpoint) -> Samples:
        """The samples to fine-tune `student` on."""


class Augmentation(ABC):
    """The base of your own augmentation. Name the class in `augment.method._target_`.

    The constructor takes the settings under `augment.method`.

    Example:
        class Polite(Augmentation):
            def augment(self, train, rng):
                return [row._replace(question=f"Please: {row.question}") for row in train]
    """

    @abstractmethod
    def augment(self, train: Sequence[Record], rng: np.random.Generator) -> Iterable[Record]:
        """The samples of fine-tuning: questions with answers, about training images."""


class Originals(Augmentation):
    """The training set again: the control for "was it the new pairs, or only more steps?"."""

    def augment(self, train: Sequence[Record], rng: np.random.Generator) -> Iterable[Record]:
        return train


class OwnAugmentation:
    """Runs an `Augmentation` class, and checks the samples that it makes."""

    def __init__(
        self, plugin: Plugin, train: Split, vocabulary: Vocabulary, seed: int, workspace: Workspace
    ) -> None:
        started = time.perf_counter()
        source = f"{plugin[TARGET]}.augment"
        rng = reseed(seed, "augment")
        method: Augmentation = build_plugin("augment.method", plugin, Augmentation)
        originals = train.questions.records()
        whole = vocabulary.reads_whole_rows
        made = checked_records(method.augment([*originals], rng), source, whole)
        records = renewed(made, originals)
        questions = Questions.from_records(records, source, train.questions.conventions)
        if not questions.annotated:
            raise UserError(f"The questions of {source} have no answers to learn from.")
        samples = Split(questions, train.store, _rows_in(train, questions)).training_samples(
            vocabulary
        )
        corrupted = None
        if isinstance(method, Originals):
            corrupted = train.training_samples(vocabulary).corrupted
        self._pool = replace(samples, pixels=train.pixels, corrupted=corrupted)
        unknown = 0 if whole else int((~samples.targets.scores.any(axis=1)).sum())
        if unknown == len(samples):
            raise UserError(f"None of the answers of {source} is one that the model can give.")
        if unknown:
            console.warn(
                f"{unknown:,} of the {len(samples):,} questions of {source} have no answer that "
                "the model can give, so they teach it to give none."
            )
        kinds = Counter(questions.answer_type[questions.training_rows].tolist())
        self.seen = [Seen("model", marks_of(questions))]
        self.summary: dict[str, Any] = {
            "pool": len(samples),
            "kinds": dict(kinds),
            "key": digest(records_key(records)),
        }
        console.say(f"{class_name(plugin)}: {len(samples):,} samples ({describe_kinds(kinds)})")
        workspace.record("augment", started)

    def pool(self, student: Checkpoint) -> Samples:
        return self._pool


def _rows_in(train: Split, questions: Questions) -> NDArray[np.int64]:
    """Each image's row in the training set's store. A question without one gets any row."""
    held = train.questions.image.names
    names = [held[0] if name.startswith(NO_PICTURE) else name for name in questions.image.names]
    return train.rows[locate_images(names, held, "the training set")]
