"""`vqa-cl report` on real runs, and on copies of them with constructed accuracies."""

import json
import shutil
import subprocess
import sys

import pytest
from helpers import BLIND, LEARNING, TINY, TINY_CLEVR, TINY_PAPER, results_in, write_csv
from reports import Page, reported, rows

from vqa_cl.cli import main
from vqa_cl.cli.report import show_sweep
from vqa_cl.evaluation.results import last_stage

HELP, ACCURACY, PUBLISHED = "Did the curriculum help?", "Accuracy and cost", "published (not ours)"


@pytest.fixture(scope="session")
def sweep(train_once):
    settings = (
        *LEARNING,
        "holdout=0",
        "augment.teacher=self",
        "finetune.lr=0.01",
        "control=true",
    )
    return train_once("-m", *settings, "curriculum=none,ecl", "seed=0,1").out


@pytest.fixture
def constructed(sweep, tmp_path, without_plots):
    """Writes a run like the sweep's, or `like` another, with the given accuracy on both splits."""

    def write(curriculum, seed, accuracy, dataset="demo", features="a", like=None, **finetune):
        results = results_in(like or next(sweep.glob(f"*_{curriculum}_*")))
        results["settings"]["seed"], results["choices"]["dataset"] = seed, dataset
        results["settings"]["finetune"] |= finetune
        results["data"] |= {
            "features": {"train": features, "val": features},
            "generated": dataset == "demo",
        }
        for metrics in (*results["metrics"].values(), *results["last_epoch"].values()):
            metrics["all"] = accuracy
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        (folder / "results.json").write_text(json.dumps(results))
        return folder

    return write


def test_a_sweep_with_controls(sweep, tmp_path, capsys):
    sweep = reported(shutil.copytree(sweep, tmp_path / "sweep"))
    runs = [results_in(folder) for folder in sorted(sweep.glob("*_ecl_*"))]
    (row,) = rows(sweep, ACCURACY, curriculum="ecl", split="val")
    assert float(row["last epoch"]) == pytest.approx(
        sum(r["metrics"]["val"]["all"] for r in runs) / 2
    )
    assert int(row["samples"]) == round(
        sum(e["trained_on"] for r in runs for e in last_stage(r["epochs"])) / 2
    )
    assert rows(sweep, ACCURACY, curriculum="random as ecl")[0]["samples"] == row["samples"]
    found = [
        (row["against"], row["interval over"])
        for row in rows(sweep, HELP, split="val", curriculum="ecl")
    ]
    assert rows(sweep, HELP)[0]["against"] == "no fine-tuning"
    assert float(row["prior"]) == runs[0]["baselines"]["val"]["prior"]
    (mean,) = rows(sweep, ACCURACY, curriculum="ecl", split="HM")
    assert float(mean["last epoch"]) == pytest.approx(
        sum(r["harmonic_mean"]["metrics"] for r in runs) / 2
    )
    assert rows(sweep, "Accuracy by question type", **{"question type": "how many"})
    assert found == [
        ("no fine-tuning", "2 seeds"),
        ("no curriculum", "2 seeds"),
        ("random, same sizes", "2 seeds"),
    ]
    page = Page(sweep)
    assert list(page.pictures) == [
        "Accuracy: UpDn on the demo data (mean and range over seeds)",
        "What was chosen: UpDn on the demo data, ECL",
        "Scores and thresholds: UpDn on the demo data, ECL",
        "Data map: UpDn on the demo data, no curriculum",
        "Data map: UpDn on the demo data, ECL",
    ]
    assert all(source.startswith("data:image/png") for source in page.pictures.values())
    assert not page.tags & {"script", "link"}
    for text in (page.text, capsys.readouterr().out):
        assert ("is generated" in text, HELP in text, "published" in text) == (True, True, False)


def test_with_one_seed_the_interval_is_over_images(sweep, tmp_path):
    for folder in sweep.glob("*_seed0_*"):
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("control"))
    before, plain = rows(reported(tmp_path), HELP, split="val", curriculum="ecl")
    start = results_in(next(tmp_path.glob("demo*")))["before_finetune"]["val"]["all"]
    ecl, none = (results_in(f)["metrics"]["val"]["all"] for f in sorted(tmp_path.glob("demo*")))
    assert len({start, ecl, none}) > 1
    assert plain["interval over"] == "30 images, not seeds"
    assert float(plain["difference"]) == pytest.approx(ecl - none, abs=1e-5)
    assert float(before["difference"]) == pytest.approx(ecl - start, abs=1e-5)
    assert all(row["difference"] for row in rows(tmp_path, HELP))
    text = Page(tmp_path).text
    assert 'ecl are not compared with "random, same sizes": add control=true.' in text
    assert "on HM: add a second seed." in text


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [((2, 2.1, 1.9), "better"), ((-2, -2.1, -1.9), "worse"), ((1, 2, 3), "includes zero")],
)
def test_the_verdict_is_paired_by_seed(constructed, tmp_path, gains, verdict):
    for seed, gain in enumerate(gains):
        constructed("none", seed, 10.0 * seed + 40)
        constructed("ecl", seed, 10.0 * seed + 40 + gain)
    constructed("none", 9, 0.0)
    row = rows(reported(tmp_path), HELP, against="no curriculum")[0]
    assert (verdict in row["verdict"], row["interval over"]) == (True, "3 seeds")
    assert float(rows(tmp_path, ACCURACY, curriculum="ecl")[0]["last epoch sd"]) == pytest.approx(
        10, abs=1
    )


def test_other_features_or_settings_are_kept_apart_and_repeats_count_once(constructed, tmp_path):
    constructed("none", 0, 10.0)
    constructed("none", 0, 10.0)
    constructed("none", 1, 20.0, features="b")
    constructed("none", 2, 30.0, lr=0.5)
    constructed("ecl", 0, 40.0, features="b")
    found = rows(reported(tmp_path), ACCURACY, curriculum="none", split="val")
    assert [(row["data"], row["finetune.lr"], row["last epoch"]) for row in found] == [
        ("1", "0.01", "10.0"),
        ("1", "0.5", "30.0"),
        ("2", "0.01", "20.0"),
    ]
    assert not rows(tmp_path, HELP, against="no curriculum")
    assert "also run curriculum=none" in Page(tmp_path).text
    assert "2 different sets" in Page(tmp_path).text
    assert "repeats" in Page(tmp_path).text


@pytest.fixture(scope="session")
def paper_run(train_once):
    return train_once(*TINY_PAPER)


def test_published_figures_stand_only_beside_the_papers_data(constructed, tmp_path, paper_run):
    for dataset, accuracy in (("vqacp_v2", 30.0), ("vqa_v2", 60.0), ("demo", 1.0)):
        constructed("ecl", 0, accuracy, dataset, like=paper_run.out)
    found = {(r["dataset"], r["split"]): r[PUBLISHED] for r in rows(reported(tmp_path), ACCURACY)}
    assert {key: value for key, value in found.items() if value} == {
        ("vqacp_v2", "test"): "61.8",
        ("vqa_v2", "val"): "63.2",
    }
    (row,) = rows(tmp_path, "Harmonic mean")
    assert (float(row["HM"]), row[PUBLISHED]) == (pytest.approx(40), "62.49")
    assert row["published baseline (not ours)"] == "48.91"


def test_seeds_that_tie_give_no_verdict(constructed, tmp_path):
    for seed in (0, 1):
        constructed("none", seed, 1.0)
        constructed("ecl", seed, 2.0)
    row = rows(reported(tmp_path), HELP, against="no curriculum")[0]
    assert row["verdict"] == "no verdict: the seeds tie, so add another"
    assert float(row["difference"]) == 1


def test_a_table_without_a_comparison_is_left_out(constructed, tmp_path):
    path = constructed("ecl", 0, 1.0) / "results.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"before_finetune": {}}))
    text = Page(reported(tmp_path)).text
    assert HELP not in text
    assert text.count("also run curriculum=none") == text.count("add control=true") == 1


def test_a_method_alone_on_its_split_is_not_its_own_baseline(constructed, tmp_path):
    constructed("none", 0, 1.0)
    path = constructed("ecl", 0, 2.0) / "results.json"
    results = json.loads(path.read_text())
    results["asked"]["val"] = results["data"]["questions"]["val"] = "other questions"
    path.write_text(json.dumps(results))
    plain, _ = rows(reported(tmp_path), "Methods by splits")
    assert [name for name in plain if name.endswith(", difference")] == ["test, difference"]


def test_examples_that_repeat_or_say_nothing_are_left_out(constructed, tmp_path):
    path = constructed("ecl", 0, 1.0) / "results.json"
    results = json.loads(path.read_text())
    first = next(epoch for epoch in results["epochs"] if "selection" in epoch)
    first["selection"]["examples"] = {
        "kept": [{"question": "why", "answer": ""}] * 3,
        "too_hard": [{"question": "", "answer": ""}],
    }
    path.write_text(json.dumps(results))
    (row,) = rows(reported(tmp_path), "What the curricula chose")
    assert (row["sample"], row["question"]) == ("kept", "why")


@pytest.mark.usefixtures("warm")
def test_the_plots_of_paces_shares_and_the_low_data_curricula(cli):
    grid = "curriculum=ecl", "curriculum.p=0.3,0.4", "curriculum.q=0,0.1"
    paces = cli("train", "-m", *TINY, *grid, "augment=none")
    low = cli("train", "-m", *TINY_CLEVR, "curriculum=length,answerh,hardex", "dataset.share=0.5,1")
    pictures = Page(reported(paces.out, low.out)).pictures
    assert not any(sign in title for title in pictures for sign in "=_")
    assert len(pictures) == len(list(paces.out.glob("report_plots/*.png")))  # No title repeats.
    titles = {title.partition(":")[0] for title in pictures}
    assert titles > {
        "Accuracy by pace",
        "Accuracy by size of the training set",
        "Hardness of the picks",
        "Length reached",
        "Answer groups",
    }
    assert [
        row["curriculum"] + row["q"]
        for row in rows(paces.out, ACCURACY, dataset="demo", split="val")
    ] == ["cl0", "cl0", "ecl0.1", "ecl0.1"]


@pytest.mark.usefixtures("warm", "without_plots")
def test_the_blind_model_stands_beside_the_others(cli):
    sweep = cli("train", "-m", *LEARNING, "model=updn,blind", "augment=none", "curriculum=none")
    reported(sweep.out)
    (blind,), (updn,) = (
        rows(sweep.out, ACCURACY, model=name, split="val") for name in ("blind", "updn")
    )
    assert updn["blind"] == blind["last epoch"] != updn["last epoch"]
    assert not blind["blind"]


def test_users_text_stays_text(cli, tmp_path):
    asked = ["<script>alert(1)</script>", "=1+1", "a & b_c | 5% \\input{x}"]
    for split in ("train", "val"):
        write_csv(tmp_path / f"data/{split}.csv", [(1, text, "no") for text in asked])
    data = (*BLIND, f"dataset.root={tmp_path / 'data'}")
    out = reported(cli("train", *data, "curriculum=cl", "curriculum.p=0.3").out)
    page, latex = Page(out), (out / "report.tex").read_text(encoding="utf-8")
    assert "script" not in page.tags
    assert all(text in page.text for text in asked)
    assert {row["question"] for row in rows(out, "What the curricula chose")} == {
        asked[0],
        "'=1+1",
        asked[2],
    }
    assert r"a \& b\_c \textbar{} 5\% \textbackslash{}input\{x\}" in latex
    assert r"\<script\>" in (out / "report.md").read_text(encoding="utf-8")


def test_a_sweeps_table_has_a_row_for_each_group(constructed, tmp_path, capsys):
    constructed("none", 0, 10.0)
    constructed("none", 1, 12.0)
    constructed("ecl", 0, 30.0, lr=0.5)
    (tmp_path / "broken").mkdir()
    for name in ("run.json", "results.json"):
        (tmp_path / "broken" / name).write_text("{")
    newer = constructed("ecl", 1, 0.0) / "results.json"
    newer.write_text(newer.read_text().replace('"format": 1', '"format": 99'))
    before = sorted(tmp_path.rglob("*"))
    capsys.readouterr()
    show_sweep(tmp_path)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines() if line]
    assert lines[2:] == [
        "finetune.lr curriculum seeds test, % val, % HM, %",
        "0.01 none 2 11.00 ± 1.41 11.00 ± 1.41 11.00 ± 1.41",
        "0.5 ecl 1 30.00 30.00 30.00",
        f"`vqa-cl report {tmp_path}` gives the verdicts and plots.",
    ]
    assert sorted(tmp_path.rglob("*")) == before


def test_a_sweep_without_a_finished_run_has_no_table(tmp_path, capsys):
    (tmp_path / "run.json").write_text("{}")
    show_sweep(tmp_path)
    show_sweep(tmp_path / "absent")
    assert capsys.readouterr() == ("", "")


def test_a_sweeps_table_needs_no_matplotlib(sweep):
    code = (
        "import pathlib, sys; from vqa_cl.cli.report import show_sweep; "
        "show_sweep(pathlib.Path(sys.argv[1])); assert 'matplotlib' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code, sweep], capture_output=True, check=True)
    assert b"random as ecl" in done.stdout


def test_what_cannot_be_reported(constructed, tmp_path, capsys):
    def refusal(folder):
        assert main(["report", str(folder)]) == 2
        return capsys.readouterr().err

    assert "is not a folder" in refusal(tmp_path / "absent")
    (tmp_path / "run.json").write_text("{}")
    assert "as unfinished" in refusal(tmp_path)
    path = constructed("none", 0, 1.0) / "results.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    assert "Upgrade vqa-cl" in refusal(tmp_path)
    path.write_text(path.read_text()[:99])
    path.with_name("run.json").write_text("{}")
    assert "cut short" in refusal(tmp_path)


@pytest.mark.usefixtures("warm")
def test_the_step_at_which_each_run_left_the_plateau(cli, tmp_path):
    results = cli("train", *TINY_CLEVR, "train.epochs=4", "train.batch_size=64").results
    results["baselines"]["val"]["prior"] = 40
    for seed, accuracies in enumerate([(50, 75, 55, 90), (61, 80, 90, 95), (50, 55, 80, 60)]):
        results["settings"]["seed"] = seed
        for epoch, accuracy in zip(results["epochs"], accuracies, strict=True):
            epoch["metrics"]["val"]["all"] = accuracy
        (tmp_path / f"runs/{seed}").mkdir(parents=True)
        (tmp_path / f"runs/{seed}/results.json").write_text(json.dumps(results))
    (row,) = rows(reported(tmp_path / "runs"), "Leaving the plateau")
    # 200 questions make four steps of an epoch.
    assert (row["line"], row["left it"], row["at step, by seed"]) == (
        "60.0",
        "2 of 3",
        "16; 4; never",
    )
    assert any("left the plateau" in title for title in Page(tmp_path / "runs").pictures)
