"""What fine-tuning takes from any kind of augmentation, and how a user's own is run."""

import json
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from vqa_cl import console
from vqa_cl.augment.stored import describe_kinds
from vqa_cl.data.image_keys import locate_images
from vqa_cl.data.questions import Questions, Record
from vqa_cl.data.samples import Samples, Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import Seen, marks_of
from vqa_cl.files import digest
from vqa_cl.formats.own import checked_records
from vqa_cl.plugins import TARGET, Plugin, build_plugin, class_name
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.workspace import Workspace


class PoolSource(Protocol):
    """Its constructor refuses bad input before training starts. `pool` then makes the samples."""

    summary: dict[str, Any]  # `augment` in results.json; `pool` adds to it.
    seen: list[Seen]

    def pool(self, student: Checkpoint) -> Samples: ...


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
    def __init__(
        self, plugin: Plugin, train: Split, vocabulary: Vocabulary, seed: int, workspace: Workspace
    ) -> None:
        started, source = time.perf_counter(), f"{plugin[TARGET]}.augment"
        rng = reseed(seed, "augment")
        method: Augmentation = build_plugin("augment.method", plugin, Augmentation)
        made = checked_records(method.augment(train.questions.records(), rng), source)
        # A changed record still carries its original's id and types, so those are made anew.
        records = [Record(n, r.image, r.question, r.answers) for n, r in enumerate(made)]
        questions = Questions.from_records(records, source, train.questions.conventions)
        if not questions.annotated:
            raise UserError(f"The questions of {source} have no answers to learn from.")
        held = train.questions.image.names
        rows = train.rows[locate_images(questions.image.names, held, "the training set")]
        samples = Split(questions, train.store, rows).samples(vocabulary)
        corrupted = train.questions.corrupted if isinstance(method, Originals) else None
        self._pool = replace(samples, pixels=train.pixels, corrupted=corrupted)
        unknown = int((~samples.targets.scores.any(axis=1)).sum())
        if unknown == len(samples):
            raise UserError(f"None of the answers of {source} is one that the model can give.")
        if unknown:
            console.warn(
                f"{unknown:,} of the {len(samples):,} questions of {source} have no answer that "
                "the model can give, so they teach it to give none."
            )
        kinds = Counter(questions.answer_type[:].tolist())
        self.seen = [Seen("model", marks_of(questions))]
        self.summary: dict[str, Any] = {
            "pool": len(samples),
            "kinds": dict(kinds),
            "key": digest(json.dumps(records)),
        }
        console.say(f"{class_name(plugin)}: {len(samples):,} samples ({describe_kinds(kinds)})")
        workspace.record("augment", started)

    def pool(self, student: Checkpoint) -> Samples:
        return self._pool
