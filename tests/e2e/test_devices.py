"""GPUs, ranks and launchers, on a machine that has none of them."""

import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch
from helpers import ROOT, SUPPORT, TINY_CLEVR, assert_same_run
from stopping import at_call
from submitit.core.job_environment import JobEnvironment

from vqa_cl.errors import UserError
from vqa_cl.runtime import device as devices
from vqa_cl.runtime import ranks

SHORT = (*TINY_CLEVR, "model=blind", "train.batch_size=32")


def test_the_quick_gpu_tests_pass_on_a_pretend_gpu():
    chosen = "quickly or (training_and_scoring and execution_engine and True)"
    command = ["pytest", "-p", "pretend_gpu", "-q", ROOT / "tests/e2e/test_gpu.py", "-k", chosen]
    done = subprocess.run(
        [sys.executable, "-m", *command],
        env=os.environ | {"PYTHONPATH": str(SUPPORT), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout[-6000:]


@pytest.mark.usefixtures("warm")
def test_falling_back_to_the_cpu_beside_a_driver_is_said_and_recorded(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for device, count in (("auto", 1), ("cpu", 0)):
        warnings = cli("train", *SHORT, f"device={device}").results["warnings"]
        assert [warning["kind"] for warning in warnings].count("gpu_unused") == count


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "resume="),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "ran out of memory"),
        ("put_ does not have a deterministic implementation, but you set", "put_ does not"),
    ],
)
@pytest.mark.usefixtures("warm")
def test_a_librarys_failure_becomes_a_message(cli, text, phrase):
    with at_call(2, Mock(side_effect=RuntimeError(text))):
        run = cli("train", *SHORT, "deterministic=true")
    assert (run.status, phrase in run.stderr) == (2, True)


@pytest.mark.usefixtures("warm")
def test_deterministic_holds_for_the_run_alone(cli, monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "CUBLAS" not in k})
    seen = []
    with at_call(1, lambda _: seen.append(torch.are_deterministic_algorithms_enabled())):
        assert cli("train", *SHORT, "deterministic=true").status == 0
    assert (seen, torch.are_deterministic_algorithms_enabled()) == ([True], False)
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"


@pytest.mark.usefixtures("warm")
def test_only_a_run_that_ended_well_asks_for_that(cli, monkeypatch):
    asked = Mock()
    monkeypatch.setattr(ranks.Ranks, "disconnect_at_exit", asked)
    with at_call(1, Mock(side_effect=UserError("It failed."))):
        assert (cli("train", *SHORT).status, asked.call_count) == (2, 0)
    assert (cli("train", *SHORT).status, asked.call_count) == (0, 1)


@pytest.fixture
def submitit_job(tmp_path):
    """Installs submitit's own handlers, and gives what they ask to requeue the job."""
    job = Mock(global_rank=0, _usr_sig=lambda: signal.SIGUSR2)
    before = {n: signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGCONT, signal.SIGUSR2)}
    submission = Mock(_timeout_min=1000, _timeout_countdown=3, function=print)
    JobEnvironment._handle_signals(job, Mock(), submission)
    yield job._requeue
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("warm")
def test_under_submitit_a_preempted_job_saves_is_requeued_and_goes_on(cli, submitit_job):
    def preempt(_):
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGUSR2)

    with at_call(3, preempt):
        stopped = cli("train", *SHORT)
    submitit_job.assert_called_once()
    assert (stopped.status, (stopped.out / "progress/train.pt").exists()) == (-1, True)
    with at_call(3, lambda _: signal.raise_signal(signal.SIGTERM)):  # Alone, it stops nothing.
        assert cli("train", *SHORT, out=stopped.out).status == 0
    assert_same_run(stopped.out, cli("train", *SHORT).out)


@pytest.mark.parametrize(("typed", "count"), [((), 20), (("hydra.launcher.max_num_timeout=1",), 1)])
def test_a_slurm_job_is_requeued_at_its_time_limit(cli, typed, count):
    shown = cli("train", "hydra/launcher=submitit_slurm", *typed, "--cfg=hydra").stdout
    assert f"max_num_timeout: {count}\n" in shown
