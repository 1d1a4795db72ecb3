"""The parts of our recipes."""

import numpy as np
import pytest
import torch
from helpers import TENTHS, TINY, TINY_SIZES, TINY_WHOLE, random_image, results_in, write_csv
from own_classes import SEEN

from vqa_cl.formats.features.regions import format_row


@pytest.mark.usefixtures("warm")
def test_ecl_warms_a_new_network_up_before_it_ranks(cli):
    settings = (*TINY, "augment=none", "curriculum=cl", *TENTHS, "train.epochs=6")
    sizes = [
        [e["trained_on"] for e in cli("train", *settings, *more).results["epochs"]]
        for more in ([], ["curriculum.warm_epochs=0"])
    ]
    assert sizes == [[480, 480, 48, 96, 144, 192], [48, 96, 144, 192, 240, 288]]


@pytest.mark.usefixtures("warm")
def test_replay_adds_originals_outside_the_curriculum_and_to_its_control(cli):
    spy = ("finetune.objective._target_=own_classes.Scaled", "finetune.batch_size=1000")
    run = cli(
        "train", *TINY_WHOLE, "curriculum=cl", *TENTHS, "finetune.replay=1.5", *spy, "control=true"
    )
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
        *TINY_SIZES,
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
            *TINY_SIZES,
        ).results
        pools.append((results["augment"]["kinds"], "closed" in results["metrics"]["val"]))
    assert pools[0] == (pools[1][0], True)
    assert pools[0][0]["yes/no"] > 0


@pytest.mark.usefixtures("warm")
def test_the_recipe_starts_its_words_from_an_encoder(cli, encoder, tmp_path):
    vectors = encoder.replace("model.encoder", "model.word_vectors")
    run = cli("train", *TINY, "recipe=robust", "train.epochs=1", "train.lr=0", vectors)
    assert "teacher4" in run.results["stages"]
    stored = torch.load(run.out / "before_finetune.pt")
    words = stored["weights"]["encoder.embedding.weight"][:-1]
    spread = words.T @ words  # Principal components do not correlate, and fall in size.
    torch.testing.assert_close(
        spread, spread.diag().sort(descending=True)[0].diag(), atol=1e-2, rtol=0
    )
    missing = cli("train", *TINY, "recipe=robust", f"model.word_vectors={tmp_path}")
    assert missing.refused("model.word_vectors=null")
