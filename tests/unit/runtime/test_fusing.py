"""Compiled arithmetic, and scoring in int8."""

from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import random_samples, small_network

from vqa_cl.curricula.base import Plan
from vqa_cl.curricula.ecl import lowest, softmax_entropy
from vqa_cl.models.criteria import bce, cross_entropy, sparse_loss
from vqa_cl.models.int8 import Int8Linear
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime import fusing
from vqa_cl.runtime.device import ON_CPU, Runtime
from vqa_cl.training.settings import RegularizerSettings, TrainSettings
from vqa_cl.training.steps import Trainer


def trained_and_scored(start, samples, *runtimes):
    """One pass of training under each runtime in turn, with one optimiser's state."""
    network, state, losses = deepcopy(start), None, []
    for runtime in runtimes:
        feed, decay = network.feed(samples, runtime), RegularizerSettings(l2=0.01)
        trainer = Trainer(network, Plain(), feed, TrainSettings(batch_size=100), decay)
        trainer.optimiser.inner.load_state_dict(state or trainer.optimiser.inner.state_dict())
        losses.append(trainer.train_on(Plan(np.arange(len(samples))), ""))
        state = trainer.optimiser.inner.state_dict()
    return [*losses, *network.score(feed, softmax_entropy)]


@pytest.mark.slow
def test_compiling_changes_only_rounding_and_a_run_can_switch(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "compiled"))
    if not (compiled := replace(ON_CPU, compile=True)).compiles(is_long=False):
        pytest.skip("needs a C++ compiler")
    given = small_network(dropout=0.3), random_samples(tmp_path)
    with torch.profiler.profile() as profile:
        found = trained_and_scored(*given, compiled, ON_CPU, compiled)
    assert len({event.key for event in profile.key_averages() if "Compiled" in event.key}) > 5
    np.testing.assert_allclose(found, trained_and_scored(*given, *[ON_CPU] * 3), atol=1e-4)


def test_without_a_compiler_it_says_so_once_and_goes_on(tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise RuntimeError("No working C++ compiler found\nand more")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    fusing.can_compile.cache_clear()
    given = small_network(), random_samples(tmp_path)
    found = trained_and_scored(*given, replace(ON_CPU, compile=True, int8=True))
    fusing.can_compile.cache_clear()
    np.testing.assert_array_equal(found, trained_and_scored(*given, ON_CPU))
    assert capsys.readouterr().out.count("No working C++ compiler") == 1


def test_auto_compiles_only_long_work_on_a_cpu(monkeypatch):
    monkeypatch.setattr("vqa_cl.runtime.device.can_compile", lambda _: True)
    cpu, gpu = (Runtime(torch.device(name), "fp32", compile="auto") for name in ("cpu", "cuda"))
    assert [cpu.compiles(True), cpu.compiles(False), gpu.compiles(True)] == [True, False, False]


def test_a_typed_precision_is_never_lowered_to_int8(monkeypatch):
    monkeypatch.setattr("vqa_cl.runtime.device._cpu_has", lambda _: True)
    found = [Runtime.choose("cpu", precision).int8 for precision in ("auto", "fp32", "bf16")]
    assert found == [True, False, False]


def test_int8_is_near_float32_and_a_row_ignores_the_others():
    layer, inputs = torch.nn.Linear(256, 64), torch.randn(5, 8, 256).relu()
    inputs[0], inputs[1], inputs[2] = 0, 3, inputs[2] * -1000
    rounded, expected = Int8Linear.of(layer.weight.detach(), layer.bias), layer(inputs).detach()
    found = rounded(inputs, relu=False)
    assert ((found - expected).norm(dim=2) <= 0.01 * expected.norm(dim=2)).all()
    assert torch.equal(rounded(inputs[3], relu=True), found[3].relu())


def test_the_losses_equal_torchs_at_extreme_logits():
    logits = torch.randn(6, 9) * torch.tensor([0, 1, 5, 20, 100, 1e4])[:, None]
    answers, scores = torch.rand(6, 9).argsort()[:, :3], torch.rand(6, 3).round(decimals=0) * 0.6
    targets = torch.zeros(6, 9).scatter(1, answers, scores)
    terms = torch.nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    for found in (bce(logits, targets), sparse_loss(logits, answers, scores, False)):
        torch.testing.assert_close(found, terms.sum(dim=1))
    torch.testing.assert_close(
        sparse_loss(logits, answers, scores, True), cross_entropy(logits, targets)
    )


def test_the_easiest_samples_keep_their_order():
    logits = torch.stack([torch.linspace(10, 20, 100), torch.full((100,), -30)], dim=1)
    losses = sparse_loss(logits, torch.zeros(100, 1).long(), torch.ones(100, 1), False)
    assert (losses.diff() < 0).all()


def test_a_trained_network_ranks_alike_in_int8(tmp_path, monkeypatch):
    monkeypatch.setattr("vqa_cl.models.layers.LEAST_WEIGHTS", 100)
    monkeypatch.setattr("vqa_cl.models.classifier.fusing", lambda _: nullcontext())
    monkeypatch.setattr("vqa_cl.runtime.device.can_compile", lambda _: True)
    network, samples = small_network(), random_samples(tmp_path, region_counts=(5, 1, 3, 5))
    trainer = Trainer(network, Plain(), network.feed(samples, ON_CPU), TrainSettings(lr=0.02))
    trainer.train_on(Plan(np.tile(np.arange(len(samples)), 60)), "")
    exact, rounded = (
        network.score(network.feed(samples, replace(ON_CPU, compile=True, int8=on))).loss
        for on in (False, True)
    )
    assert (exact != rounded).any()
    assert (lowest(exact, 150) & lowest(rounded, 150)).sum() >= 148
