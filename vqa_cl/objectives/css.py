"""Counterfactual Samples Synthesizing (Chen et al., 2020) on LMH, and CSS+."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl.data.nouns import IGNORED, opening_length, tag_with_textblob
from vqa_cl.data.questions import Questions
from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import MASK_WORD, Vocabulary
from vqa_cl.errors import UserError, require_number
from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch, Regions
from vqa_cl.models.classifier import Output
from vqa_cl.objectives.base import ObjectiveTask, WordVectors
from vqa_cl.objectives.lmh import LMH

SHARPNESS = 10
TOP_ANSWERS = 5


class Inputs(NamedTuple):
    """The arguments of one call of the network."""

    tokens: Tensor
    regions: Regions


class Synthesis(NamedTuple):
    """A batch's output, and the two counterfactual inputs that were made from it."""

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
    """LMH, with a second step on each batch in which its critical words or regions are masked."""

    uses_labels = True
    needs = frozenset({"contributions", "joint"})
    steps_per_batch = 2

    def __init__(
        self,
        task: ObjectiveTask,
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
        self.task = task
        self.candidates = int(candidates)
        self.question_share = question_share
        self.critical_share = critical_share

    def negative_targets(self, targets: Tensor, positive_logits: Tensor) -> Tensor:
        """The true answers less the top five on the positive input."""
        top = positive_logits.topk(min(TOP_ANSWERS, targets.shape[1])).indices
        return targets.scatter(1, top, 0)

    def losses(self, network: Network, batch: Batch) -> Iterator[Tensor]:
        """Yield the loss on the batch, and then that on its counterfactual negative."""
        by_question = torch.rand(()).item() < self.question_share
        synthesise = self.by_question if by_question else self.by_image
        output, positive, negative = synthesise(network, batch)
        yield self.ensemble_loss(output, batch)
        with torch.no_grad():
            targets = self.negative_targets(batch.targets, network(*positive).logits.float())
        # Autocast kept the weights that it converted under no_grad; they would pass no gradient.
        torch.clear_autocast_cache()
        yield self.ensemble_loss(network(*negative), batch._replace(targets=targets))

    def by_question(self, network: Network, batch: Batch) -> Synthesis:
        """Make counterfactual inputs by masking words."""
        assert batch.regions is not None
        tokens = batch.tokens
        vocabulary = self.task.vocabulary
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
        """Make counterfactual inputs by masking regions."""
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
        """The regions that may be critical. None without labels, when all of them may."""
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
        """The true answers, each scaled down by its probability on the positive input."""
        return targets * (1 - positive_logits.sigmoid())


def candidate_words(questions: Questions, vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """(samples, length): the tokens that are neither padding nor question-type words."""
    width = vocabulary.tokenise(questions.text.names).shape[1]
    starts = [
        max(width - len(vocabulary.words_of(questions.text[row])), 0)
        + opening_length(questions.text[row], questions.question_type[row])
        for row in range(len(questions))
    ]
    return np.arange(width) >= np.array(starts)[:, None]


def candidate_regions(
    train: Split, labels: Sequence[str], vectors: WordVectors, count: int
) -> NDArray[np.bool_]:
    """A mask, (samples, regions), of the `count` regions of highest hint score.

    The score is the highest similarity of the region's label to a noun of question or answer.
    On a tie, the earlier region wins.
    """
    store = train.store
    questions = train.questions
    assert store is not None and store.labels is not None
    asked, answered = (_nouns(column.names) for column in (questions.text, questions.majority))
    nouns = sorted({noun for found in (*asked, *answered) for noun in found})
    row_of = {noun: row for row, noun in enumerate(nouns)}
    # The last column is for regions without a label, whose id is -1.
    table = np.pad(similarity(nouns, labels, vectors), ((0, 0), (0, 1)), constant_values=-1)
    candidates = np.zeros((len(questions), store.max_regions), dtype=bool)
    for sample, image in enumerate(train.rows[questions.image.codes]):
        named = asked[questions.text.codes[sample]] + answered[questions.majority.codes[sample]]
        regions = store.labels.objects[store.offsets[image] : store.offsets[image + 1]]
        rows = np.array([row_of[noun] for noun in named], dtype=np.int64)
        hints = table[rows[:, None], regions].max(axis=0, initial=-1)
        candidates[sample, np.argsort(-hints, kind="stable")[:count]] = True
    return candidates


def similarity(
    nouns: Sequence[str], labels: Sequence[str], vectors: WordVectors
) -> NDArray[np.float32]:
    """(nouns, labels): the cosine of their mean word vectors, and 1 if the label has the noun.

    Without vectors only the second holds, and every other similarity is 0.
    """
    known = vectors({word for text in (*nouns, *labels) for word in text.split()})
    width = len(next(iter(known.values()), ()))

    def directions(texts: Sequence[str]) -> NDArray[np.float32]:
        sums = np.zeros((len(texts), width), dtype=np.float32)
        for row, text in zip(sums, texts, strict=True):
            row += sum(known[word] for word in text.split() if word in known)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)

    table = directions(nouns) @ directions(labels).T
    row_of = {noun: row for row, noun in enumerate(nouns)}
    for column, (label, singular) in enumerate(zip(labels, _nouns(labels), strict=True)):
        table[[row_of[word] for word in (*label.split(), *singular) if word in row_of], column] = 1
    return table


def _nouns(texts: Sequence[str]) -> list[list[str]]:
    tagged = tag_with_textblob(texts, wordnet=False)
    return [[noun.singular for noun in nouns if noun.singular not in IGNORED] for nouns in tagged]
