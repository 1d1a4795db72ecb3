"""The stages that train the student, and which of its models a run saves."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vqa_cl.augment.base import PoolSource
from vqa_cl.data.columns import Column
from vqa_cl.data.conventions import QuestionId
from vqa_cl.data.samples import Samples, Split
from vqa_cl.evaluation.leaks import Seen
from vqa_cl.evaluation.results import Results, metrics_of, selected_epoch, warn_of_answer_order
from vqa_cl.objectives.plain import Plain
from vqa_cl.pipeline.pretrain import Pretraining, epochs_of
from vqa_cl.pipeline.setup import Given
from vqa_cl.prepare.pictures import Pictures, thumbnails
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.checkpoint import (
    BEFORE_FINETUNE,
    BEFORE_REFIT,
    LAST_EPOCH,
    MODEL_FILE,
    Checkpoint,
)
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.training.export import About, history_files
from vqa_cl.training.rounds import Replay
from vqa_cl.training.selection import blended_state
from vqa_cl.training.settings import FinetuneSettings
from vqa_cl.training.stage import Stage, Trained

HELD_REPEATS = 3  # How often a refit of fine-tuning repeats the hold-out in each epoch.
Models = dict[str, Checkpoint]  # By file name.


@dataclass
class Training:
    """It adds what it finds to `results`.

    If it `refits`, the stage whose model the hold-out chose is run again with the hold-out in its
    training set, for the number of epochs that was chosen.
    """

    student: Pretraining
    results: Results
    refits: bool
    last: Checkpoint | None = None  # The model of `results.predictions_last`.

    def without_pool(self) -> Models:
        student, started = self.student.with_length(), time.perf_counter()
        trained = student.run()
        student.workspace.record("train", started)
        train = student.data.train
        self._note(trained, train.training_samples(student.vocabulary), train.training_ids)
        return self._pretrained_again(trained.checkpoint, trained.epochs)

    def with_pool(self, stage: Stage, source: PoolSource, given: Given, seen: list[Seen]) -> Models:
        """Pretraining, unless a model is `given`, and then the fine-tuning of `stage`."""
        before, pretraining = self._before(given.start, seen), list(self.results.epochs)
        models = {BEFORE_FINETUNE: before}
        if source.summary["pool"]:
            pool = source.pool(before)
            trained = self._finetune(stage, before, pool, self.student)
            self._note(trained, pool)
            epochs = _until_kept(trained.epochs)
            blend = self.results.selected.get("blend")
            if blend or len(epochs) < len(trained.epochs):
                models[LAST_EPOCH] = trained.last_checkpoint
            if epochs and self.refits:
                student, held = self._with_holdout(epochs), self.student.data.holdout
                start = replace(before, seen=[*seen, student.data.seen])
                again = self._finetune(_as_refit(stage, epochs), start, pool, student, held)
                if blend:
                    network = again.checkpoint.network
                    states = before.network.state_dict(), network.state_dict()
                    network.load_state_dict(blended_state(*states, blend))
                return models | self._refitted(trained.checkpoint, again.checkpoint)
            if epochs:
                return models | {MODEL_FILE: trained.checkpoint}
        if named := given.refitted:  # Fine-tuning did not help, and the given refit exists already.
            refit = replace(before, network=self.student.ready(named), seen=[*seen, *named.seen])
            return models | self._refitted(before, refit)
        return models | self._pretrained_again(before, pretraining)

    def _before(self, start: Checkpoint | None, seen: list[Seen]) -> Checkpoint:
        student, results, data = self.student, self.results, self.student.data
        if start is None:
            entry = student.with_length().cached()
            start = Checkpoint.load(entry.path, student.model.plugin)
            results.epochs = epochs_of(entry)
        network, dataset = student.ready(start), data.for_checkpoint()
        results.predictions_before = start.predict(data.evaluation, student.workspace.runtime)
        results.before_finetune = metrics_of(results.predictions_before)
        if not start.dataset:
            warn_of_answer_order(results.predictions_before)
        return Checkpoint(network, student.vocabulary, dataset, {}, seen, data.priors)

    def _finetune(
        self,
        stage: Stage,
        start: Checkpoint,
        pool: Samples,
        student: Pretraining,
        held: Split | None = None,
    ) -> Trained:
        """Trains a copy of `start`. `held` is a hold-out to mix into each epoch, in a refit."""
        assert isinstance(stage.settings, FinetuneSettings)
        started, workspace, data = time.perf_counter(), student.workspace, student.data
        start, samples, replay = replace(start, network=deepcopy(start.network)), pool, None
        if (share := stage.settings.replay) or held:
            originals = data.train.training_samples(start.vocabulary)
            if held and share < 1:  # Replaying the rest would only bring the training priors back.
                ids = set(held.questions.ids)
                originals = originals[np.array([key in ids for key in data.train.training_ids])]
                share = HELD_REPEATS
            samples = pool.joined(originals, start.vocabulary)
            samples = replace(samples, pixels=originals.pixels)
            replay = Replay(
                start.network.feed(pool, workspace.runtime), len(originals), share, stage.seed
            )
        # The plain loss reads no task, and a pool of millions takes a while to describe.
        is_plain = stage.objective_type() is Plain
        split = None if is_plain else samples.as_split(start.vocabulary.answers)
        task = student.task(start.network, split)
        inputs = [data.describe(), self.results.data["sources"], len(pool)]
        reseed(stage.seed, stage.name)
        stage = replace(stage, holdout=student.stage.holdout).for_pool(len(samples), start.network)
        trained = stage.fit(start, task, samples, student.evaluation, workspace, [inputs], replay)
        workspace.record(stage.label, started)
        return trained

    def _note(self, trained: Trained, pool: Samples, ids: Sequence[QuestionId] = ()) -> None:
        """`ids` are those of the pool's questions, if they are the user's own."""
        holdout, results, train = self.student.stage.holdout, self.results, self.student.data.train
        images = [*pool.store.keys] if pool.store else [""] * (train.rows.max() + 1)
        for row, name in zip(train.rows.tolist(), train.questions.image.names, strict=True):
            images[row] = name
        numbered = all(isinstance(key, int) and abs(key) < 2**63 for key in ids)
        answers = Column(pool.targets.top, trained.checkpoint.vocabulary.spelled_answers)
        about: About = {
            "question_id": (np.array(ids) if numbered else Column.of(map(str, ids)))
            if ids
            else None,
            "image": Column(pool.image.astype(np.int32), images),
            "question": pool.written or pool.text,
            "answer": pool.as_written.reply if pool.as_written else answers,
            "kind": pool.kind,
            "corrupted": pool.corrupted,
        }
        pictures = train.pictures
        small = partial(thumbnails, pictures.folder) if isinstance(pictures, Pictures) else None
        results.files = history_files(trained.history, about, small)
        results.epochs += trained.epochs
        results.predictions_last, self.last = trained.last, trained.last_checkpoint
        results.selected = selected_epoch(trained.epochs, holdout.select if holdout else "last")

    def _pretrained_again(self, kept: Checkpoint, epochs: list[EpochRecord]) -> Models:
        if not (self.refits and epochs):
            return {MODEL_FILE: kept}
        student, started = self._with_holdout(_until_kept(epochs)), time.perf_counter()
        again = student.run().checkpoint
        student.workspace.record("refit", started)
        return self._refitted(kept, again)

    def _with_holdout(self, epochs: list[EpochRecord]) -> Pretraining:
        stage, data = _as_refit(self.student.stage, epochs), self.student.data.rejoined()
        return replace(self.student, stage=stage, data=data, evaluated=False)

    def _refitted(self, kept: Checkpoint, again: Checkpoint) -> Models:
        self.results.refitted = True
        return {BEFORE_REFIT: kept, MODEL_FILE: again}


def _until_kept(epochs: list[EpochRecord]) -> list[EpochRecord]:
    """None of them, if the model that the stage started from was kept."""
    return epochs[: next((e["epoch"] for e in reversed(epochs) if e.get("selected", True)), 0)]


def _as_refit(stage: Stage, epochs: list[EpochRecord]) -> Stage:
    return replace(stage.lasting(epochs), label="refit", holdout=None)
