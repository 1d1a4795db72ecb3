"""Leaks go by what was asked of which picture."""

from helpers import BLIND, write_csv
from records import picture, save


def test_the_score_on_unseen_questions_stands_beside_the_total(cli, tmp_path):
    def row(key, image, answer):
        return {"question_id": key, "image": image, "question": "Which?", "answer": answer}

    save(tmp_path / "a/train.csv", [row(n, n, "red") for n in range(3)])
    save(
        tmp_path / "a/val.csv",
        [row(7, 0, "red"), row(8, 1, "red"), row(1, 5, "red"), row(2, 6, "blue")],
    )
    run = cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}")
    for found in (run, cli("eval", f"checkpoint={run.out}")):
        results = found.results
        assert (results["leaks"], "unseen questions" in found.stdout) == (
            {"val": {"model": 2}},
            True,
        )
        assert (results["metrics"]["val"]["all"], results["unseen"]["val"]["all"]) == (75, 50)


def test_a_copy_of_a_picture_is_the_same_image(cli, tmp_path):
    write_csv(tmp_path / "a/train.csv", [("a.png", "Which?", "red")])
    write_csv(tmp_path / "a/val.csv", [("b.png", "Which?", "red"), ("c.png", "Which?", "blue")])
    for name, colour in zip("abc", ("red", "red", "blue"), strict=True):
        (tmp_path / f"a/{name}.png").write_bytes(picture(colour))
    run = cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}", f"dataset.images={tmp_path / 'a'}")
    assert run.results["leaks"] == {"val": {"model": 1}}


def test_pictures_in_tables_go_by_their_bytes(cli, tmp_path):
    for split in ("train", "val"):
        image = {"bytes": picture("red"), "path": f"{split}.png"}
        save(
            tmp_path / f"a/{split}.parquet", [{"image": image, "question": "Which?", "answer": "x"}]
        )
    assert (
        cli("train", *BLIND, f"dataset.root={tmp_path / 'a'}").results["leaks"]["val"]["model"] == 1
    )
