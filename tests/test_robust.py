"""The parts of our recipes."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import (
    TINY,
    TINY_AUTO,
    TINY_MODEL,
    architecture,
    epoch_of,
    random_image,
    results_in,
    split_of,
    write_csv,
)
from own_classes import SEEN

from vqa_cl.augment.kddaug.paraphrases import same_meaning_neighbors, without_changed_meaning
from vqa_cl.curricula.base import Scores
from vqa_cl.curricula.ecl import CL
from vqa_cl.data.questions import Column, Questions, Record
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.readers.region_tsv import format_row
from vqa_cl.models.base import ModelTask, Output, Regions
from vqa_cl.models.updn import UpDn
from vqa_cl.objectives.adjusted import Adjusted
from vqa_cl.objectives.base import Batch, Task
from vqa_cl.objectives.criteria import criterion_of, cross_entropy, least_loss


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
    targets, network = (
        torch.tensor([[0.3, 0.6, 0.9], [1e-9, 0.2, 1e-9]]),
        SimpleNamespace(single_answer=single_answer),
    )
    perfect = targets.log() if single_answer else targets.logit()
    expected = criterion_of(network)(perfect, targets)
    np.testing.assert_allclose(least_loss(network, targets.numpy()), expected, atol=1e-6)


def test_ecl_warms_a_new_network_up_before_it_ranks(cli):
    settings = (*TINY, "augment=none", "curriculum=cl", "train.epochs=6")
    sizes = [
        [e["trained_on"] for e in cli("train", *settings, *more).results["epochs"]]
        for more in ([], ["curriculum.warm_epochs=0"])
    ]
    assert sizes == [[480, 480, 48, 96, 144, 192], [48, 96, 144, 192, 240, 288]]


def test_replay_adds_originals_outside_the_curriculum_and_to_its_control(cli):
    spy = ("finetune.objective._target_=own_classes.Scaled", "finetune.batch_size=1000")
    run = cli("train", *TINY, "curriculum=cl", "finetune.replay=1.5", *spy, "control=true")
    for folder in (run.out, run.out / "control"):
        found = [
            (e["pool"], e["trained_on"], e["replayed"]) for e in results_in(folder)["epochs"][2:]
        ]
        assert found == [(600, 60, 720), (600, 120, 720)]
    task, batch = SEEN["task"], SEEN["batch"]
    rows = batch.samples.numpy()
    assert len(set(rows[rows >= 600])) == 480
    np.testing.assert_array_equal(
        task.vocabulary.tokenise(task.train.questions.text[rows]), batch.tokens
    )


def test_adjusted_logits_leave_the_prior_out_of_the_network():
    split = split_of(*((0, "Is it?", "yes" if row else "no") for row in range(10)))
    vocabulary, logits = Vocabulary([], ["no", "yes"]), torch.zeros(10, 2, requires_grad=True)
    objective = Adjusted(Task(architecture(), vocabulary, split), strength=1, floor=1e-9)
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


def test_the_default_top_k_keeps_nearly_all_of_a_diffuse_teacher(cli, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (key % 9, f"What is on the {('dog', 'cat', 'bus')[key % 7 % 3]} w{key}?", f"thing{key}")
        for key in range(200)
    ]
    write_csv(tmp_path / "train.csv", rows)
    (tmp_path / "f.tsv").write_bytes(
        b"".join(format_row(random_image(key, 2, 4, rng)) for key in range(9))
    )
    data = (
        "dataset=custom",
        f"dataset.root={tmp_path}",
        f"dataset.features={tmp_path}",
        *TINY_MODEL,
    )
    auto, fixed = (
        cli("train", *data, *more).results["augment"]["mass_dropped"]
        for more in ([], ["augment.top_k=64"])
    )
    assert auto < 0.011 and fixed > 0.3


def test_a_data_sets_own_answer_types_do_not_change_the_pairs(cli, tmp_path):
    rng, pools = np.random.default_rng(0), []
    (tmp_path / "f.tsv").write_bytes(
        b"".join(format_row(random_image(key, 2, 4, rng)) for key in range(4))
    )
    rows = [
        (key, f"Is the dog {how}?", "yes", "CLOSED")
        for key, how in enumerate(["big", "old", "wet"])
    ]
    for header in ("image,question,answer,answer_type", "image,question,answer,ignored"):
        for split in ("train", "val"):
            write_csv(tmp_path / f"{split}.csv", rows, header)
        results = cli(
            "train",
            "dataset=custom",
            f"dataset.root={tmp_path}",
            f"dataset.features={tmp_path}",
            *TINY_MODEL,
        ).results
        pools.append((results["augment"]["kinds"], "closed" in results["metrics"]["val"]))
    assert pools[0] == (pools[1][0], True)
    assert pools[0][0]["yes/no"] > 0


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


def test_the_recipe_starts_its_words_from_an_encoder(cli, encoder, tmp_path):
    vectors = encoder.replace("model.encoder", "model.word_vectors")
    run = cli("train", *TINY_AUTO, "recipe=robust", "train.epochs=1", "train.lr=0", vectors)
    assert "teacher4" in run.results["stages"]
    stored = torch.load(run.out / "before_finetune.pt")
    words = stored["weights"]["encoder.embedding.weight"][:-1]
    spread = words.T @ words  # Principal components do not correlate, and fall in size.
    torch.testing.assert_close(
        spread, spread.diag().sort(descending=True)[0].diag(), atol=1e-2, rtol=0
    )
    missing = cli("train", *TINY_AUTO, "recipe=robust", f"model.word_vectors={tmp_path}")
    assert missing.refused("model.word_vectors=null")


def test_a_null_region_lets_updn_tell_one_object_from_three():
    one, three = (Regions(torch.ones(1, count, 20)) for count in (1, 3))
    for null_region in (False, True):
        task = ModelTask(["a", "b"], ["w"], 20)
        network = UpDn(task, hidden=16, word_dim=4, null_region=null_region).eval()
        first, second = (network(torch.zeros(1, 14).long(), image).joint for image in (one, three))
        assert torch.allclose(first, second, atol=1e-6) != null_region
