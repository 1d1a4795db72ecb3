"""Files that could be read in two ways give the right score or a refusal."""

from helpers import BLIND
from records import save

COLOURS = ["red", "blue", "green", "pink"]
PLAIN = [{"image": f"{c}.jpg", "question": "Which?", "answer": c} for c in COLOURS]


def test_a_run_on_one_table_is_scored_again_on_its_own_split(cli, tmp_path):
    splits = ["train", "val/../../x", "train", "val/../../x"]
    rows = [row | {"split": split} for row, split in zip(PLAIN, splits, strict=True)]
    rows[1]["answer"] = rows[2]["answer"] = "red"
    table = save(tmp_path / "data/all.csv", rows)
    run = cli("train", *BLIND, f"dataset.root={table.parent}")
    again = cli("eval", f"predictions={run.out}/predictions/val_x.json", f"annotations={table}")
    assert "is scored on split val_x" in again.stdout
    assert again.results["metrics"]["predictions"]["all"] == 50
