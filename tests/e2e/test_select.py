"""`vqa-cl select` and `vqa-cl audit`, and the runs that take a choice."""

import csv
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from helpers import BLIND, TINY_SCENES, TINY_SIZES, TINY_WORLD, write_csv
from PIL import Image
from pyarrow import parquet
from records import save
from reports import Page, reported, rows
from tiny_vlms import save_data, save_model

from vqa_cl.api import ranks_in
from vqa_cl.pipeline.judge import Judge

QUICK = "judge.epochs=1"
TOPICS = {"sky": "blue", "grass": "green", "snow": "white", "coal": "black"}


def colours(size):
    """Rows whose question tells the answer."""
    topics = [*TOPICS.items()] * size
    return [
        {"id": 100 + n, "image": f"{n}.png", "question": f"What colour is {t}?", "answer": answer}
        for n, (t, answer) in enumerate(topics[:size])
    ]


def chats(size, reply="{}"):
    """As LLaVA has them. Every second one asks a second question."""
    found = []
    for n, row in enumerate(colours(size)):
        texts = [f"<image>\n{row['question']}", reply.format(row["answer"]), "Is it red?", "no"]
        turns = zip(["human", "gpt"] * (1 + n % 2), texts, strict=False)
        messages = [{"from": who, "value": text} for who, text in turns]
        found.append({"id": f"c{n}", "image": row["image"], "conversations": messages, "x": [n]})
    return found


def custom(root):
    return "dataset=custom", f"dataset.root={root}"


@pytest.fixture
def data(tmp_path):
    save(tmp_path / "data/train.csv", colours(60))
    write_csv(tmp_path / "data/val.csv", [(f"v{n}.png", "What is it?", "sky") for n in range(5)])
    return custom(tmp_path / "data")


def scores_of(run):
    assert run.status == 0, run.stderr
    return parquet.read_table(run.out / "scores.parquet").to_pylist()


def chosen_by(run):
    return [row["question_id"] for row in scores_of(run) if row["chosen"]]


def table_of(run, name):
    assert run.status == 0, run.stderr
    with (run.out / name).open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def trained_on(run):
    assert run.status == 0, run.stderr
    return parquet.read_table(run.out / "history.parquet")["question_id"].to_pylist()


def draw(folder, count):
    folder.mkdir(parents=True)
    for n in range(count):
        Image.new("RGB", (16, 16), (4 * n, 0, 0)).save(folder / f"{n}.png")
    return f"dataset.images={folder}"


def test_each_method_writes_its_share_and_one_judge_serves_all(cli, data):
    choices = {}
    for method in ("learnable", "balanced", "clusters", "auto", "random"):
        run = cli("select", *data, QUICK, f"method={method}", "keep=0.25")
        scores = scores_of(run)
        choices[method] = ids = chosen_by(run)
        assert [row["question_id"] for row in scores] == [*range(100, 160)]
        assert sorted(scores, key=lambda row: -row["score"])[:15] == sorted(
            (row for row in scores if row["chosen"]), key=lambda row: -row["score"]
        )
        assert [int(row["id"]) for row in table_of(run, "train.csv")] == ids
        assert ("judge: from the cache" in run.stdout) == (method not in ("learnable", "random"))
        assert "Chose 15 of 60 records" in run.stdout
    assert len({*map(tuple, choices.values())}) == 5
    assert "judge: from the cache" in cli("audit", *data, QUICK, "plant=0").stdout


def test_the_seed_decides_the_choice_and_evaluation_splits_do_not(cli, data, tmp_path):
    first = scores_of(cli("select", *data, QUICK, "keep=12"))
    (tmp_path / "data/val.csv").unlink()
    assert scores_of(cli("select", *data, QUICK, "keep=12", f"cache={tmp_path / 'new'}")) == first
    assert scores_of(cli("select", *data, QUICK, "keep=12", "seed=1")) != first
    assert sum(row["chosen"] for row in first) == 12


def test_the_judge_never_rates_a_row_that_it_learnt(cli, tmp_path, monkeypatch):
    """Each answer is a coin's toss, which a network can learn only by heart."""
    tosses = np.random.default_rng(0).choice(["yes", "no"], 90)
    write_csv(tmp_path / "d/train.csv", [(n, f"Is word{n} so?", a) for n, a in enumerate(tosses)])

    def agreement(cache):
        run = cli("audit", *custom(tmp_path / "d"), "plant=0", f"cache={tmp_path / cache}")
        found = table_of(run, "suspects.csv")
        return np.mean([row["answer"] == row["suggested"] for row in found])

    def on_all_rows(judge, _, label, train=Judge._trained):
        return train(judge, np.arange(90), label)

    assert agreement("first") < 0.65
    monkeypatch.setattr(Judge, "_trained", on_all_rows)
    assert agreement("second") > 0.95


def test_a_run_trains_on_the_subset_and_refuses_one_of_other_data(cli, data, tmp_path):
    chosen = cli("select", *data, QUICK)
    subset = f"dataset.subset={chosen.out}"
    run = cli("train", *BLIND, *data, subset)
    assert trained_on(run) == chosen_by(chosen)
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
    own = cli("train", *BLIND, *data, QUICK, "dataset.share=0.2", "dataset.share_by=auto")
    assert trained_on(own) == chosen_by(chosen)

    renumbered = "dataset.columns.question_id=none"
    assert cli("train", *BLIND, *data, subset, renumbered).refused("other question ids")
    assert cli("train", *BLIND, *data, subset, "dataset.share=0.5").refused("a share already")
    assert cli("train", *BLIND, *data, f"dataset.subset={tmp_path}").refused("vqa-cl select")
    save(tmp_path / "data/train.csv", [row | {"answer": "grey"} for row in colours(60)])
    assert cli("train", *BLIND, *data, subset).refused("made from other data")


@pytest.mark.parametrize(
    ("setting", "phrase"),
    [
        *((f"keep={keep}", "keep must be a share") for keep in (0, -0.2, 1.5, "'20%'", "true")),
        ("keep=61", "more than the 60 training records"),
        ("method=lernable", "Did you mean learnable?"),
        ("judge=bog", "Did you mean bag?"),
        ("judge.folds=13", "too small for a judge"),
        ("judge.epochs=0", "must learn first"),
    ],
)
def test_refusals(cli, data, setting, phrase):
    assert cli("select", *data, setting).refused(phrase)


def test_no_file_of_the_users_is_replaced(cli, data, tmp_path):
    for command in ("select", "audit"):
        run = cli(command, *data, out=tmp_path / "data")
        assert (run.status, "folder of your data" in run.stderr) == (2, True)
    mine = save(tmp_path / "other/train.csv", "mine")
    assert cli("select", *data, "method=random", out=mine.parent).status == 2
    assert mine.read_text() == "mine"
    assert {path.name for path in (tmp_path / "data").iterdir()} == {"train.csv", "val.csv"}


def test_chats_are_chosen_whole_and_taught_whole(cli, tmp_path):
    records = chats(40)
    save(tmp_path / "d/train.json", records)
    run = cli("select", *custom(tmp_path / "d"), QUICK, "keep=0.5")
    ids = chosen_by(run)
    kept = [record for record in records if record["id"] in ids]
    assert (len(ids), json.loads((run.out / "train.json").read_bytes())) == (20, kept)
    assert sorted(np.argsort(ranks_in(run.out))[:20]) == [record["x"][0] for record in kept]
    second_turns = [f"{record['id']}-2" for record in kept if len(record["conversations"]) > 2]
    taught = cli("train", *BLIND, *custom(tmp_path / "d"), f"dataset.subset={run.out}")
    assert sorted(trained_on(taught)) == sorted(ids + second_turns)


def test_other_tools_load_the_choice_and_nothing_of_an_earlier_one(cli, data, tmp_path):
    datasets = pytest.importorskip("datasets")
    out = cli("select", *data, "method=random").out
    save(tmp_path / "d/all.jsonl", [row | {"split": "train"} for row in colours(30)])
    run = cli("select", *custom(tmp_path / "d"), "method=random", out=out)
    loaded = datasets.load_dataset(str(out), cache_dir=str(tmp_path / "hf"))["train"]
    assert list(loaded["id"]) == chosen_by(run)
    assert not (out / "train.csv").exists()


def test_shards_and_a_column_of_splits(cli, tmp_path):
    every = colours(30)
    names = [f"train-{n}-of-2.parquet" for n in range(2)]
    for name, part in zip(names, (every[:10], every[10:]), strict=True):
        save(tmp_path / "a" / name, part)
    run = cli("select", *custom(tmp_path / "a"), "method=random", "keep=0.5")
    written = [row for name in names for row in parquet.read_table(run.out / name).to_pylist()]
    assert written == [row for row in every if row["id"] in chosen_by(run)]

    marked = [row | {"split": "train" if row["id"] % 2 else "test"} for row in every]
    save(tmp_path / "b/all.csv", marked)
    run = cli("select", *custom(tmp_path / "b"), "method=random", "keep=1")
    assert [int(row["id"]) for row in table_of(run, "all.csv")] == [*range(101, 130, 2)]
    assert len(ranks_in(run.out)) == 15


@pytest.mark.parametrize("given", [TINY_WORLD, TINY_SCENES, (*TINY_WORLD, "dataset.shift=priors")])
def test_the_papers_layouts(cli, given):
    run = cli("select", *given, "method=learnable", QUICK)
    ids = chosen_by(run)
    tables = [path for path in run.out.glob("[!.]*.json*") if path.name != "selection.json"]
    assert tables
    for path in tables:
        if path.suffix == ".jsonl":
            records = [*map(json.loads, path.read_text().splitlines())]
        else:
            document = json.loads(path.read_bytes())
            records = document.get("questions") or document["annotations"]
        assert {row.get("question_id", row.get("question_index")) for row in records} == {*ids}
    blind = "model=blind", "augment=none", "curriculum=none", *TINY_SIZES
    assert {*trained_on(cli("train", *given, *blind, f"dataset.subset={run.out}"))} == {*ids}


def test_a_sweep_compares_a_share_with_a_random_one_and_with_all(cli):
    small = "dataset=demo", *TINY_WORLD, *TINY_SIZES, QUICK, "train.steps=3", "seed=0,1"
    run = cli("train", "experiment=shares", *small, "dataset.share=0.5,1")
    assert run.status == 0, run.stderr
    assert len([*run.out.glob("*/results.json")]) == 6  # All rows are trained on once a seed.
    found = rows(reported(run.out), "Did the choice of rows help?", split="val")
    assert [(row["against"], row["dataset.share_by"], row["interval over"]) for row in found] == [
        ("a random share", "gaps", "2 seeds"),
        ("all rows", "gaps", "2 seeds"),
    ]
    assert all(float(row["seconds to choose"]) > 0 for row in found)
    assert sum("by size of the training set" in title for title in Page(run.out).pictures) == 1


def test_the_curriculum_starts_on_what_select_chooses(cli):
    world = "dataset.world.train_images=200", "dataset.world.eval_images=10", QUICK
    chosen = cli("select", *world, "keep=0.4", "method=balanced")
    plan = "curriculum=chosen", "curriculum.method=balanced", "curriculum.start=0.4"
    run = cli("train", *world, *TINY_SIZES, "augment=none", *plan, "curriculum.ramp=0.5")
    history = parquet.read_table(run.out / "history.parquet").to_pylist()
    assert {row["question_id"] for row in history if 1 in row["epochs"]} == {*chosen_by(chosen)}
    assert all(2 in row["epochs"] for row in history)
    assert "judge" in run.cached()
    assert cli("train", *world, *plan).refused("Add augment=none")


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    return f"model.name={save_model('llava', tmp_path_factory.mktemp('llava'))}"


def test_long_replies_are_judged_by_a_vision_language_model(cli, llava, tmp_path):
    records = chats(20, reply="this whole picture has colour {} .")
    records.append({"id": "text", "conversations": records[1]["conversations"][2:]})
    save(tmp_path / "d/train.json", records)
    given = *custom(tmp_path / "d"), draw(tmp_path / "pictures", 20), llava
    run = cli("select", *given, "keep=7")
    assert len(json.loads((run.out / "train.json").read_bytes())) == len(chosen_by(run)) == 7
    assert "as it was published" in run.stdout
    assert "by the method clusters" in run.stdout
    assert cli("select", *given, "method=gaps").refused("judge.epochs=1")
    taught = cli("train", *given, "model=vlm", f"dataset.subset={run.out}")
    assert sorted(trained_on(taught)) == sorted(chosen_by(run))
    found = table_of(cli("audit", *given, "show=2", "model.max_new_tokens=3"), "suspects.csv")
    assert [bool(row["suggested"]) for row in found] == [True] * 2 + [False] * 29  # Every turn.


def test_seeds_that_chose_other_pictures_are_averaged(cli, llava, tmp_path):
    share = "dataset.share=0.2", "dataset.share_by=random", "model.max_new_tokens=1"
    run = cli("train", "-m", *save_data(tmp_path / "d"), "model=vlm", llava, *share, "seed=0,1")
    assert [row["seeds"] for row in rows(reported(run.out), "Accuracy and cost")] == ["2"]


def test_a_vision_language_judge_that_learns_finds_a_wrong_reply(cli, llava, tmp_path):
    given = save_data(tmp_path / "d", pictures=(18, 1))
    path = tmp_path / "d/train.jsonl"
    records = [*map(json.loads, path.read_text().splitlines())]
    records[4]["answer"] = "green"
    save(path, records)
    learn = "model=vlm", "model.lora_rank=0", "train.lr=0.01", "train.batch_size=9"
    judge = "judge=vlm", "judge.epochs=6", "judge.folds=2"
    found = table_of(cli("audit", *given, llava, *learn, *judge, "plant=0"), "suspects.csv")
    assert found[0]["question_id"] == "4"


@pytest.fixture
def audited(cli, tmp_path, backbone):
    records = colours(60)
    records[34]["answer"] = "black"
    records[20]["question"] += " <script>document.title='run'</script>"
    records[20]["answer"] = "=1+1"
    records += [
        records[0] | {"id": 200},
        records[1] | {"id": 201, "answer": "white"},
        records[2] | {"id": 202, "image": "gone.png"},
        records[3] | {"id": 203, "image": None},
    ]
    save(tmp_path / "d/train.jsonl", records)
    save(tmp_path / "d/test.jsonl", [records[5]])
    pictures = draw(tmp_path / "d/pictures", 60)
    (tmp_path / "d/pictures/7.png").write_text("not a picture")
    given = *custom(tmp_path / "d"), pictures, backbone, "dataset.extractor.size=32"
    before = {path: path.read_bytes() for path in (tmp_path / "d").rglob("*.*")}
    yield cli("audit", *given, "show=10"), given
    assert {path: path.read_bytes() for path in (tmp_path / "d").rglob("*.*")} == before


def test_an_audit_finds_each_kind_of_problem_and_select_leaves_them_out(cli, audited, tmp_path):
    run, given = audited
    found = table_of(run, "suspects.csv")
    assert [*found[0]] == ["question_id", "image", "question", "answer", "suggested", "score"]
    scores = [float(row["score"]) for row in found]
    assert (len(found), scores) == (64, sorted(scores, reverse=True))
    first = {row["question_id"]: [*row.values()][1:5] for row in found[:6]}
    assert first.keys() >= {"134", "120", "201"}
    assert first["134"] == ["34.png", "What colour is snow?", "black", "white"]
    assert first["120"][2] == "'=1+1"
    assert {(row["problem"], row["question_id"]) for row in table_of(run, "problems.csv")} == {
        ("duplicate", "200"),
        ("contradiction", "101"),
        ("contradiction", "201"),
        ("leak", "105"),
        ("unreadable picture", "107"),
        ("unreadable picture", "202"),
    }
    assert "In a copy of 62 rows, 6 got the answer of another question" in run.stdout
    chosen = cli("select", *given, "keep=1")
    assert {row["question_id"] for row in scores_of(chosen) if not row["chosen"]} == {105, 107, 202}
    assert "Only 61 of the 64 records" in chosen.stderr

    lines = (tmp_path / "d/train.jsonl").read_text().splitlines()
    save(tmp_path / "e/train.jsonl", "\n".join(lines[:-1]))  # UpDn takes no row of text alone.
    given = *given, f"dataset.root={tmp_path / 'e'}"
    share = "dataset.share=0.5", "dataset.share_by=random"
    assert len(trained_on(cli("train", *given, *TINY_SIZES, "augment=none", *share))) == 32


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(audited, tmp_path):
    """A script that is added to the page reports what the browser made of it."""
    probe = (
        "<script>onload = () => document.body.dataset.seen = [document.title, "
        "[...document.images].filter(picture => picture.naturalWidth).length, "
        "document.documentElement.scrollWidth <= innerWidth]</script>"
    )
    page = save(tmp_path / "page.html", (audited[0].out / "audit.html").read_text("utf-8") + probe)
    flags = "headless disable-gpu no-first-run disable-background-networking dump-dom"
    flags += " disable-component-update disable-sync window-size=500,800"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    assert 'data-seen="vqa-cl audit,10,true"' in shown
