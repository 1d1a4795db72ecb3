"""What the releases stored opens today. tests/stored/make.py has made the archives."""

import json
import shlex
import tarfile

import numpy as np
import pytest
import torch
import yaml
from helpers import ROOT, composed, results_in, weights_in

from vqa_cl.cli import main
from vqa_cl.cli.commands import TrainedConfig
from vqa_cl.cli.eval import dataset_for
from vqa_cl.cli.jobs import Job
from vqa_cl.files import flattened
from vqa_cl.prepare.features import extractor_of
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.reporting.finding import find_runs
from vqa_cl.reporting.groups import group_runs
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint

ARCHIVES = {path.stem: path for path in sorted(ROOT.glob("tests/stored/*.txz"))}


def jobs_in(path):
    with tarfile.open(path) as archive:
        return json.load(archive.extractfile("runs.json"))


JOBS = {release: jobs_in(path) for release, path in ARCHIVES.items()}
RUNS = [(release, name) for release, (runs, _) in JOBS.items() for name in runs]
ROUNDING = 1e-4  # Another CPU than the one that stored them rounds in another way.

# Today's rules give these other samples: another pool, split, order, metric or vocabulary.
CANNOT_RESUME = {"in_finetune", "robust", "ids", "lists", "options", "ties", "parts", "chinese"}


@pytest.fixture(autouse=True)
def their_dropout(monkeypatch):
    """The releases drew dropout's masks in this way. With the same masks, losses can be equal."""

    def forward(layer, values):
        if not (layer.training and layer.p):
            return values
        source = np.random.SFC64(int(torch.randint(2**62, ())))
        noise = source.random_raw(values.numel() // 4 + 1).view(np.uint16)[: values.numel()]
        kept = torch.from_numpy(noise >= round(layer.p * 2**16))
        return values * kept.view(values.shape) / (1 - layer.p)

    monkeypatch.setattr(torch.nn.Dropout, "forward", forward)


@pytest.fixture
def folder(release, tmp_path, monkeypatch):
    """The release's files, in the current folder."""
    with tarfile.open(ARCHIVES[release]) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def command(settings):
    """As the changelog says to repeat it."""
    even = ["schedule=even", "tau=null", "shrink=0.85", "min_share=0.2"]
    former = [f"curriculum.{setting}" for setting in even if "curriculum=hardex" in settings]
    return ["train", "recipe=paper", *settings.split(), *former, "cache=cache"]


def upgrade(path):
    """The changelog's steps for a copy of the released rubi.py."""
    text = path.read_text().replace("Task", "ObjectiveTask")
    text = text.replace("task.architecture.hidden", "task.hidden")
    path.write_text(text.replace("task.architecture.answers", "len(task.vocabulary.answers)"))


def own_data(folder, name):
    """The folder that a run was trained in is gone."""
    root = [f"dataset.root={folder / name}"] if (folder / name).exists() else []
    return [*root, "cache=cache"]


def assert_same_course(ours, theirs, stage="train"):
    ours, theirs = (
        [epoch for epoch in results_in(folder)["epochs"] if epoch["stage"] == stage]
        for folder in (ours, theirs)
    )
    for key in ("trained_on", "loss"):
        assert [e[key] for e in ours] == pytest.approx([e[key] for e in theirs], rel=ROUNDING)


@pytest.mark.parametrize(
    ("release", "name"), [run for run in RUNS if run[1] not in {*CANNOT_RESUME, "vlm"}]
)
def test_a_stopped_run_goes_on_and_a_finished_one_opens(folder, release, name, capsys):
    whole, stopped, settings = folder / "whole" / name, folder / "stopped" / name, JOBS[release][0]
    again = ["train", f"resume={stopped}", "cache=empty"]
    if name == "own":
        upgrade(folder / "my_rubi.py")
    if name in ("own", "hardex"):  # A run also goes on by its first command.
        again = [*command(settings[name][0]), f"out={stopped}"]
    assert main(again) == 0
    assert "Resuming" in capsys.readouterr().out
    assert_same_course(stopped, whole)
    if release == "f427cb7":  # Its pool is today's too.
        assert_same_course(stopped, whole, "finetune")

    assert main(["eval", f"checkpoint={whole}", *own_data(folder, name), "out=scored"]) == 0
    assert results_in(folder / "scored")["metrics"] == results_in(whole)["metrics"]
    if (folder / name).exists():
        assert main(["train", f"resume={whole}", "cache=empty"]) == 0
        assert "finished already" in capsys.readouterr().out


@pytest.mark.parametrize(("release", "name"), [run for run in RUNS if run[1] in CANNOT_RESUME])
def test_a_run_that_would_get_other_samples_goes_on_from_its_weights(folder, name, capsys):
    stopped = folder / "stopped" / name
    record = json.loads((stopped / "run.json").read_text()) | {"started_in": str(folder)}
    (stopped / "run.json").write_text(json.dumps(record))
    assert main(["train", f"resume={stopped}", "cache=cache"]) == 2
    offered = shlex.split(capsys.readouterr().err.rpartition("vqa-cl train ")[2])
    choice = ["dataset.columns.answer=answer", "dataset.columns.image=image"]
    more = ["cache=cache", "device=cpu", *(choice if name == "ties" else [])]
    short = ["finetune.epochs=1", "finetune.lr=0", "augment.teacher=self"]
    assert main(["train", *offered, *more, *short]) == 0
    (saved,) = [word.partition("=")[2] for word in offered if word.startswith("model.checkpoint")]
    continued = folder / "stopped" / f"{name}_continued"
    torch.testing.assert_close(weights_in(continued), torch.load(saved)["weights"])
    assert find_runs([folder / "whole" / name])[0][0].results["metrics"]
    assert main(["eval", f"checkpoint=whole/{name}", *own_data(folder, name), *more, "out=o"]) == 0


@pytest.mark.parametrize("release", ["f427cb7"])
def test_a_vision_language_model_answers_as_it_did_and_goes_on_from_its_weights(folder, capsys):
    moved = ["model.name=tiny", "dataset.root=vlm", "dataset.images=pictures", "cache=cache"]
    assert main(["eval", "checkpoint=whole/vlm", *moved, "out=scored"]) == 0
    assert results_in(folder / "scored")["metrics"] == results_in(folder / "whole/vlm")["metrics"]
    assert results_in(folder / "scored")["metrics"]["val"]["all"] > 0
    assert main(["train", "resume=stopped/vlm"]) == 2
    offered = shlex.split(capsys.readouterr().err.rpartition("vqa-cl train ")[2])
    assert main(["train", *offered, *moved, "finetune.lr=0"]) == 0
    saved = torch.load(folder / "stopped/vlm/progress/train.pt")["weights"]
    for name, weight in weights_in(folder / "stopped/vlm_continued").items():
        assert "lora" not in name or torch.equal(weight, saved[name])
    assert main(["report", "whole/vlm"]) == 0


@pytest.mark.parametrize("release", ["c201947", "41edcd2"])
def test_an_old_checkpoint_keeps_its_block_of_a_vit_on_other_files(folder):
    checkpoint = Checkpoint.load(folder / "whole/plain")
    checkpoint.dataset["extractor"] |= {"backbone": "vit_tiny_patch16_224", "stage": 3}
    typed = TrainedConfig(dataset=DatasetSettings(root=folder / "other"))
    dataset = dataset_for(Job(typed, folder, {"dataset": "custom"}, [], {}), checkpoint)
    assert extractor_of(dataset, StageCache(folder / "cache")).stage == 3


@pytest.mark.parametrize("release", JOBS)
def test_a_stopped_run_is_refused_once_its_data_has_changed(folder, capsys):
    table = folder / "plain/train.jsonl"
    table.write_text(table.read_text().replace("red", "blue", 1))
    assert main(["train", "resume=stopped/plain"]) == 2
    assert "have changed" in capsys.readouterr().err


@pytest.mark.parametrize("release", JOBS)
def test_a_sweep_finds_its_runs(folder, release, capsys):
    sweep = command(JOBS[release][1])
    assert main(sweep) == 0
    assert capsys.readouterr().out.count("finished already") == 4
    single = [setting for setting in sweep if setting != "-m" and "," not in setting]
    assert main([*single, "seed=1", "control=false", "out=sweep/new"]) == 0
    # A pool that was found with other nouns is not averaged with today's.
    groups, _ = group_runs(find_runs([folder / "sweep"])[0])
    names = sorted(group.name for group in groups)
    apart = [] if release == "f427cb7" else ["ecl"]
    assert names == ["cl", "ecl", *apart, "random as cl", "random as ecl"]


@pytest.mark.parametrize(
    ("release", "name", "seeds"),
    [
        ("c201947", "plain", [[0, 1]]),
        ("41edcd2", "rubi", [[0, 1]]),
        ("f427cb7", "plain", [[0, 1]]),
        ("c201947", "css", [[0], [1]]),  # It did not record what its answer tree held.
    ],
)
def test_a_new_run_is_averaged_with_an_old_one_that_read_the_same(folder, release, name, seeds):
    for seed in (0, 1):
        assert main([*command(JOBS[release][0][name][0]), f"seed={seed}", f"out=new{seed}"]) == 0
    assert_same_course(folder / "new0", folder / "whole" / name)
    groups, _ = group_runs(find_runs([folder / "whole" / name, folder / "new1"])[0])
    assert sorted(sorted(group.runs) for group in groups) == seeds


@pytest.mark.parametrize("release", JOBS)
def test_every_released_choice_is_still_there(folder):
    documented = (
        "arm augment curriculum dataset experiment model objective preset recipe regularizer"
    )
    released = {path.relative_to(folder) for path in folder.glob("conf/**/*.yaml")}
    chosen = {path for path in released if path.parts[1] in documented.split()}
    missing = {path.as_posix() for path in chosen if not (ROOT / path).exists()}
    assert len(chosen) > 40 and missing <= {"conf/augment/teacher/paper.yaml"}  # No page named it.


@pytest.mark.parametrize("release", ["c201947"])
def test_the_papers_recipe_gives_every_value_of_the_first_release(folder):
    changed = {
        ("demo", "train.epochs"),
        ("hardex", "curriculum.shrink"),
        ("hardex", "curriculum.min_share"),
    }
    typed = {
        "preset": "preset={} augment=kddaug augment.teacher=lmh",
        "objective": "train.objective={}",
    }
    for group in ("preset", "dataset", "model", "curriculum", "objective", "regularizer"):
        for path in folder.glob(f"conf/{group}/*.yaml"):
            before = yaml.safe_load(path.read_text()) or {}
            before.pop("defaults", None)
            place = {"preset": "", "objective": "train.objective."}.get(group, f"{group}.")
            choice = typed.get(group, group + "={}").format(path.stem)
            now = flattened(composed("recipe=paper", *choice.split()).plain) if before else {}
            for key, value in flattened(before, place).items():
                assert now[key] == value or (path.stem, key) in changed, (path, key)


@pytest.mark.parametrize("release", ["f427cb7"])
def test_a_run_that_changed_a_threshold_which_is_now_fixed_is_told_so(folder, capsys):
    path = folder / "stopped/pool/run.json"
    record = json.loads(path.read_text())
    record["settings"]["augment"]["min_confidence"] = 0.5
    path.write_text(json.dumps(record))
    assert main(["train", "resume=stopped/pool"]) == 2
    message = capsys.readouterr().err
    assert "augment.min_confidence=0.5" in message and "go on from its weights" in message
