"""RHO-LOSS (Mindermann et al., 2022): train on what can be learnt, and is not learnt yet."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, ReferenceSource, shuffled
from vqa_cl.errors import require_number


@dataclass
class Reducible(Curriculum):
    """Of every `among` random candidates, keeps the share `keep` of highest reducible loss.

    That is a sample's loss now, less its loss under the judge, which never trained on it.
    Under a budget of steps, it chooses anew after `every` steps.

    Example:
        CurriculumSampler(Reducible(), len(data), epochs=20, score=losses, reference=held_out)
    """

    keep: float = 0.1
    among: int = 320
    every: int = 2
    reference_epochs: int | None = None

    def __post_init__(self) -> None:
        require_number("curriculum.keep", self.keep, 0.001, 1)
        for name in ("among", "every"):
            require_number(f"curriculum.{name}", getattr(self, name), 1, whole=True)
        self.reference_source = ReferenceSource(self.reference_epochs, trained=True)

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def rounds_within(self, steps: int) -> int:
        return math.ceil(steps / self.every)

    def plan(self, epoch: Epoch) -> Plan:
        """Draw candidates, and keep those of highest reducible loss in each block."""
        assert epoch.reference is not None
        size = len(epoch.pool)
        keep = Fraction(str(self.keep))
        candidates = shuffled(size, math.ceil(epoch.room / keep) if epoch.room else size, epoch.rng)
        rows, places = np.unique(candidates, return_inverse=True)
        reducible = (epoch.score(rows=rows).loss - epoch.reference[rows])[places]
        kept = []
        for start in range(0, len(candidates), self.among):
            block = reducible[start : start + self.among]
            count = math.ceil(keep * (start + len(block))) - math.ceil(keep * start)
            kept.append(start + np.argsort(-block, kind="stable")[:count])
        chosen = epoch.rng.permutation(np.concatenate(kept))
        return Plan(candidates[chosen], {"reducible_loss": reducible[chosen].mean()})
