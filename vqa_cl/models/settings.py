"""The settings under `model`: each network's own, and those that choose one."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.models.vlm.settings import INHERITED, VLMSettings
from vqa_cl.plugins import Plugin

if TYPE_CHECKING:
    from vqa_cl.models.base import ModelTask, Network


def require_sizes(settings: Any) -> None:
    """Each whole number of the dataclass is a size from 1, and each dropout a share."""
    for key in fields(settings):
        if key.type is int or key.name.endswith("dropout"):
            bounds = (1, math.inf) if key.type is int else (0, 1)
            require_number(f"model.{key.name}", getattr(settings, key.name), *bounds)


@dataclass
class BlindSettings:
    word_dim: int = 300
    hidden: int = 1024
    classifier_dropout: float = 0.5
    calibrate: bool = False  # Start from scales that suit the data.

    def __post_init__(self) -> None:
        require_sizes(self)


@dataclass
class UpDnSettings(BlindSettings):
    attention_dropout: float = 0.2
    null_region: bool = False  # Attention may go to nothing, which lets it count.


@dataclass
class MatchingSettings:
    word_dim: int = 300
    hidden: int = 1024
    classifier_dropout: float = 0.5
    synonyms: bool = False  # "man", "girl" and the like name a person.

    def __post_init__(self) -> None:
        require_sizes(self)


@dataclass
class TransformerSettings:
    hidden: int = 1024
    classifier_dropout: float = 0.5
    encoder: str = "google-bert/bert-base-uncased"  # On huggingface.co, or a folder.
    encoder_lr: float = 5e-5  # The encoder learns at the stage's rate, but at no more than this.
    layers: int = 2
    heads: int = 8
    max_tokens: int = 512

    def __post_init__(self) -> None:
        require_sizes(self)
        require_number("model.encoder_lr", self.encoder_lr, 0)


@dataclass
class EngineSettings:
    module_dim: int = 128
    projection_dim: int = 512
    hidden: int = 1024
    classifier_dropout: float = 0.5  # Shared with UpDn; conf/model/execution_engine.yaml sets 0.
    init: str = "default"  # Or `uniform` or `identity`.

    def __post_init__(self) -> None:
        require_sizes(self)
        require_choice("model.init", self.init, ("default", "uniform", "identity"))


def own_values(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are fields of the dataclass `kind`."""
    return {key.name: values[key.name] for key in fields(kind) if key.name in values}


@dataclass
class ModelSettings:
    """The keys under `model` that do not belong to one network."""

    network: Any = "updn"  # A name, or the `_target_` and settings of a class of the user's.
    objective: Plugin = field(default_factory=dict)
    glove: Path | None = None
    word_vectors: str | None = None  # A text encoder to start them from, where there is no GloVe.
    checkpoint: Path | None = None  # Fine-tune this in place of pretraining.
    plain_by_default: bool = False  # No augmentation and no curriculum, unless they are asked for.

    def __post_init__(self) -> None:
        for kind in OF_NETWORKS:
            kind(**own_values(kind, vars(self)))  # Its checks refuse bad values.
        if self.network == "vlm" and self.word_vectors:
            raise UserError(
                "model.word_vectors and recipe=robust, which sets it, are for small networks. "
                "Leave them out for model=vlm."
            )

    @property
    def plugin(self) -> Plugin:
        """Empty unless the network is the user's."""
        return self.network if isinstance(self.network, dict) else {}

    @property
    def kind(self) -> "type[Network]":
        return import_module("vqa_cl.models.registry").network_named(self.network)

    @property
    def own(self) -> dict[str, Any]:
        """The chosen network's settings."""
        return own_values(self.kind.Settings, vars(self))

    @property
    def over_checkpoint(self) -> Plugin:
        """The settings that take the place of a checkpoint's own, such as a prompt."""
        if self.network != "vlm":
            return self.plugin
        defaults = vars(VLMSettings())
        own = self.own.items()
        return {key: value for key, value in own if key not in INHERITED or value != defaults[key]}

    def build(self, task: "ModelTask") -> "Network":
        return self.kind(task, **self.own)


def section_for(name: str, kinds: Iterable[Any], *bases: type) -> Any:
    """A dataclass with the fields of all `kinds`, which the command line has under one key."""
    found: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    for kind in kinds:
        found |= {key.name: (key.name, key.type, copy(key)) for key in fields(kind)}
        for key, value in vars(kind()).items():
            if defaults.setdefault(key, value) != value:
                raise TypeError(
                    f"Networks share model.{key}, so it cannot default to both {defaults[key]!r} "
                    f"and {value!r}. Give a network's own value in its file under conf/model."
                )
    return make_dataclass(name, found.values(), bases=bases, namespace={"__module__": __name__})


OF_NETWORKS = (UpDnSettings, EngineSettings, MatchingSettings, TransformerSettings, VLMSettings)
ModelSection = section_for("ModelSection", OF_NETWORKS, ModelSettings)
NETWORK_KEYS = {key.name for kind in OF_NETWORKS for key in fields(kind)}
