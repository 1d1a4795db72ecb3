"""A method of `vqa-cl select` as a curriculum: start on the rows that it chooses, and widen."""

from dataclasses import dataclass

import numpy as np

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, ReferenceSource
from vqa_cl.curricula.paced import PACINGS, ROUNDS, admitted
from vqa_cl.errors import require_choice, require_number

METHODS = ("auto", "gaps", "learnable", "balanced", "clusters", "random")


@dataclass
class Chosen(Curriculum):
    """Starts with the share `start` that `method` chooses, and has all after the share `ramp`.

    In your own loop, `reference` gives the order in place of `method`.

    Example:
        CurriculumSampler(Chosen(), len(data), epochs=10, reference=ranks_in("outputs/fifth"))
    """

    method: str = "auto"
    start: float = 0.2
    ramp: float = 0.8
    pacing: str = "linear"

    def __post_init__(self) -> None:
        require_choice("curriculum.method", self.method, METHODS)
        require_number("curriculum.start", self.start, 1e-9, 1)
        require_number("curriculum.ramp", self.ramp, 1e-9)
        require_choice("curriculum.pacing", self.pacing, PACINGS)
        self.reference_source = ReferenceSource(method=self.method, share=self.start)

    def needs_rounds(self, pretrained: bool) -> bool:
        return True

    def rounds_within(self, steps: int) -> int:
        return ROUNDS

    def plan(self, epoch: Epoch) -> Plan:
        """Take as many samples from the front of the method's order as the pace admits."""
        assert epoch.reference is not None
        done = (epoch.number - 1) / epoch.last
        count = admitted(len(epoch.pool), done, self.start, self.ramp, self.pacing)
        first = np.argsort(epoch.reference, kind="stable")[:count]
        return Plan(epoch.rng.permutation(first), {"admitted": count})
