"""Sweeps, launchers, recipes, tracking and the Python interface."""

import sys
from importlib.resources import files

import hydra
import pytest
from helpers import (
    LEARNING,
    TINY,
    TINY_WHOLE,
    assert_same_run,
    results_in,
    without_times,
    write_guide,
)
from joblib.externals.loky import get_reusable_executor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vqa_cl import api
from vqa_cl.cli import train as train_command
from vqa_cl.pipeline.parts import stages_of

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


def once_but_for_finetuning(jobs):
    return sorted(
        ["pair", "train", "teacher", "teacher2", "augment", *["finetune", "refit"] * jobs]
    )


def test_a_sweep_trains_and_augments_once_and_a_cell_equals_the_single_run(cli, tiny_run):
    sweep = cli("train", "-m", *TINY, "curriculum.p=0.1,auto", "curriculum.q=0.2,auto").out
    assert built(jobs_in(sweep)) == once_but_for_finetuning(4)
    assert len(list(sweep.glob("demo_updn_ecl_p0.1_q0.2_seed0_*"))) == 1
    (cell,) = sweep.glob("demo_updn_ecl_seed0_*")
    assert_same_run(cell, tiny_run.out)


@pytest.mark.parametrize(
    ("launcher", "setting", "paces"),
    [
        ("joblib", "n_jobs=2", ["0.1", "0.2", "0.3"]),
        ("submitit_local", "timeout_min=5", ["0.1", "0.2"]),
    ],
)
def test_parallel_jobs_share_the_cache(cli, tmp_path, monkeypatch, launcher, setting, paces):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.chdir(tmp_path)
    chosen = (f"hydra/launcher={launcher}", f"hydra.launcher.{setting}")
    sweep = cli("train", "-m", *TINY, f"curriculum.p={','.join(paces)}", *chosen, out="a b")
    get_reusable_executor(reuse=True).shutdown()  # Joblib would keep its workers.
    assert sweep.status == 0, sweep.stderr
    assert built(jobs_in(tmp_path / "a b")) == once_but_for_finetuning(len(paces))


@pytest.mark.usefixtures("warm")
def test_a_failed_job_loses_no_other_and_a_second_sweep_skips_finished_ones(cli):
    first = cli("train", "-m", *TINY, "curriculum.p=0.1,7,0.2")
    assert (first.status, "Job 1" in first.stderr, "not 7" in first.stderr) == (2, True, True)
    dates = {job: (job / "model.pt").stat().st_mtime_ns for job in jobs_in(first.out)}
    again = cli("train", "-m", *TINY, "curriculum.p=0.3,0.2,0.1", out=first.out)
    assert (again.status, again.stdout.count("finished already"), len(dates)) == (0, 2, 2)
    assert {job: (job / "model.pt").stat().st_mtime_ns for job in dates} == dates
    assert len(jobs_in(first.out)) == 3


@pytest.mark.usefixtures("warm")
def test_the_control_has_the_curriculums_sizes_and_can_be_added_later(cli, tmp_path, tiny_run):
    run = tiny_run.copied_to(tmp_path / "first")
    assert "finished already" in cli("train", *TINY, "control=true", out=run.out).stdout
    ours, control = (results_in(folder)["epochs"][2:] for folder in (run.out, run.out / "control"))
    assert [e["trained_on"] for e in ours] == [e["trained_on"] for e in control]
    assert [e["loss"] for e in ours] != [e["loss"] for e in control]
    assert "No control is needed" in cli("train", *TINY, "curriculum=none", "control=true").stdout


def test_every_recipe_is_listed():
    shipped = (files("vqa_cl.conf") / "experiment").iterdir()
    tested = {*RECIPES, "clevr_world", "clevr_world_shares", "regimes", "shares"}
    assert {path.name.removesuffix(".yaml") for path in shipped} == tested


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that `train` is given, none of which runs."""
    found = []
    monkeypatch.setattr(train_command, "work", found.append)
    # Hydra composes each job once to check it and once to launch it. Once is enough here.
    monkeypatch.setattr("hydra.plugins.sweeper.Sweeper.validate_batch_is_legal", lambda *_: None)
    return found


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_composes_with_the_papers_settings_and_on_the_demo_sets(cli, jobs, name):
    is_ecl = name.startswith("ecl")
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
    demo = ["dataset=demo"] if is_ecl else ["dataset=clevr_demo", "dataset.share=0.2"]
    assert cli("train", f"experiment={name}", *demo).status == 0
    assert {
        (job.settings.dataset.generated, job.settings.model.options["hidden"]) for job in jobs
    } == {(True, 128)}


def test_the_worlds_experiment_has_each_curriculum_with_equal_steps(cli, jobs):
    assert cli("train", "experiment=clevr_world", "seed=0", "model.init=default").status == 0
    assert cli("train", "experiment=clevr_world_shares", "seed=0", "dataset.share=1").status == 0
    assert [
        (j.choices["curriculum"], j.choices["regularizer"], j.settings.train.steps) for j in jobs
    ] == [
        *((name, "l2", 2250) for name in ("none", "hardex", "length", "answerh")),
        ("none", "none", None),
    ]


@pytest.mark.usefixtures("warm")
def test_tensorboard_gets_every_epoch_of_cached_stages_too(cli):
    run = cli("train", *LEARNING, "tensorboard=true")
    assert "train" in run.cached()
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
        *TINY_WHOLE, "curriculum=none,worst_first", "--config-dir", "my_conf", out="runs"
    )
    assert [e["trained_on"] for e in mine["epochs"][2:]] == [300, 300]
    assert mine["epochs"][2]["loss"] > plain["epochs"][2]["loss"]
    assert "worst_first" in api.report("runs").read_text(encoding="utf-8")
    with hydra.initialize(version_base=None):  # As in a program that uses Hydra itself.
        one = api.train(*TINY_WHOLE, "curriculum=none", out="one")
        assert one["metrics"] == plain["metrics"]
        assert without_times(one["epochs"]) == without_times(plain["epochs"])
        assert hydra.compose(overrides=["+a=1"]) == {"a": 1}
    assert api.evaluate("checkpoint=one", out="scored")["metrics"] == plain["metrics"]
    with pytest.raises(api.UserError, match="finished run"):
        api.train(*TINY, out="one")
