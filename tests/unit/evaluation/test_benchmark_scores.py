"""Scores that can be published: reply rules, the circular rule, POPE's F1 and breakdowns.

The rows are made up, under the columns of the benchmarks' own tables.
"""

import json

import numpy as np
import pytest
from helpers import BLIND
from records import picture, save, single

from vqa_cl.data.conventions import METRICS
from vqa_cl.data.open_vocabulary import OpenVocabulary
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.data.written import PICTURE
from vqa_cl.errors import UserError
from vqa_cl.evaluation.baselines import baselines
from vqa_cl.evaluation.leaks import Leaks
from vqa_cl.evaluation.metric import mean_accuracy
from vqa_cl.evaluation.results import Predictions, Results
from vqa_cl.formats.benchmarks.declared import benchmark_named
from vqa_cl.formats.tables.questions import read_questions
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.reporting.finding import find_runs
from vqa_cl.storage.cache import StageCache

ANIMALS = ["owl", "red fox", "hare"]
IMAGE = {"bytes": picture("red"), "path": None}
ASKED = {"question": "Which is it?", "image": IMAGE}
LISTED = "A. owl\nB. red fox\nC. hare"
BY_LETTER = "Answer with the option's letter from the given choices directly."
BY_WORD = "Answer the question using a single word or phrase."
SCIENCE = {"choices": ANIMALS, "answer": 1, "hint": "It barks.", "lecture": "", "skill": "Name"}
SCIENCE |= {"subject": "natural science", "grade": "grade10"}
MMMU = {"id": "validation_Art_Theory_7", "question": "Which is <image 1>?", "image_1": IMAGE}
MMMU |= {"options": str(ANIMALS), "answer": "B", "topic_difficulty": "Easy", "subfield": "Oil"}
MMBENCH = {"index": 4, "hint": "It barks.", "A": "owl", "B": "red fox", "C": "hare", "D": "nan"}
MMBENCH |= {"answer": "B", "category": "animal", "L2-category": "perception", "split": "dev"}
GQA = {"id": "07", "imageId": "n1", "question": "Which is it?", "answer": "t-shirt"}
GQA |= {"fullAnswer": "A shirt.", "isBalanced": True, "types": {"structural": "query"}}
POPE = {"id": "0", "question_id": "1", "answer": "no", "image_source": "a", "category": "random"}
DOCVQA = {"questionId": "5", "docId": 1, "answers": ["Ada's"], "question_types": ["form", "list"]}
VIZWIZ = {"question_id": "VizWiz_val_00000000", "answers": ["two"] * 10, "category": "number"}
HUB = {
    "ScienceQA": ASKED | SCIENCE,
    "MMMU": MMMU | {"question_type": "multiple-choice"},
    "MMBench": ASKED | MMBENCH,
    "ChartQA": ASKED | {"type": "human_test", "answer": "40"},
    "DocVQA": ASKED | DOCVQA,
    "GQA": GQA,
    "POPE": ASKED | POPE,
    "VizWiz": ASKED | VIZWIZ | {"question": "which is IT?"},
}
PROMPTS = {
    "ScienceQA": f"Context: It barks.\nWhich is it?\n{LISTED}\n{BY_LETTER}",
    "MMMU": f"Which is <image 1>?\n{LISTED}\n\n{BY_LETTER}",
    "MMBench": f"It barks. Which is it? There are several options:\n{LISTED}\n\n{BY_LETTER}",
    "ChartQA": "Which is it?\nAnswer the question with a single word.",
    "DocVQA": f"Which is it?\n{BY_WORD}",
    "GQA": f"Which is it?\n{BY_WORD}",
    "POPE": f"Which is it?\n{BY_WORD}",
    "VizWiz": "Which is it?\nWhen the provided information is insufficient, respond with "
    f"'Unanswerable'.\n{BY_WORD}",
}


def read(tmp_path, rows, whole=True):
    return read_questions([save(tmp_path / "test.parquet", rows)], whole=whole).questions


def kinds(warnings):
    return {warning.kind for warning in warnings}


def turned(count, category=lambda number: "toy"):
    """MMBench's rows: each question in its three turns. The right option is always the owl."""
    return [
        {"index": number + turn * 10**6, "question": f"Which is number {number}?", "hint": ""}
        | dict(zip("ABC", ANIMALS[turn:] + ANIMALS[:turn], strict=True))
        | {"answer": "ACB"[turn], "category": category(number), "l2-category": "toys"}
        | {"image": f"{number}.png"}
        for turn in range(3)
        for number in range(count)
    ]


def answered(rows, wrong=()):
    return [row | {"prediction": "D" if row["index"] in wrong else row["answer"]} for row in rows]


@pytest.mark.parametrize("name", HUB)
def test_a_table_from_the_hub_is_recognised_and_asked_in_its_own_words(tmp_path, name):
    questions = read(tmp_path, [HUB[name]])
    (message,) = OpenVocabulary([], []).asking(questions).question(questions.as_written, 0)
    assert (questions.conventions.benchmark, message.text) == (name, PICTURE + PROMPTS[name])


def test_common_column_names_alone_make_no_benchmark(tmp_path):
    assert not read(tmp_path, [HUB["ChartQA"] | {"type": "bar"}]).conventions.benchmark


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        (
            "ScienceQA",
            ["B", "b", "B. owl", "The answer is B."],
            ["(B)", "B) red fox", "A. red fox"],
        ),
        (
            "MMMU",
            [
                "(A) no, (B) yes",
                "A or B",
                "B.",
                "so it is no owl but a red fox",
                "**B**",
                "red fox",
            ],
            ["B or A", "B. A red fox", "I do not know"],
        ),
        (
            "MMBench",
            ["B: owl", "A fine guess is (B)", "it is a Red Fox", "**B**", "so I pick Bx"],
            ["b", "E", "an owl or a red fox", "B, no: C"],
        ),
        ("GQA", ["T-shirt.", "tshirt"], ["t shirt", "a t-shirt"]),
        ("VizWiz", ["Two.", "2", "the two?"], ["2.0", "twos"]),
        ("ChartQA", ["41", " 4000% "], ["43", "40%", "about 40"]),
        ("DocVQA", ["ADA'S"], ["Eve"]),
        ("POPE", ["NO", "No.", "There is not."], ["Yes", ""]),
    ],
)
def test_a_reply_is_read_by_its_benchmarks_rules(tmp_path, name, right, wrong):
    questions = read(tmp_path, [HUB[name]])
    found = {reply: mean_accuracy(questions, [reply]) for reply in (*right, *wrong)}
    assert found == pytest.approx(dict.fromkeys(right, 100) | dict.fromkeys(wrong, 0))


def test_docvqa_tells_two_apostrophes_apart(tmp_path):
    assert mean_accuracy(read(tmp_path, [HUB["DocVQA"]]), ["Ada\u2019s"]) == pytest.approx(80)


def test_the_rules_hold_neither_for_a_classifier_nor_under_another_metric(tmp_path):
    assert mean_accuracy(read(tmp_path, [GQA], whole=False), ["tshirt"]) == 0
    assert mean_accuracy(read(tmp_path, [GQA]).scored_by("relaxed"), ["tshirt"]) == 0


def test_an_options_text_counts_under_rules_for_letters_only_in_a_file_of_such(score):
    rows = [SCIENCE | {"question_id": number} for number in range(3)]
    assert (score(("red fox", "red fox", "C"), rows), score.warnings) == (200 / 3, [])
    assert score(("red fox", "B", "C"), rows) == 100 / 3
    assert "33.33 would be 66.67" in score.warnings[0]


@pytest.mark.parametrize("name", ["gqa", "chartqa", "docvqa"])
def test_a_models_capital_and_full_stop_cost_nothing(tmp_path, name):
    save(tmp_path / "data/test.jsonl", single("yes", "yes"))
    questions = prepared(tmp_path, benchmark=name).splits["test"].questions
    said = OpenVocabulary([], []).spelled(["Yes.", "Yes."], questions)
    assert mean_accuracy(questions, said) == 100


def test_a_files_full_stops_cost_points_only_with_a_warning(score):
    assert score(("Peru.",), single("Peru"), benchmark="chartqa") == 0
    assert "full stop" in score.warnings[0]


@pytest.mark.parametrize("metric", METRICS)
def test_thinking_is_never_scored(score, metric):
    replies = [
        "<think>\nIt is not so.\n</think>\n\nyes",
        "no, I thought</think>yes",
        "<think>No.</think> Well: <answer> yes </answer>",
        "<think>yes</think>no",
        "<think>yes",
    ]
    rows = [{"question_id": number, "answers": ["yes"] * 10} for number in range(5)]
    assert score(tuple(replies), rows, metric=metric) == 60
    assert kinds(score.warnings) == {"only_thinking"}


def test_a_letter_that_was_given_up_while_thinking_is_not_taken(score):
    rows = [row | {"options": ANIMALS} for row in single("A", "B", "A", "C")]
    replies = (f"<think>Perhaps the answer is C.</think>\n\n{letter}" for letter in "ABAB")
    assert score(tuple(replies), rows) == 75


def test_thinking_in_the_true_answers_is_not_scored_either(score):
    rows = single("<think>Hm.</think>red", "<think>So.</think>red", "blue")
    assert score(("red", "<think>Well.</think>red", "red"), rows) == 200 / 3


@pytest.mark.parametrize("dropped", [(), ("hint", "l2-category")])
def test_a_question_counts_only_if_all_its_turned_copies_are_right(score, dropped):
    rows = answered(turned(4), wrong=(1_000_002, 3))
    rows = [{name: row[name] for name in row if name not in dropped} for row in rows]
    assert (score(rows, None, ("p.tsv", "")), score.warnings) == (50, [])
    document = score.results.to_document()
    assert document["metrics"]["predictions"]["questions"] == 4
    assert document["circular"] == ["predictions"]
    assert score(rows, None, ("p.tsv", ""), benchmark="none") == 250 / 3
    assert score.results.to_document()["asked"] != document["asked"]


def test_large_ids_alone_make_no_copies(score):
    rows = [{"index": n * 10**6, "A": "x", "B": f"y{n}", "answer": "A"} for n in range(2)]
    assert score(answered(rows, wrong=[0]), None) == 50


def test_missing_copies_never_raise_the_score_in_silence(score):
    assert score(answered(turned(4)[:4]), None) == 100
    assert kinds(score.warnings) == {"copies_missing"}
    rows = answered(turned(2), wrong=[1])
    rows[2]["prediction"] = None
    assert score(rows, None, subset=True) == 0
    rows[3]["prediction"] = None
    with pytest.raises(UserError, match="turned copies"):
        score(rows, None, subset=True)


def test_unseen_questions_and_baselines_follow_the_circular_rule(tmp_path):
    questions = read(tmp_path, turned(3))
    replies = [*"AAACCCBBA"]  # The last copy of the last question is wrong.
    leaked = np.array(questions.ids) == 1_000_000
    results = Results({"dev": Predictions(questions, replies)}, leaks=Leaks(scored={"dev": leaked}))
    assert (results.unseen["dev"]["all"], results.unseen["dev"]["questions"]) == (50, 2)
    results.leaks.scored["dev"] = np.array(questions.ids) < 3
    assert results.unseen == {}
    found = baselines(questions, {"": ["A", "owl"]}, Vocabulary([], ["owl"]))
    assert found == {"prior": 0, "inverted_prior": 100, "vocabulary_ceiling": 100}


def prepared(tmp_path, **settings):
    dataset, cache = DatasetSettings(root=tmp_path / "data", **settings), StageCache(tmp_path / "c")
    return prepare_questions(dataset, cache, with_train=False, reader=OpenVocabulary)


def test_a_sample_of_questions_keeps_all_their_copies(tmp_path):
    save(tmp_path / "data/dev.tsv", turned(20))
    ids = prepared(tmp_path, max_questions=5).splits["dev"].questions.ids
    assert ids == [key + turn * 10**6 for turn in range(3) for key in ids[:5]]


def test_gqas_pictures_come_from_their_own_table(tmp_path):
    save(tmp_path / "data/testdev-00000-of-00001.parquet", [GQA])
    rows = [{"id": "n0", "image": {"bytes": picture("blue"), "path": None}}]
    save(tmp_path / "images/testdev.parquet", [*rows, {"id": "n1", "image": IMAGE}])
    pictures = prepared(tmp_path, images=tmp_path / "images").splits["testdev"].pictures
    assert pictures.files["n1"].read_bytes() == IMAGE["bytes"]


def test_pope_has_an_f1_overall_and_in_each_of_its_sets(score):
    true, said = ["yes"] * 4 + ["no"] * 2, ["Yes.", "yes", "No", "", "yes", "no"]
    rows = [
        POPE | {"id": n, "question_id": n // 2, "category": "ab"[n % 2], "answer": a, "pred": b}
        for n, (a, b) in enumerate(zip(true, said, strict=True))
    ]
    assert score(rows, None) == 50
    document, names = score.results.to_document(), ("f1", "precision", "recall", "yes_share")
    overall, first = document["metrics"]["predictions"], document["by"]["predictions"]["category"]
    assert [overall[name] for name in names] == pytest.approx([400 / 7, 200 / 3, 50, 50])
    assert [first["a"][name] for name in names] == pytest.approx([50, 50, 50, 200 / 3])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ScienceQA", {"subject": ["natural science"], "grades": ["7-12"]}),
        (
            "MMMU",
            {"subject": ["Art_Theory"], "discipline": ["Art and Design"], "difficulty": ["Easy"]},
        ),
        ("MMBench", {"category": ["animal"], "l2-category": ["perception"]}),
        ("ChartQA", {"author": ["human"]}),
        ("DocVQA", {"question_types": ["form", "list"]}),
        ("GQA", {"structural": ["query"]}),
    ],
)
def test_a_benchmark_has_its_own_categories(tmp_path, name, expected):
    found = Predictions(read(tmp_path, [HUB[name]]), ["B"]).breakdown()
    assert {column: [*groups] for column, groups in found.items()} == expected


def test_chartqas_own_files_tell_who_wrote_a_question(tmp_path):
    for author in ("human", "augmented"):
        rows = [{"imgname": "1.png", "query": "How high?", "label": "4"}]
        save(tmp_path / f"data/test/test_{author}.json", rows)
    found = Predictions(prepared(tmp_path).splits["test"].questions, ["4", "9"]).breakdown()
    assert {name: group["all"] for name, group in found["author"].items()} == {
        "augmented": 0,
        "human": 100,
    }


def test_scores_by_named_columns_of_either_file(cli, tmp_path):
    sites = ["[bold]north\x1b[2J", "site 10", "site 2", None]
    truth = [row | {"the site": site} for row, site in zip(single(*"wxyz"), sites, strict=True)]
    said = [{"question_id": n, "prediction": "wxzz"[n], "shots": n // 2} for n in range(4)]
    files = [
        f"predictions={save(tmp_path / 'p.json', said)}",
        f"annotations={save(tmp_path / 'a.json', truth)}",
    ]
    run = cli("eval", *files, "dataset.by=[the site,Shots]")
    found = run.results["by"]["predictions"]
    by_site = [(label, group["all"]) for label, group in found["the site"].items()]
    assert by_site == [("(none)", 100), (sites[0], 100), ("site 2", 0), ("site 10", 100)]
    assert found["Shots"] == {"0": {"all": 100, "questions": 2}, "1": {"all": 50, "questions": 2}}
    assert "[bold]north\\x1b[2J" in run.stdout
    assert cli("eval", *files, "dataset.by=shot").refused("the site", "Did you mean shots")


def test_a_run_is_broken_down_and_stays_the_same_run(cli, tmp_path):
    rows = [row | {"site": "ab"[n % 2]} for n, row in enumerate(single(*"xxxy" * 3))]
    save(tmp_path / "data/train.json", rows)
    save(tmp_path / "data/test.json", [row | {"image": 99} for row in rows])
    settings = *BLIND, f"dataset.root={tmp_path / 'data'}"
    assert cli("train", *settings, "dataset.by=[sight]").refused("sight", "site")
    plain, run = cli("train", *settings), cli("train", *settings, "dataset.by=[site]")
    assert [group["questions"] for group in run.results["by"]["test"]["site"].values()] == [6, 6]
    assert "site (test)" in run.stdout
    assert (plain.results["by"], run.cached()) == ({}, {"prepare"})
    assert plain.results["data"] == run.results["data"]
    first, second = find_runs([plain.out, run.out])[0]
    assert first.setup == second.setup
    sweep = tmp_path / "sweep"
    cli("train", "-m", *settings, out=sweep)
    assert "finished already" in cli("train", "-m", *settings, "dataset.by=site", out=sweep).stdout
    again = cli("eval", f"checkpoint={plain.out}", "dataset.by=[site]")
    assert again.results["by"] == run.results["by"]


def test_what_the_report_pairs_is_one_score_for_each_original(cli, tmp_path):
    rows = answered(turned(4, category=lambda number: "ab"[number // 3]), wrong=[2_000_001])
    run = cli("eval", f"predictions={save(tmp_path / 'p.tsv', rows)}")
    kept = json.loads((run.out / "by_image.json").read_text())
    scores, images = kept["by_question"]["predictions"]
    assert (scores, len(images)) == ([100, 0, 100, 100], 4)
    assert np.sum(kept["splits"]["predictions"], axis=1).tolist() == [300, 4]
    groups = run.results["by"]["predictions"]["category"]
    assert groups["a"] == {"all": pytest.approx(200 / 3), "questions": 3}
    assert "circular" in run.stdout


@pytest.mark.parametrize(
    ("truth", "said", "is_warned"),
    [("ABC" * 4, "B" * 11 + "A", True), ("ABC" * 4, "ABB" * 4, False), ("B" * 12, "B" * 12, False)],
)
def test_nearly_always_the_same_option_is_pointed_out(score, truth, said, is_warned):
    score(tuple(said), [row | {"options": ANIMALS} for row in single(*truth)])
    assert any("option B" in warning for warning in score.warnings) == is_warned


def test_so_is_nearly_always_yes(score):
    score(("Yes, there is.",) * 12, single(*["yes", "no"] * 6), benchmark="pope")
    assert kinds(score.warnings) == {"same_answer"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extract: mmmu_leter", "Did you mean mmmu_letter"),
        ("extract: {a: b}", "should be text"),
        ("categories: {a: {colum: b}}", "Did you mean column"),
        ("categories: {a: {pattern: (b)}}", "needs a column"),
        ("categories: {a: {column: b, pattern: (}}", "not a regular expression"),
        ("categories: {a: {column: b, pattern: c}}", "round brackets"),
    ],
)
def test_bad_rules_or_categories_name_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        benchmark_named(str(save(tmp_path / "mine.yaml", text)))
