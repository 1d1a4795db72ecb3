"""Two gloo ranks under torchrun, on the loopback interface."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from helpers import (
    NET,
    NO_DROPOUT,
    SUPPORT,
    TENTHS,
    TINY,
    TINY_CLEVR,
    TINY_PAPER,
    TINY_WHOLE,
    results_in,
    weights_in,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shared_loops import every_loop
from tiny_vlms import save_model

from vqa_cl.runtime.ranks import Ranks

TORCHRUN = (
    "-m torch.distributed.run --nproc-per-node=2 --local-addr=127.0.0.1 "
    "--rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
)
# AdamW would magnify the rounding in gradients that are nearly 0.
EXACT = (*NO_DROPOUT, "train.optimiser=adamax")
# Each leaves a last batch of one sample in some epoch, and so a rank with none.
RUNS = {
    "ecl": (*TINY_PAPER, "train.batch_size=479", "finetune.batch_size=7", "control=true"),
    "auto": (
        *TINY,
        "augment.teacher=self",
        "train.batch_size=431",
        "curriculum=none",
    ),
    "css": (*TINY, "model=css", "augment=none", "curriculum=cl", *TENTHS, "train.batch_size=47"),
    "own": (
        *TINY_WHOLE,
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
        "train.optimiser=adam",
    ),
}


class Launch(NamedTuple):
    folder: Path
    commands: dict[str, list[str]]


def vlm_settings(folder):
    data = folder / "data"
    data.mkdir()
    Image.new("RGB", (16, 16), "red").save(data / "red.png")
    rows = [{"question": "Is it red?", "answer": "yes " * (1 + n % 3)} for n in range(11)]
    rows[::3] = [row | {"image": "red.png"} for row in rows[::3]]
    (data / "train.json").write_text(json.dumps(rows))
    files = "dataset=custom", f"dataset.root={data}", f"dataset.images={data}"
    model = "model=vlm", f"model.name={save_model('llava', folder / 'llava')}"
    return [*files, *model, "train.epochs=2", "train.batch_size=5", "model.samples_per_pass=1"]


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """One launch does the work of all tests here, since its imports take longer than any run."""
    if sys.platform != "linux":
        pytest.skip("names Linux's loopback interface")
    folder = tmp_path_factory.mktemp("ranks")
    commands = {name: [*EXACT, *settings] for name, settings in RUNS.items()}
    commands["vlm"] = vlm_settings(folder)
    (folder / "commands.json").write_text(json.dumps(commands))
    done = subprocess.run(
        [sys.executable, *TORCHRUN.split(), SUPPORT / "on_each_rank.py", folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return Launch(folder, commands)


@pytest.mark.parametrize("name", RUNS)
def test_two_ranks_give_one_ranks_result_in_one_folder(cli, launch, name):
    check_two_ranks(cli, launch, name)


def test_so_do_ranks_that_take_different_numbers_of_passes(cli, launch):
    check_two_ranks(cli, launch, "vlm")


def check_two_ranks(cli, launch, name):
    alone = cli("train", *launch.commands[name])
    folder = launch.folder / name
    (out,) = (path for path in folder.glob("outputs/*") if path.name != "cache")
    shown = "".join((folder / f"stdout{rank}").read_text(encoding="utf-8") for rank in (0, 1))
    assert shown.count("epochs in") == alone.stdout.count("epochs in") > 0
    assert results_in(out)["runtime"]["ranks"] == 2
    for ours, theirs in zip(results_in(out)["epochs"], alone.results["epochs"], strict=True):
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
        assert ours.get("selection", {}).get("counts") == theirs.get("selection", {}).get("counts")
    ours, theirs = weights_in(out), weights_in(alone.out)
    for weights in (ours, theirs):  # The softmax ignores it, so its gradient is all rounding.
        weights.pop("attention_logit.bias", None)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_a_users_loop_and_the_trainer_choose_and_learn_as_on_one_process(launch, tmp_path):
    alone, shared = every_loop(tmp_path, 1), torch.load(launch.folder / "loops/found.pt")
    assert shared.pop("stock") == shared.pop("resumed") == 0
    for name, (chosen, weights, scored) in shared.items():
        torch.testing.assert_close(chosen, alone[name][0])
        torch.testing.assert_close(weights, alone[name][1], atol=1e-5, rtol=1e-4)
        assert scored == pytest.approx(alone[name][2] / 2, abs=2)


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
