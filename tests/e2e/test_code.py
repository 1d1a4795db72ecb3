"""A user's code and pictures are never served stale, and never mixed."""

import os
import sys
from importlib import import_module, invalidate_caches

import pytest
from helpers import BLIND, TINY, write_csv
from records import picture
from stopping import killed_at

from vqa_cl.reporting.finding import find_runs
from vqa_cl.reporting.groups import group_runs
from vqa_cl.storage.code import code_of

NETWORK = """
import torch
from vqa_cl.api import Model
{}
class Edited(Model):
    picture_side = 4

    def __init__(self, task):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.zeros(len(task.answers)))

    def forward(self, inputs):
        return (self.bias + shift(inputs)).expand(len(inputs.text), -1)
"""
CURRICULUM = """
from vqa_cl.api import Curriculum, Plan
class Some(Curriculum):
    def plan(self, epoch):
        return Plan(epoch.rng.permutation(len(epoch.pool))[{}::2])
"""
PRETRAINED = (*TINY, "augment=originals")  # Before fine-tuning, `train` is cached.
OWN = "model.network._target_=edited.Edited"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes modules as if before this process started, and forgets those that were imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.startswith("edited")]:
            del sys.modules[name]

    def run(**sources):
        for name, text in sources.items():
            path = tmp_path / f"{name.replace('__', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
            os.utime(path, (0, 0))
        forget()
        invalidate_caches()

    yield run
    forget()


def seeds_of_groups(folder):
    return sorted(len(group.runs) for group in group_runs(find_runs([folder])[0])[0])


@pytest.mark.usefixtures("warm")
def test_an_edited_helper_is_trained_again_and_reported_apart(cli, write, tmp_path):
    cached = []
    for seed, value in ((0, 1), (0, 1), (0, 2), (1, 2)):
        write(
            edited=NETWORK.format("from edited_helper import shift"),
            edited_helper=f"def shift(_): return {value}",
        )
        cached.append("train" in cli("train", *PRETRAINED, OWN, f"seed={seed}").cached())
    assert (cached, seeds_of_groups(tmp_path)) == ([False, True, False, False], [1, 2])


@pytest.mark.usefixtures("warm")
def test_a_notebooks_class_is_never_cached_and_goes_by_what_it_calls(cli, tmp_path, monkeypatch):
    for seed, value in ((0, 1), (1, 1), (0, 1), (2, 2)):
        notebook = type(sys)("__main__")
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        exec(NETWORK.format(f"BY = {value}\ndef shift(_): return BY"), vars(notebook))
        assert (
            "train"
            not in cli(
                "train", *PRETRAINED, "model.network._target_=__main__.Edited", f"seed={seed}"
            ).cached()
        )
    assert seeds_of_groups(tmp_path) == [1, 2]


@pytest.mark.usefixtures("warm")
def test_an_edited_curriculum_finishes_no_sweep_and_resumes_no_run(cli, write, tmp_path):
    settings = *TINY, "augment=none", "curriculum=none", "curriculum._target_=edited.Some"
    write(edited=CURRICULUM.format(0))
    assert cli("train", "-m", *settings, "control=true", out=tmp_path / "sweep").status == 0
    killed_at(2, cli, *settings, "save_minutes=0", out=tmp_path / "stopped")
    write(edited=CURRICULUM.format(1))
    assert "the code of curriculum" in cli("train", "-m", *settings, out=tmp_path / "sweep").stderr
    assert "classes have changed" in cli("train", *settings, out=tmp_path / "stopped").stderr
    assert (
        cli("train", "-m", *settings, "seed=1", "control=true", out=tmp_path / "sweep").status == 0
    )
    assert seeds_of_groups(tmp_path / "sweep") == [1] * 4


def test_runs_on_other_pictures_are_not_averaged(cli, write, tmp_path):
    write(edited=NETWORK.format("def shift(inputs): return inputs.pixels.mean()"))
    for split in ("train", "val"):
        write_csv(tmp_path / f"a/{split}.csv", [("a.png", "Which?", "red")])
    for seed, colour in enumerate(("red", "red", "blue")):
        (tmp_path / "a/a.png").write_bytes(picture(colour))
        assert (
            cli("train", *BLIND, OWN, "dataset.root=a", "dataset.images=a", f"seed={seed}").status
            == 0
        )
    assert seeds_of_groups(tmp_path) == [1, 2]


@pytest.mark.parametrize(
    "start",
    [
        "from edited_parts.helper import BY",
        "from edited_parts import helper",
        "def later():\n    import edited_parts.helper",
        "import edited_parts.other",
        "from edited_parts.helper import *",
        "from edited_parts import \\\n    helper",
        "import edited_parts.helper  # We read open questions.",
    ],
)
def test_the_key_follows_every_file_that_a_class_imports(write, start):
    keys = []
    for value in (1, 1, 2):
        helpers = {
            "edited_parts__helper": f"BY = {value}",
            "edited_parts__other": "from . import helper",
        }
        write(edited=NETWORK.format(start), edited_unused=f"X = {len(keys)}", **helpers)
        keys.append(code_of([import_module("edited").Edited]))
    assert keys[0] == keys[1] != keys[2]
    assert keys[0].is_certain


def test_it_is_unsure_of_code_that_reads_files_or_was_edited_while_loaded(write, tmp_path):
    for line in (
        "open('a')",
        "numpy.genfromtxt('a')",
        "from json import load as x",
    ):
        write(edited=NETWORK.format(f"def later(): {line}"))
        assert not code_of([import_module("edited").Edited]).is_certain
    write(edited=NETWORK.format(""))
    key, _ = code_of([kind := import_module("edited").Edited])
    (tmp_path / "edited.py").write_text(NETWORK.format("BY = 2"))
    assert code_of([kind]) == (key, False)


def test_a_class_without_any_text_is_told_from_its_next_version():
    keys = []
    for value in (1, 1, 5):
        typed_in = {"__name__": "__main__"}
        exec(f"class Mine:\n    def shift(self): return {value}", typed_in)
        keys.append(code_of([typed_in["Mine"]]).key)
    assert keys[0] == keys[1] != keys[2]
