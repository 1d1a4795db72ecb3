"""Budgets, rivals, noise and the map of regimes, through the real command line."""

import base64
import io
import json

import numpy as np
import pytest
from helpers import BLIND, NO_DROPOUT, TINY, TINY_CLEVR, TINY_WHOLE, results_in, write_csv
from pyarrow import parquet
from reports import Page, reported, rows
from stopping import killed_at

from vqa_cl.cli import main
from vqa_cl.training.optimiser import Optimiser

pytestmark = pytest.mark.usefixtures("warm")

ALONE = (*TINY, "augment=none", "train.batch_size=16", "train.evaluations=2")


@pytest.fixture
def rates(monkeypatch):
    """The factor of the learning rate at every optimiser step."""
    found, step = [], Optimiser.step

    def noted(self, loss, factor):
        found.append(factor)
        step(self, loss, factor)

    monkeypatch.setattr(Optimiser, "step", noted)
    return found


@pytest.mark.parametrize("name", ["none", "cl", "tpcl", "infobatch", "answerh"])
def test_every_curriculum_takes_the_same_steps_at_the_same_rates(cli, rates, name):
    schedule = "train.steps=14", "train.warmup=0", "train.decay=linear"
    run = cli("train", *ALONE, f"curriculum={name}", *schedule)
    assert rates == pytest.approx([1 - (step + 0.5) / 14 for step in range(14)])
    epochs = run.results["epochs"]
    assert sum(epoch["steps"] for epoch in epochs) == 14
    assert sum(bool(epoch["metrics"]) for epoch in epochs) == 2
    scorings = sum(epoch["scored"] for epoch in epochs) / epochs[0]["pool"]
    assert scorings == {"none": 0, "infobatch": 0, "cl": 3, "tpcl": 13, "answerh": 4}[name]


def test_both_steps_of_css_count_and_so_does_replay(cli, rates):
    steps = "train.steps=8", "finetune.steps=6", "finetune.replay=0.5", "curriculum=reducible"
    run = cli("train", *TINY_WHOLE, "model=css", "augment.teacher=self", *steps)
    assert len(rates) == sum(epoch["steps"] for epoch in run.results["epochs"]) == 14
    last = run.results["epochs"][-1]
    originals = run.results["epochs"][0]["pool"] / 2
    assert last["replayed"] + last["trained_on"] == last["steps"] * 256
    assert last["replayed"] == round(last["steps"] * 256 * originals / (originals + last["pool"]))


@pytest.mark.parametrize("length", ["train.steps=30", "train.epochs=6"])
def test_a_control_has_the_steps_and_rates_of_hardex(cli, rates, length):
    run = cli(
        "train", *TINY_CLEVR, "curriculum=hardex", length, "train.decay=linear", "control=true"
    )
    half = sum(epoch["steps"] for epoch in run.results["epochs"])
    assert rates[:half] == pytest.approx(rates[half:], abs=1e-6)
    assert (np.diff(rates[:half]) > 0.1).any()  # A new cycle.


def test_the_reference_is_paid_for_and_shared(cli):
    given = *ALONE, "curriculum.reference_epochs=1"
    first = cli("train", *given, "curriculum=reducible", "train.steps=4")
    second = cli("train", *given, "curriculum=paced", "train.steps=6")
    assert ("judge" in first.cached(), "judge" in second.cached()) == (False, True)
    epochs = second.results["epochs"]
    cost = epochs[0]["reference"]
    assert cost["steps"] == 3 * 16  # An epoch of each fold.
    row = rows(reported(second.out), "Accuracy and cost")[0]
    assert int(row["scored"]) == cost["scored"] >= epochs[0]["pool"]
    assert float(row["seconds"]) > cost["seconds"] + sum(e["training_seconds"] for e in epochs)


@pytest.fixture
def own(tmp_path):
    lines = [(n, f"Is {n % 7} big?", ["no", "yes"][n % 7 > 3], 600 - n) for n in range(600)]
    write_csv(tmp_path / "data/train.csv", lines, "image,question,answer,My Level")
    write_csv(
        tmp_path / "data/test.csv", [(1000 + n, *row[1:3]) for n, row in enumerate(lines[:70])]
    )
    return (*BLIND, f"dataset.root={tmp_path / 'data'}")


def test_a_column_of_the_users_sets_the_order(cli, own, tmp_path):
    paced = *own, "curriculum=paced", "curriculum.start=0.5", "curriculum.balance=false"

    def first(*more):
        table = parquet.read_table(cli("train", *paced, *more).out / "history.parquet").to_pylist()
        return [row["question_id"] for row in table if 1 in row["epochs"]]

    assert first("curriculum.difficulty=my_level") == [*range(300, 600)]
    other = tmp_path / "levels.csv"
    other.write_text("My levels\n\nID;Level\n" + "".join(f"{n};{n},5\n" for n in range(600)))
    named = "curriculum.difficulty=level", f"curriculum.table={other}"
    assert first(*named) == [*range(300)]
    assert cli("train", *paced, "curriculum.difficulty=lenght").refused("My Level", "length")
    other.write_text("id,level\n0,1\n")
    assert cli("train", *paced, *named).refused("for 599 of the 600")
    other.write_text("id;level\n" + "".join(f"{n};1,{n:03}\n" for n in range(600)))
    assert cli("train", *paced, *named).refused("group thousands")
    other.write_text("id,level\n" + "".join(f"{n},hard\n" for n in range(600)))
    assert cli("train", *paced, *named).refused("line 2", "should be a number")


def test_a_refit_has_its_reference_or_an_earlier_history(cli, own):
    small = *own, "holdout=auto", "select=accuracy", "train.steps=20", "curriculum=paced"
    first = cli("train", *small, "curriculum.reference_epochs=1")
    table = f"curriculum.table={first.out / 'history.parquet'}"
    second = cli("train", *small, "curriculum.difficulty=loss", table)
    assert (first.results["refitted"], second.results["refitted"]) == (True, True)
    assert not (first.out / "progress").exists()
    assert "They get the median" in second.stderr


def test_noise_is_in_training_alone_and_a_reference_finds_it(cli, own):
    more = "holdout=0.1", "train.lr=0.02", "train.steps=60", "train.batch_size=32"
    plain = cli("train", *own, *more, "dataset.label_noise=0.2").results["epochs"][-1]
    assert (plain["holdout"]["accuracy"], plain["metrics"]["test"]["all"]) == (100, 100)
    paced = "curriculum=paced", "curriculum.start=0.5", "curriculum.ramp=100"
    noisy = cli("train", *own, *more, *paced, "dataset.label_noise=0.2")
    table = parquet.read_table(noisy.out / "history.parquet").to_pylist()
    assert all(
        row["corrupted"] == (row["answer"] != ["no", "yes"][row["question_id"] % 7 > 3])
        for row in table
    )
    assert 0.17 < np.mean([row["corrupted"] for row in table]) < 0.23
    share = np.average([r["corrupted"] for r in table], weights=[r["visits"] for r in table])
    (row,) = rows(reported(noisy.out), "Accuracy and cost")
    assert float(row["corrupted, %"]) == pytest.approx(100 * share)
    assert share < 0.05
    assert "(corrupted)" in Page(noisy.out).text


def test_the_map_chooses_on_the_holdout_and_goes_on(cli, tmp_path):
    small = (
        "experiment=regimes",
        "dataset=demo",
        *TINY,
        "holdout=0.2",
        "curriculum=none,ecl",
        "dataset.label_noise=0.2",
        "train.steps=5,10",
        "tries_with='seed=0 train.steps=5'",
        "tries.none=[train.lr\\=0,train.lr\\=0.05]",
        "tries.ecl=[curriculum.q\\=0.1,curriculum.q\\=0.2]",
    )
    out = tmp_path / "map"
    assert cli("train", *small, "seed=0", out=out).status == 0
    stamps = {path: path.stat().st_mtime_ns for path in out.glob("*/results.json")}
    assert cli("train", *small, "seed=0,1", out=out).status == 0
    assert stamps.items() <= {(p, p.stat().st_mtime_ns) for p in out.glob("*/results.json")}
    runs = [results_in(path.parent) for path in out.glob("*/results.json")]
    assert len(runs) == 2 * 2 * 2 + 2

    def key(run):
        return run["settings"]["train"]["lr"], run["settings"]["curriculum"].get("q")

    for name in ("none", "ecl"):
        alike = [run for run in runs if run["choices"]["curriculum"] == name]
        tries = [
            r for r in alike if (r["settings"]["seed"], r["settings"]["train"]["steps"]) == (0, 5)
        ]
        best = max(sorted(tries, key=key), key=lambda run: run["epochs"][-1]["holdout"]["accuracy"])
        assert {key(run) for run in alike if run not in tries} == {key(best)}
    cells = rows(reported(out), "When does a curriculum help?", split="val")
    assert [(cell["steps"], cell["curriculum"]) for cell in cells] == [("5", "ecl"), ("10", "ecl")]
    longer = [run for run in runs if run["settings"]["train"]["steps"] == 10]
    signs = [1 if run["choices"]["curriculum"] == "ecl" else -1 for run in longer]
    expected = np.dot(signs, [run["last_epoch"]["val"]["all"] for run in longer]) / 2
    assert float(cells[1]["difference"]) == pytest.approx(expected)
    assert float(cells[1]["low"]) <= expected <= float(cells[1]["high"])
    assert any(title.startswith("Points gained") for title in Page(out).pictures)


def test_runs_evaluations_and_outside_predictions_share_a_table(cli, own, tmp_path):
    out, data = tmp_path / "study", tmp_path / "data"
    run = cli("train", *own, "train.lr=0.02", "train.steps=40", "seed=3", out=out / "run")
    assert cli("eval", f"checkpoint={run.out}", out=out / "again").status == 0
    guesses = tmp_path / "guesses.json"
    guesses.write_text(json.dumps([{"question_id": n, "answer": "no"} for n in range(70)]))
    assert (
        cli(
            "eval", f"predictions={guesses}", f"annotations={data / 'test.csv'}", out=out / "no"
        ).status
        == 0
    )
    plain, again, outside = rows(reported(out), "Methods by splits")
    assert (plain["test, difference"], again["test, difference"]) == (
        "baseline",
        "'+0.00 [0.00, 0.00]*",
    )
    assert float(outside["test, %"]) == pytest.approx(400 / 7)
    assert outside["test, difference"].startswith(f"'{400 / 7 - float(plain['test, %']):+.2f} [")
    assert all(f" {typed}" in Page(out).text for typed in ("train.lr=0.02", "seed=3"))
    reported(out, "--against", out / "no")
    assert rows(out, "Methods by splits")[2]["test, difference"] == "baseline"


def test_the_gallery_has_the_pictures_on_request(cli, own, tmp_path):
    from PIL import Image

    pictures = tmp_path / "pictures"
    pictures.mkdir()
    for number in range(600):
        Image.new("RGB", (4, 4), (0, 0, 255 * (number < 300))).save(pictures / f"{number}.png")
    paced = "curriculum=paced", "curriculum.difficulty=my_level", "curriculum.ramp=100"
    run = cli("train", *own, *paced, f"dataset.images={pictures}")
    for name, blue in (("dropped", True), ("kept", False)):
        cards = json.loads((run.out / "history.json").read_text())["gallery"][name]
        picture = Image.open(io.BytesIO(base64.b64decode(cards[0]["picture"])))
        assert (picture.getpixel((0, 0))[2] > 200) == blue == (int(cards[0]["image"]) < 300)
    for flags, shown in (((), 0), (["--pictures"], 12)):
        page = reported(run.out, *flags) / "report.html"
        assert page.read_text().count("data:image/jpeg") == shown


def test_wandb_and_mlflow_get_the_curves_offline(cli, tmp_path, monkeypatch):
    import mlflow
    import wandb

    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    run = cli("train", *ALONE, "curriculum=none", "wandb=true", "mlflow=true")
    wandb.teardown()
    expected = [epoch["metrics"]["val"]["all"] for epoch in run.results["epochs"]]
    client = mlflow.MlflowClient()
    (logged,) = client.search_runs(["0"])
    assert [m.value for m in client.get_metric_history(logged.info.run_id, "val/all")] == expected
    assert (logged.data.params["train.batch_size"], logged.info.status) == ("16", "FINISHED")
    (stored,) = run.out.glob("wandb/offline-run-*/*.wandb")
    content = stored.read_bytes()
    assert all(
        text.encode() in content
        for text in ("val/all", *(f"{v:.4f}".rstrip("0")[:-1] for v in expected))
    )


@pytest.mark.parametrize(
    ("typed", "name", "warmup"),
    [
        (["train.steps=2"], "none", 0.25),
        (["train.epochs=1", "curriculum=ecl"], "ecl", 0.05),
        (["train.steps=2", "recipe=paper"], "ecl", 0),
    ],
)
def test_the_default_curriculum_and_warmup_without_augmentation(cli, typed, name, warmup):
    results = cli("train", *TINY, "augment=none", "holdout=0", *typed).results
    assert (results["choices"]["curriculum"], results["settings"]["train"]["warmup"]) == (
        name,
        warmup,
    )
    assert results["settings"]["curriculum"]["_target_"].split(".")[2] == name


@pytest.mark.parametrize("mixed", [True, False])
def test_images_are_grouped_unless_the_curriculum_sorts(cli, mixed):
    settings = *TINY, *NO_DROPOUT, "augment=none", "curriculum=tpcl", f"curriculum.mixed={mixed}"
    one, four = (cli("train", *settings, f"train.per_image={n}").results["epochs"] for n in (1, 4))
    assert (one[-1]["loss"] == pytest.approx(four[-1]["loss"], rel=1e-6)) != mixed


def test_a_run_that_stopped_under_the_former_reference_goes_on_from_its_weights(
    cli, tmp_path, capsys
):
    out = tmp_path / "stopped"
    given = *ALONE, "curriculum=paced", "curriculum.reference_epochs=1", "train.steps=6"
    killed_at(3 * 16 + 3, cli, *given, "save_minutes=0", out=out)
    record = json.loads((out / "run.json").read_bytes())
    del record["settings"]["judge"]
    (out / "run.json").write_text(json.dumps(record))
    assert main(["train", f"resume={out}"]) == 2
    message = capsys.readouterr().err
    assert "now ranks by the judge" in message
    assert f"model.checkpoint={out}/progress/train.pt" in message
