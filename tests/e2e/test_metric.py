import json

import pytest


@pytest.fixture(scope="module")
def official(shared):
    return json.loads((shared / "reference/vqa_scores.json").read_text())


def test_eval_of_a_predictions_file_matches_the_official_summary(cli, shared, official):
    run = cli(
        "eval",
        f"predictions={shared}/reference/vqa_predictions.json",
        f"annotations={shared}/data/vqa_v2_sample/test_annotations.json.gz",
    )
    summary = official["accuracy"]
    expected = {"all": summary["overall"], **summary["perAnswerType"], "questions": 2962}
    assert run.results["metrics"] == {"predictions": pytest.approx(expected, abs=1e-4)}
    by_type = {name: m["all"] for name, m in run.results["question_types"]["predictions"].items()}
    assert by_type == pytest.approx(summary["perQuestionType"], abs=1e-4)
    assert "what color is the" in run.stdout
