"""Users' text and pictures keep what they mean."""

import pytest
from helpers import BLIND, write_csv
from records import RESULTS, ROWS, save

LEARNING = (*BLIND, "train.epochs=40", "train.lr=0.03")


@pytest.mark.parametrize(
    ("start", "other", "nouns"),
    [
        ("请你仔细看一看这张图片然后告诉我", "图中的", ("杯子", "树叶")),
        ("これは", "この", ("コップ", "はっぱ")),
        ("สีอะไรคือ", "นี่", ("ถ้วย", "ใบไม้")),
    ],
)
def test_a_model_learns_the_noun_of_a_question_without_spaces(cli, tmp_path, start, other, nouns):
    answers = ["The Red", "X-ray"]
    for split, openings in (("train", (start, other, "")), ("val", (other + start,))):
        rows = [
            (split, f"{o}{n}", a) for o in openings for n, a in zip(nouns, answers, strict=True)
        ]
        write_csv(tmp_path / f"a/{split}.csv", rows)
    run = cli("train", *LEARNING, f"dataset.root={tmp_path / 'a'}")
    assert [entry["answer"] for entry in run.predictions("val")] == answers
    assert (
        "X-ray" in cli("predict", f"checkpoint={run.out}", f"question={nouns[1]}", "top=1").stdout
    )


def test_escape_codes_do_not_reach_the_terminal(cli, tmp_path):
    odd = "\x1b[35;9m\x07\x9b"
    truth = save(tmp_path / "a.json", [row | {"question_type": odd, odd: ""} for row in ROWS])
    files = f"predictions={save(tmp_path / 'p.json', RESULTS)}", f"annotations={truth}"
    for run in (cli("eval", *files), cli("eval", *files, "dataset.columns.answer=absent")):
        shown = run.stdout + run.stderr
        assert r"\x1b[35;9m" in shown and shown.replace("\n", "").isprintable()
