"""KDDAug's own teacher: soft targets from an LMH model's in- and out-of-domain logits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl.augment.teachers.base import Labelled, SamplesFor, Teacher, movement
from vqa_cl.data.samples import Split
from vqa_cl.data.targets import Targets
from vqa_cl.models.batches import RegionFeed
from vqa_cl.models.classifier import Classifier, Output
from vqa_cl.models.criteria import bce
from vqa_cl.objectives.base import ObjectiveTask
from vqa_cl.objectives.lmh import LMH


@dataclass
class TwoBranch(Teacher):
    """A teacher that is one network with LMH's bias branch, which uses the priors of `train`."""

    train: Split

    @cached_property
    def _ensemble(self) -> LMH:
        (member,) = self.members
        task = ObjectiveTask(member.network.traits.joint_width, member.vocabulary, self.train)
        ensemble = LMH(task, entropy_penalty=0)
        ensemble.load_state_dict({name: member.objective[name] for name in ensemble.state_dict()})
        return ensemble.to(self.runtime.device)

    def label(
        self, pairs: SamplesFor, initial: Targets, has_initial: NDArray[np.bool_], top_k: int | None
    ) -> Labelled:
        """Label the pairs. Unlike other teachers, it mixes an initial answer with its own."""
        (member,) = self.members
        ensemble = self._ensemble
        assert isinstance(member.network, Classifier)
        feed = member.network.feed(replace(pairs(member.vocabulary), targets=initial), self.runtime)
        return label_pairs(feed, has_initial, member.network, ensemble, top_k)


def distilled_targets(
    id_logits: Tensor, ood_logits: Tensor, reference: Tensor, is_initial: Tensor
) -> Tensor:
    """Mix the two teachers, trusting the one that is further from `reference` more.

    All are (samples, answers) but `is_initial`, (samples,). Where it is true, `reference` is the
    initial answer and stands in for the in-domain teacher; elsewhere it is the prior.
    """
    id_loss, ood_loss = bce(id_logits, reference), bce(ood_logits, reference)
    total = (id_loss + ood_loss).clamp_min(torch.finfo(torch.float32).tiny)
    in_domain = torch.where(is_initial[:, None], reference, id_logits.sigmoid())
    return torch.lerp(ood_logits.sigmoid(), in_domain, (id_loss / total)[:, None])


def label_pairs(
    feed: RegionFeed,
    has_initial: NDArray[np.bool_],
    teacher: Classifier,
    ensemble: LMH,
    top_k: int | None,
) -> Labelled:
    """Each pair's `top_k` largest targets. The feed's own targets are the initial answers."""
    answers = len(teacher.task.answers)
    given = feed.runtime.put(has_initial)

    def reduce(output: Output, index: Tensor) -> list[Tensor]:
        initial = feed.targets(index)
        question_type = feed.question_type[index]
        reference = torch.where(given[index, None], initial, ensemble.prior[question_type])
        ood_logits = output.logits.float()
        id_logits = ood_logits + ensemble.bias_logits(output.joint, question_type)
        dense = distilled_targets(id_logits, ood_logits, reference, given[index])
        scores, kept = dense.topk(min(top_k or answers, answers))
        changed = initial.gather(1, kept[:, :1])[:, 0] < initial.amax(dim=1)
        distance = (dense - initial).abs().sum(dim=1)
        masses = dense.sum(dim=1), dense.scatter(1, kept, 0).sum(dim=1)
        return [kept.int(), scores, *masses, changed, distance]

    kept, scores, mass, dropped, changed, distance = teacher.infer(feed, "Labelling", reduce)
    moved = movement(changed[has_initial], distance[has_initial])
    return Labelled(Targets(kept, scores), float(dropped.sum() / max(mass.sum(), 1e-9)), moved)
