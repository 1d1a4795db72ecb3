"""A new network on the original training set: the `train` stage, and a teacher's."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.curricula.none import Everything
from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.evaluation.leaks import warn_of_pretraining
from vqa_cl.files import digest
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.classifier import Classifier
from vqa_cl.models.settings import ModelSettings
from vqa_cl.objectives.base import ObjectiveTask
from vqa_cl.pipeline.reference import from_column, from_halves
from vqa_cl.plugins import plugin_of
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.word_vectors import Glove, start_from_encoder
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.cache import Entry
from vqa_cl.storage.checkpoint import MODEL_FILE, Checkpoint
from vqa_cl.storage.migrations import former_inputs
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.storage.record import named_inputs
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.rounds import Reference
from vqa_cl.training.stage import Stage, Trained

VERSION = 3
SCORES_VERSION = 3  # Of the hold-out's scores, which a cache entry holds.
EPOCHS_FILE = "epochs.json"
OTHER_STAGES = ("augment.", "finetune.", "curriculum.", "official.")  # Their settings start so.


@dataclass(frozen=True)
class Pretraining:
    """Two that are equal but for their label, such as an LMH model and teacher, are cached once."""

    stage: Stage
    model: ModelSettings
    data: Prepared
    vocabulary: Vocabulary
    glove: Glove
    workspace: Workspace
    sees_images: bool
    evaluated: bool = True  # Whether each epoch is scored on the evaluation splits.

    @cached_property
    def model_task(self) -> ModelTask:
        data, vocabulary = self.data, self.vocabulary
        width = data.feature_width if self.sees_images else 0
        grid = data.grid_side() if self.model.kind.traits.grid else 0
        names = data.labels.names if self.model.kind.traits.labels else None
        labels = names.objects if names else ()
        return ModelTask(
            vocabulary.answers, vocabulary.words, width, grid, labels, vocabulary.spellings
        )

    @property
    def evaluation(self) -> dict[str, Split]:
        return self.data.evaluation if self.evaluated else {}

    def new_network(self) -> Network:
        network = self.model.build(self.model_task)
        network.check(self.data.train.samples(self.vocabulary))
        return network

    def ready(self, model: Checkpoint) -> Network:
        """A stored model's network, once it has been tried on this data, on the run's device."""
        model.network.check(self.data.train.samples(model.vocabulary))
        return model.network.to(self.workspace.runtime.device)

    def task(self, network: Network, split: Split | None = None) -> ObjectiveTask:
        """What an objective is built from, to train on `split` or else on the training set."""
        train, names = split or self.data.train, self.data.labels.names
        return ObjectiveTask(
            network.traits.joint_width, self.vocabulary, train, names, self.glove.look_up
        )

    @cached_property
    def column(self) -> Reference | None:
        """The difficulties that the user gave, if the curriculum ranks by those."""
        source = self.stage.new_curriculum().reference_source
        return from_column(source, self.data) if source and source.column else None

    def check(self, network: Network, stages: Iterable[Stage]) -> None:
        for stage in stages:
            stage.check(network, self.task(network), self.data.labels.why_none)
        self.warn_of_pretraining(network)
        _ = self.column  # A bad table is refused now.

    def warn_of_pretraining(self, network: Network) -> None:
        asked = (split.questions for split in self.data.evaluation.values())
        warn_of_pretraining(network.traits.pretrained_on, asked)

    def with_length(self) -> "Pretraining":
        """A curriculum must know its length in advance, and gets that of plain training."""
        stage, plain = self.stage, plugin_of(Everything)
        is_known = stage.budget or stage.settings.epochs != "auto" or not stage.holdout
        if is_known or stage.curriculum == plain:
            return self
        trial = replace(self, stage=replace(stage, label="length", curriculum=plain))
        return replace(self, stage=stage.lasting(epochs_of(trial.cached())))

    def run(self, rows: NDArray[np.int64] | None = None) -> Trained:
        """On the training set, or on its `rows`."""
        data, vocabulary, inputs = self.data, self.vocabulary, self._inputs()
        source, reference = self.stage.new_curriculum().reference_source, self.column
        if source and not reference:
            reference = from_halves(self, source.epochs)
        reseed(self.stage.seed, "train")
        network = self.new_network()
        self.glove.initialise(network, vocabulary.words)
        if self.model.word_vectors and not self.model.glove:
            start_from_encoder(network, vocabulary.words, self.model.word_vectors)
        samples, task = data.train.training_samples(vocabulary), self.task(network)
        samples = samples if rows is None else samples[rows]
        if self.model.own.get("calibrate"):
            softmax = self.stage.new_objective(task).single_answer
            cast(Classifier, network).calibrate(samples, softmax=softmax)
        start = Checkpoint(network, vocabulary, data.for_checkpoint(), {}, [data.seen], data.priors)
        known_by = [inputs, former_inputs(inputs, vars(self.model))]
        return self.stage.for_pool(len(samples), network).fit(
            start, task, samples, self.evaluation, self.workspace, known_by, reference=reference
        )

    def cached(self) -> Entry:
        """A cache entry with the checkpoint and the record of its epochs."""
        workspace, label = self.workspace, self.stage.label

        def build(folder: Path) -> None:
            trained = self.run()
            if workspace.runtime.ranks.first:
                trained.checkpoint.save(folder / MODEL_FILE)
                (folder / EPOCHS_FILE).write_text(json.dumps(trained.epochs), encoding="utf-8")

        entry = workspace.entry(label, "train", self.cache_inputs(), build, joint=True)
        if entry.cached:
            with workspace.trackers.curves(label) as log:
                for record in epochs_of(entry):
                    log(record)
        return entry

    def cache_inputs(self) -> dict[str, Any]:
        stage, inputs = self.stage, self._inputs()
        inputs |= {"curriculum": stage.curriculum, "named": self._named_inputs()}
        inputs["scores"] = SCORES_VERSION
        if stage.settings.epochs == 1 and stage.curriculum != plugin_of(Everything):
            inputs["rounds"] = "within the epoch"
        if not stage.code().is_certain:
            console.say(
                f"{stage.label}: not taken from the cache, since your code may have changed"
            )
            inputs["once"] = uuid4().hex
        return inputs

    def _named_inputs(self) -> dict[str, str]:
        """The files and models that the settings name, but for those of other stages."""
        own = [self.stage.objective_key]
        if self.stage.curriculum != plugin_of(Everything):
            own.append(self.stage.curriculum_key)
        return {
            key: found
            for key, found in named_inputs(self.workspace.read).items()
            if key.startswith(tuple(own)) or not key.startswith(OTHER_STAGES)
        }

    def _network_files(self) -> dict[str, str]:
        section, files = "model.network." if self.model.plugin else "model.", {}
        for key, found in self.workspace.read.get("files", {}).items():
            name = key.removeprefix(section)
            if name.partition(".")[0] in (self.model.plugin or self.model.own) and name != key:
                files[name] = found
        return files

    def _inputs(self) -> dict[str, Any]:
        """All that decides the trained network, but for the curriculum."""
        stage, data, model, task = self.stage, self.data, self.model, self.model_task
        uses_labels, cache = stage.objective_type().uses_labels or task.labels, self.workspace.cache
        sizes = {"words": len(task.words), "answers": len(task.answers), "grid": task.grid}
        return {
            "version": VERSION,
            "questions": data.question_keys,  # All splits: the epochs hold their accuracy.
            "features": data.feature_keys if task.feature_width else None,
            "pictures": data.picture_keys if model.plugin or model.kind.traits.pictures else None,
            "vocabulary": [self.vocabulary.words_key, self.vocabulary.answers_key],
            "labels": data.labels.key if uses_labels else None,
            "glove": self.glove.key,
            "word_vectors": model.word_vectors and cache.model_key(model.word_vectors),
            "network": model.own | {"network": model.network},
            "task": sizes | {"feature_width": task.feature_width},
            "files": self._network_files(),
            "objective": stage.objective,
            "code": stage.code().key,
            "settings": asdict(replace(stage.settings, objective={}, curriculum={})),
            "regularizer": asdict(stage.regularizer),
            "seed": stage.seed,
            "select": stage.holdout and stage.holdout.select,
            "evaluated": self.evaluated,
            **({"column": digest(str(self.column.values.tolist()))} if self.column else {}),
        }


def epochs_of(entry: Entry) -> list[EpochRecord]:
    return json.loads((entry.path / EPOCHS_FILE).read_bytes())
