"""The control for "was it the curriculum, or only less data?"."""

from collections.abc import Sequence

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, paced_count, shuffled
from vqa_cl.errors import UserError, require_number


class RandomSubset(Curriculum):
    """A new uniform draw each epoch: as many samples as CL keeps, or `counts` of them.

    The last of `counts` holds for any later epoch. A count above the pool's size repeats samples.
    A control also has the `lr_factors` of each epoch of the run that it copies.

    Example:
        CurriculumSampler(RandomSubset(counts=[100, 200]), len(data), epochs=5)
    """

    def __init__(
        self,
        p: float = 0.1,
        counts: int | Sequence[int] | None = None,
        lr_factors: Sequence[Sequence[float]] | None = None,
        sets_decay: bool = False,
    ) -> None:
        require_number("curriculum.p", p, 0, 1)
        listed: Sequence[int] = []
        if isinstance(counts, Sequence):
            listed = counts
        elif counts is not None:
            listed = [counts]
        if not all(type(count) is int and count >= 0 for count in listed):
            raise UserError(
                "curriculum.counts must be a whole number or a list such as [100,200], "
                f"not {counts!r}."
            )
        self.p = p
        self.counts = listed
        self.lr_factors = lr_factors
        self.sets_decay = sets_decay
        self._rounds = len(counts) if isinstance(counts, Sequence) else None

    def needs_rounds(self, pretrained: bool) -> bool:
        """It needs rounds where CL would, or where the run that it copies had several."""
        return len(self.counts) > 1 if self.counts else pretrained

    def rounds_within(self, steps: int) -> int:
        return self._rounds or super().rounds_within(steps)

    def plan(self, epoch: Epoch) -> Plan:
        if self.counts:
            count = self.counts[min(epoch.number, len(self.counts)) - 1]
        else:
            count = paced_count(self.p, epoch.number, len(epoch.pool))
        return Plan(
            shuffled(len(epoch.pool), count, epoch.rng),
            why_empty="curriculum.p or curriculum.counts asks for no sample",
            lr_factors=self.lr_factors[epoch.number - 1] if self.lr_factors else (1.0,),
        )
