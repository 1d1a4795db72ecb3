"""Curricula in a plain PyTorch loop."""

import csv
import io
import json
import math
import runpy
import sys

import pytest
import torch
from helpers import ROOT, without_times
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from vqa_cl import api
from vqa_cl.curricula.registry import CURRICULA

ANSWERS, SIZE, EPOCHS = ["no", "yes", "2", "red"], 50, 7


def train(curriculum, stop=None, saved=None, workers=0, **budget):
    """Returns the sampler and the weights; or at step `stop`, a saved state."""
    torch.manual_seed(0)
    inputs, labels = torch.randn(SIZE, 3), torch.randint(4, (SIZE,))
    model = nn.Linear(3, 4)
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    sampler = api.CurriculumSampler(
        curriculum,
        SIZE,
        EPOCHS,
        score=lambda: api.judge_answers(model(inputs), labels),
        embed=lambda: inputs,
        text=["word " * (1 + row % 5) for row in range(SIZE)],
        answers=ANSWERS,
        reference=inputs[:, 0],
        **budget,
    )
    if saved:
        for part, state in zip(
            (model, sampler), torch.load(io.BytesIO(saved), weights_only=True), strict=True
        ):
            part.load_state_dict(state)
    loader, steps = (
        DataLoader(TensorDataset(inputs, labels), 4, sampler=sampler, num_workers=workers),
        0,
    )
    for _ in sampler.epochs():
        for batch, wanted in loader:
            optimiser.param_groups[0]["lr"] = sampler.lr_factor(0.1, "cosine")
            optimiser.zero_grad()
            sampler.update(sampler.losses(model(batch), wanted)).backward()
            optimiser.step()
            if (steps := steps + 1) == stop:
                torch.save([model.state_dict(), sampler.state_dict()], buffer := io.BytesIO())
                return buffer.getvalue()
        sampler.end_epoch(train=100 * api.judge_answers(model(inputs), labels).correct.mean())
    return sampler, model.state_dict()


@pytest.mark.parametrize("name", CURRICULA)
@pytest.mark.parametrize("stop", [1, 13, "last"])
def test_every_curriculum_runs_with_its_defaults_and_resumes_exactly(name, stop):
    kind = getattr(api, CURRICULA[name].__name__)
    whole, weights = train(kind())
    steps = sum(math.ceil(record["trained_on"] / 4) for record in whole.records)
    saved = train(kind(), stop=steps if stop == "last" else min(stop, steps))
    resumed, again = train(kind(), saved=saved)
    torch.testing.assert_close(again, weights, atol=0, rtol=0)
    assert without_times(resumed.records) == without_times(whole.records)
    assert (len(whole.records), whole.progress) == (EPOCHS, 1)


@pytest.mark.parametrize("name", CURRICULA)
def test_every_curriculum_resumes_exactly_under_a_budget(name):
    kind, budget = CURRICULA[name], {"steps": 30, "batch_size": 4}
    whole, weights = train(kind(), **budget)
    resumed, again = train(kind(), saved=train(kind(), stop=14, **budget), **budget)
    torch.testing.assert_close(again, weights, atol=0, rtol=0)
    assert without_times(resumed.records) == without_times(whole.records)
    assert (sum(record["steps"] for record in whole.records), whole.progress) == (30, 1)


def test_a_saved_hardex_of_the_last_release_goes_on_under_its_defaults():
    former = {"schedule": "even", "tau": None, "shrink": 0.85, "min_share": 0.2, "gamma": 0.5}
    weights, state = torch.load(io.BytesIO(train(api.HardEx(**former), stop=30)))
    state["run"] = state["run"].replace(', "tau": null, "tau_decay": 0.8, "schedule": "even"', "")
    del state["history"]
    assert "tau" not in state["run"]
    torch.save([weights, state], saved := io.BytesIO())
    again = train(api.HardEx(gamma=0.5), stop=5, saved=saved.getvalue())
    resumed = train(api.HardEx(gamma=0.5), saved=again)[1]
    torch.testing.assert_close(resumed, train(api.HardEx(**former))[1], atol=0, rtol=0)


def test_a_curriculum_that_is_used_again_starts_afresh():
    curriculum = api.InfoBatch()
    torch.testing.assert_close(train(curriculum)[1], train(curriculum)[1])


def test_workers_that_read_ahead_change_nothing():
    torch.testing.assert_close(train(api.InfoBatch(), workers=1)[1], train(api.InfoBatch())[1])


def test_it_serves_a_loop_that_knows_nothing_of_it():
    sampler = api.CurriculumSampler(api.CL(0.25), 8, 2, score=lambda: [5, 4, 3, 2, 1, 0, 9, 9])
    loader = DataLoader(range(8), 3, sampler=sampler)
    assert (isinstance(sampler, torch.utils.data.Sampler), len(sampler)) == (True, 2)
    assert [sorted(torch.cat(list(loader)).tolist()) for _ in range(2)] == [[4, 5], [2, 3, 4, 5]]
    with pytest.raises(api.UserError, match="made for 2 epochs"):
        list(loader)


@pytest.mark.parametrize("kind", [api.HardEx, api.InfoBatch, api.SuperLoss, api.Everything])
def test_losses_alone_are_enough(kind):
    sampler = api.CurriculumSampler(kind(), 21, 5)
    for _ in sampler.epochs():
        for batch in DataLoader(range(21), 2, sampler=sampler, drop_last=True):
            sampler.update(batch.float())
    assert [record["trained_on"] % 2 for record in sampler.records] == [0] * 5
    assert all(record["loss"] > 0 for record in sampler.records)


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        (api.ECL, {}, "`score=`"),
        (api.ECL, {"score": lambda: torch.ones(4)}, "uncertainties"),
        (api.CL, {"score": lambda: torch.ones(3)}, "each of the 4 samples"),
        (api.CL, {"score": lambda: torch.ones(4) / 0}, "not finite"),
        (api.Length, {}, "`text=`"),
        (api.AnswerH, {}, "`answers=`"),
        (api.InfoBatch, {}, "call sampler.update"),
    ],
)
def test_what_a_curriculum_lacks_is_named(kind, given, message):
    with pytest.raises(api.UserError, match=message):
        list(api.CurriculumSampler(kind(), 4, 2, **given).epochs())


def test_misuse_is_named(tmp_path):
    sampler = api.CurriculumSampler(api.AnswerH(), 4, 9, answers=ANSWERS)
    other = api.CurriculumSampler(api.AnswerH(), 4, 9, answers=ANSWERS, seed=1)
    for call, message in (
        (lambda: sampler.update(torch.tensor(1.0)), "one loss for each sample"),
        (lambda: sampler.update(torch.ones(2)), "sampler.losses"),
        (lambda: sampler.end_epoch(test=101), "in percent"),
        (lambda: sampler.write(tmp_path, model="a", dataset="b"), "Only 0 of the 9"),
        (lambda: other.load_state_dict(sampler.state_dict()), "with seed 0"),
    ):
        with pytest.raises(api.UserError, match=message):
            call()


def test_token_scores_worked_example():
    logits = torch.tensor([[[1.0, 1], [3, 1], [1, 9]], [[1, 4], [1, 1], [1, 1]]]).log()
    loss, entropy, correct = api.judge_tokens(
        logits, torch.tensor([[0, 1, 0], [0, 1, -100]]), shift=True
    )
    assert loss.tolist() == pytest.approx(
        [-(math.log(1 / 2) + math.log(3 / 4)) / 2, -math.log(0.8)]
    )
    assert entropy[1] == pytest.approx(-0.8 * math.log(0.8) - 0.2 * math.log(0.2))
    assert correct.tolist() == [0, 1]


@pytest.fixture
def few_words(monkeypatch):
    """Most of BERT's weights embed words that the example lacks, yet are stepped and saved."""
    from transformers import AutoModelForSequenceClassification as Classifier

    load = Classifier.from_pretrained

    def cut(*given, **named):
        model = load(*given, **named)
        model.resize_token_embeddings(6400)
        return model

    monkeypatch.setattr(Classifier, "from_pretrained", cut)


@pytest.mark.usefixtures("few_words")
@pytest.mark.parametrize("example", ["own_loop", "hf_trainer"])
@pytest.mark.slow
def test_an_example_ends_in_a_report_with_both_comparisons(tmp_path, monkeypatch, example):
    monkeypatch.setattr(sys, "argv", [example, str(tmp_path)])
    runpy.run_path(str(ROOT / f"examples/{example}.py"), run_name="__main__")
    with (tmp_path / "report.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(r["curriculum"], r["against"], r["interval over"]) for r in rows if r["against"]] == [
        ("ecl", "no curriculum", "3 seeds"),
        ("ecl", "random, same sizes", "3 seeds"),
    ]
    samples = {row["curriculum"]: int(row["samples"]) for row in rows if row["samples"]}
    assert samples["random as ecl"] == samples["ecl"] < samples["none"]


def test_epochs_that_are_cut_to_the_first_ones_size_are_refused():
    def run(counts, batches):
        sampler = api.CurriculumSampler(api.RandomSubset(counts=counts), 32, 2)
        for _ in sampler.epochs():
            for _ in range(batches):
                sampler.update(torch.ones(4))
        return [record["trained_on"] for record in sampler.records]

    assert run([16, 32], 2) == [8, 8]  # A limit on every epoch is the user's own choice.
    with pytest.raises(api.UserError, match="reload_dataloaders_every_n_epochs"):
        run([8, 16], 2)


def test_the_metrics_score_plain_lists():
    votes = ["2"] * 2 + ["3"] * 8
    assert api.vqa_accuracy(["two", "3", "4"], [votes] * 3).tolist() == pytest.approx([0.6, 1, 0])
    assert api.vqa_accuracy(["Red.", "-1", "2"], ["red", "1", 2]).tolist() == [1, 0, 1]
    assert api.vqa_accuracy(["helo"], [["hello", "x"]], "anls").tolist() == [0.8]
    with pytest.raises(api.UserError, match="2 questions, for 1 predictions"):
        api.vqa_accuracy(["a"], ["a", "b"])


def test_a_run_gives_the_report_its_predictions_and_examples(tmp_path):
    from PIL import Image

    for row in range(SIZE):
        Image.new("RGB", (4, 4)).save(tmp_path / f"{row}.png")
    asked = [api.Record(-row, f"{row}.png", f"Is it {row}?", ["yes"]) for row in range(SIZE)]
    for name, curriculum, right in (("none", api.Everything(), 10), ("cl", api.CL(), 40)):
        train(curriculum)[0].write(
            tmp_path / "runs" / name,
            model="linear",
            dataset="random",
            records={"train": asked, "test": asked},
            predictions={"test": ["Yes"] * right + ["no"] * (SIZE - right)},
            images=tmp_path,
        )
    said = json.loads((tmp_path / "runs/cl/predictions/test.json").read_text())
    assert {one["question_id"] for one in said if one["answer"] == "no"} == {*range(-49, -39)}
    page = api.report(tmp_path / "runs").read_text(encoding="utf-8")
    assert "+60.00 [" in page and "Is it " in page and "data:image/jpeg" not in page
    assert "data:image/jpeg" in api.report(tmp_path / "runs", pictures=True).read_text("utf-8")
    assert "recipe=paper" not in page
