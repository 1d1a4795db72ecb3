"""No curriculum."""

from vqa_cl.curricula.base import Curriculum, Epoch, Plan


class Everything(Curriculum):
    """Every sample in every epoch, shuffled: the baseline for any curriculum.

    Example:
        CurriculumSampler(Everything(), len(data), epochs=5)
    """

    def plan(self, epoch: Epoch) -> Plan:
        return Plan(epoch.rng.permutation(len(epoch.pool)))
