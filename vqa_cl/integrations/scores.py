"""Per-sample loss, entropy and accuracy, for classifiers and for generative models."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl.curricula.ecl import softmax_entropy
from vqa_cl.errors import UserError
from vqa_cl.models.criteria import Criterion, bce, coarsened, cross_entropy
from vqa_cl.models.tokens import Judged, score_tokens

IGNORED_LABEL = -100  # As in Hugging Face's collators.


def judge_answers(
    logits: Tensor, labels: Tensor, groups: NDArray[np.int64] | None = None
) -> Judged:
    """Each sample's loss, entropy and accuracy under a classifier.

    `logits` is (samples, answers). `labels` are answer numbers, or soft targets of that shape.
    Answers in one of `groups` are not told apart by the loss.
    """
    soft = labels.shape == logits.shape
    plain = logits.detach().float()
    if not soft and (labels.ndim != 1 or labels.is_floating_point()):
        raise UserError(
            f"Labels for logits of shape {tuple(logits.shape)} are whole numbers, one for each "
            f"sample, or targets of that shape; these are {labels.dtype}, {tuple(labels.shape)}."
        )
    # A label that is no answer's number, such as -100, has no target and so no loss.
    numbers = torch.arange(logits.shape[1], device=labels.device)
    targets = (labels if soft else labels[:, None] == numbers).float()
    criterion: Criterion = bce if soft else cross_entropy
    if groups is not None:
        criterion = coarsened(
            criterion, torch.from_numpy(groups).to(logits.device), groups.max() + 1
        )
    correct = targets.gather(1, plain.argmax(dim=1, keepdim=True))[:, 0]
    return Judged(criterion(logits, targets), softmax_entropy(plain), correct)


def judge_tokens(
    logits: Tensor,
    labels: Tensor,
    *,
    shift: bool,
    positions: Tensor | None = None,
    whole: bool = True,
) -> Judged:
    """Each sample's mean loss, entropy and accuracy over its labelled tokens.

    `logits` is (samples, length, vocabulary), and `labels` is (samples, length).
    `shift` is for a decoder-only model, whose position `t` predicts token `t + 1`. `positions` are
    those of one packed row. A sample is correct if every token is, and greedy decoding would then
    give exactly its labels. Unless `whole`, it is by the share of tokens.
    """
    logits, labels = aligned(logits, labels, shift)
    counted = labels != IGNORED_LABEL
    found = score_tokens(logits[counted], labels[counted], places_of(counted, positions))
    return found._replace(correct=(found.correct == 1).float()) if whole else found


def aligned(logits: Tensor, labels: Tensor, shift: bool) -> tuple[Tensor, Tensor]:
    """Put each label beside the logits that predict it, dropping a picture's logits in front."""
    logits = logits[:, -labels.shape[1] :]
    return (logits[:, :-1], labels[:, 1:]) if shift else (logits, labels)


def owners_of(positions: Tensor) -> Tensor:
    """Each token's sample in a packed row, where a sample starts at each position 0."""
    return (positions == 0).cumsum(dim=0) - 1


def places_of(mask: Tensor, positions: Tensor | None) -> Tensor:
    """Give `mask` a row for each sample, if it is one packed row with these `positions`."""
    if positions is None:
        return mask
    owners = owners_of(positions)
    samples = torch.arange(int(owners[-1]) + 1, device=mask.device)
    return mask & (owners[-mask.shape[1] :] == samples[:, None])
