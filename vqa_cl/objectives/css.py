"""Counterfactual Samples Synthesizing (Chen et al., 2020) on LMH, and CSS+."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from vqa_cl.data.vocabulary import MASK_WORD
from vqa_cl.errors import UserError, require_number
from vqa_cl.models.base import Network, Output, Regions
from vqa_cl.objectives.base import Batch, Task
from vqa_cl.objectives.hints import candidate_regions, candidate_words
from vqa_cl.objectives.lmh import LMH

SHARPNESS = 10
TOP_ANSWERS = 5


class Inputs(NamedTuple):
    tokens: Tensor
    regions: Regions


class Synthesis(NamedTuple):
    output: Output  # On the ordinary batch.
    positive: Inputs  # Only what is critical.
    negative: Inputs  # All but what is critical.


def contribution(logits: Tensor, targets: Tensor, inputs: Tensor) -> Tensor:
    """The gradient of the summed true-answer logits with respect to `inputs`."""
    total = (logits.float() * (targets > 0)).sum()
    return torch.autograd.grad(total, inputs, retain_graph=True)[0].float()


def critical_word(contributions: Tensor, candidates: Tensor) -> Tensor:
    """A mask of each row's top candidate: (samples, length)."""
    best = contributions.masked_fill(~candidates, -torch.inf).argmax(dim=1, keepdim=True)
    return torch.zeros_like(candidates).scatter(1, best, True) & candidates


def critical_regions(contributions: Tensor, candidates: Tensor, share: float) -> Tensor:
    """A mask of the top candidates whose softmax sums to at most `share`; at least one."""
    weights = (SHARPNESS * contributions).masked_fill(~candidates, -torch.inf).softmax(dim=1)
    falling, order = weights.sort(dim=1, descending=True, stable=True)
    taken = falling.cumsum(dim=1) <= share
    taken[:, 0].fill_(True)
    return torch.zeros_like(candidates).scatter(1, order, taken) & candidates


class CSS(LMH):
    uses_labels, needs = True, frozenset({"contributions", "joint"})

    def __init__(
        self,
        task: Task,
        entropy_penalty: float,
        question_share: float,
        candidates: int,
        critical_share: float,
    ) -> None:
        super().__init__(task, entropy_penalty)
        require_number("objective.question_share", question_share, 0, 1)
        require_number("objective.candidates", candidates, 1)
        require_number("objective.critical_share", critical_share, 0, 1)
        if MASK_WORD not in task.vocabulary.words:
            raise UserError(f"CSS needs '{MASK_WORD}' among the network's words.")
        self.task, self.candidates = task, int(candidates)
        self.question_share, self.critical_share = question_share, critical_share

    def negative_targets(self, targets: Tensor, positive_logits: Tensor) -> Tensor:
        """The true answers less the top five on the positive input."""
        top = positive_logits.topk(min(TOP_ANSWERS, targets.shape[1])).indices
        return targets.scatter(1, top, 0)

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        by_question = torch.rand(()).item() < self.question_share
        output, positive, negative = (self.by_question if by_question else self.by_image)(
            network, batch
        )
        yield self.ensemble_loss(output, batch)
        with torch.no_grad():
            targets = self.negative_targets(batch.targets, network(*positive).logits.float())
        # Autocast kept the weights that it converted under no_grad; they would pass no gradient.
        torch.clear_autocast_cache()
        yield self.ensemble_loss(network(*negative), batch._replace(targets=targets))

    def by_question(self, network: Network, batch: Batch) -> Synthesis:
        assert batch.regions is not None
        tokens, vocabulary = batch.tokens, self.task.vocabulary
        # `shift` is added to every element of a word's vector, so its gradient is the sum of
        # that vector's gradient: the word's contribution.
        shift = torch.zeros(tokens.shape, device=tokens.device, requires_grad=True)
        output = network(tokens, batch.regions, shift)
        candidates = self._candidate_words[batch.samples]
        critical = critical_word(contribution(output.logits, batch.targets, shift), candidates)
        mask = vocabulary.word_index[MASK_WORD]
        # The official code masks the padding of the positive input as well.
        hidden = (candidates | (tokens == vocabulary.padding)) & ~critical
        positive, negative = tokens.masked_fill(hidden, mask), tokens.masked_fill(critical, mask)
        return Synthesis(output, Inputs(positive, batch.regions), Inputs(negative, batch.regions))

    def by_image(self, network: Network, batch: Batch) -> Synthesis:
        assert batch.regions is not None
        features, present = batch.regions
        probed = features.detach().requires_grad_()
        output = network(batch.tokens, Regions(probed, present))
        contributions = contribution(output.logits, batch.targets, probed).sum(dim=2)
        if present is None:
            present = torch.ones_like(contributions, dtype=torch.bool)
        hinted = self._candidate_regions
        candidates = present if hinted is None else hinted[batch.samples]
        critical = critical_regions(contributions, candidates, self.critical_share)
        positive, negative = Regions(features, critical), Regions(features, present & ~critical)
        return Synthesis(output, Inputs(batch.tokens, positive), Inputs(batch.tokens, negative))

    @cached_property
    def _candidate_words(self) -> Tensor:
        found = candidate_words(self.task.train.questions, self.task.vocabulary)
        return torch.from_numpy(found).to(self.prior.device)

    @cached_property
    def _candidate_regions(self) -> Tensor | None:
        """None without region labels, when every region is a candidate."""
        task = self.task
        if task.label_names is None:
            return None
        found = candidate_regions(
            task.train, task.label_names.objects, task.word_vectors, self.candidates
        )
        return torch.from_numpy(found).to(self.prior.device)


class CSSPlus(CSS):
    """A reconstruction: CSS with a soft target for the negative input."""

    def negative_targets(self, targets: Tensor, positive_logits: Tensor) -> Tensor:
        return targets * (1 - positive_logits.sigmoid())
