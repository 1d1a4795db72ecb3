"""One rule for fields, and rows that are paired only if they agree."""

from records import RESULTS, ROWS, save


def test_the_command_says_what_it_took_and_left_out(cli, tmp_path):
    given = save(tmp_path / "p.json", [*RESULTS, {"question_id": 9, "answer": "x"}])
    run = cli("eval", f"predictions={given}", f"annotations={save(tmp_path / 'a.csv', ROWS)}")
    assert "p.json: prediction from answer, question_id from question_id" in run.stdout
    assert "answer from answers" in run.stdout
    assert "1 predictions" in run.results["warnings"][0]["message"]
