"""Batches whose samples share their images."""

from copy import deepcopy

import numpy as np
import pytest
from helpers import random_samples, small_network
from hypothesis import given
from hypothesis import strategies as st

from vqa_cl.curricula.base import Plan
from vqa_cl.objectives.base import Objective
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime.device import ON_CPU
from vqa_cl.training.rounds import side_by_side
from vqa_cl.training.settings import TrainSettings
from vqa_cl.training.steps import Stepper

RNG = np.random.default_rng(0)


@given(st.lists(st.integers(0, 29)), st.integers(1, 5))
def test_grouping_keeps_each_sample_with_its_weight(order, most):
    plan = Plan(np.array(order, np.int64), weights=np.array(order) / 30)
    found = side_by_side(plan, np.arange(30) % 4, most, RNG)
    assert sorted(found.order) == sorted(order)
    assert found.weights.tolist() == (found.order / 30).tolist()


def test_repeated_samples_stay_spread_over_the_round_and_apart():
    order = RNG.permutation([*range(9000), *range(1000), *range(1000)])
    found = side_by_side(Plan(order), np.arange(9000) % 900, 4, RNG).order
    np.testing.assert_allclose((found < 1000).reshape(10, -1).mean(axis=1), 3 / 11, atol=0.06)
    assert (found[1:] == found[:-1]).mean() < 0.001


def test_groups_are_whole_and_in_random_order():
    image = np.arange(4000) % 50
    order = side_by_side(Plan(RNG.permutation(4000)), image, 4, RNG).order
    groups = image[order].reshape(-1, 4)
    assert (groups == groups[:, :1]).all()
    assert (groups[1:, 0] == groups[:-1, 0]).mean() < 0.05


@pytest.mark.parametrize("counts", [(5,) * 4, (5, 1, 3, 2), (9, 1, 1, 2)])
def test_sharing_changes_no_step(tmp_path, counts):
    samples, start = random_samples(tmp_path, region_counts=counts), small_network()
    plan, found = side_by_side(Plan(np.arange(len(samples))), samples.image, 3, RNG), []
    for most in (1, 3):
        network = deepcopy(start)
        feed, settings = network.feed(samples, ON_CPU), TrainSettings(batch_size=50, per_image=most)
        found.append(Stepper(network, Plain(), feed, settings).train_on(plan, ""))
    np.testing.assert_allclose(*found, atol=1e-4)
    assert len(next(feed.batches(plan.order, 50)).regions.features) <= 20


def test_a_users_objective_gets_regions_for_each_sample(tmp_path):
    sizes = []

    class Looking(Objective):
        def losses(self, network, batch):
            sizes.append(len(batch.regions.features))
            yield network.losses(batch)

    samples, network = random_samples(tmp_path), small_network()
    settings, order = TrainSettings(batch_size=50, per_image=4), np.argsort(samples.image)[:100]
    Stepper(network, Looking(), network.feed(samples, ON_CPU), settings).train_on(Plan(order), "")
    assert sizes == [50, 50]


def test_auto_shares_only_wide_features():
    settings = TrainSettings(per_image="auto")
    assert [settings.samples_per_image(width) for width in (90, 2048)] == [1, 4]
