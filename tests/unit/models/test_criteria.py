"""The losses of logits against targets."""

import torch

from vqa_cl.models.criteria import bce, cross_entropy, sparse_loss


def test_the_losses_equal_torchs_at_extreme_logits():
    logits = torch.randn(6, 9) * torch.tensor([0, 1, 5, 20, 100, 1e4])[:, None]
    answers, scores = torch.rand(6, 9).argsort()[:, :3], torch.rand(6, 3).round(decimals=0) * 0.6
    targets = torch.zeros(6, 9).scatter(1, answers, scores)
    terms = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    for found in (bce(logits, targets), sparse_loss(logits, answers, scores, False)):
        torch.testing.assert_close(found, terms.sum(dim=1))
    torch.testing.assert_close(
        sparse_loss(logits, answers, scores, True), cross_entropy(logits, targets)
    )


def test_the_easiest_samples_keep_their_order():
    logits = torch.stack([torch.linspace(10, 20, 100), torch.full((100,), -30)], dim=1)
    losses = sparse_loss(logits, torch.zeros(100, 1).long(), torch.ones(100, 1), False)
    assert (losses.diff() < 0).all()
