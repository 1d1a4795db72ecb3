"""The control for "was it the curriculum, or only less data?"."""

import math
from collections.abc import Sequence

import numpy as np

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, paced_count
from vqa_cl.errors import UserError, require_number


class RandomSubset(Curriculum):
    """A new uniform draw each epoch: as many samples as CL keeps, or `counts` of them.

    The last of `counts` holds for any later epoch. A count above the pool's size repeats samples.

    Example:
        CurriculumSampler(RandomSubset(counts=[100, 200]), len(data), epochs=5)
    """

    def __init__(self, p: float = 0.1, counts: int | Sequence[int] | None = None) -> None:
        require_number("curriculum.p", p, 0, 1)
        listed = counts if isinstance(counts, Sequence) else [] if counts is None else [counts]
        if not all(type(count) is int and count >= 0 for count in listed):
            raise UserError(
                "curriculum.counts must be a whole number or a list such as [100,200], "
                f"not {counts!r}."
            )
        self.p, self.counts = p, listed

    def plan(self, epoch: Epoch) -> Plan:
        if self.counts:
            count = self.counts[min(epoch.number, len(self.counts)) - 1]
        else:
            count = paced_count(self.p, epoch.number, len(epoch.pool))
        rounds = range(max(math.ceil(count / len(epoch.pool)), 1))
        order = np.concatenate([epoch.rng.permutation(len(epoch.pool)) for _ in rounds])[:count]
        return Plan(order, why_empty="curriculum.p or curriculum.counts asks for no sample")
