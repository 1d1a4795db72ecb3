"""A command replaces only what the same command wrote there."""

import os

import pytest
from helpers import BLIND, results_in
from records import RESULTS, ROWS, save
from stopping import killed_at

from vqa_cl.cli import main


@pytest.fixture
def settings(tmp_path):
    for split in ("train", "val"):
        save(tmp_path / f"data/{split}.json", ROWS)
    return (*BLIND, f"dataset.root={tmp_path / 'data'}")


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.mark.parametrize(
    "name",
    [
        "predictions/val.json",
        "by_image.json",
        "vqa-cl.log",
        "config.yaml",
        "model.pt",
        "progress/a",
        "run.json",
    ],
)
def test_train_refuses_a_folder_with_a_file_of_its_names(cli, tmp_path, settings, name):
    save(tmp_path / "out" / name, "Mine")
    before = contents(tmp_path / "out")
    run = cli("train", *settings, out=tmp_path / "out")
    assert (run.status, "epochs in" in run.stdout, contents(tmp_path / "out")) == (2, False, before)


def test_train_leaves_other_files_alone(cli, tmp_path, settings):
    mine = [save(tmp_path / "out" / name, "Mine") for name in ("notes.md", "model.pt.partial")]
    assert cli("train", *settings, out=tmp_path / "out").status == 0
    assert [path.read_text() for path in mine] == ["Mine"] * 2


def test_eval_keeps_its_input_and_a_stopped_run(cli, tmp_path, settings):
    given = save(tmp_path / "work/predictions/predictions.json", RESULTS)
    files, before = (
        (f"predictions={given}", f"annotations={tmp_path}/data/val.json"),
        contents(tmp_path / "work"),
    )
    assert (cli("eval", *files, out=tmp_path / "work").status, contents(tmp_path / "work")) == (
        2,
        before,
    )
    killed_at(2, cli, *settings, out=tmp_path / "stopped")
    assert "not finished" in cli("eval", *files, out=tmp_path / "stopped").stderr
    assert main(["train", f"resume={tmp_path / 'stopped'}"]) == 0
    assert len(results_in(tmp_path / "stopped")["epochs"]) == 2


@pytest.mark.parametrize("name", ["report.md", "report_plots/000.png"])
def test_a_report_replaces_only_its_own_unchanged_files(cli, tmp_path, settings, name):
    out = cli("train", *settings).out
    save(out / name, "Mine")
    before = contents(out)
    assert (main(["report", str(out)]), contents(out)) == (2, before)
    assert main(["report", str(out), "--out", str(tmp_path / "elsewhere")]) == 0
    (out / name).unlink()
    assert [main(["report", str(out)]) for _ in range(2)] == [0, 0]
    save(out / name, "Edited")
    assert (main(["report", str(out)]), (out / name).read_text()) == (2, "Edited")


@pytest.mark.usefixtures("without_plots")
def test_a_report_of_an_earlier_release_is_replaced_unless_it_was_edited(cli, settings):
    out = cli("train", *settings).out
    for delay, status in ((0, 0), (600, 2)):
        assert main(["report", str(out)]) == 0
        (out / ".vqa-cl-report.json").unlink()
        written = (out / "report.md").stat().st_mtime + delay
        os.utime(out / "report.md", (written, written))
        assert main(["report", str(out)]) == status


def test_a_folder_of_the_users_does_not_become_a_cache(cli, tmp_path, settings):
    save(tmp_path / "cache/questions/mine.txt", "Mine")
    assert cli("train", *settings).refused("holds a folder questions of yours")


def test_a_sweep_keeps_a_multirun_yaml_of_the_users(cli, tmp_path, settings):
    mine = save(tmp_path / "out/multirun.yaml", "Mine")
    assert (cli("train", "-m", *settings, out=mine.parent).status, mine.read_text()) == (2, "Mine")
