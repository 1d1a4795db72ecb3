"""A new network on the original training set: the `train` stage, and a teacher's."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from inspect import getfile
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.datasets.word_vectors import Glove
from vqa_cl.models.base import ModelTask
from vqa_cl.models.registry import ModelSettings
from vqa_cl.objectives.base import Objective, Task
from vqa_cl.storage.cache import Entry, StageCache
from vqa_cl.storage.checkpoint import FILE_NAME, Checkpoint
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.runtime import reseed
from vqa_cl.training.stage import Stage, build_objective
from vqa_cl.training.tracking import Tracking

VERSION = 1
EPOCHS_FILE = "epochs.json"


@dataclass(frozen=True)
class Pretraining:
    """Two that are equal but for their label, such as an LMH model and teacher, are cached once."""

    stage: Stage
    model: ModelSettings
    data: Prepared
    vocabulary: Vocabulary
    glove: Glove

    @cached_property
    def model_task(self) -> ModelTask:
        kind, data = self.model.kind, self.data
        width = data.feature_width if kind.sees_images else 0
        grid = data.grid_side() if kind.needs_grid else 0
        return ModelTask(self.vocabulary.answers, self.vocabulary.words, width, grid)

    @cached_property
    def task(self) -> Task:
        sizes, data = self.model.build(self.model_task).architecture, self.data
        return Task(sizes, self.vocabulary, data.train, data.labels.names, self.glove.look_up)

    def check(self, key: str) -> Objective:
        """Refuses bad settings, and warns of missing labels, before any training."""
        objective = build_objective(key, self.stage.objective, self.task)
        if objective.uses_labels and not self.data.labels.names:
            console.warn(
                f"{key} ({type(objective).__name__}) has no hint scores, so every region is a "
                f"candidate: {self.data.labels.why_none}."
            )
        return objective

    def run(self, ledger: Ledger, tracking: Tracking) -> tuple[Checkpoint, list[EpochRecord]]:
        data, vocabulary, runtime, task = self.data, self.vocabulary, ledger.runtime, self.task
        inputs = self._inputs(ledger.cache)
        reseed(self.stage.seed, "train")
        network = self.model.build(self.model_task)
        self.glove.initialise(network, vocabulary.words)
        start = Checkpoint(network, vocabulary, data.asked.to_plain(), seen=[data.seen])
        samples = data.train.samples(vocabulary)
        evaluator = Evaluator(data.evaluation, vocabulary, runtime)
        return self.stage.fit(start, task, samples, evaluator, runtime, tracking, inputs)

    def cached(self, ledger: Ledger, tracking: Tracking) -> Entry:
        """A cache entry with the checkpoint and the record of its epochs."""

        def build(folder: Path) -> None:
            checkpoint, epochs = self.run(ledger, tracking)
            if ledger.runtime.ranks.first:
                checkpoint.save(folder / FILE_NAME)
                (folder / EPOCHS_FILE).write_text(json.dumps(epochs), encoding="utf-8")

        label = self.stage.label
        entry = ledger.entry(label, "train", self._inputs(ledger.cache), build, joint=True)
        if entry.cached:
            with tracking.curves(label) as log:
                for record in epochs_of(entry):
                    log(record)
        return entry

    def _inputs(self, cache: StageCache) -> dict[str, object]:
        stage, data = self.stage, self.data
        objective = type(build_objective("objective", stage.objective, self.task))
        is_ours = objective.__module__.startswith("vqa_cl.")  # VERSION stands for our own code.
        return {
            "version": VERSION,
            "questions": data.question_keys,  # All splits: the epochs hold their accuracy.
            "features": data.feature_keys if self.model_task.feature_width else None,
            "vocabulary": [self.vocabulary.words_key, self.vocabulary.answers_key],
            "labels": data.labels.key if objective.uses_labels else None,
            "glove": self.glove.key,
            "architecture": self.model.key(self.model_task),
            "objective": stage.objective,
            "code": None if is_ours else cache.fingerprint([Path(getfile(objective))]),
            "settings": asdict(stage.settings),
            "regularizer": asdict(stage.regularizer),
            "seed": stage.seed,
        }


def epochs_of(entry: Entry) -> list[EpochRecord]:
    return json.loads((entry.path / EPOCHS_FILE).read_bytes())
