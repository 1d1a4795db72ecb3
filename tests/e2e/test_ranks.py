"""Two gloo ranks under torchrun, on the loopback interface."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import NET, NO_DROPOUT, SUPPORT, TINY, TINY_AUTO, TINY_CLEVR, results_in, weights_in
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vqa_cl.runtime.ranks import Ranks

TORCHRUN = (
    "-m torch.distributed.run --nproc-per-node=2 --local-addr=127.0.0.1 "
    "--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
)
# Each leaves a last batch of one sample in some epoch, and so a rank with none.
RUNS = {
    "ecl": (*TINY, "train.batch_size=479", "finetune.batch_size=7", "control=true"),
    "auto": (
        *TINY_AUTO,
        "augment.teacher=self",
        "train.batch_size=431",
        "train.optimiser=adamax",
        "curriculum=none",
    ),
    "css": (*TINY, "model=css", "augment=none", "curriculum=cl", "train.batch_size=19"),
    "own": (
        *TINY,
        NET,
        "+model.network.dropout=0",
        "train.batch_size=479",
        "train.curriculum=infobatch",
        "train.epochs=3",
        "curriculum=superloss",
    ),
    "hardex": (
        *TINY_CLEVR,
        "curriculum=hardex",
        "train.epochs=3",
        "train.batch_size=13",
        "train.lr=1e-4",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize("name", RUNS)
def test_two_ranks_give_one_ranks_result_in_one_folder(cli, tmp_path, name):
    check_two_ranks(cli, tmp_path, *RUNS[name], *NO_DROPOUT, "device=cpu")


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_so_do_ranks_that_take_different_numbers_of_passes(cli, tmp_path):
    from tiny_vlms import save_model

    (data := tmp_path / "data").mkdir()
    Image.new("RGB", (16, 16), "red").save(data / "red.png")
    rows = [{"question": "Is it red?", "answer": "yes " * (1 + n % 3)} for n in range(11)]
    rows[::3] = [row | {"image": "red.png"} for row in rows[::3]]
    (data / "train.json").write_text(json.dumps(rows))
    files = "dataset=custom", f"dataset.root={data}", f"dataset.images={data}"
    model = "model=vlm", f"model.name={save_model('llava', tmp_path / 'llava')}"
    passes = "train.epochs=2", "train.batch_size=5", "model.samples_per_pass=1"
    check_two_ranks(cli, tmp_path, *files, *model, *passes, "device=cpu")


def check_two_ranks(cli, tmp_path, *overrides):
    alone = cli("train", *overrides)
    started = subprocess.run(
        [sys.executable, *TORCHRUN.split(), "-m", "vqa_cl", "train", *overrides],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(SUPPORT)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert started.returncode == 0, started.stderr
    (out,) = (path for path in tmp_path.glob("outputs/*") if path.name != "cache")
    assert started.stdout.count("epochs in") == alone.stdout.count("epochs in") > 0
    assert results_in(out)["runtime"]["ranks"] == 2
    for ours, theirs in zip(results_in(out)["epochs"], alone.results["epochs"], strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
        assert ours.get("selection", {}).get("counts") == theirs.get("selection", {}).get("counts")
    ours, theirs = weights_in(out), weights_in(alone.out)
    for weights in (ours, theirs):  # The softmax ignores it, so its gradient is all rounding.
        weights.pop("attention_logit.bias", None)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@given(st.integers(1, 8), st.integers(0, 5), st.integers(1, 20))
def test_the_ranks_weighted_means_average_to_the_batchs_mean(count, start, size):
    values = np.arange(30.0) ** 2
    shares = [Ranks(number, count).share(start, start + size) for number in range(count)]
    means = [values[rows].mean() * weight for rows, weight in shares]
    assert np.mean(means) == pytest.approx(values[start : start + size].mean())


def test_torchrun_takes_only_a_single_training(cli, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "x", "RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert cli("train", "-m", "seed=0,1").refused("torchrun runs a single")
    assert cli("bench").refused("torchrun runs a single")
