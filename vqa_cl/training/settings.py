"""The settings under `train`, `finetune`, `regularizer` and `judge`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.plugins import Plugin

SELECTIONS = ("auto", "last", "accuracy", "balanced", "robust")
MOST_STEPS = 10**9
MAX_LR = 1e30  # A step at a rate much above it overflows float32.
DECAYS: dict[str, Callable[[float], float]] = {
    "none": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "late": lambda done: min(4 * (1 - done), 1.0),  # Linear, over the last quarter.
}


@dataclass
class TrainSettings:
    """The optimiser's settings, and how long it runs."""

    epochs: Any = 30  # For a new network also `auto`.
    batch_size: int = 512
    lr: float = 2e-3
    max_grad_norm: float | None = 0.25  # None does not clip.
    optimiser: str = "adamax"
    per_image: Any = 1  # So many samples of an image go into one batch, and share its projection.

    def check(self, key: str) -> None:
        """Refuse bad values. `key` is the section that they stand under."""
        if self.epochs != "auto" or key == "finetune":
            require_number(f"{key}.epochs", self.epochs, 0, whole=True)
        require_number(f"{key}.batch_size", self.batch_size, 1)
        if self.per_image != "auto":
            require_number(f"{key}.per_image", self.per_image, 1, 256, whole=True)
        require_number(f"{key}.lr", self.lr, 0, MAX_LR)
        if self.max_grad_norm is not None:
            require_number(f"{key}.max_grad_norm", self.max_grad_norm, 1e-9)
        require_choice(f"{key}.optimiser", self.optimiser, ("adamax", "adam", "adamw", "sgd"))

    def samples_per_image(self, feature_width: int) -> int:
        """`per_image` as a number. Narrow features cost too little to be worth sharing."""
        if self.per_image == "auto":
            return 4 if feature_width >= 512 else 1
        return self.per_image


@dataclass
class RegularizerSettings:
    """What holds the network back from learning its training set by heart."""

    dropout: float = 0.0  # Before the last layer, on top of the model's own.
    l1: float = 0.0  # The weight of the summed absolute parameters in the loss.
    l2: float = 0.0  # The optimiser's weight decay.

    def __post_init__(self) -> None:
        require_number("regularizer.dropout", self.dropout, 0, 1)
        require_number("regularizer.l1", self.l1, 0)
        require_number("regularizer.l2", self.l2, 0)


@dataclass
class StageSettings(TrainSettings):
    """The settings under `train`."""

    steps: int | None = None  # A budget of optimiser steps, in place of `epochs`.
    rounds: int | None = None  # How often the curriculum plans within it. None is its choice.
    evaluations: int = 10  # How many of those rounds are evaluated, at most.
    warmup: float = 0.0  # The share of the stage over which the learning rate rises.
    decay: str = "none"  # How it then falls to 0: `linear`, `cosine` or `late`.
    weight_decay: float | None = None  # None is regularizer.l2.
    dropout: bool = True  # False turns the network's own off.
    objective: Plugin = field(default_factory=dict)  # Empty is the stage's default.
    curriculum: Plugin = field(default_factory=dict)

    def check(self, key: str) -> None:
        """Refuse bad values. `key` is the section that they stand under."""
        super().check(key)
        for name in ("steps", "rounds", "evaluations"):
            if getattr(self, name) is not None:
                require_number(f"{key}.{name}", getattr(self, name), 1, MOST_STEPS, whole=True)
        if self.rounds and not self.steps:
            raise UserError(f"{key}.rounds divides a budget, so it needs {key}.steps.")
        require_number(f"{key}.warmup", self.warmup, 0, 1)
        require_choice(f"{key}.decay", self.decay, DECAYS)
        if self.weight_decay is not None:
            require_number(f"{key}.weight_decay", self.weight_decay, 0)


@dataclass
class FinetuneSettings(StageSettings):
    """The settings under `finetune`."""

    epochs: Any = 5
    lr: float = 2e-4
    replay: float = 0.0  # The share of the original samples that is mixed into each epoch.


@dataclass
class JudgeSettings:
    """The model that rates each training row without having trained on it."""

    network: str = "auto"  # Or a network's name. `model` is the run's own, which may be the user's.
    folds: int = 3
    epochs: int | None = None  # For each fold. None suits the network; 0 takes it as it is.

    def __post_init__(self) -> None:
        require_number("judge.folds", self.folds, 2, 100)
        if self.epochs is not None:
            require_number("judge.epochs", self.epochs, 0)
