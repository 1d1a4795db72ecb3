"""Checkpoints: plain data and tensors, with everything needed to answer questions."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from vqa_cl.compat import Architecture
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError, require_format
from vqa_cl.evaluation.baselines import Priors
from vqa_cl.evaluation.leaks import Seen
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.registry import restore_network
from vqa_cl.plugins import TARGET, Plugin
from vqa_cl.storage.writing import is_intact_zip

FORMAT = 1
FILE_NAME, BEFORE_FINETUNE, BEFORE_REFIT = "model.pt", "before_finetune.pt", "before_refit.pt"
LAST_EPOCH = "last_epoch.pt"
MODEL_FILES = (FILE_NAME, BEFORE_FINETUNE, BEFORE_REFIT, LAST_EPOCH)


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    vocabulary: Vocabulary
    dataset: dict[str, Any] = field(default_factory=dict)  # The settings it was trained with.
    objective: dict[str, Tensor] = field(default_factory=dict)  # Training-only branches.
    seen: list[Seen] = field(default_factory=list)  # For the leak guard.
    priors: Priors = field(default_factory=dict)  # For the baselines.
    shifts: dict[str, float] = field(default_factory=dict)  # `prior_shift`, by a split's hash.

    def save(self, path: Path) -> None:
        write_plain(self.to_document(), path)

    def to_document(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "architecture": asdict(self.network.architecture),
            **({"network": plain} if (plain := self.network.to_plain()) else {}),
            "weights": _on_cpu(self.network.state_dict()),
            "words": self.vocabulary.words,
            "answers": self.vocabulary.answers,
            "spellings": self.vocabulary.spellings,
            "dataset": self.dataset,
            "priors": self.priors,
            "shifts": self.shifts,
            "objective": _on_cpu(self.objective),
            "seen": [[role, None if m is None else torch.tensor(m)] for role, m in self.seen],
        }

    def digest(self) -> str:
        """A hash of all that decides its outputs."""
        combined = hashlib.sha256(json.dumps(asdict(self.vocabulary)).encode())
        for tensor in (*self.network.state_dict().values(), *self.objective.values()):
            if isinstance(tensor, Tensor):
                combined.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return combined.hexdigest()

    @classmethod
    def load(cls, source: Path, named: Plugin | None = None) -> "Checkpoint":
        """From a file, or from the folder of a run. The network is on the CPU, in eval mode."""
        path = source / FILE_NAME if source.is_dir() else source
        return cls.from_document(read_plain(path), path, named)

    @classmethod
    def from_document(cls, document: Any, path: Path, named: Plugin | None = None) -> "Checkpoint":
        """`named` is what the user typed under `model.network`."""
        number = document.get("format") if isinstance(document, dict) else None
        require_format(number, FORMAT, str(path))
        try:
            sizes = Architecture(**document["architecture"])
            task = ModelTask(
                document["answers"], document["words"], sizes.feature_width, sizes.grid
            )
            network = restore_network(sizes, document.get("network", {}), task, named or {})
            network.load_state_dict(document["weights"])
            kind = network.vocabulary_type
            vocabulary = kind(document["words"], document["answers"], document["spellings"])
            seen = [Seen(role, None if m is None else m.numpy()) for role, m in document["seen"]]
            stored = document["dataset"], document["objective"], seen, document.get("priors", {})
            return cls(network.eval(), vocabulary, *stored, document.get("shifts", {}))
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            if named:
                raise UserError(f"{path} does not fit {named.get(TARGET)}: {error}") from error
            raise UserError(f"{path} is not a whole vqa-cl checkpoint: {error}") from error


def write_plain(document: dict[str, Any], path: Path) -> None:
    with path.open("wb") as file:
        torch.save(document, file)


def read_plain(path: Path) -> Any:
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
