"""compile=true"""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import random_samples, small_network

from vqa_cl.curricula.base import Plan
from vqa_cl.curricula.ecl import softmax_entropy
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime.device import ON_CPU, can_compile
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
    compiled = replace(ON_CPU, compile=True)
    if not can_compile(ON_CPU.device):
        pytest.skip("needs a C++ compiler")
    given = small_network("blind"), random_samples(tmp_path)
    with torch.profiler.profile() as profile:
        found = trained_and_scored(*given, compiled, ON_CPU, compiled)
    assert any("Compiled" in event.key for event in profile.key_averages())
    np.testing.assert_allclose(found, trained_and_scored(*given, *[ON_CPU] * 3), atol=1e-4)


def test_without_a_compiler_it_says_so_once_and_goes_on(tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise RuntimeError("No working C++ compiler found\nand more")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    can_compile.cache_clear()
    given = small_network(), random_samples(tmp_path)
    found = trained_and_scored(*given, replace(ON_CPU, compile=True))
    can_compile.cache_clear()
    np.testing.assert_array_equal(found, trained_and_scored(*given, ON_CPU))
    assert capsys.readouterr().out.count("No working C++ compiler") == 1
