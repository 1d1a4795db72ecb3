"""compile=true"""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import engine_and_samples, random_samples, small_network

from vqa_cl.curricula.base import Plan
from vqa_cl.curricula.ecl import softmax_entropy
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime.device import ON_CPU, can_compile
from vqa_cl.training.settings import RegularizerSettings, TrainSettings
from vqa_cl.training.steps import Stepper


def trained_and_scored(start, samples, *runtimes):
    """One pass of training under each runtime in turn, with one optimiser's state."""
    network, state, losses = deepcopy(start), None, []
    for runtime in runtimes:
        feed, decay = network.feed(samples, runtime), RegularizerSettings(l2=0.01)
        stepper = Stepper(network, Plain(), feed, TrainSettings(batch_size=100), decay)
        stepper.optimiser.inner.load_state_dict(state or stepper.optimiser.inner.state_dict())
        losses.append(stepper.train_on(Plan(np.arange(len(samples))), ""))
        state = stepper.optimiser.inner.state_dict()
    return [*losses, *network.score(feed, softmax_entropy)]


@pytest.mark.slow
def test_compiling_changes_only_rounding_and_a_run_can_switch(tmp_path, monkeypatch):
    graphs = []

    def backend(graph, _):
        """Torch traces the network as usual. Only the slow step of writing C++ is left out."""
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    compiled = replace(ON_CPU, compile=True)
    given = small_network(), random_samples(tmp_path)
    found = trained_and_scored(*given, compiled, ON_CPU, compiled)
    assert any("softmax" in graph.code for graph in graphs)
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


def test_the_engine_trains_uncompiled(tmp_path, monkeypatch):
    monkeypatch.setattr("vqa_cl.training.steps.can_compile", lambda _: True)
    monkeypatch.delattr(torch, "compile")
    given = engine_and_samples(tmp_path)
    found = trained_and_scored(*given, replace(ON_CPU, compile=True))
    np.testing.assert_array_equal(found, trained_and_scored(*given, ON_CPU))
