"""CUDA against the CPU."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import LEARNING, TINY_CLEVR, architecture, engine_and_samples, random_samples

from vqa_cl.curricula.base import Plan
from vqa_cl.curricula.ecl import softmax_entropy
from vqa_cl.models.registry import build_network
from vqa_cl.objectives.plain import Plain
from vqa_cl.training.feed import Feed
from vqa_cl.training.inference import score
from vqa_cl.training.optimiser import TrainSettings
from vqa_cl.training.runtime import Runtime
from vqa_cl.training.steps import Trainer

pytestmark = pytest.mark.gpu


def network_and_samples(folder, name):
    if name == "execution_engine":
        return engine_and_samples(folder)
    return build_network(architecture(name)), random_samples(folder, region_counts=(5, 1, 3, 5))


@pytest.mark.parametrize("name", ["updn", "blind", "execution_engine"])
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 5e-2)])
def test_training_and_scoring(tmp_path, name, resident, precision, tolerance):
    start, samples = network_and_samples(tmp_path, name)
    found = []
    for runtime in (Runtime.choose("cpu", "fp32"), Runtime.choose("cuda", precision)):
        network = deepcopy(start)
        feed = Feed(samples, network, replace(runtime, resident_share=0.7 * resident))
        trainer = Trainer(network, Plain(), feed, TrainSettings(batch_size=64))
        found.append(
            [
                trainer.train_on(Plan(np.arange(len(samples))), ""),
                *score(network, feed, softmax_entropy),
            ]
        )
    np.testing.assert_allclose(*found, atol=tolerance)


@pytest.mark.parametrize("name", ["updn", "execution_engine"])
def test_a_step_does_not_wait_for_the_gpu(tmp_path, name):
    network, pool = network_and_samples(tmp_path, name)
    feed = Feed(pool, network, Runtime.choose("cuda", "auto"))
    trainer = Trainer(network, Plain(), feed, TrainSettings(batch_size=10))

    def waits(samples):
        torch.cuda.set_sync_debug_mode("warn")
        try:
            with pytest.warns(UserWarning, match="synchroniz") as caught:
                trainer.train_on(Plan(np.arange(samples)), "")
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return len(caught)

    waits(10)
    assert waits(80) == waits(20)


@pytest.mark.parametrize("model", ["updn", "lmh", "rubi", "css", "css_plus", "blind"])
def test_a_run_repeats_and_its_checkpoint_works_on_both_devices(cli, tmp_path, model):
    first = cli("train", *LEARNING, f"model={model}", "device=auto")
    assert first.results["runtime"]["device"] == torch.cuda.get_device_name()
    again = cli("train", *LEARNING, f"model={model}", "device=cuda", f"cache={tmp_path / 'other'}")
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
