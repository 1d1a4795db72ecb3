"""Any teacher, and the hold-out's check of it."""

import numpy as np
import pytest
import torch
from helpers import random_samples, small_network

from vqa_cl.augment.teachers.base import Teacher
from vqa_cl.data.targets import Targets
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.runtime.device import ON_CPU
from vqa_cl.storage.checkpoint import Checkpoint


def always(chances):
    """A teacher that gives the same chances of its answers to any question."""
    network = small_network("blind", answers=len(chances))
    with torch.no_grad():
        network.classifier.output.gain.zero_()
        network.classifier.output.bias.copy_(torch.tensor([*chances.values()]).logit())
    return Checkpoint(network, Vocabulary([], list(chances)))


def test_teachers_are_averaged_by_answer_and_leave_a_rules_answer_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("vqa_cl.augment.teachers.base.BLOCK_VALUES", 6)
    members = [always({"no": 0.2, "yes": 0.8}), always({"yes": 0.4, "dog": 0.6})]
    teacher, samples = Teacher("two", 0, members, ON_CPU), random_samples(tmp_path, size=5)
    ruled = np.arange(5) == 3
    initial = Targets(np.zeros((5, 1), np.int32), ruled[:, None].astype(np.float32))
    targets, dropped, _ = teacher.label(lambda _: samples, initial, ruled, top_k=2)
    assert [teacher.answers[at] for at in targets.answers[:, 0]] == [*["yes"] * 3, "no", "yes"]
    np.testing.assert_allclose(targets.scores[3:], [[1, 0], [0.6, 0.3]], atol=1e-6)
    assert dropped == pytest.approx(4 * 0.1 / 5)
