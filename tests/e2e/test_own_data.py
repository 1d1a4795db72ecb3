"""A reader and an augmentation of the user's, and the manual's examples of all seams."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BLIND, ROOT, TINY, TINY_WHOLE, assert_same_run, write_csv, write_guide

from vqa_cl import api
from vqa_cl.reporting.finding import find_runs
from vqa_cl.reporting.groups import group_runs

BARS, CHANGED = (
    "dataset.reader._target_=own_reader.Bars",
    "augment.method._target_=own_classes.Changed",
)


def write_bars(folder, *lines):
    for split in ("train", "val"):
        (folder / f"{split}.txt").write_text("\n".join(lines))
    return f"dataset.root={folder}"


def test_a_reader_gives_what_the_same_rows_give_as_csv(cli, tmp_path):
    rows = [(1, "Is it?", "No"), (2, "How many?", "two"), (2, "Is it red?", "yes")]
    root = write_bars(tmp_path, *("|".join(map(str, row)) for row in rows))
    for split in ("train", "val"):
        write_csv(tmp_path / f"{split}.csv", rows)
    run = cli("train", *BLIND, root, BARS)
    assert_same_run(run.out, cli("train", *BLIND, root).out)
    assert cli("eval", f"checkpoint={run.out}").refused(f"add {BARS}")
    assert cli("eval", f"checkpoint={run.out}", BARS).results["metrics"] == run.results["metrics"]
    assert cli("predict", f"checkpoint={run.out}", "question=Is it?").status == 0
    write_bars(tmp_path, "1|Is it?|no")
    assert cli("train", *BLIND, root, BARS).results["data"] != run.results["data"]
    write_bars(tmp_path, "1|Is it?|no", "2| |yes")
    assert cli("train", *BLIND, root, BARS).refused(
        "Bars.read for split train, record 2 has no question"
    )
    assert cli("train", *TINY, BARS).refused("dataset=custom")


@pytest.mark.usefixtures("warm")
def test_an_augmentations_records_are_the_pool(cli):
    run = cli(
        "train",
        *TINY_WHOLE,
        CHANGED,
        "+augment.method.answers=[no]",
        "curriculum=none",
        "finetune.lr=0.1",
    )
    assert (run.results["augment"]["pool"], run.results["choices"]["augment"]) == (480, "Changed")
    assert {entry["answer"] for entry in run.predictions("test")} == {"no"}
    assert "teacher" not in run.results["stages"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("image=121", "not in the training set"),
        ("answers=[zebra]", "None of the answers"),
        ("answers=[]", "no answers"),
    ],
)
@pytest.mark.usefixtures("warm")
def test_an_augmentation_is_checked_before_training(cli, change, message):
    assert cli("train", *TINY, CHANGED, f"+augment.method.{change}").refused(message)


@pytest.fixture
def guide(tmp_path, monkeypatch):
    write_guide(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.usefixtures("guide", "warm")
def test_the_manuals_classes_work_together(cli, tmp_path):
    own = (
        "model.network._target_=mine.Net",
        "augment.method._target_=please.Please",
        "finetune.objective._target_=focal.Focal",
    )
    assert cli("train", *TINY_WHOLE, *own).results["augment"]["pool"] > 480
    root = write_bars(tmp_path, "1|Is it?|no")
    run = cli("train", *BLIND, root, "dataset.reader._target_=bars.Bars")
    assert run.results["metrics"]["val"]["all"] == 100


@pytest.mark.usefixtures("guide")
def test_a_copy_of_a_curriculums_file_goes_by_its_own_name(tmp_path):
    shutil.copy(ROOT / "conf/curriculum/ecl.yaml", "my_conf/curriculum/gentle.yaml")
    (tmp_path / "my_conf/curriculum/.gentle.yaml.swp").write_bytes(b"\xff\0")
    api.sweep(*TINY, "augment=none", "curriculum=ecl,gentle", "--config-dir", "my_conf", out="runs")
    assert [group.name for group in group_runs(find_runs([Path("runs")])[0])[0]] == [
        "ecl",
        "gentle",
    ]


NOTEBOOK = """
import os, sys, torch
before = list(sys.argv), dict(os.environ), torch.get_rng_state().tolist()
from vqa_cl import api
api.ECL()
assert "hydra" not in sys.modules and "omegaconf" not in sys.modules

class Net(api.Model):
    def __init__(self, task):
        super().__init__()
        self.output = torch.nn.Linear(task.feature_width, len(task.answers))

    def forward(self, inputs):
        assert sys.argv == before[0] and "HYDRA_FULL_ERROR" not in os.environ
        return self.output(inputs.features.mean(dim=1))

class Half(api.Curriculum):
    def plan(self, epoch):
        return api.Plan(epoch.rng.permutation(len(epoch.pool))[::2])

named = "model.network._target_=__main__.Net"
own = "curriculum=none", "curriculum._target_=__main__.Half"
results = api.train(*sys.argv[1:], named, *own, "augment=none", out="run")
assert results["epochs"][0]["trained_on"] == 240
assert api.evaluate("checkpoint=run", named, out="scored")["metrics"] == results["metrics"]
assert before == (sys.argv, dict(os.environ), torch.get_rng_state().tolist())
print(api.report("run").read_text().count("Half") > 0, api.__file__)
"""


def test_the_api_with_classes_that_have_no_file_and_a_swap_file_in_conf(tmp_path):
    shutil.copytree(ROOT / "vqa_cl", tmp_path / "vqa_cl")
    shutil.copytree(ROOT / "conf", tmp_path / "vqa_cl/conf", dirs_exist_ok=True)
    (tmp_path / "vqa_cl/conf/curriculum/.ecl.yaml.swp").write_bytes(b"b0VIM\xff\0")
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, *TINY], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"True {tmp_path / 'vqa_cl/api.py'}\n")
