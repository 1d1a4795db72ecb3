"""How far a training stage has come, and the file from which it can go on."""

import io
import json
import pickle
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from vqa_cl import console
from vqa_cl.curricula.base import Curriculum, Plan
from vqa_cl.errors import UserError, require_format
from vqa_cl.storage.checkpoint import Checkpoint, read_plain, write_plain
from vqa_cl.storage.migrations import cannot_be_checked, upgrade_progress
from vqa_cl.storage.record import RECORD_FILE, Record
from vqa_cl.storage.writing import whole_file

FORMAT = 1

EpochRecord = dict[str, Any]  # An entry of `epochs` in results.json.


class Stateful(Protocol):
    """Anything that can be saved and restored as torch's modules are."""

    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass
class OpenEpoch:
    """An epoch that is planned, and whose first `len(losses)` samples are trained on."""

    plan: Plan
    record: EpochRecord
    losses: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))

    def to_plain(self) -> dict[str, Any]:
        """As a progress file holds it."""
        plan = self.plan
        return {
            "order": torch.tensor(plan.order.copy()),
            "groups": None if plan.groups is None else torch.tensor(plan.groups),
            "weights": None if plan.weights is None else torch.tensor(plan.weights),
            "lr_factors": [float(factor) for factor in plan.lr_factors],
            "record": self.record,
            "losses": torch.tensor(self.losses),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "OpenEpoch":
        """The inverse of `to_plain`."""
        record = plain["record"]
        groups = plain["groups"]
        plan = Plan(
            plain["order"].numpy(),
            record["curriculum"],
            groups=None if groups is None else groups.numpy(),
            lr_factors=plain["lr_factors"],
            weights=None if plain.get("weights") is None else plain["weights"].numpy(),
        )
        return cls(plan, record, plain["losses"].numpy())


@dataclass
class Progress:
    """The state of a stage. Its file is a checkpoint with the rest added under `progress`.

    It needs no random state: every epoch and every step seeds itself.
    """

    # What is saved.
    checkpoint: Checkpoint  # Of the network that is being trained.
    objective: nn.Module
    optimiser: torch.optim.Optimizer
    curriculum: Curriculum
    history: Stateful
    # Where, how often, and what it belongs to.
    path: Path | None  # None keeps nothing.
    seconds: float  # Between saves within an epoch.
    keys: list[str]  # Hashes of the stage's inputs: today's, and any of earlier releases.
    code: str | None  # A hash of the user's classes that the stage runs.
    read: Record  # What the whole run reads.
    # How far it has come.
    records: list[EpochRecord] = field(default_factory=list)
    epoch: OpenEpoch | None = None
    best: dict[str, Any] | None = None  # The best epoch on the hold-out so far, with its weights.
    saved_at: float = field(default_factory=time.monotonic)

    @property
    def due(self) -> bool:
        """Whether it is time to save."""
        return self.path is not None and time.monotonic() - self.saved_at >= self.seconds

    def close_epoch(self) -> None:
        """Move the open epoch to the finished ones."""
        assert self.epoch is not None
        self.records.append(self.epoch.record)
        self.epoch = None

    def save(self) -> None:
        """Write the file, whole or not at all."""
        if self.path and self.epoch:
            document = replace(self.checkpoint, objective=self.objective.state_dict()).to_document()
            document["progress"] = {
                "format": FORMAT,
                "key": self.keys[0],
                "code": self.code,
                "optimiser": self.optimiser.state_dict(),
                "curriculum": plain_state(self.curriculum),
                "history": self.history.state_dict(),
                "records": self.records,
                "best": self.best,
                "epoch": self.epoch.to_plain(),
            }
            with whole_file(self.path) as partial:
                write_plain(document, partial)
            with whole_file(self.path.with_name(RECORD_FILE)) as partial:
                partial.write_text(json.dumps(self.read), encoding="utf-8")
        self.saved_at = time.monotonic()

    def restore(self, label: str) -> None:
        """Go on from `path`, if an earlier process left it."""
        if not (self.path and self.path.exists()):
            return
        remedy = f"delete that file to start {label} again."
        try:
            document = read_plain(self.path)
        except UserError as error:
            raise UserError(f"{self.path} is damaged. Nothing in it was run; {remedy}") from error
        state = document.get("progress", {}) if isinstance(document, dict) else {}
        require_format(state.get("format"), FORMAT, str(self.path))
        if cannot_be_checked(document, self.code, self.checkpoint.vocabulary):
            console.warn(
                f"An earlier release saved {self.path}, so it cannot be checked that your "
                "classes and files are unchanged."
            )
        elif state["key"] not in self.keys or state.get("code") != self.code:
            raise UserError(
                f"The run would not get what it had when {self.path} was saved: its input files or "
                "classes have changed since, or an upgrade of vqa-cl makes other samples of them. "
                f"Put them back as they were, or {remedy}"
            )
        try:
            self.checkpoint.network.load_state_dict(document["weights"])
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} do not fit the network; {remedy}"
            ) from error
        self.objective.load_state_dict(document["objective"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.curriculum.load_state_dict(state["curriculum"])
        if "history" in state:
            self.history.load_state_dict(state["history"])
        upgrade_progress(state)
        self.records = state["records"]
        self.best = state["best"]
        self.epoch = OpenEpoch.from_plain(state["epoch"])
        console.say(
            f"Resuming {label} in epoch {len(self.records) + 1}, after "
            f"{len(self.epoch.losses):,} of {len(self.epoch.plan.order):,} samples"
        )


def plain_state(curriculum: Curriculum) -> dict[str, Any]:
    """A copy of its state. One that could not be loaded is refused now, not at a resume."""
    buffer = io.BytesIO()
    torch.save(curriculum.state_dict(), buffer)
    try:
        return torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            "A curriculum's state_dict must hold only plain Python values and tensors. Convert "
            "NumPy's with .tolist() or torch.tensor."
        ) from error
