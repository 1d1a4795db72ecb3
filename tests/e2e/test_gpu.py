"""CUDA against the CPU. Without a GPU, test_devices.py runs the quick ones on a pretend one."""

import warnings
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from gpu_runs import ALONE, RUNS
from helpers import LEARNING, NET, TINY_CLEVR, engine_and_samples, random_samples, small_network

from vqa_cl.curricula.base import Plan
from vqa_cl.curricula.ecl import softmax_entropy
from vqa_cl.models.batches import _keep_on_gpu
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime.device import Runtime
from vqa_cl.training.optimiser import Optimiser
from vqa_cl.training.settings import TrainSettings
from vqa_cl.training.steps import Stepper

pytestmark = pytest.mark.gpu


def network_and_samples(folder, name):
    if name == "execution_engine":
        return engine_and_samples(folder)
    return small_network(name), random_samples(folder, region_counts=(5, 1, 3, 5))


@pytest.mark.parametrize("name", ["updn", "blind", "execution_engine"])
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 5e-2)])
def test_training_and_scoring(tmp_path, name, resident, precision, tolerance):
    start, samples = network_and_samples(tmp_path, name)
    found = []
    for runtime in (Runtime.choose("cpu", "fp32"), Runtime.choose("cuda", precision)):
        network = deepcopy(start)
        feed = network.feed(samples, replace(runtime, resident_share=0.7 * resident))
        stepper = Stepper(network, Plain(), feed, TrainSettings(batch_size=64))
        found.append(
            [
                stepper.train_on(Plan(np.arange(len(samples))), ""),
                *network.score(feed, softmax_entropy),
            ]
        )
    np.testing.assert_allclose(*found, atol=tolerance)


@pytest.mark.parametrize("name", RUNS)
def test_quickly_a_run_never_waits_between_steps_and_works_on_the_cpu(
    cli, monkeypatch, name, request
):
    passes, train_on, step = [], Stepper.train_on, Optimiser.step
    own = [request.getfixturevalue("encoder")] if name == "transformer" else []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")

        def new_pass(*arguments):
            passes.append([])
            return train_on(*arguments)

        def counted_step(*arguments):
            step(*arguments)
            passes[-1].append(sum("synchroniz" in str(warning.message) for warning in caught))

        monkeypatch.setattr(Stepper, "train_on", new_pass)
        monkeypatch.setattr(Optimiser, "step", counted_step)
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run = cli("train", *RUNS[name], *own, "device=cuda:0")
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert run.results["runtime"]["device"] == torch.cuda.get_device_name()
    assert max(map(len, passes)) > 1 and passes[0][0] > 0  # Uploading the network was noticed.
    allowed = int(name == "transformer")  # Hugging Face's encoder looks whether its mask is all 1.
    assert max(np.diff(waits).max(initial=0) for waits in passes) <= allowed
    on_cpu = cli("eval", f"checkpoint={run.out}", *[NET] * (name == "own")).results["metrics"]
    assert on_cpu["val"]["all"] == pytest.approx(run.results["metrics"]["val"]["all"], abs=11)


@pytest.mark.parametrize("model", ["updn", "lmh"])
def test_quickly_cuda_graphs_change_only_rounding(cli, monkeypatch, model):
    captured, capture = [], torch.cuda.make_graphed_callables
    monkeypatch.setattr(
        torch.cuda, "make_graphed_callables", lambda *a, **k: captured.append(a) or capture(*a, **k)
    )
    settings = (
        *ALONE,
        f"model={model}",
        "curriculum=superloss",
        "train.dropout=false",
        "device=cuda",
    )
    runs = [cli("train", *settings, f"cuda_graphs={on}").results for on in (False, True)]
    assert len(captured) == 1
    np.testing.assert_allclose(*([e["loss"] for e in run["epochs"]] for run in runs), rtol=1e-2)


def test_quickly_the_stores_share_the_gpus_memory(tmp_path, monkeypatch):
    stores = []
    for name in "ab":
        (tmp_path / name).mkdir()
        stores.append(random_samples(tmp_path / name).store)
    size = stores[0].features.nbytes
    free = iter([(3 * size, 3 * size), (2 * size, 3 * size)])
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: next(free))
    monkeypatch.setattr("vqa_cl.models.batches._resident", {})
    assert [_keep_on_gpu(store, 0.6) is None for store in stores] == [False, True]


def test_quickly_a_misplaced_tensor_is_an_error():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2)


@pytest.mark.parametrize("model", ["updn", "lmh", "rubi", "css", "css_plus", "blind"])
def test_a_longer_run_repeats_and_its_checkpoint_works_on_both_devices(cli, tmp_path, model):
    settings = *LEARNING, "recipe=paper", f"model={model}", "deterministic=true"
    first = cli("train", *settings, "device=auto")
    assert first.results["runtime"]["device"] == torch.cuda.get_device_name()
    again = cli("train", *settings, "device=cuda", f"cache={tmp_path / 'other'}")
    assert [e["loss"] for e in again.results["epochs"]] == [
        e["loss"] for e in first.results["epochs"]
    ]
    on_gpu = cli("eval", f"checkpoint={first.out}", "device=cuda")
    assert on_gpu.results["metrics"] == first.results["metrics"]
    on_cpu = cli("eval", f"checkpoint={first.out}")
    assert on_cpu.results["metrics"]["test"] == pytest.approx(
        first.results["metrics"]["test"], abs=1
    )


@pytest.mark.parametrize("curriculum", ["hardex", "answerh", "ecl"])
def test_the_engine_trains_and_its_checkpoint_works_on_the_cpu(cli, curriculum):
    run = cli("train", *TINY_CLEVR, f"curriculum={curriculum}", "device=cuda")
    on_cpu = cli("eval", f"checkpoint={run.out}").results["metrics"]["val"]
    assert on_cpu["all"] == pytest.approx(run.results["metrics"]["val"]["all"], abs=2)
