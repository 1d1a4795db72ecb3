"""The released commit, taken from git, stores runs. Today's code must open them all."""

import ast
import io
import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
import torch
import yaml
from helpers import BLIND, TINY, TINY_CLEVR, assert_same_run, results_in, weights_in
from own_classes import SEEN
from records import save, single

from vqa_cl.cli import main
from vqa_cl.datasets.synthetic.world import COLORS, OBJECTS
from vqa_cl.reporting.finished import find_runs
from vqa_cl.reporting.groups import group_runs

RELEASE, ROOT = "c201947", Path(__file__).parents[1]
STEPS = ("train.batch_size=64", "finetune.batch_size=16", "precision=fp32", "device=cpu")
ECL = (*TINY, *STEPS, "curriculum.p=0.4")
# Each is stored whole, and stopped before the optimiser step of this number.
RUNS = {
    "in_train": (ECL, 5),
    "in_teacher": (ECL, 20),
    "in_finetune": (ECL, 50),
    "css_answerh": (
        (
            *TINY,
            *STEPS,
            "model=css_plus",
            "augment=none",
            "curriculum=answerh",
            "curriculum.tree=tree.yaml",
        ),
        21,
    ),
    "hardex": (
        (*TINY_CLEVR, *STEPS, "curriculum=hardex", "model.init=uniform", "train.epochs=4"),
        9,
    ),
    "objective": (
        (*TINY, *STEPS, "model.network=blind", "model.objective._target_=old_rubi.RUBi"),
        5,
    ),
}
SWEEP = ("-m", *ECL, "curriculum=ecl,cl", "control=true", "out=sweep", "cache=cache")
STORE = """
import json, sys
import vqa_cl
from vqa_cl.cli import main
from vqa_cl.training.optimiser import Optimiser

assert "site" in vqa_cl.__file__.split("/")
runs, sweep = json.loads(sys.argv[1])
assert not sweep or main(["train", *sweep]) == 0
step, left = Optimiser.step, [0]

def counted(*given):
    left[0] -= 1
    if not left[0]:
        raise SystemExit
    step(*given)

Optimiser.step = counted
for name, (settings, stop) in runs.items():
    left[0] = 0
    assert main(["train", *settings, f"out=whole/{name}", "cache=cache"]) == 0
    left[0] = stop
    try:
        main(["train", *settings, f"out=stopped/{name}", f"cache=caches/{name}", "save_minutes=0"])
    except SystemExit:
        pass
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return checked_out(RELEASE, tmp_path_factory.mktemp("release"))


def store(folder, runs, sweep):
    """The first release has no recipes, and the papers' method is the second one's default."""
    environment = os.environ | {"PYTHONPATH": str(folder / "site")}
    jobs = json.dumps([runs, sweep]).replace('"recipe=paper", ', "")
    command = [sys.executable, "-c", STORE, jobs]
    stored = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert stored.returncode == 0, stored.stderr


def checked_out(commit, folder):
    command = ["git", "archive", "--format=zip", commit, "vqa_cl", "conf"]
    if (
        not shutil.which("git")
        or (found := subprocess.run(command, cwd=ROOT, capture_output=True)).returncode
    ):
        pytest.skip(f"needs a clone whose history has {commit}")
    zipfile.ZipFile(io.BytesIO(found.stdout)).extractall(folder / "site")
    (folder / "site/conf").rename(folder / "site/vqa_cl/conf")
    return folder


def test_what_the_release_stored_opens(release, monkeypatch, capsys):
    """One test, so that the release runs once however the tests are spread over processes."""
    shutil.copy(release / "site/vqa_cl/objectives/rubi.py", release / "old_rubi.py")
    colours, things = ", ".join(COLORS), ", ".join(OBJECTS)
    (release / "tree.yaml").write_text(
        f"[Yes, No, {{name: rest, opens: 1, children: [One, 2, 3, 4, {colours}, {things}]}}]"
    )
    monkeypatch.chdir(release)
    monkeypatch.syspath_prepend(release)
    store(release, RUNS, SWEEP)

    for name, (settings, _) in RUNS.items():
        whole, stopped = release / "whole" / name, release / "stopped" / name
        assert main(["eval", f"checkpoint={whole}", f"out=scored/{name}", "device=cpu"]) == 0
        assert results_in(release / "scored" / name)["metrics"] == results_in(whole)["metrics"]
        # A stopped run goes on by `resume=`, or by its first command.
        again = [*settings, f"out={stopped}", f"cache=caches/{name}"]
        assert (
            main(["train", *(again if name in ("objective", "hardex") else [f"resume={stopped}"])])
            == 0
        )
        assert "Resuming" in capsys.readouterr().out
        if name == "hardex":  # Today's engine adds its gradients in another order.
            torch.testing.assert_close(weights_in(whole), weights_in(stopped), atol=1e-6, rtol=0)
            assert results_in(whole)["metrics"] == results_in(stopped)["metrics"]
        else:
            assert_same_run(whole, stopped)

    assert main(["train", *SWEEP]) == 0
    assert capsys.readouterr().out.count("finished already") == 4
    assert main(["train", *ECL, "out=cached", "cache=cache"]) == 0
    stages = results_in(release / "cached")["stages"]
    assert all(stages[name]["cached"] for name in ("prepare", "train", "teacher"))
    assert main(["train", *ECL, "out=fresh", "cache=empty"]) == 0
    assert_same_run(release / "whole/in_train", release / "fresh")

    # Its pool is found with other nouns, so it is not averaged with the old runs.
    assert main(["train", *ECL, "seed=1", "out=sweep/new", "cache=cache"]) == 0
    groups, _ = group_runs(find_runs([release / "sweep"])[0])
    names = sorted(group.name for group in groups)
    assert names == ["cl", "ecl", "ecl", "random as cl", "random as ecl"]

    SEEN.clear()  # The release's cache lacks the questions as written.
    spy = ("model.network._target_=own_classes.Spy", "+model.network.reads=[]")
    assert main(["train", *ECL, *spy, "out=own", "cache=cache"]) == 0
    assert results_in(release / "own")["stages"]["teacher"]["cached"]
    assert {text[-1] for text in SEEN} == {"?"}


def test_runs_with_the_options_and_losses_of_41edcd2_go_on(tmp_path, monkeypatch, capsys):
    robust = (*ECL, "recipe=robust", "augment=kddaug", "curriculum=ecl")
    runs = {
        "balanced_and_masked": (robust, 40),
        "rubi": ((*TINY, *STEPS, "model=rubi", "augment=none", "curriculum=none"), 11),
    }
    monkeypatch.chdir(checked_out("41edcd2", tmp_path))
    store(tmp_path, runs, None)
    assert (tmp_path / "stopped/balanced_and_masked/progress/finetune.pt").exists()
    for name in runs:
        assert main(["train", f"resume=stopped/{name}", "cache=empty"]) == 0
        assert "Resuming" in capsys.readouterr().out
        assert_same_run(tmp_path / "whole" / name, tmp_path / "stopped" / name)
    assert main(["report", "whole", "stopped"]) == 0


def test_runs_of_41edcd2_on_tables_that_now_read_otherwise_go_on(tmp_path, monkeypatch, capsys):
    changes = {
        "plain": lambda n: {},
        "ids": lambda n: {"id": 99 - n},
        "lists": lambda n: {"answer": ["red", f"shade {n % 3}"]},
        "options": lambda n: {"answer": "AB"[n % 2], "options": ["red", "blue"]},
        "ties": lambda n: {"ground_truth": "x", "image_id": 1},
        "parts": lambda n: {"split": ["train", "test"][n % 2]},
        "chinese": lambda n: {"question": "这是什么" + "杯叶"[n % 2]},
    }
    monkeypatch.chdir(checked_out("41edcd2", tmp_path))
    runs = {}
    for name, change in changes.items():
        rows = [row | change(n) for n, row in enumerate(single(*["red", "blue"] * 10))]
        for split in ("train", "val"):
            save(
                tmp_path / name / f"{split}.jsonl",
                [{k: v for k, v in r.items() if k != "question_id"} for r in rows],
            )
        runs[name] = (*BLIND, f"dataset.root={name}", "train.batch_size=4", *STEPS[2:]), 7
    store(tmp_path, runs, None)
    for name in runs:
        assert main(["train", f"resume=stopped/{name}", "cache=empty"]) == 0
        assert "Resuming" in capsys.readouterr().out
        assert_same_run(tmp_path / "whole" / name, tmp_path / "stopped" / name)
        assert main(["train", f"resume=whole/{name}", "cache=empty"]) == 0
        assert main(["eval", f"checkpoint=whole/{name}", f"out=scored/{name}"]) == 0
        scores = [results_in(tmp_path / at / name)["metrics"] for at in ("whole", "scored")]
        assert (scores[0] == scores[1]) == (name != "lists")


def test_every_released_module_imports_and_the_public_ones_have_all_their_names(release):
    public = (
        "vqa_cl.api",
        "vqa_cl.curricula",
        "vqa_cl.objectives",
        "vqa_cl.models",
        "vqa_cl.data.",
    )
    lacking = []
    for path in (release / "site").rglob("*.py"):
        name = ".".join(path.relative_to(release / "site").with_suffix("").parts).removesuffix(
            ".__init__"
        )
        if name in (
            "vqa_cl.readers.tables",
            "vqa_cl.__main__",
            "vqa_cl.pipeline.context",
            "vqa_cl.pipeline.fitting",
        ):
            continue  # The last two were `Context` and its loop, which no user could reach.
        module = import_module(name)
        defined = [
            n.name
            for n in ast.parse(path.read_text()).body
            if isinstance(n, ast.ClassDef | ast.FunctionDef)
        ]
        if name.startswith(public):
            lacking += [f"{name}.{n}" for n in defined if n[0] != "_" and not hasattr(module, n)]
    assert not lacking


def test_every_released_choice_and_key_is_still_there(release):
    old = release / "site/vqa_cl/conf"
    for path in old.rglob("*.yaml"):
        before, now = (
            yaml.safe_load(p.read_text()) or {}
            for p in (path, ROOT / "conf" / path.relative_to(old))
        )
        longer_now = {(".train.epochs", "15")} if path.match("preset/demo.yaml") else set()
        assert _leaves(before) - longer_now <= _leaves(now), path


def _leaves(value, key=""):
    if not isinstance(value, dict):
        return set() if key.endswith(("help.header", ".defaults")) else {(key, _papers(value))}
    return {leaf for name, inner in value.items() for leaf in _leaves(inner, f"{key}.{name}")}


def _papers(value):
    """Of a value that goes by the recipe, the papers'."""
    return str(value).removeprefix("${by_recipe:").partition(",auto}")[0].lower()
