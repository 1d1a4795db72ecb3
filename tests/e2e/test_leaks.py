"""A known leak never raises a score, and every command finds the same leaks."""

import pytest
from helpers import BLIND, TINY, write_csv
from pyarrow import parquet
from records import picture, save


def row(key, image, answer):
    return {"question_id": key, "image": image, "question": "Which?", "answer": answer}


@pytest.fixture
def leaky(tmp_path):
    """The first two of four questions in val are in training too."""
    save(tmp_path / "a/train.csv", [row(n, n, "red") for n in range(3)])
    val = [row(7, 0, "red"), row(8, 1, "red"), row(1, 5, "red"), row(2, 6, "blue")]
    return f"dataset.root={save(tmp_path / 'a/val.csv', val).parent}"


def test_the_leaking_rows_are_left_out_of_training(cli, leaky):
    run = cli("train", *BLIND, leaky)
    assert parquet.read_table(run.out / "history.parquet")["question_id"].to_pylist() == [2]
    assert "Left out of training: 2 of 3 rows" in run.stderr
    for found in (run, cli("eval", f"checkpoint={run.out}")):
        results = found.results
        assert (results["leaks"], results["leaks_left_out"]) == ({"val": {"model": 2}}, {"val": 2})
        assert (results["metrics"]["val"]["questions"], "LEAK" in found.stderr) == (4, False)


def test_the_papers_recipe_keeps_them_and_gives_the_unseen_score_beside_the_total(cli, leaky):
    run = cli("train", *BLIND, leaky, "recipe=paper")
    for found in (run, cli("eval", f"checkpoint={run.out}")):
        results = found.results
        assert (results["leaks"], results["leaks_left_out"]) == ({"val": {"model": 2}}, {"val": 0})
        assert (results["metrics"]["val"]["all"], results["unseen"]["val"]["all"]) == (75, 50)
        assert "unseen questions" in found.stdout


def test_what_a_given_checkpoint_has_learnt_is_left_out_of_the_score(cli, leaky):
    learnt = cli("train", *BLIND, leaky, "dataset.leaks=keep").out
    scored = cli("eval", f"checkpoint={learnt}", "dataset.leaks=auto")
    tuned = cli("train", *BLIND, leaky, "augment=originals", f"model.checkpoint={learnt}")
    for results in (scored.results, tuned.results):
        assert (results["metrics"]["val"]["all"], results["metrics"]["val"]["questions"]) == (50, 2)
        assert results["leaks_left_out"] == {"val": 2}


def test_if_every_training_row_leaks_they_are_left_out_of_the_score(cli, tmp_path):
    def table(split, *colours):
        images = [{"bytes": picture(colour), "path": f"{split}.png"} for colour in colours]
        save(tmp_path / f"a/{split}.parquet", [row(n, one, "x") for n, one in enumerate(images)])

    table("train", "red")
    table("val", "red", "blue")
    table("test", "red")
    run = cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}")
    assert run.results["leaks_left_out"] == {"val": 1, "test": 0}
    assert "LEAK: the model was trained on 1 of the 1 questions of split test" in run.stderr


def test_eval_and_the_check_of_a_teacher_know_a_copy_of_a_picture(cli, tmp_path):
    (tmp_path / "pictures").mkdir()
    for name, colour in zip("abcde", ("red", "red", "blue", "green", "white"), strict=True):
        (tmp_path / f"pictures/{name}.png").write_bytes(picture(colour))

    def data(folder, train, val):
        for split, names in (("train", train), ("val", val)):
            write_csv(
                tmp_path / folder / f"{split}.csv", [(f"{n}.png", "Which?", n) for n in names]
            )
        return f"dataset.root={tmp_path / folder}", f"dataset.images={tmp_path / 'pictures'}"

    run = cli("train", *BLIND, *data("first", "ad", "bc"))
    for found in (run, cli("eval", f"checkpoint={run.out}")):
        assert found.results["leaks"] == {"val": {"model": 1}}
    teacher = cli("train", *BLIND, *data("second", "a", "c")).out
    given = "augment=kddaug", f"augment.teacher.checkpoint={teacher}"
    assert cli("train", *BLIND, *data("third", "de", "bc"), *given).refused("trained on 1 of the 2")


@pytest.mark.usefixtures("warm")
def test_a_checkpoint_that_has_seen_the_hold_out_does_not_win_by_it(cli, whole_run):
    whole = whole_run.out
    tuned = cli("train", *TINY, f"model.checkpoint={whole}", "holdout=0.2", "finetune.lr=0")
    results = tuned.results
    assert (results["selected"], results["metrics"]) == ({}, results["last_epoch"])
    taught = cli("train", *TINY, f"augment.teacher.checkpoint={whole}").results
    for found in (results, taught):
        assert "holdout" not in found["augment"]
        assert "holdout_seen" in [warning["kind"] for warning in found["warnings"]]
