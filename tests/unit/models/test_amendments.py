"""The parts of our recipes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import epoch_of, split_of

from vqa_cl.augment.kddaug.paraphrases import same_meaning_neighbors, without_changed_meaning
from vqa_cl.curricula.base import Scores
from vqa_cl.curricula.ecl import CL
from vqa_cl.data.columns import Column
from vqa_cl.data.questions import Questions, Record
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.models.base import ModelTask
from vqa_cl.models.batches import Batch, Regions
from vqa_cl.models.classifier import Output
from vqa_cl.models.criteria import bce, cross_entropy, target_entropy
from vqa_cl.models.updn import UpDn
from vqa_cl.objectives.adjusted import Adjusted
from vqa_cl.objectives.base import ObjectiveTask


def chosen(curriculum, loss, kinds="", least=None, number=1):
    pool = type("Pool", (list,), {"kind": Column.of(kinds)})(loss)
    scores = Scores(np.float32(loss), np.zeros(len(loss), np.float32))
    epoch = replace(epoch_of(number, 10, pool, lambda _: scores), least_loss=lambda: least)
    return sorted(curriculum.plan(epoch).order.tolist())


def test_ranking_within_kinds_and_by_excess_loss():
    loss, kinds = [1, 2, 3, 4, 9, 8], "aaaabb"
    assert chosen(CL(0.5), loss, kinds) == [0, 1, 2]
    assert chosen(CL(0.5, within_kind=True), loss, kinds) == [0, 1, 5]
    assert chosen(CL(0.5, difficulty="excess"), loss, least=np.float32([0, 0, 0, 0, 9, 7.5])) == [
        0,
        4,
        5,
    ]


@pytest.mark.parametrize("single_answer", [False, True])
def test_the_least_loss_is_that_of_a_perfect_prediction(single_answer):
    targets = torch.tensor([[0.3, 0.6, 0.9], [1e-9, 0.2, 1e-9]])
    perfect = targets.log() if single_answer else targets.logit()
    expected = (cross_entropy if single_answer else bce)(perfect, targets)
    found = target_entropy(targets.numpy(), softmax=single_answer)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_adjusted_logits_leave_the_prior_out_of_the_network():
    split = split_of(*((0, "Is it?", "yes" if row else "no") for row in range(10)))
    vocabulary, logits = Vocabulary([], ["no", "yes"]), torch.zeros(10, 2, requires_grad=True)
    objective = Adjusted(ObjectiveTask(16, vocabulary, split), strength=1, floor=1e-9)
    targets = torch.eye(2)[[0] + [1] * 9]
    batch = Batch(None, None, torch.zeros(10, dtype=torch.long), targets, None, cross_entropy)
    (losses,) = objective.losses(lambda *_: Output(logits, None), batch)
    # Even odds are already the best that a network which sees nothing can do.
    assert torch.autograd.grad(losses.sum(), logits)[0].sum(dim=0).tolist() == pytest.approx(
        [0, 0], abs=1e-5
    )


def test_stated_types_that_miss_a_kind_do_not_count():
    records = [
        Record(n, "1", "What?", ["dog" if n else "2"], answer_type="other") for n in range(20)
    ]
    assert Questions.from_records(records, "rows").kind[:2].tolist() == ["number", "other"]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("how many dogs are in the photo", "how many dogs can you see", True),
        ("what type of bear is this", "what kind of bear is that", True),
        ("is the man sitting", "is the man standing", False),
        ("what color is the train", "what color is the bus", False),
        ("is there a dog", "is this a dog", False),
        ("is the cat on the dog", "is the dog on the cat", False),
        ("is this an orange", "is this orange", False),
        ("is this a cat", "is a cat in the picture", False),
        ("is it not red", "is it red", False),
    ],
)
def test_a_paraphrase_keeps_every_content_word(first, second, same):
    expected = [[1], [0]] if same else [[-1], [-1]]
    assert without_changed_meaning([first, second], np.array([[1], [0]])).tolist() == expected
    assert same_meaning_neighbors([first, second], 1).tolist() == expected


def test_a_null_region_lets_updn_tell_one_object_from_three():
    one, three = (Regions(torch.ones(1, count, 20)) for count in (1, 3))
    for null_region in (False, True):
        task = ModelTask(["a", "b"], ["w"], 20)
        network = UpDn(task, hidden=16, word_dim=4, null_region=null_region).eval()
        first, second = (network(torch.zeros(1, 14).long(), image).joint for image in (one, three))
        assert torch.allclose(first, second, atol=1e-6) != null_region
