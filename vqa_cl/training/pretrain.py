"""A new network on the original training set: the `train` stage, and a teacher's."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from vqa_cl import console
from vqa_cl.curricula.none import Everything
from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.datasets.word_vectors import Glove, start_from_encoder
from vqa_cl.models.base import ModelTask, Network, own_values
from vqa_cl.models.registry import ModelSettings
from vqa_cl.objectives.base import Task
from vqa_cl.plugins import plugin_of
from vqa_cl.storage.cache import Entry, StageCache
from vqa_cl.storage.checkpoint import FILE_NAME, Checkpoint
from vqa_cl.storage.migrations import without_defaults
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.training.calibration import calibrate
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.runtime import reseed
from vqa_cl.training.stage import Stage, Trained, build_objective
from vqa_cl.training.tracking import Tracking
from vqa_cl.training.trial import tried_out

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
    sees_images: bool
    evaluated: bool = True  # Whether each epoch is scored on the evaluation splits.

    @cached_property
    def model_task(self) -> ModelTask:
        data, vocabulary = self.data, self.vocabulary
        width = data.feature_width if self.sees_images else 0
        grid = data.grid_side() if self.model.kind.needs_grid else 0
        names = data.labels.names if self.model.kind.reads_labels else None
        return ModelTask(
            vocabulary.answers, vocabulary.words, width, grid, names.objects if names else ()
        )

    def new_network(self) -> Network:
        return tried_out(
            self.model.build(self.model_task), self.data.train.samples(self.vocabulary)
        )

    def task(self, network: Network, split: Split | None = None) -> Task:
        """What an objective is built from, to train on `split` or else on the training set."""
        trained_on, names = split or self.data.train, self.data.labels.names
        return Task(network.architecture, self.vocabulary, trained_on, names, self.glove.look_up)

    def check(self, network: Network, stages: Iterable[Stage]) -> None:
        for stage in stages:
            stage.check(network, self.task(network), self.data.labels.why_none)

    def with_length(self, ledger: Ledger, tracking: Tracking) -> "Pretraining":
        """A curriculum must know its length in advance, and gets that of plain training."""
        stage, plain = self.stage, plugin_of(Everything)
        if stage.settings.epochs != "auto" or not stage.holdout or stage.curriculum == plain:
            return self
        trial = replace(self, stage=replace(stage, label="length", curriculum=plain))
        return replace(self, stage=stage.lasting(len(epochs_of(trial.cached(ledger, tracking)))))

    def run(self, ledger: Ledger, tracking: Tracking) -> Trained:
        data, vocabulary, runtime = self.data, self.vocabulary, ledger.runtime
        inputs = self._inputs(ledger.cache)
        reseed(self.stage.seed, "train")
        network = self.new_network()
        self.glove.initialise(network, vocabulary.words)
        if self.model.word_vectors and not self.model.glove:
            start_from_encoder(network, vocabulary.words, self.model.word_vectors)
        samples, task = data.train.samples(vocabulary), self.task(network)
        if self.model.calibrate:
            objective = build_objective(self.stage.objective_key, self.stage.objective, task)
            calibrate(network, samples, sigmoid=not objective.single_answer)
        start = Checkpoint(
            network, vocabulary, data.for_checkpoint(), seen=[data.seen], priors=data.priors
        )
        evaluator = Evaluator(data.evaluation if self.evaluated else {}, vocabulary, runtime)
        return self.stage.fit(
            start, task, samples, evaluator, runtime, tracking, inputs, self.model.plugin
        )

    def cached(self, ledger: Ledger, tracking: Tracking) -> Entry:
        """A cache entry with the checkpoint and the record of its epochs."""

        def build(folder: Path) -> None:
            checkpoint, epochs, *_ = self.run(ledger, tracking)
            if ledger.runtime.ranks.first:
                checkpoint.save(folder / FILE_NAME)
                (folder / EPOCHS_FILE).write_text(json.dumps(epochs), encoding="utf-8")

        label, inputs = self.stage.label, self._inputs(ledger.cache)
        if (curriculum := self.stage.curriculum) != plugin_of(Everything):
            inputs["curriculum"] = [curriculum, None, _named_files(curriculum, ledger.cache)]
        if not self.stage.code(self.model.plugin).is_certain:
            console.say(f"{label}: not taken from the cache, since your code may have changed")
            inputs["once"] = uuid4().hex
        entry = ledger.entry(label, "train", inputs, build, joint=True)
        if entry.cached:
            with tracking.curves(label) as log:
                for record in epochs_of(entry):
                    log(record)
        return entry

    def _inputs(self, cache: StageCache) -> dict[str, object]:
        stage, data = self.stage, self.data
        objective, settings = (
            stage.objective_type(),
            replace(stage.settings, objective={}, curriculum={}),
        )
        inputs = {
            "version": VERSION,
            "questions": data.question_keys,  # All splits: the epochs hold their accuracy.
            "features": data.feature_keys if self.model_task.feature_width else None,
            "vocabulary": [self.vocabulary.words_key, self.vocabulary.answers_key],
            "labels": data.labels.key if objective.uses_labels or self.model_task.labels else None,
            "glove": self.glove.key,
            "architecture": self.model.key(self.model_task),
            "objective": without_defaults({"train": {"objective": stage.objective}})["train"][
                "objective"
            ],
            "code": stage.code(self.model.plugin).key,
            "settings": without_defaults({"train": asdict(settings)})["train"],
            "regularizer": asdict(stage.regularizer),
            "seed": stage.seed,
        }
        if stage.holdout:
            inputs["select"] = stage.holdout.select
        if self.model.word_vectors:
            inputs["word_vectors"] = cache.model_key(self.model.word_vectors)
        if not self.evaluated:
            inputs["evaluated"] = False
        named = own_values(self.model.kind.Settings, vars(self.model))
        if plugin := self.model.plugin:
            inputs["pictures"] = data.picture_keys
        if files := _named_files(plugin or named, cache):
            inputs["files"] = files
        return inputs


def _named_files(settings: Mapping[str, object], cache: StageCache) -> dict[str, str]:
    """Settings that name a file or a model's folder count by what is in it."""
    found: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, list | dict):
            inner = value if isinstance(value, dict) else dict(enumerate(value))
            found |= _named_files({f"{key}.{name}": v for name, v in inner.items()}, cache)
        with suppress(OSError):  # Such as a text that is too long to be a name.
            if isinstance(value, str) and Path(value).is_file():
                found[key] = cache.fingerprint([Path(value)])
            elif isinstance(value, str) and Path(value, "config.json").is_file():
                found[key] = cache.model_key(value)
    return found


def epochs_of(entry: Entry) -> list[EpochRecord]:
    return json.loads((entry.path / EPOCHS_FILE).read_bytes())
