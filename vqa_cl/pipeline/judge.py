"""The judge: a model that rates each training row without having trained on it.

`select`, `audit` and the curricula share it through the cache. It is given no other split.
"""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.choosing.rules import Rows
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError, plural
from vqa_cl.models.base import Assessment, Network
from vqa_cl.models.registry import own_settings
from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.identity import cache_inputs
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.pretrain import train_new
from vqa_cl.plugins import class_name
from vqa_cl.runtime.device import generator, reseed
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.settings import StageSettings
from vqa_cl.training.stage import Stage

VERSION = 1
ARRAYS_FILE = "arrays.npz"
COST_FILE = "cost.json"
FEATURE_WIDTH = 64
Arrays = dict[str, NDArray[Any]]
Schedule = Callable[[int], StageSettings]  # For a number of samples.


@dataclass
class Cost:
    """What the judge's work took, whether or not it came from the cache this time."""

    steps: int = 0
    scored: int = 0
    seconds: float = 0.0


@dataclass
class Judge:
    """Build one with `judge_setup.new_judge`. Its results have an entry for each question."""

    stage: Stage
    schedule: Schedule
    model: ModelSettings
    material: Material
    groups: NDArray[np.int64]  # By question. A group's questions are in the same fold.
    workspace: Workspace
    cost: Cost

    @property
    def name(self) -> str:
        """Its network's name, or that of its pretrained model."""
        if self.model.plugin:
            return class_name(self.model.plugin)
        return own_settings(self.model).get("name", self.model.network)

    @property
    def questions(self) -> Questions:
        """The questions that it rates."""
        return self.material.data.train.questions

    @property
    def learns(self) -> bool:
        """False for a pretrained model that is taken as it is."""
        return self.stage.settings.epochs > 0

    def describe(self) -> str:
        """One phrase on how it rates the rows."""
        if not self.learns:
            return f"{self.name}, as it was published"
        return f"{self.name}, in {self.stage.judge.folds} folds"

    @cached_property
    def verdicts(self) -> Assessment:
        """What it makes of each question. The questions of a chat may share one verdict."""
        rate = self._out_of_fold if self.learns else self._as_it_is
        found = self.remembered("judge", {}, lambda: rate()._asdict())
        return self._by_question(Assessment(**found))

    @cached_property
    def pretrained(self) -> Network:
        """The network before any training."""
        reseed(0, "judge")
        return self.material.new_network(self.model).to(self.workspace.runtime.device)

    def after_learning(self, questions: Rows, label: str) -> Assessment:
        """The verdicts of a network like the judge's that has learnt only those questions."""
        taught = np.unique(self._sample_of[questions])
        network = self._trained(taught, label)
        return self._by_question(self._assessed(network, np.arange(len(self._rows))))

    def remembered(self, label: str, asked: dict[str, Any], work: Callable[[], Arrays]) -> Arrays:
        """The result of the judge's `work`, from the cache if it is there. Adds to `cost`."""
        total = self.cost
        workspace = self.workspace

        def build(folder: Path) -> None:
            self.cost = Cost()
            started = time.perf_counter()
            arrays: dict[str, Any] = work()
            self.cost.seconds = time.perf_counter() - started
            if workspace.runtime.ranks.first:
                np.savez(folder / ARRAYS_FILE, **arrays)
                (folder / COST_FILE).write_text(json.dumps(vars(self.cost)), encoding="utf-8")
                # A refit has a judge of its own under these names.
                for path in workspace.progress.glob(f"{label}?*.pt") if workspace.progress else ():
                    path.unlink()

        entry = workspace.entry(label, "judge", self._inputs | asked, build, joint=True)
        spent = json.loads((entry.path / COST_FILE).read_bytes())
        self.cost = Cost(**{name: value + spent[name] for name, value in vars(total).items()})
        with np.load(entry.path / ARRAYS_FILE) as stored:
            return dict(stored)

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        stage = self.stage if self.learns else replace(self.stage, seed=0)
        inputs = cache_inputs(stage, self.model, self.material, self.workspace)
        return inputs | {"judge": VERSION, "folds": stage.judge.folds}

    @cached_property
    def _rows(self) -> Rows:
        """The question that each of its samples goes by."""
        return self.questions.training_rows

    @cached_property
    def _sample_of(self) -> Rows:
        """For each question, its sample."""
        return np.searchsorted(self._rows, self.questions.first_of_chat)

    def _by_question(self, found: Assessment) -> Assessment:
        return Assessment._make(values[self._sample_of] for values in found)

    def _as_it_is(self) -> Assessment:
        return self._assessed(self.pretrained, np.arange(len(self._rows)))

    def _out_of_fold(self) -> Assessment:
        """Each fold is rated by a network that has learnt the other folds."""
        count = self.stage.judge.folds
        fold = folds_of(self.groups[self._rows], count, self.stage.seed)
        every = np.arange(len(fold))
        # Two networks' features cannot be compared, so the first gives those of all samples.
        found = self._assessed(self._trained(every[fold != 0], "judge1"), every)
        for number in range(1, count):
            network = self._trained(every[fold != number], f"judge{number + 1}")
            held = every[fold == number]
            own = self._assessed(network, held)
            for name in ("loss", "expected", "earned", "best"):
                getattr(found, name)[held] = getattr(own, name)
        return found

    def _trained(self, samples: Rows, label: str) -> Network:
        stage = replace(self.stage, label=label, settings=self.schedule(len(samples)))
        trained = train_new(stage, self.model, self.material, self.workspace, rows=samples)
        self.cost.steps += sum(epoch["steps"] for epoch in trained.epochs)
        return trained.checkpoint.network

    def _assessed(self, network: Network, rows: Rows) -> Assessment:
        material = self.material
        samples = material.data.train.training_samples(material.vocabulary)[rows]
        found = network.assess(network.feed(samples, self.workspace.runtime), FEATURE_WIDTH)
        self.cost.scored += len(rows)
        if material.vocabulary.reads_whole_rows:
            return found
        # A classifier has no loss for an answer that it does not list. That is as rare as can be.
        is_unlisted = ~samples.targets.scores.any(axis=1)
        surprise = np.where(is_unlisted, math.log(len(self._rows)), 0).astype(np.float32)
        return found._replace(loss=found.loss + surprise)


def folds_of(groups: NDArray[np.int64], count: int, seed: int) -> NDArray[np.int64]:
    """Each row's fold, from 0. Rows of one group have the same."""
    distinct, codes = np.unique(groups, return_inverse=True)
    return (generator(seed, "folds", 0).permutation(len(distinct)) % count)[codes]


def require_foldable(groups: NDArray[np.int64], count: int, least: int = 1) -> None:
    """Refuse a training set that cannot give `count` folds at `least` so many groups each."""
    distinct = len(np.unique(groups))
    if distinct < least * count:
        raise UserError(
            f"The training set is too small for a judge: it has "
            f"{plural(distinct, 'distinct question')}, and judge.folds={count} needs at least "
            f"{least * count}."
        )
