"""Effective Curriculum Learning: easy to hard, without the samples of lowest value."""

import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, Pool, paced_count
from vqa_cl.errors import Caution, UserError, require_choice, require_number

if TYPE_CHECKING:
    from torch import Tensor

WARM_SHARE = 0.3
# `auto` admits all samples after two thirds of the epochs, and drops a quarter in the last.
AUTO = "auto"
AUTO_P = 1.5
AUTO_Q = 0.25


def softmax_entropy(logits: "Tensor") -> "Tensor":
    """Eq. 3, with the softmax as the predicted probabilities."""
    log_probabilities = logits.log_softmax(dim=1)
    return -(log_probabilities.exp() * log_probabilities).sum(dim=1)


def sigmoid_entropy(logits: "Tensor") -> "Tensor":
    """Eq. 3, with each answer's sigmoid as its predicted probability."""
    probabilities = logits.sigmoid()
    return -probabilities.xlogy(probabilities).sum(dim=1)


ENTROPIES = {"softmax": softmax_entropy, "sigmoid": sigmoid_entropy}


def lowest(values: NDArray[np.float32], count: int) -> NDArray[np.bool_]:
    """A mask of the `count` lowest values; of equal values, the earlier sample is lower."""
    mask = np.zeros(len(values), dtype=bool)
    mask[np.argsort(values, kind="stable")[:count]] = True
    return mask


class ECL(Curriculum):
    """Trains on the samples of lowest loss, less those that the model is already sure of.

    Epoch `t` admits the easiest share `p * t`, and drops the share `q * t` of lowest entropy.
    conf/curriculum/ecl.yaml describes the other settings.

    Example:
        CurriculumSampler(ECL(p=0.2, q=0.05), len(data), epochs=5, score=losses_and_entropies)
    """

    def __init__(
        self,
        p: float | str = 0.1,
        q: float | str = 0.1,
        entropy: str = "softmax",
        within_kind: bool = False,
        difficulty: str = "loss",
        warm_epochs: int | None = None,
    ) -> None:
        for key, pace in (("curriculum.p", p), ("curriculum.q", q)):
            if pace != AUTO:
                require_number(key, pace, 0, 1)
        require_choice("curriculum.entropy", entropy, ENTROPIES)
        require_choice("curriculum.within_kind", str(within_kind).lower(), ("true", "false"))
        require_choice("curriculum.difficulty", difficulty, ("loss", "excess"))
        if warm_epochs is not None:
            require_number("curriculum.warm_epochs", warm_epochs, 0, whole=True)
        self.p = p
        self.q = q
        self.entropy = entropy
        self.within_kind = within_kind
        self.difficulty = difficulty
        self.warm_epochs = warm_epochs

    def check(self, answers: Sequence[str], epochs: int) -> None:
        """Warn of settings under which it would never rank, or would drop everything."""
        if 0 < epochs <= (self.warm_epochs or 0):
            message = f"ECL only warms up in {epochs} epochs, and never ranks."
            warnings.warn(f"{message} Lower curriculum.warm_epochs.", Caution, stacklevel=2)
        if self._paces(epochs)[1] * (epochs - (self.warm_epochs or 0)) >= 1:
            warnings.warn(
                f"With curriculum.q={self.q}, ECL drops every sample by epoch {epochs}. Lower "
                f"curriculum.q to well under 1/{epochs}, or use curriculum=cl.",
                Caution,
                stacklevel=2,
            )

    def needs_rounds(self, pretrained: bool) -> bool:
        """Not for the papers' networks, where one epoch is the first step of their schedule."""
        return pretrained

    def rounds_within(self, steps: int) -> int:
        return 5  # As many as the paper's epochs, for which its p and q are meant.

    def begin(self, epochs: int, pretrained: bool) -> None:
        """Plan a warm-up on all samples for a new network, whose losses say nothing yet."""
        if self.warm_epochs is None:
            self.warm_epochs = 0 if pretrained else math.ceil(WARM_SHARE * epochs)

    def _paces(self, epochs: int) -> tuple[float, float]:
        """The values of p and q, with `auto` worked out for this many epochs."""
        ranked = max(epochs - (self.warm_epochs or 0), 1)
        p = AUTO_P / ranked if self.p == AUTO else float(self.p)
        q = AUTO_Q / ranked if self.q == AUTO else float(self.q)
        return p, q

    def plan(self, epoch: Epoch) -> Plan:
        """Score the pool, and keep the samples of lowest loss less those of lowest entropy."""
        size = len(epoch.pool)
        step = epoch.number - (self.warm_epochs or 0)
        if step < 1:
            return Plan(epoch.rng.permutation(size), {"warming_up": epoch.number})
        loss, entropy = epoch.score(ENTROPIES[self.entropy])
        if self.difficulty == "excess" and epoch.least_loss:
            loss = loss - epoch.least_loss()
        easy, low_value = np.zeros((2, size), bool)
        p, q = self._paces(epoch.last)
        for rows in self._ranked_together(epoch.pool):
            easy[rows] = lowest(loss[rows], paced_count(p, step, len(rows)))
            low_value[rows] = lowest(entropy[rows], paced_count(q, step, len(rows)))
        reasons = {"too_hard": ~easy, "low_value": easy & low_value}
        cut = {} if self.within_kind else {"loss": loss[easy], "entropy": entropy[low_value]}
        return Plan(
            order=epoch.rng.permutation(np.flatnonzero(easy & ~low_value)),
            notes={name: int(mask.sum()) for name, mask in reasons.items()},
            reasons=reasons,
            scores={"loss": loss, "entropy": entropy},
            thresholds={name: float(below.max()) for name, below in cut.items() if len(below)},
            why_empty=(
                f"all {easy.sum():,} samples of lowest loss are among the {low_value.sum():,} of "
                "lowest entropy; lower curriculum.q or raise curriculum.p"
                if easy.any()
                else "curriculum.p=0 admits no sample"
            ),
        )

    def _ranked_together(self, pool: Pool) -> list[NDArray[np.int64]]:
        if not self.within_kind:
            return [np.arange(len(pool))]
        if pool.kind is None:
            raise UserError("within_kind needs each sample's kind. Give the sampler `kinds=`.")
        return [np.flatnonzero(pool.kind.codes == code) for code in range(len(pool.kind.names))]

    def state_dict(self) -> dict[str, Any]:
        return {"warm_epochs": self.warm_epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.warm_epochs = state.get("warm_epochs", self.warm_epochs)


class CL(ECL):
    """ECL with no sample dropped: easy to hard. It needs no uncertainty.

    Example:
        CurriculumSampler(CL(p=0.2), len(data), epochs=5, score=losses)
    """

    def __init__(self, p: float | str = 0.1, **settings: Any) -> None:
        super().__init__(p, 0, **settings)
