"""The settings under `model` that do not belong to one network."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, require_number
from vqa_cl.plugins import Plugin


@dataclass
class ModelSettings:
    """Which network a run trains, and what it starts from."""

    network: Any = "updn"  # A name, or the `_target_` and settings of a class of the user's.
    objective: Plugin = field(default_factory=dict)
    glove: Path | None = None
    word_vectors: str | None = None  # A text encoder to start them from, where there is no GloVe.
    checkpoint: Path | None = None  # Fine-tune this in place of pretraining.
    whole_questions: bool = False  # The papers' networks read only the first 14 words.
    # All other keys under `model`. Each network takes those that its own `Settings` has.
    options: dict[str, Any] = field(default_factory=dict, metadata={"omegaconf_ignore": True})

    def __post_init__(self) -> None:
        if self.network == "vlm" and self.word_vectors:
            raise UserError(
                "model.word_vectors and recipe=robust, which sets it, are for small networks. "
                "Leave them out for model=vlm."
            )

    @property
    def plugin(self) -> Plugin:
        """The class and settings of the user's network. Empty for one of ours."""
        return self.network if isinstance(self.network, dict) else {}


def own_values(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `values` that are fields of the dataclass `kind`."""
    return {key.name: values[key.name] for key in fields(kind) if key.name in values}


def require_sizes(settings: Any) -> None:
    """Each whole number of a network's settings must be at least 1, and each dropout a share."""
    for key in fields(settings):
        value = getattr(settings, key.name)
        if key.type is int:
            require_number(f"model.{key.name}", value, 1, math.inf)
        elif key.name.endswith("dropout"):
            require_number(f"model.{key.name}", value, 0, 1)
