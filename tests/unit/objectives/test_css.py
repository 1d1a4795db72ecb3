import math

import numpy as np
import pytest
import torch
from helpers import questions_of

from vqa_cl.data.samples import Split
from vqa_cl.data.store import FeatureStore, ImageRegions, LabelNames, Labels, write_store
from vqa_cl.data.vocabulary import MASK_WORD, Vocabulary
from vqa_cl.models.base import ModelTask
from vqa_cl.models.classifier import Output
from vqa_cl.models.updn import UpDn
from vqa_cl.objectives.base import ObjectiveTask, no_vectors
from vqa_cl.objectives.css import (
    CSS,
    CSSPlus,
    Inputs,
    candidate_regions,
    contribution,
    critical_regions,
)
from vqa_cl.runtime.device import Runtime

QUESTION = "what color is the big kite there"
WORDS = [*QUESTION.split(), MASK_WORD]
VOCABULARY = Vocabulary(WORDS, ["red", "blue", "green", "pink", "gray", "tan", "white"])
LABELS = ["tree", "kites", "red kite", "balloon"]


@pytest.fixture
def train(tmp_path):
    """One question on five regions: tree, unlabelled, balloon, kites, red kite."""
    ids, sure = np.array([0, -1, 3, 1, 2], np.int32), np.ones(5, np.float32)
    features = np.random.default_rng(0).random((5, 3), np.float32)
    image = ImageRegions("0", (1, 1), features, np.zeros((5, 4)), Labels(ids, sure, ids, sure))
    write_store(tmp_path / "features.h5", [image], "a test")
    store = FeatureStore(tmp_path / "features.h5")
    return Split(questions_of((0, QUESTION, "red")), store, np.zeros(1, np.int64))


def small_updn():
    task = ModelTask(VOCABULARY.answers, WORDS, 3)
    return UpDn(task, word_dim=4, hidden=8, attention_dropout=0, classifier_dropout=0)


def css_and_batch(train, kind=CSS, labels=LABELS, question_share=0.5):
    task = ObjectiveTask(8, VOCABULARY, train, labels and LabelNames(labels, labels))
    feed = small_updn().feed(train.samples(VOCABULARY), Runtime.choose("cpu", "fp32"))
    return kind(task, 0.36, question_share, 3, 0.65), next(feed.batches(np.zeros(1, np.int64), 1))


def known_network(word_weights, region_weights):
    """The true answer's logit is linear in its inputs, so their contributions are known."""

    def network(tokens, regions, shift=None):
        true = (regions.features.mean(dim=2) * torch.tensor(region_weights)).sum(dim=1)
        if shift is not None:
            true = true + (shift * torch.tensor(word_weights)[tokens]).sum(dim=1)
        return Output(torch.stack([true] + [-9 * true] * 6, dim=1), torch.zeros(1, 8))

    return network


def spelled(inputs):
    return " ".join([*WORDS[:-1], "#", "_"][token] for token in inputs.tokens[0])


def test_the_critical_word_is_the_top_contributor_outside_the_question_type(train):
    css, batch = css_and_batch(train)
    #                        what color is the big kite there mask padding
    network = known_network([0, 9.0, 0, 0, 1, 2, -5, 0, 9], [0.0] * 5)
    _, positive, negative = css.by_question(network, batch)
    assert spelled(positive) == "# # # # # # # what color is the # kite #"
    assert spelled(negative) == "_ _ _ _ _ _ _ what color is the big # there"


@pytest.mark.parametrize(("labels", "critical"), [(LABELS, 4), (None, 2)])
def test_the_critical_region_is_the_top_contributor_among_the_hinted(train, labels, critical):
    css, batch = css_and_batch(train, labels=labels)
    _, positive, negative = css.by_image(known_network([], [0, 0, 5.0, 0.1, 1]), batch)
    expected = [region == critical for region in range(5)]
    assert positive.regions.mask.tolist() == (~negative.regions.mask).tolist() == [expected]


def test_critical_regions_reach_a_cumulative_share():
    weights = torch.tensor([[0.2, 0.35, 9, 0.17, 0.28], [0.1, 0.7, 9, 0.1, 0.1]])
    candidates = torch.tensor([[True, True, False, True, True]] * 2)
    found = critical_regions(weights.log() / 10, candidates, 0.65)
    assert found.int().tolist() == [[0, 1, 0, 0, 1], [0, 1, 0, 0, 0]]  # 0.63; and at least one.


def test_hints_match_labels_to_nouns_by_name_or_by_word_vectors(train):
    def vectors(words):
        return {
            "kite": np.float32([1, 0]),
            "balloon": np.float32([1, 1]),
            "tree": np.float32([0, 1]),
        }

    assert candidate_regions(train, LABELS, no_vectors, 3).tolist() == [[1, 0, 0, 1, 1]]
    assert candidate_regions(train, LABELS, vectors, 3).tolist() == [[0, 0, 1, 1, 1]]


def test_negative_targets_worked_example(train):
    targets = torch.tensor([[1.0, 0.6, 0, 0, 0, 0.3, 0.9]])
    logits = torch.tensor([[math.log(9), 0, 1, 1, 1, -math.log(3), -math.log(4)]])
    css, plus = (css_and_batch(train, kind)[0] for kind in (CSS, CSSPlus))
    assert css.negative_targets(targets, logits)[0].tolist() == pytest.approx(
        [0, 0, 0, 0, 0, 0.3, 0.9]
    )
    soft = [1 * 0.1, 0.6 * 0.5, 0, 0, 0, 0.3 * 0.75, 0.9 * 0.8]
    assert plus.negative_targets(targets, logits)[0].tolist() == pytest.approx(soft)


def test_a_words_contribution_is_the_gradient_summed_over_its_vector(train):
    network, (_, batch) = small_updn(), css_and_batch(train)
    for name, parameter in network.named_parameters():
        if name.endswith(".bias"):
            torch.nn.init.ones_(parameter)  # So that no ReLU of this small network is dead.
    shift = torch.zeros(1, 14, requires_grad=True)
    logits = network(batch.tokens, batch.regions, shift).logits
    (by_word,) = torch.autograd.grad(
        logits[0, 0], network.encoder.embedding.weight, retain_graph=True
    )
    found = contribution(logits, batch.targets, shift)[0, 7:]
    assert found.abs().min() > 0
    torch.testing.assert_close(found, by_word[:7].sum(dim=1), atol=1e-9, rtol=1e-3)


@pytest.mark.parametrize("question_share", [0, 1])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_both_steps_train_the_whole_network(train, question_share, precision):
    network, (css, batch) = small_updn(), css_and_batch(train, question_share=question_share)
    steps, runtime = css.losses(network, batch), Runtime.choose("cpu", precision)
    for _ in range(2):
        with runtime.autocast():
            loss = next(steps)
        gradients = torch.autograd.grad(loss, list(network.parameters()))
        assert all(gradient.isfinite().all() for gradient in gradients)
    assert next(steps, None) is None


@pytest.mark.parametrize("kind", [CSS, CSSPlus])
@pytest.mark.parametrize("by_question", [True, False])
def test_the_second_step_is_on_the_negative_input_with_targets_from_the_positive(
    train, kind, by_question
):
    css, batch = css_and_batch(train, kind, question_share=int(by_question))
    known, calls = known_network([0, 9.0, 0, 0, 1, 2, -5, 0, 9], [0, 0, 5.0, 0.1, 1]), []
    on_positive = torch.tensor([[math.log(3), 0, 0, 0, 0, -1, -1]])

    def network(tokens, regions, shift=None):
        calls.append((spelled(Inputs(tokens, regions)), regions.mask))
        output = known(tokens, regions, shift)
        return output._replace(logits=on_positive) if len(calls) == 2 else output

    _, second = css.losses(network, batch)
    (whole, _), (positive, attended), (negative, rest) = calls
    if by_question:
        assert (positive[-8:], negative[-11:], attended, rest) == (
            "# kite #",
            "big # there",
            None,
            None,
        )
    else:
        assert positive == negative == whole
        assert attended.int().tolist() == (~rest).int().tolist() == [[0, 0, 0, 0, 1]]
    targets = torch.tensor([[0.25 if kind is CSSPlus else 0.0] + [0] * 6])
    expected = css.ensemble_loss(
        known(batch.tokens, batch.regions), batch._replace(targets=targets)
    )
    torch.testing.assert_close(second, expected)
