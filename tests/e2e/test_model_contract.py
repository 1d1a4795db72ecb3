"""A model that spells its answers, and so has no logits over an answer list, goes the whole way."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import TINY, assert_same_run
from stopping import killed_at
from torch import nn

from vqa_cl.curricula.base import Scores
from vqa_cl.models.base import Feed, Network
from vqa_cl.models.registry import NETWORKS
from vqa_cl.models.traits import Traits
from vqa_cl.storage.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures("warm")

LETTERS = 6  # The demo's longest answer. Shorter ones are padded with spaces.
SPELLING = (*TINY, "model.network=speller", "train.batch_size=32", "train.lr=0.02")


class Words(Feed):
    def __init__(self, samples, runtime, answers):
        super().__init__(samples, runtime)
        spelled = np.array([[*answer.ljust(LETTERS).encode()] for answer in answers])
        best = samples.targets.answers[range(len(samples)), samples.targets.scores.argmax(axis=1)]
        self.columns = torch.tensor(samples.tokens[samples.question]), torch.tensor(spelled[best])

    def gather(self, order, slices, groups=None, softmax=False):
        return ([column[order[rows]] for column in self.columns] for rows in slices)


@dataclass
class SpellerSettings:
    hidden: int = 32
    pooling: str = "sum"


class Speller(Network):
    name, Settings, traits = "speller", SpellerSettings, Traits(features=False)

    def __init__(self, task, **settings):
        super().__init__(task, **settings)
        width = self.settings.hidden
        self.question = nn.EmbeddingBag(len(task.words) + 1, width, mode=self.settings.pooling)
        self.letter, self.cell = nn.Embedding(128, width), nn.GRUCell(width, width)
        self.output = nn.Linear(width, 128)

    def forward(self, tokens, letters=None):
        """(samples, 128, LETTERS). Without the true letters, it goes on from its own."""
        state, found = self.question(tokens).tanh(), []
        for at in range(LETTERS):
            found.append(self.output(state))
            said = found[-1].argmax(dim=1) if letters is None else letters[:, at]
            state = self.cell(self.letter(said), state)
        return torch.stack(found, dim=2)

    def feed(self, samples, runtime):
        return Words(samples, runtime, self.task.answers)

    def losses(self, batch):
        return nn.functional.cross_entropy(self(*batch), batch[1], reduction="none").sum(dim=1)

    @torch.no_grad()
    def score(self, feed, statistic=None):
        first_letter = statistic(self(*feed.columns)[..., 0])
        return Scores(self.losses(feed.columns).numpy(), first_letter.numpy())

    def predict(self, feed, label):
        return [bytes(row).decode().strip() for row in self(feed.columns[0]).argmax(1).tolist()]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(NETWORKS, Speller.name, Speller)


def test_it_learns_under_a_curriculum_is_saved_and_teaches(cli):
    run = cli(
        "train", *SPELLING, "augment=none", "curriculum=ecl", "train.epochs=15", "holdout=0.1"
    )
    assert run.results["metrics"]["val"]["all"] > 40
    assert run.results["epochs"][6]["trained_on"] < run.results["epochs"][0]["trained_on"]
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
    asked = cli("predict", f"checkpoint={run.out}", "question=Is there a dog?", "top=1")
    assert asked.stdout.split()[-1] == "yes"
    taught = cli("train", *TINY, f"augment.teacher.checkpoint={run.out}").results["augment"]
    assert (taught["teacher_name"], taught["teacher"]) == ("checkpoint", run.results["metrics"])


def test_it_is_fine_tuned_and_resumes_exactly(cli, tmp_path):
    whole = cli("train", *SPELLING, "augment.teacher=self")
    assert whole.results["epochs"][-1]["stage"] == "finetune"
    killed_at(2, cli, *SPELLING, "augment.teacher=self", "save_minutes=0", out=tmp_path / "cut")
    resumed = cli("train", *SPELLING, "augment.teacher=self", out=tmp_path / "cut")
    assert "Resuming finetune" in resumed.stdout
    assert_same_run(whole.out, resumed.out)


def test_an_objective_that_needs_logits_is_refused(cli):
    assert cli("train", *SPELLING, "train.objective=adjusted").refused("fixed list of answers")


def test_its_keys_need_only_its_module_and_its_yaml_file(cli, tmp_path):
    (tmp_path / "conf/model").mkdir(parents=True)
    (tmp_path / "conf/model/speller.yaml").write_text(
        "defaults: [/objective: plain]\nnetwork: speller"
    )
    typed = "--config-dir", tmp_path / "conf", *TINY, "model=speller", "augment=none"
    assert "pooling: sum" in cli("train", *typed, "--cfg=job").stdout
    assert cli("train", *typed, "model.poling=max").refused("Did you mean model.pooling?")
    run = cli("train", *typed, "model.pooling=max")
    assert Checkpoint.load(run.out).network.question.mode == "max"
