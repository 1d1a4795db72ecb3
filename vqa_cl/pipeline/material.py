"""What a run's networks learn from."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import warn_of_pretraining
from vqa_cl.formats.tables.difficulty import read_difficulty
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.registry import build_network, network_named
from vqa_cl.models.settings import ModelSettings
from vqa_cl.objectives.base import ObjectiveTask
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.word_vectors import Glove
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.rounds import Reference
from vqa_cl.training.stage import Stage, check_stage


@dataclass(frozen=True)
class Material:
    """The prepared data, with the vocabulary and word vectors through which a network reads it."""

    data: Prepared
    vocabulary: Vocabulary
    glove: Glove
    sees_images: bool  # Whether the network gets image features.
    # The columns of difficulties that were read, by table and name. A copy starts without them.
    _columns: dict[tuple[str | None, str], Reference] = field(default_factory=dict, init=False)

    def with_holdout(self) -> "Material":
        """The same, with the hold-out back in the training set."""
        return replace(self, data=self.data.rejoined())

    def model_task(self, model: ModelSettings) -> ModelTask:
        """The sizes that a network of that kind is built for."""
        traits = network_named(model.network).traits
        names = self.data.labels.names if traits.labels else None
        return ModelTask(
            answers=self.vocabulary.answers,
            words=self.vocabulary.words,
            feature_width=self.data.feature_width if self.sees_images else 0,
            grid=self.data.grid_side() if traits.grid else 0,
            labels=names.objects if names else (),
            spellings=self.vocabulary.spellings,
        )

    def objective_task(self, network: Network, split: Split | None = None) -> ObjectiveTask:
        """What an objective is built from, to train on `split` or else on the training set."""
        train = split or self.data.train
        width = network.traits.joint_width
        names = self.data.labels.names
        return ObjectiveTask(width, self.vocabulary, train, names, self.glove.look_up)

    def new_network(self, model: ModelSettings) -> Network:
        """An untrained network, which has been tried on this data."""
        network = build_network(model, self.model_task(model))
        network.check(self.data.train.samples(self.vocabulary))
        return network

    def ready(self, model: Checkpoint, runtime: Runtime) -> Network:
        """A stored model's network, tried on this data and moved to the run's device."""
        model.network.check(self.data.train.samples(model.vocabulary))
        return model.network.to(runtime.device)

    def check(self, network: Network, stages: Iterable[Stage]) -> None:
        """Refuse stages that the network cannot run on this data, and warn of what it has seen."""
        for stage in stages:
            check_stage(stage, network, self.objective_task(network), self.data.labels.why_none)
        asked = [split.questions for split in self.data.evaluation.values()]
        warn_of_pretraining(network.traits.pretrained_on, asked)

    def given_difficulty(self, stage: Stage) -> Reference | None:
        """The user's column of difficulties, if the stage's curriculum ranks by one."""
        source = stage.new_curriculum().reference_source
        if not (source and source.column):
            return None
        key = source.table, source.column
        if key not in self._columns:
            self._columns[key] = self._read_column(*key)
        return self._columns[key]

    def _read_column(self, table: str | None, column: str) -> Reference:
        files = self.data.train_files
        paths = list(files.paths) if files and files.naming else []
        if table:
            paths = [Path(table).expanduser()]
        if not paths:
            raise UserError(
                f"curriculum.difficulty={column} is not reference or length, and this data "
                "set has no table with such a column. Add curriculum.table=FILE."
            )
        ids = self.data.train.training_ids
        return Reference(read_difficulty(paths, column, ids, self.data.found.naming))
