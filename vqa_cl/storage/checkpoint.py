"""Checkpoints: plain data and tensors, with everything needed to answer questions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError, require_choice, require_format
from vqa_cl.evaluation.baselines import Priors
from vqa_cl.evaluation.leaks import Marks, Seen
from vqa_cl.evaluation.results import Predictions
from vqa_cl.formats import official
from vqa_cl.formats.official import EMBEDDING, import_updn
from vqa_cl.formats.official_settings import OfficialSettings
from vqa_cl.models.base import ModelTask, Network, hash_of
from vqa_cl.models.own import Adapter
from vqa_cl.models.registry import NETWORKS
from vqa_cl.plugins import TARGET, Plugin
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.migrations import upgrade_checkpoint
from vqa_cl.storage.writing import is_intact_zip

FORMAT = 1
MODEL_FILE = "model.pt"
BEFORE_FINETUNE = "before_finetune.pt"
BEFORE_REFIT = "before_refit.pt"
LAST_EPOCH = "last_epoch.pt"
MODEL_FILES = (MODEL_FILE, BEFORE_FINETUNE, BEFORE_REFIT, LAST_EPOCH)
WRAPPER = "module."  # DataParallel puts it before each weight's name.


@dataclass(frozen=True)
class Checkpoint:
    """A network with its vocabulary, and what is known of its training."""

    network: Network
    vocabulary: Vocabulary
    dataset: dict[str, Any] = field(default_factory=dict)  # The settings it was trained with.
    objective: dict[str, Tensor] = field(default_factory=dict)  # Training-only branches.
    seen: list[Seen] = field(default_factory=list)  # For the leak guard.
    priors: Priors = field(default_factory=dict)  # For the baselines.
    shifts: dict[str, float] = field(default_factory=dict)  # `prior_shift`, by a split's hash.
    left_out: Marks | None = None  # The rows of its data that would have leaked.

    def predict(
        self, splits: Mapping[str, Split], runtime: Runtime, precision: str = "fp32"
    ) -> dict[str, Predictions]:
        """In float32, a model's accuracy does not depend on the precision it was trained in."""
        network = self.network
        predictions = {}
        for name, split in splits.items():
            feed = network.feed(
                split.samples(self.vocabulary), replace(runtime, precision=precision)
            )
            said = network.predict(feed, f"Answering {name}")
            spelled = self.vocabulary.spelled(said, split.questions)
            predictions[name] = Predictions(split.questions, spelled)
        return predictions

    @classmethod
    def as_published(cls, name: str, settings: Plugin) -> "Checkpoint":
        """A pretrained network, with no training of ours."""
        require_choice("model", name, [n for n, kind in NETWORKS.items() if kind.traits.pretrained])
        network = NETWORKS[name].restored(ModelTask([], []), {}, settings)
        return cls(network, network.traits.vocabulary([], []))

    def save(self, path: Path) -> None:
        """Write it to a file."""
        write_plain(self.to_document(), path)

    def to_document(self) -> dict[str, Any]:
        """As plain data; docs/formats.md lists the keys."""
        network = self.network
        task = self.network.task
        sizes = {"network": network.name, "feature_width": task.feature_width, "grid": task.grid}
        return {
            "format": FORMAT,
            "architecture": asdict(network.settings) | sizes,
            "network": network.to_plain(),
            "weights": _on_cpu(self.network.state_dict()),
            "words": self.vocabulary.words,
            "answers": self.vocabulary.answers,
            "spellings": self.vocabulary.spellings,
            "vocabulary": self.vocabulary.to_plain(),
            "dataset": self.dataset,
            "priors": self.priors,
            "shifts": self.shifts,
            "objective": _on_cpu(self.objective),
            "seen": [[role, None if m is None else torch.tensor(m)] for role, m in self.seen],
            "left_out": None if self.left_out is None else torch.tensor(self.left_out),
        }

    def digest(self) -> str:
        """A hash of all that decides its outputs."""
        values = *self.network.state_dict().values(), *self.objective.values()
        tensors = (value for value in values if isinstance(value, Tensor))
        words = self.vocabulary
        lists = {"words": words.words, "answers": words.answers, "spellings": words.spellings}
        return hash_of(tensors, json.dumps(lists | words.to_plain()).encode())

    @classmethod
    def load(cls, source: Path, named: Plugin | None = None) -> "Checkpoint":
        """From a file, or from the folder of a run. The network is on the CPU, in eval mode."""
        path = source / MODEL_FILE if source.is_dir() else source
        return cls.from_document(read_plain(path), path, named)

    @classmethod
    def from_document(cls, document: Any, path: Path, named: Plugin | None = None) -> "Checkpoint":
        """`named` is what the user typed under `model.network`."""
        number = document.get("format") if isinstance(document, dict) else None
        require_format(number, FORMAT, str(path))
        try:
            upgrade_checkpoint(document)
            network = _network_of(document, named or {})
            network.load_state_dict(document["weights"])
            kind = network.traits.vocabulary
            lists = document["words"], document["answers"], document["spellings"]
            vocabulary = kind(*lists, **document.get("vocabulary", {}))
            seen = [Seen(role, None if m is None else m.numpy()) for role, m in document["seen"]]
            stored = document["dataset"], document["objective"], seen, document.get("priors", {})
            left_out = document.get("left_out")
            marks = None if left_out is None else left_out.numpy()
            return cls(network.eval(), vocabulary, *stored, document.get("shifts", {}), marks)
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            if named and TARGET in named:
                raise UserError(f"{path} does not fit {named.get(TARGET)}: {error}") from error
            raise UserError(f"{path} is not a whole vqa-cl checkpoint: {error}") from error


def _network_of(document: dict[str, Any], named: Plugin) -> Network:
    """A file chooses only among our own networks. A user's class must be `named` again."""
    sizes = document["architecture"]
    kinds = NETWORKS | {Adapter.name: Adapter}
    require_choice("The checkpoint's network", sizes["network"], kinds)
    task = ModelTask(document["answers"], document["words"], sizes["feature_width"], sizes["grid"])
    task = replace(task, spellings=document["spellings"])
    return kinds[sizes["network"]].restored(task, sizes | document.get("network", {}), named)


def write_plain(document: dict[str, Any], path: Path) -> None:
    """Save tensors and plain values."""
    with path.open("wb") as file:
        torch.save(document, file)


def read_plain(path: Path) -> Any:
    """Load tensors and plain values. No code in the file is run."""
    try:
        document = torch.load(path, map_location="cpu", weights_only=True)
        if isinstance(document, dict) and "format" in document and not is_intact_zip(path):
            raise ValueError("a checksum differs")
        return document
    except Exception as error:  # What a damaged file raises depends on where it is damaged.
        raise UserError(
            f"{path} is not a checkpoint: it is missing or damaged, or holds more than plain "
            "data and tensors. Nothing in it was run."
        ) from error


def _on_cpu(state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: v.cpu() if isinstance(v, Tensor) else v for name, v in state.items()}


def open_checkpoint(
    source: Path, settings: OfficialSettings, named: Plugin | None = None
) -> Checkpoint:
    """From a file, or from the folder of a run."""
    return _from_document(*_read(source), settings, named)


def open_teacher(source: Path, settings: OfficialSettings, named: Sequence[Plugin]) -> Checkpoint:
    """A network of the user's opens if its class is among those that the settings have `named`."""
    document, path = _read(source)
    try:
        target = document["network"]["network"][TARGET]
    except (KeyError, TypeError, IndexError):  # One of our own networks.
        return _from_document(document, path, settings, None)
    if not any(plugin.get(TARGET) == target for plugin in named):
        raise UserError(
            f"{path} holds a {target}, and a file alone never makes vqa-cl import code. If you "
            f"trust that class, add augment.teacher.network._target_={target}."
        )
    return _from_document(document, path, settings, {TARGET: target})


def _read(source: Path) -> tuple[Any, Path]:
    paths = (source, source / MODEL_FILE, source / official.OFFICIAL_MODEL)
    path = next((path for path in paths if path.is_file()), None)
    if path is None:
        raise UserError(
            f"There is no checkpoint at {source}. Name the {MODEL_FILE} that `vqa-cl train` wrote, "
            f"an official {official.OFFICIAL_MODEL}, or the folder of either."
        )
    return read_plain(path), path


def _from_document(
    document: Any, path: Path, settings: OfficialSettings, named: Plugin | None
) -> Checkpoint:
    if isinstance(document, dict) and WRAPPER + EMBEDDING in document:
        document = {str(name).removeprefix(WRAPPER): value for name, value in document.items()}
    if not (isinstance(document, dict) and EMBEDDING in document):
        return Checkpoint.from_document(document, path, named)
    words = official.read_words(settings.side_file("dictionary", path))
    vocabulary = Vocabulary(words, official.read_answers(settings.side_file("answers", path)))
    network, lmh = import_updn(document, vocabulary, path)
    return Checkpoint(network, vocabulary, objective=lmh, seen=[settings.training_set("model")])
