"""Sweeps, launchers, recipes, tracking and the Python interface."""

import subprocess
import sys
from importlib.resources import files

import hydra
import pytest
from helpers import TINY, assert_same_run, results_in, write_guide
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vqa_cl import api
from vqa_cl.cli import train as train_command
from vqa_cl.pipeline.parts import stages_of

GRID = ("curriculum.p=0.05,0.1,0.2", "curriculum.q=0,0.1,0.2")
RECIPES = {
    "ecl_table1": 16,
    "ecl_table3": 24,
    "ecl_figure2a": 5,
    "ecl_figure2b": 5,
    "low_data_table2": 48,
    "low_data_regularizers": 4,
    "low_data_figure1": 8,
    "low_data_figure5": 4,
}


def jobs_in(sweep):
    return sorted(path.parent for path in sweep.glob("*/results.json"))


def built(jobs):
    stages = (stage for job in jobs for stage in results_in(job)["stages"].items())
    return sorted(name for name, stage in stages if not stage["cached"] and name != "prepare")


def test_a_sweep_trains_and_augments_once_and_a_cell_equals_the_single_run(cli, tmp_path):
    jobs = jobs_in(cli("train", "-m", *TINY, *GRID).out)
    assert built(jobs) == ["augment", *["finetune"] * 9, "pair", "teacher", "train"]
    (cell,) = (job for job in jobs if job.name.startswith("demo_updn_ecl_p0.1_q0.1_seed0_"))
    assert_same_run(cell, cli("train", *TINY, f"cache={tmp_path / 'other'}").out)


@pytest.mark.parametrize(
    ("launcher", "setting", "grid"),
    [("joblib", "n_jobs=2", GRID), ("submitit_local", "timeout_min=5", ["curriculum.p=0.1,0.2"])],
)
def test_parallel_jobs_share_the_cache(tmp_path, monkeypatch, launcher, setting, grid):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    chosen = (f"hydra/launcher={launcher}", f"hydra.launcher.{setting}")
    command = [sys.executable, "-m", "vqa_cl", "train", "-m", *TINY, *grid, *chosen, "out=a b"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    count = 9 if grid == GRID else 2
    assert built(jobs_in(tmp_path / "a b")) == [
        "augment",
        *["finetune"] * count,
        "pair",
        "teacher",
        "train",
    ]


def test_a_failed_job_loses_no_other_and_a_second_sweep_skips_finished_ones(cli):
    first = cli("train", "-m", *TINY, "curriculum.p=0.1,7,0.2")
    assert (first.status, "Job 1" in first.stderr, "not 7" in first.stderr) == (2, True, True)
    dates = {job: (job / "model.pt").stat().st_mtime_ns for job in jobs_in(first.out)}
    again = cli("train", "-m", *TINY, "curriculum.p=0.3,0.2,0.1", out=first.out)
    assert (again.status, again.stdout.count("finished already"), len(dates)) == (0, 2, 2)
    assert {job: (job / "model.pt").stat().st_mtime_ns for job in dates} == dates
    assert len(jobs_in(first.out)) == 3


def test_the_control_has_the_curriculums_sizes_and_can_be_added_later(cli):
    run = cli("train", *TINY)
    assert "finished already" in cli("train", *TINY, "control=true", out=run.out).stdout
    ours, control = (results_in(folder)["epochs"][2:] for folder in (run.out, run.out / "control"))
    assert [e["trained_on"] for e in ours] == [e["trained_on"] for e in control]
    assert [e["loss"] for e in ours] != [e["loss"] for e in control]
    assert "No control is needed" in cli("train", *TINY, "curriculum=none", "control=true").stdout


def test_every_recipe_is_listed():
    shipped = (files("vqa_cl.conf") / "experiment").iterdir()
    tested = {*RECIPES, "clevr_world", "clevr_world_shares", "regimes"}
    assert {path.name.removesuffix(".yaml") for path in shipped} == tested


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_composes_with_the_papers_settings_and_on_the_demo_sets(cli, monkeypatch, name):
    jobs, is_ecl = [], name.startswith("ecl")
    monkeypatch.setattr(train_command, "work", jobs.append)
    # Hydra composes each job once to check it and once to launch it. Once is enough here.
    monkeypatch.setattr("hydra.plugins.sweeper.Sweeper.validate_batch_is_legal", lambda *_: None)
    assert cli("train", f"experiment={name}", "dataset.root=a b").status == 0
    assert len({job.out for job in jobs}) == RECIPES[name]
    for job in jobs:
        settings = job.settings
        stages_of(settings)[-1].new_curriculum()
        assert (settings.train.batch_size, settings.model.options["hidden"]) == (
            512 if is_ecl else 64,
            1024,
        )
        assert (settings.model.network == "updn") == is_ecl
    jobs.clear()
    assert (
        cli("train", f"experiment={name}", f"dataset={'demo' if is_ecl else 'clevr_demo'}").status
        == 0
    )
    assert {
        (job.settings.dataset.generated, job.settings.model.options["hidden"]) for job in jobs
    } == {(True, 128)}


def test_the_worlds_experiment_has_each_curriculum_with_equal_steps(cli, monkeypatch):
    jobs = []
    monkeypatch.setattr(train_command, "work", jobs.append)
    assert cli("train", "experiment=clevr_world", "seed=0", "model.init=default").status == 0
    assert cli("train", "experiment=clevr_world_shares", "seed=0", "dataset.share=1").status == 0
    assert [
        (j.choices["curriculum"], j.choices["regularizer"], j.settings.train.steps) for j in jobs
    ] == [
        *((name, "l2", 2250) for name in ("none", "hardex", "length", "answerh")),
        ("none", "none", None),
    ]


def test_tensorboard_gets_every_epoch_of_cached_stages_too(cli):
    cli("train", *TINY)
    run = cli("train", *TINY, "tensorboard=true")
    for stage in ("train", "finetune"):
        events = EventAccumulator(str(run.out / "tensorboard" / stage)).Reload()
        epochs = [epoch for epoch in run.results["epochs"] if epoch["stage"] == stage]
        expected = [epoch["metrics"]["val"]["all"] for epoch in epochs]
        assert [event.value for event in events.Scalars("val/all")] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("module", "override", "extra"),
    [
        ("tensorboard", "tensorboard=true", "tensorboard"),
        ("hydra_plugins.hydra_joblib_launcher", "hydra/launcher=joblib", "joblib"),
    ],
)
def test_a_missing_extra_is_named(cli, monkeypatch, module, override, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert cli("train", *TINY, override).refused(f"'{extra}' extra")


def test_the_guides_curriculum_through_the_python_interface(tmp_path, monkeypatch):
    write_guide(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    plain, mine = api.sweep(
        *TINY, "curriculum=none,worst_first", "--config-dir", "my_conf", out="runs"
    )
    assert [e["trained_on"] for e in mine["epochs"][2:]] == [300, 300]
    assert mine["epochs"][2]["loss"] > plain["epochs"][2]["loss"]
    assert "worst_first" in api.report("runs").read_text(encoding="utf-8")
    with hydra.initialize(version_base=None):  # As in a program that uses Hydra itself.
        assert api.train(*TINY, "curriculum=none", out="one")["metrics"] == plain["metrics"]
        assert hydra.compose(overrides=["+a=1"]) == {"a": 1}
    assert api.evaluate("checkpoint=one", out="scored")["metrics"] == plain["metrics"]
    with pytest.raises(api.UserError, match="finished run"):
        api.train(*TINY, out="one")
