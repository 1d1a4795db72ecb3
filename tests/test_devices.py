"""GPUs, ranks and launchers, on a machine that has none of them."""

import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import timm
import torch
from helpers import TINY_CLEVR, assert_same_run
from PIL import Image
from stopping import at_call
from submitit.core.job_environment import JobEnvironment
from test_gpu import RUNS

from vqa_cl.datasets.readers.pictures import Extractor, ExtractorSettings
from vqa_cl.errors import UserError
from vqa_cl.training import devices, ranks

SHORT = (*TINY_CLEVR, "model=blind", "train.batch_size=32")


def test_the_quick_gpu_tests_pass_on_a_pretend_gpu():
    tests = Path(__file__).parent
    chosen = "quickly or (training_and_scoring and execution_engine and True)"
    command = ["pytest", "-p", "pretend_gpu", "-q", tests / "test_gpu.py", "-k", chosen]
    done = subprocess.run(
        [sys.executable, "-m", *command],
        env=os.environ | {"PYTHONPATH": str(tests), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout[-6000:]


def test_the_gpu_tests_name_every_model_and_curriculum():
    named = {setting for run in RUNS.values() for setting in run}
    named |= {"model=updn", "model=execution_engine"}  # The defaults of two of the runs.
    for group in ("model", "curriculum"):
        files = (Path(__file__).parents[1] / "conf" / group).glob("*.yaml")
        assert {f"{group}={file.stem}" for file in files} - named == set()


@pytest.fixture
def two_gpus(monkeypatch):
    answers = {"is_available": True, "device_count": 2, "set_device": None}
    answers |= {"get_arch_list": ["sm_75", "sm_100", "compute_120"], "get_device_name": "Card"}
    for name, value in (answers | {"get_device_capability": (8, 6)}).items():
        monkeypatch.setattr(torch.cuda, name, Mock(return_value=value))
    return torch.cuda


def test_a_gpu_is_chosen_by_number_or_by_joblibs_worker(two_gpus, monkeypatch, tmp_path):
    assert devices.choose_device("auto").type == devices.choose_device("cuda:1").type == "cuda"
    with pytest.raises(UserError, match="last GPU that torch sees is 1"):
        devices.choose_device("cuda:2")
    monkeypatch.setattr(multiprocessing.current_process(), "name", "LokyProcess-7")
    monkeypatch.setattr(devices, "gettempdir", lambda: tmp_path)
    locks = []
    for ends in (False, True, False, False):  # The second worker is replaced.
        devices.choose_device("auto")
        locks.append(devices._place_among_workers(os.getppid())[1])
        devices._place_among_workers.cache_clear()
        if ends:
            locks[-1].release()
    assert [call.args[0] for call in two_gpus.set_device.mock_calls] == [1, 0, 1, 1, 0]


def test_joblib_names_its_workers_as_we_expect():
    from joblib import Parallel, delayed

    (name,) = Parallel(2)([delayed(eval)("__import__('multiprocessing').current_process().name")])
    assert name.rstrip("0123456789") == "LokyProcess-"


def test_a_gpu_older_than_the_build_is_refused(two_gpus):
    two_gpus.get_device_capability.return_value = 7, 0
    with pytest.raises(UserError, match=r"capability 7\.0.*needs 7\.5"):
        devices.choose_device("auto")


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
def test_a_librarys_failure_becomes_a_message(cli, text, phrase):
    with at_call(2, Mock(side_effect=RuntimeError(text))):
        run = cli("train", *SHORT, "deterministic=true")
    assert (run.status, phrase in run.stderr) == (2, True)


def test_deterministic_holds_for_the_run_alone(cli, monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "CUBLAS" not in k})
    seen = []
    with at_call(1, lambda _: seen.append(torch.are_deterministic_algorithms_enabled())):
        assert cli("train", *SHORT, "deterministic=true").status == 0
    assert (seen, torch.are_deterministic_algorithms_enabled()) == ([True], False)
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"


def test_nccl_is_taken_down_only_after_a_run_that_ended_well(two_gpus, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(ranks.distributed, "init_process_group", Mock())
    monkeypatch.setattr(ranks, "atexit", at_exit := Mock())
    ranks.Ranks(1, 2).connect(on_gpu=True)
    at_exit.register.assert_not_called()
    ranks.Ranks(1, 2).disconnect_at_exit()
    at_exit.register.assert_called_once_with(ranks.distributed.destroy_process_group)


def test_only_a_run_that_ended_well_asks_for_that(cli, monkeypatch):
    monkeypatch.setattr(ranks.Ranks, "disconnect_at_exit", asked := Mock())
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


@pytest.fixture
def extract(tmp_path, monkeypatch):
    """With random weights, so that nothing is downloaded."""
    create = timm.create_model
    Image.new("RGB", (40, 30), "red").save(tmp_path / "a.png")

    def run(backbone, stage, size, **sizes):
        monkeypatch.setattr(
            timm,
            "create_model",
            lambda name, **k: create(name, **k | sizes | {"pretrained": False}),
        )
        extractor = Extractor(ExtractorSettings(backbone, stage, size), torch.device("cpu"))
        extractor._backbone.register_forward_hook(
            lambda *_: run.tf32.append(torch.backends.cudnn.allow_tf32)
        )
        return extractor.grids([tmp_path / "a.png"])[0]

    run.tf32 = []
    return run


def test_a_backbone_with_its_channels_last_gives_a_grid_too_and_none_uses_tf32(
    extract, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    swin = extract("swin_tiny_patch4_window7_224", 1, 224, embed_dim=24, depths=(1, 1, 1, 1))
    assert (swin.shape, extract("resnet10t", 1, 32).shape) == ((1, 28, 28, 48), (1, 8, 8, 64))
    assert (extract.tf32, torch.backends.cudnn.allow_tf32) == ([False, False], True)


def test_a_vit_at_another_size_names_its_own(extract):
    with pytest.raises(UserError, match=r"size=64.*trained at 224"):
        extract("vit_tiny_patch16_224", 0, 64, depth=1)
    with pytest.raises(UserError, match=r"size=64.*trained at 224"):
        extract("pit_ti_224", 0, 64)
