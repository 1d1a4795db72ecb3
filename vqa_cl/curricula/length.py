"""Length-CL (Askarian et al., 2021): short programs first."""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, Pool
from vqa_cl.errors import UserError, require_number


def lengths(pool: Pool) -> NDArray[np.int64]:
    """Each sample's number of program nodes, or of words where there is no program."""
    written = pool.program or pool.text
    if written is None:
        raise UserError("Length sorts the samples by their questions. Give the sampler `text=`.")
    return np.array([len(name.split()) for name in written.names])[written.codes]


class Length(Curriculum):
    """Starts with the shortest questions, and has them all after the share `ramp` of the epochs.

    Example:
        CurriculumSampler(Length(ramp=0.5), len(data), epochs=10, text=questions)
    """

    def __init__(self, ramp: float = 0.5) -> None:
        require_number("curriculum.ramp", ramp, 0, 1)
        self.ramp = ramp

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def plan(self, epoch: Epoch) -> Plan:
        """Take every sample up to the length that the ramp has reached."""
        found = lengths(epoch.pool)
        steps = max(math.ceil(Fraction(str(self.ramp)) * epoch.last), 1)
        count = math.ceil(Fraction(min(epoch.number, steps) * len(found), steps))
        reached = np.partition(found, count - 1)[count - 1]
        return Plan(epoch.rng.permutation(np.flatnonzero(found <= reached)), {"length": reached})
