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
    """The pool grows linearly, by whole lengths, and is full after the share `ramp` of epochs."""

    def __init__(self, ramp: float = 0.5) -> None:
        require_number("curriculum.ramp", ramp, 0, 1)
        self.ramp = ramp

    def plan(self, epoch: Epoch) -> Plan:
        found = lengths(epoch.pool)
        steps = max(math.ceil(Fraction(str(self.ramp)) * epoch.last), 1)
        count = math.ceil(Fraction(min(epoch.number, steps) * len(found), steps))
        reached = np.partition(found, count - 1)[count - 1]
        return Plan(epoch.rng.permutation(np.flatnonzero(found <= reached)), {"length": reached})
