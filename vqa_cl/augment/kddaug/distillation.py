"""KDDAug's answer assignment: soft targets from a teacher's in- and out-of-domain logits."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl.data.samples import Targets
from vqa_cl.models.base import Network, Output
from vqa_cl.objectives.criteria import bce
from vqa_cl.objectives.lmh import LMH
from vqa_cl.training.feed import Feed
from vqa_cl.training.inference import infer

FITTING_MASS = 0.99


class Labelled(NamedTuple):
    targets: Targets
    mass_dropped: float  # The share of all target mass that is outside `targets`.
    initial_answers: dict[str, float | None]  # How far the teacher moved them.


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
    feed: Feed,
    has_initial: NDArray[np.bool_],
    teacher: Network,
    ensemble: LMH,
    top_k: int | None,
    allowed: Tensor | None = None,
) -> Labelled:
    """Each pair's `top_k` largest targets. The feed's own targets are the initial answers.

    `allowed` is (question types, answers), and false where a target must be 0.
    """
    answers, given = teacher.architecture.answers, feed.runtime.put(has_initial)

    def reduce(output: Output, index: Tensor) -> list[Tensor]:
        initial, question_type = feed.targets(index), feed.question_type[index]
        reference = torch.where(given[index, None], initial, ensemble.prior[question_type])
        ood_logits = output.logits.float()
        id_logits = ood_logits + ensemble.bias_logits(output.joint, question_type)
        dense = distilled_targets(id_logits, ood_logits, reference, given[index])
        if allowed is not None:
            dense = dense * (allowed[question_type] | (initial > 0))
        scores, kept = dense.topk(min(top_k or answers, answers))
        changed = initial.gather(1, kept[:, :1])[:, 0] < initial.amax(dim=1)
        distance = (dense - initial).abs().sum(dim=1)
        masses = dense.sum(dim=1), dense.scatter(1, kept, 0).sum(dim=1)
        return [kept.int(), scores, *masses, changed, distance]

    kept, scores, mass, dropped, changed, distance = infer(teacher, feed, "Labelling", reduce)
    count = int(has_initial.sum())
    moved = {
        "count": count,
        "changed_share": float(changed[has_initial].mean()) if count else None,
        "mean_distance": float(distance[has_initial].mean()) if count else None,
    }
    return Labelled(Targets(kept, scores), float(dropped.sum() / max(mass.sum(), 1e-9)), moved)


def fitting_answers(prior: Tensor) -> Tensor:
    """Each question type's commonest training answers, up to 99% of its targets.

    An LMH teacher has not learnt which answers fit a question, since its bias branch knew that.
    """
    falling, order = prior.sort(dim=1, descending=True, stable=True)
    needed = falling.cumsum(dim=1) - falling < FITTING_MASS * prior.sum(dim=1, keepdim=True)
    return torch.zeros_like(needed).scatter(1, order, needed)
