"""Each stage's own objective, curriculum, optimiser and schedule; and loss weights."""

import math
import re
from copy import deepcopy
from importlib.resources import files

import numpy as np
import pytest
import torch
import yaml
from helpers import epoch_of, random_samples, small_network, split_of
from scipy.special import lambertw

from vqa_cl.curricula.base import Plan, settings_of
from vqa_cl.curricula.infobatch import InfoBatch
from vqa_cl.curricula.registry import CURRICULA
from vqa_cl.curricula.superloss import SuperLoss, lambert_w
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.objectives.plain import Plain
from vqa_cl.plugins import plugin_of
from vqa_cl.runtime.device import Runtime
from vqa_cl.training.settings import TrainSettings
from vqa_cl.training.steps import Stepper


def test_a_weight_of_two_equals_a_sample_that_is_there_twice(tmp_path):
    start, samples, found = small_network(), random_samples(tmp_path), []
    for plan in (
        Plan(np.array([7, 3, 5]), weights=np.array([2.0, 0, 1])),
        Plan(np.array([7, 7, 5])),
    ):
        network = deepcopy(start)
        feed = network.feed(samples, Runtime.choose("cpu", "fp32"))
        losses = Stepper(network, Plain(), feed, TrainSettings(1, 3, 1, None, "sgd")).train_on(
            plan, ""
        )
        found.append((losses[0], network.state_dict()))
    torch.testing.assert_close(*found)


def test_infobatch_worked_example():
    curriculum = InfoBatch(prune=0.75, delta=0.875)
    first = curriculum.plan(epoch_of(1, 10, range(10)))
    assert (sorted(first.order), set(first.weights)) == (list(range(10)), {1})
    curriculum.observe(Plan(np.arange(10)), np.float32([1] * 8 + [6, 6]))  # The mean is 2.
    plan = curriculum.plan(epoch_of(8, 10, range(10)))
    by_sample = dict(zip(plan.order.tolist(), plan.weights.tolist(), strict=True))
    assert (by_sample.pop(8), by_sample.pop(9), list(by_sample.values())) == (1, 1, [4, 4])
    last = curriculum.plan(epoch_of(9, 10, range(10)))
    assert (len(last.order), last.weights) == (10, None)


def test_superloss_has_the_official_codes_gradients():
    # From CurML 243722a. For the first sample it gives NaN, where the paper's limit is e.
    weights = SuperLoss(tau=2, lam=1, fac=0.5).weigh(torch.tensor([1.5, 2, 2.5, 6]))
    assert weights.tolist() == pytest.approx([math.e, 1.4296, 1, 0.4528], abs=1e-4)
    values = np.concatenate([-1 / math.e + np.logspace(-9, 0, 50), np.logspace(-9, 30, 50)])
    np.testing.assert_allclose(lambert_w(torch.tensor(values)), lambertw(values).real, rtol=1e-7)


@pytest.mark.parametrize("name", CURRICULA)
def test_a_curriculums_file_has_the_defaults_of_its_class(name):
    text = (files("vqa_cl.conf") / "curriculum" / f"{name}.yaml").read_text()
    stored = yaml.safe_load(re.sub(r"\$\{by_recipe:(.*?),.*?\}", r"\1", text))  # The papers'.
    expected = plugin_of(CURRICULA[name], **settings_of(CURRICULA[name]()))
    assert stored == ({"defaults": ["ecl", "_self_"], "q": 0} if name == "cl" else expected)


def test_columns_slice_like_arrays():
    pool = split_of((0, "Is it?", "no"), (1, "How many?", "2"), (1, "Is it?", "yes")).samples(
        Vocabulary([], ["2", "no"])
    )
    assert pool.text[:2].tolist() == pool.text[[2, 1]].tolist() == ["is it", "how many"]
    assert (pool.text[-1], len(pool.text), list(pool.kind)) == (
        "is it",
        3,
        ["yes/no", "number", "yes/no"],
    )
    assert pool.text[pool.kind != "yes/no"].tolist() == ["how many"]
    assert np.unique(pool.kind).tolist() == ["number", "yes/no"]
    assert pool.targets[1:].scores.tolist() == [[1], [0]]
