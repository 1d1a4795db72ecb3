"""`vqa-cl bench`, at tiny sizes. No test here depends on a speed."""

import json

import numpy as np
import pytest
from helpers import engine_and_samples, random_samples, small_network
from torch.utils.flop_counter import FlopCounterMode

from vqa_cl.bench.limit import necessary_products
from vqa_cl.bench.workload import random_program
from vqa_cl.formats.benchmarks.clevr import read_clevr
from vqa_cl.runtime.device import ON_CPU

SIZES = "workload.feature_width=8", "workload.answers=9", "model.hidden=8", "batch_size=8"
SIZES += "workload.grid=2", "workload.grid_width=4", "engine.batch_size=4", "model.module_dim=4"
WORLD = "dataset.world.train_images=60", "dataset.world.eval_images=3"


def bench(cli, *settings):
    run = cli("bench", *SIZES, "compile=false", "precision=fp32", *settings)
    assert run.status == 0, run.stderr
    return json.loads((run.out / "bench.json").read_text()), " ".join(run.stdout.split())


@pytest.fixture(autouse=True)
def small_peak(monkeypatch):
    monkeypatch.setattr("vqa_cl.bench.limit.CPU_SIDE", 64)


def test_quick_compares_each_job_with_the_baseline_and_the_limit(cli):
    found, shown = bench(cli, "quick=true")
    assert not {"growth", "time_to_accuracy"} & {*found}
    for name in ("updn_train", "updn_shared", "ecl_scoring", "engine_train"):
        job, rates = found[name], found[name]["samples_per_second"]
        assert (job["speedup"], job["precision"]) == (rates["ours"] / rates["baseline"], "fp32")
        assert 0 < job["share_in_products"] < 1 and job["share_of_limit"] > 0
        assert f"{job['share_in_products']:.0%} {job['share_of_limit']:.0%}" in shown


def test_growth_and_the_time_to_the_baselines_accuracy(cli):
    jobs = "jobs=[growth,time_to_accuracy]", "repeats=1", "official.epochs=3"
    found, shown = bench(cli, *jobs, *WORLD)
    assert list(found["growth"]) == ["labelling", "ecl_epoch", "pairing"]
    assert all(f"{ratio:.1f}x" in shown for ratio in found["growth"].values())
    race = found["time_to_accuracy"]
    ours, theirs = race["curves"]["ours"], race["curves"]["baseline"]
    assert len(theirs) == 3 and race["accuracy"] == theirs[-1][1] <= ours[-1][1]
    assert all(accuracy < race["accuracy"] for _, accuracy in ours[:-1])
    assert race["speedup"] == race["seconds"]["baseline"] / ours[-1][0]


def test_bad_data_is_refused_before_any_timing(cli):
    run = cli("bench", "dataset=custom", "dataset.root=no such, folder")
    assert run.refused("no such, folder") and "Timing" not in run.stdout


@pytest.mark.parametrize("name", ["updn", "engine"])
def test_the_necessary_products_are_about_those_that_torch_counts(tmp_path, monkeypatch, name):
    monkeypatch.setattr("vqa_cl.models.engine.network.SMALL_MAP", 0)
    network, samples = small_network(), random_samples(tmp_path)
    if name == "engine":
        network, samples = engine_and_samples(tmp_path)
    (batch,) = network.feed(samples, ON_CPU).batches(np.arange(len(samples)), len(samples))
    with FlopCounterMode(display=False) as counter:
        network.losses(batch).sum().backward()
    necessary = necessary_products(network, samples, 1)
    assert 0.9 * counter.get_total_flops() < necessary <= counter.get_total_flops()


def test_the_benchmarks_programs_have_the_shape_of_clevrs(shared):
    column = read_clevr(shared / "data/clevr/generated_train_questions.json.gz").program
    rng, real = np.random.default_rng(0), [column[row] for row in range(3000)]
    shapes = [
        np.mean([[len(program.split()), program.count("scene")] for program in programs], axis=0)
        for programs in (real, [random_program(rng) for _ in real])
    ]
    np.testing.assert_allclose(*shapes, rtol=0.03)
