"""A stage of training: what it optimises, on which samples, and how."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from vqa_cl.curricula.base import Answers, Curriculum
from vqa_cl.data.samples import Samples
from vqa_cl.data.text import answer_class
from vqa_cl.errors import Caution
from vqa_cl.files import digest
from vqa_cl.objectives.base import Objective, Task
from vqa_cl.plugins import Plugin, build_plugin
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.progress import EpochRecord, Progress
from vqa_cl.training.feed import Feed
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.loop import Loop
from vqa_cl.training.optimiser import RegularizerSettings, TrainSettings
from vqa_cl.training.runtime import Runtime
from vqa_cl.training.steps import Trainer
from vqa_cl.training.tracking import Tracking


@dataclass(frozen=True)
class Stage:
    name: str  # `train` or `finetune`, as in the settings and in results.json.
    label: str  # For the terminal and the progress file. The teacher's stage has its own.
    objective: Plugin
    curriculum: Plugin
    settings: TrainSettings
    regularizer: RegularizerSettings
    seed: int

    def new_curriculum(self, answers: Sequence[str]) -> Curriculum:
        curriculum = build_curriculum(self.curriculum)
        curriculum.check(Answers(answers, answer_class), self.settings.epochs)
        return curriculum

    def fit(
        self,
        start: Checkpoint,
        task: Task,
        samples: Samples,
        evaluator: Evaluator,
        runtime: Runtime,
        tracking: Tracking,
        inputs: object,
    ) -> tuple[Checkpoint, list[EpochRecord]]:
        """Train `start.network` in place. It goes on from saved progress with the same `inputs`."""
        objective = build_objective("objective", self.objective, task)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Caution)  # They were shown before any training.
            curriculum = self.new_curriculum(start.vocabulary.answers)
        feed = Feed(samples, start.network, runtime)
        trainer = Trainer(start.network, objective, feed, self.settings, self.regularizer)
        path = tracking.progress and tracking.progress / f"{self.label}.pt"
        key = digest(json.dumps(inputs, sort_keys=True))
        progress = Progress(path, key, tracking.save_seconds, start)
        loop = Loop(trainer, curriculum, evaluator, progress, self.name, self.seed, self.label)
        with tracking.curves(self.label) as log:
            epochs = loop.fit(log)
        return replace(start, objective=objective.state_dict()), epochs


def build_curriculum(plugin: Plugin) -> Curriculum:
    return build_plugin("curriculum", plugin, Curriculum)


def build_objective(key: str, plugin: Plugin, task: Task) -> Objective:
    return build_plugin(key, plugin, Objective, task)
