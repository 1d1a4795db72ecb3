"""Budgets of steps and histories, through the sampler."""

import numpy as np
import pyarrow.parquet
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vqa_cl import api


def served(sampler, batch_size, loss_of=lambda rows: torch.ones(len(rows))):
    """Each step's samples and learning rate."""
    steps = []
    for _ in sampler.epochs():
        for rows in torch.utils.data.DataLoader(range(sampler.size), batch_size, sampler=sampler):
            steps.append((rows.tolist(), sampler.lr_factor(decay="linear")))
            sampler.update(loss_of(rows))
        sampler.end_epoch(test=50)
    return steps


@given(st.integers(1, 60), st.integers(1, 30), st.integers(1, 7), st.integers(1, 12))
def test_plain_training_takes_every_sample_in_turn(size, steps, batch_size, rounds):
    sampler = api.CurriculumSampler(
        api.Everything(), size, rounds, steps=steps, batch_size=batch_size
    )
    batches = [rows for rows, _ in served(sampler, batch_size)]
    assert [len(rows) for rows in batches] == [batch_size] * steps
    assert np.ptp(np.bincount(np.concatenate(batches), minlength=size)) <= 1
    assert sum(record["steps"] for record in sampler.records) == steps


@pytest.mark.filterwarnings("ignore:Epoch 2 is skipped")
def test_the_rate_follows_the_step_and_an_empty_round_is_made_up_for():
    sampler = api.CurriculumSampler(
        api.RandomSubset(counts=[3, 0, 90]), 100, steps=10, batch_size=4
    )
    steps = served(sampler, 4)
    assert [rate for _, rate in steps] == pytest.approx([1 - step / 10 for step in range(10)])
    assert [record["steps"] for record in sampler.records] == [4, 0, 6]
    assert len({row for rows, _ in steps[:4] for row in rows}) == 3


def test_order_and_weights_stay_together():
    class Sorted(api.Curriculum):
        def plan(self, epoch):
            return api.Plan(np.arange(50)[::-1], weights=np.arange(50.0)[::-1])

    plan = api.CurriculumSampler(Sorted(), 50, 1, steps=2, batch_size=5).plan
    assert plan.order.tolist() == sorted({*plan.order}, reverse=True) == plan.weights.tolist()


def test_the_history_of_a_worked_example(tmp_path):
    class Listed(api.Curriculum):
        def plan(self, epoch):
            return api.Plan([[0, 1], [1], [0, 1]][epoch.number - 1])

    chances = iter([0.2, 0.5, 0.5, 0.8, 0.5])
    sampler = api.CurriculumSampler(Listed(), 3, 3, text=["a?", "b?", "c?"])
    served(sampler, 1, lambda _: -torch.tensor([next(chances)]).log())
    table = pyarrow.parquet.read_table(
        sampler.write(tmp_path, model="m", dataset="d") / "history.parquet"
    )
    found = table.to_pydict()
    assert (found["epochs"], found["visits"]) == ([[1, 3], [1, 2, 3], []], [2, 3, 0])
    assert found["question"] == ["a?", "b?", "c?"]
    assert found["confidence"] == [pytest.approx(0.5), pytest.approx(0.5), None]
    assert found["variability"] == [pytest.approx(0.3), pytest.approx(0, abs=1e-3), None]
    assert found["loss"][1] == pytest.approx(np.log(2))
