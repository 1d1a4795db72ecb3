"""The stages that train the student, and which of its models a run saves."""

import time
from copy import deepcopy
from dataclasses import dataclass, replace

from vqa_cl.augment.base import PoolSource
from vqa_cl.data.samples import Samples, Split
from vqa_cl.evaluation.findings import warn_of_answer_order
from vqa_cl.evaluation.leaks import Seen
from vqa_cl.evaluation.predictions import metrics_of
from vqa_cl.evaluation.results import Results, selected_epoch
from vqa_cl.pipeline.given import Given
from vqa_cl.storage.checkpoint import (
    BEFORE_FINETUNE,
    BEFORE_REFIT,
    FILE_NAME,
    LAST_EPOCH,
    Checkpoint,
)
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.training.finetune import finetune
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.pretrain import Pretraining, epochs_of
from vqa_cl.training.stage import Stage, Trained
from vqa_cl.training.tracking import Tracking
from vqa_cl.training.trial import tried_out

Models = dict[str, Checkpoint]  # By file name.


@dataclass
class Training:
    """It adds what it finds to `results`.

    If it `refits`, the stage whose model the hold-out chose is run again with the hold-out in its
    training set, for the number of epochs that was chosen.
    """

    student: Pretraining
    ledger: Ledger
    tracking: Tracking
    results: Results
    refits: bool

    def in_one(self) -> Models:
        """Without augmentation."""
        student = self.student.with_length(self.ledger, self.tracking)
        started = time.perf_counter()
        trained = student.run(self.ledger, self.tracking)
        self.ledger.record("train", started)
        self._note(trained)
        return self._pretrained_again(trained.checkpoint, trained.epochs)

    def in_two(self, stage: Stage, source: PoolSource, given: Given, seen: list[Seen]) -> Models:
        """Pretraining, unless a model is `given`, and then the fine-tuning of `stage`."""
        before, pretraining = self._before(given.start, seen), list(self.results.epochs)
        models = {BEFORE_FINETUNE: before}
        if source.summary["pool"]:
            pool = source.pool(before)
            trained = self._finetuned(stage, before, pool, self.student)
            self._note(trained)
            epochs = _kept_epoch(trained.epochs)
            if epochs < len(trained.epochs):
                models[LAST_EPOCH] = trained.last_checkpoint
            if epochs and self.refits:
                student = self._with_holdout(epochs)
                start = replace(before, seen=[*seen, student.data.seen])
                held = self.student.data.holdout
                again = self._finetuned(_as_refit(stage, epochs), start, pool, student, held)
                return models | self._refitted(trained.checkpoint, again.checkpoint)
            if epochs:
                return models | {FILE_NAME: trained.checkpoint}
        if named := given.refitted:
            network = tried_out(named.network, self.student.data.train.samples(named.vocabulary))
            again_seen = [*seen, *named.seen]
            network = network.to(self.ledger.runtime.device)
            return models | self._refitted(
                before, replace(before, network=network, seen=again_seen)
            )
        return models | self._pretrained_again(before, pretraining)

    def _before(self, start: Checkpoint | None, seen: list[Seen]) -> Checkpoint:
        student, results, runtime = self.student, self.results, self.ledger.runtime
        data, vocabulary = student.data, student.vocabulary
        if start is None:
            timed = student.with_length(self.ledger, self.tracking)
            entry = timed.cached(self.ledger, self.tracking)
            start = Checkpoint.load(entry.path, student.model.plugin)
            results.epochs = epochs_of(entry)
        network = tried_out(start.network, data.train.samples(vocabulary)).to(runtime.device)
        results.predictions_before = Evaluator(data.evaluation, vocabulary, runtime).predict(
            network
        )
        results.before_finetune = metrics_of(results.predictions_before)
        if not start.dataset:
            warn_of_answer_order(results.predictions_before)
        return Checkpoint(network, vocabulary, data.for_checkpoint(), {}, seen, data.priors)

    def _finetuned(
        self,
        stage: Stage,
        start: Checkpoint,
        pool: Samples,
        student: Pretraining,
        held: Split | None = None,
    ) -> Trained:
        """`start` stays as it is."""
        inputs = [student.data.describe(), self.results.data["sources"]]
        start = replace(start, network=deepcopy(start.network))
        return finetune(stage, start, pool, student, self.ledger, self.tracking, inputs, held)

    def _note(self, trained: Trained) -> None:
        holdout, results = self.student.stage.holdout, self.results
        results.epochs += trained.epochs
        results.predictions_last = trained.last
        results.selected = selected_epoch(trained.epochs, holdout.select if holdout else "last")

    def _pretrained_again(self, kept: Checkpoint, epochs: list[EpochRecord]) -> Models:
        if not (self.refits and epochs):
            return {FILE_NAME: kept}
        student, started = self._with_holdout(_kept_epoch(epochs)), time.perf_counter()
        again = student.run(self.ledger, self.tracking).checkpoint
        self.ledger.record("refit", started)
        return self._refitted(kept, again)

    def _with_holdout(self, epochs: int) -> Pretraining:
        stage, data = _as_refit(self.student.stage, epochs), self.student.data.rejoined()
        return replace(self.student, stage=stage, data=data, evaluated=False)

    def _refitted(self, kept: Checkpoint, again: Checkpoint) -> Models:
        self.results.refitted = True
        return {BEFORE_REFIT: kept, FILE_NAME: again}


def _kept_epoch(epochs: list[EpochRecord]) -> int:
    """0 is the model that the stage started from."""
    return next((e["epoch"] for e in reversed(epochs) if e.get("selected", True)), 0)


def _as_refit(stage: Stage, epochs: int) -> Stage:
    return replace(stage.lasting(epochs), label="refit", holdout=None)
