"""A run that is stopped and resumed equals one that was not."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from helpers import BLIND, TINY, TINY_CLEVR, TINY_PAPER, assert_same_run, weights_in, write_csv
from stopping import Killed, at_call, kill, killed_at

from vqa_cl.cli import main
from vqa_cl.curricula.answerh import AnswerHierarchy
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.optimiser import Optimiser

STEPS = ("train.batch_size=64", "finetune.batch_size=32")
RUNS = {
    "ecl": (*TINY, *STEPS, "curriculum.p=0.4"),
    "css": (*TINY, *STEPS, "model=css", "augment=none", "curriculum=answerh", "train.epochs=4"),
    "hardex": (*TINY_CLEVR, *STEPS, "curriculum=hardex", "regularizer=dropout", "train.epochs=6"),
    "budget": (
        *TINY,
        *STEPS,
        "augment=none",
        "curriculum=paced",
        "curriculum.reference_epochs=1",
        "train.steps=20",
        "train.rounds=7",
        "train.evaluations=2",
        "dataset.label_noise=0.2",
    ),
    "rivals": (
        *TINY_PAPER,
        *STEPS,
        "train.curriculum=infobatch",
        "train.epochs=3",
        "curriculum=superloss",
        "finetune.objective=lmh",
        "finetune.warmup=0.2",
        "finetune.decay=cosine",
        "finetune.optimiser=sgd",
        "finetune.batch_size=40",
    ),
}


@pytest.fixture(scope="session")
def unstopped(train_once):
    return train_once(*RUNS["ecl"]).out


@pytest.mark.parametrize(("name", "minutes"), [*((name, 0) for name in RUNS), ("hardex", 10)])
def test_a_run_that_is_killed_again_and_again(cli, tmp_path, capsys, unstopped, name, minutes):
    whole, out = unstopped, tmp_path / "a b"
    if name != "ecl":
        whole = cli("train", *RUNS[name], f"cache={tmp_path / 'other'}").out
    killed_at(3, cli, *RUNS[name], f"save_minutes={minutes}", out=out)
    for _ in range(30):
        try:
            with at_call(
                {"ecl": 31, "css": 19, "hardex": 6, "rivals": 17, "budget": 8}[name], kill
            ):
                assert main(["train", f"resume={out}"]) == 0
            break
        except Killed:
            continue
    assert_same_run(whole, out)
    shown = capsys.readouterr().out
    assert "Resuming" in shown
    places = re.findall(r"after (\d+) of (\d+) samples", shown)
    assert any(done != planned for done, planned in places) == (minutes == 0)
    assert not (out / "progress").exists()
    assert main(["train", f"resume={out}"]) == 0
    assert "finished already" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("number", "where", "saved"),
    [
        (signal.SIGINT, (Optimiser, "step"), "1, after 128 of"),
        (signal.SIGTERM, (Optimiser, "step"), "1, after 128 of"),
        (signal.SIGTERM, (Checkpoint, "predict"), "1, after 432 of"),
    ],
)
def test_a_signal_saves_first_and_prints_the_command(
    cli, tmp_path, capsys, unstopped, number, where, saved
):
    with at_call(2, lambda _: os.kill(os.getpid(), number), *where):
        stopped = cli("train", *RUNS["ecl"], out=tmp_path / "it's ${x}")
    assert stopped.status == 128 + number
    command = shlex.split(stopped.stderr.partition("To go on with this run: ")[2].splitlines()[0])
    assert main(command[1:]) == 0
    assert f"Resuming train in epoch {saved}" in capsys.readouterr().out
    assert_same_run(stopped.out, unstopped)


def test_a_real_kill_and_a_resume_from_another_folder(tmp_path, unstopped):
    overrides = (*RUNS["ecl"], "device=cpu")
    command = [sys.executable, "-m", "vqa_cl", "train", *overrides, "out=run", "save_minutes=0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "run/progress/finetune.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert main(["train", f"resume={tmp_path / 'run'}"]) == 0
    assert_same_run(tmp_path / "run", unstopped)
    assert json.loads((tmp_path / "run/results.json").read_text())["stages"]["train"]["cached"]


def test_a_requeued_slurm_job_finds_its_state(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "41")
    command = ["train", *TINY, *STEPS, "augment=none", "curriculum=none", "device=cpu"]
    with at_call(10, kill), pytest.raises(Killed):
        main(command)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert [main(command), main(command), main([*command, "seed=1"])] == [0, 0, 0]
    shown = capsys.readouterr().out
    assert (shown.count("Resuming train in epoch 1"), shown.count("finished already")) == (1, 1)
    assert len(list(tmp_path.glob("outputs/slurm_41_*/results.json"))) == 2


def test_what_a_resume_refuses(cli, tmp_path, capsys):
    def refusal(*arguments):
        assert main(["train", f"resume={out}", *arguments]) == 2
        return capsys.readouterr().err

    out, rows = tmp_path / "run", [(1, "Is it?", "no"), (2, "Is it not?", "yes")]
    assert "no run was started there" in refusal()
    data = (
        *BLIND,
        "precision=fp32",
        f"dataset.root={write_csv(tmp_path / 'data/train.csv', rows).parent}",
    )
    killed_at(2, cli, *data, out=out)
    assert "was trained with device=cpu precision=fp32" in refusal("precision=bf16")
    assert "leave seed out" in refusal("seed=1")
    assert "unfinished run with other settings" in cli("train", *data, "seed=1", out=out).stderr
    write_csv(tmp_path / "data/train.csv", rows * 2)
    assert "have changed since" in refusal()
    write_csv(tmp_path / "data/train.csv", rows)

    for path, spoil, message in (
        (out / "progress/train.pt", lambda content: content[:99], "is damaged"),
        (out / "progress/train.pt", lambda c: c.replace(b"wordmask", b"wordmusk"), "is damaged"),
        (out / "run.json", lambda c: c.replace(b'"format": 1', b'"format": 2'), "Upgrade vqa-cl"),
        (
            out / "run.json",
            lambda c: c.replace(b"vqa_cl.curricula.none", b"this"),
            "If you trust it",
        ),
    ):
        content = path.read_bytes()
        path.write_bytes(spoil(content))
        assert message in refusal()
        path.write_bytes(content)
    assert "this" not in sys.modules
    assert main(["train", f"resume={out}"]) == 0


def test_a_folder_with_files_of_the_users_keeps_them(cli, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "already holds a config.yaml" in cli("train", *TINY, out=tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("step", [10, 16])  # The second epoch's middle, and its last step.
@pytest.mark.usefixtures("warm")
def test_a_loss_that_is_not_finite_stops_with_the_last_good_checkpoint(cli, step):
    def spoil(optimiser):
        optimiser.inner.param_groups[0]["params"][-1].data.fill_(torch.nan)

    overrides = (*TINY, *STEPS, "augment=none", "train.warmup=0", "train.decay=none")
    with at_call(step, spoil):
        run = cli("train", *overrides)
    good = run.out / "progress/train.pt"
    assert (run.status, f"The last good checkpoint is {good}" in run.stderr) == (2, True)
    assert not (run.out / "results.json").exists()
    one_epoch = cli("train", *overrides, "train.epochs=1")
    assert cli("eval", f"checkpoint={good}").results["metrics"] == one_epoch.results["metrics"]
    saved = weights_in(good.parent, good.name)
    torch.testing.assert_close(saved, weights_in(one_epoch.out), atol=0, rtol=0)


def test_a_changed_answer_tree_and_a_state_that_could_not_be_loaded(cli, tmp_path, monkeypatch):
    root, tree = (
        write_csv(tmp_path / "train.csv", [(1, "Is it?", "no")]).parent,
        tmp_path / "t.yaml",
    )
    command = (*BLIND, f"dataset.root={root}", "curriculum=answerh", f"curriculum.tree={tree}")
    tree.write_text("[no, {name: other, opens: 2, children: [yes]}]")
    killed_at(2, cli, *command, out=tmp_path / "run")
    tree.write_text("[no, yes]")
    assert "what curriculum.tree names" in cli("train", *command, out=tmp_path / "run").stderr
    monkeypatch.setattr(AnswerHierarchy, "state_dict", lambda _: {"a": np.zeros(1)})
    assert cli("train", *command).refused("plain Python values")
