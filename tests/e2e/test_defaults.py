"""recipe=auto: what it changes, where, and that it never saves a worse model."""

import numpy as np
import pytest
import torch
import yaml
from helpers import NET, TINY, TINY_PAPER, TINY_WORLD, assert_same_run, results_in, weights_in
from own_classes import SEEN
from stopping import killed_at

from vqa_cl.cli import main
from vqa_cl.prepare.settings import drops_leaks
from vqa_cl.reporting.comparisons import compare
from vqa_cl.reporting.finding import find_runs
from vqa_cl.reporting.groups import group_runs
from vqa_cl.training.selection import Holdout

pytestmark = pytest.mark.usefixtures("warm")

LEARNT = (*TINY, "model.hidden=32", "train.batch_size=32", "train.epochs=8")
ONLY_NO = ("augment.method._target_=own_classes.Changed", "+augment.method.answers=['1']")
HARMFUL = (*LEARNT, *ONLY_NO, "curriculum=none", "finetune.lr=0.1")


def composed(capsys, *settings):
    assert main(["train", *settings, "--cfg", "job", "--resolve"]) == 0
    found = yaml.safe_load(capsys.readouterr().out)
    return {key: value for key, value in found.items() if key != "out"}


@pytest.mark.parametrize("dataset", ["vqacp_v2", "vqa_v2", "s_clevr_5"])
def test_on_the_papers_data_auto_is_the_papers_method(capsys, dataset):
    found = composed(capsys, f"dataset={dataset}", "model=rubi", "curriculum=ecl")
    paper = composed(capsys, f"dataset={dataset}", "model=rubi", "curriculum=ecl", "recipe=paper")
    for data in (found["dataset"], paper["dataset"]):
        assert not drops_leaks(data.pop("leaks"), data["layout"], data["shift"])
    assert found == paper
    assert (found["holdout"], found["select"], found["augment"]["pool"]) == (0, "last", "paper")
    assert (found["model"]["objective"]["loss"], found["curriculum"]["p"]) == ("sigmoid", 0.1)


@pytest.mark.parametrize("where", ["dataset=custom", "dataset=vqa_v2 preset=objects"])
def test_elsewhere_it_has_our_amendments(capsys, where):
    found = composed(capsys, *where.split(), "model=rubi")
    chosen = [found["holdout"], found["train"]["epochs"], found["augment"]["teacher"]["method"]]
    assert (chosen, found["curriculum"]["within_kind"]) == (["auto"] * 3, True)
    assert found["model"]["objective"]["loss"] == "softmax"


def test_the_pool_grows_with_the_images_for_each_question(cli):
    settings = *TINY, "augment.max_pairs=null", "augment.teacher=self", "holdout=0"
    pools = []
    for images in (1, 3):
        run = cli("train", *settings, "train.epochs=1", f"augment.images_per_question={images}")
        pools.append(run.results["augment"]["pool"])
    assert pools[1] == pytest.approx(3 * pools[0], rel=0.2)


def test_the_default_command_returns_a_better_model_and_says_so_briefly(cli):
    world = ("dataset.world.train_images=500", "dataset.world.eval_images=250")
    sizes = ("model.hidden=32", "train.epochs=6", "train.lr=0.005", "augment.max_pairs=24000")
    run = cli("train", *world, *sizes, "holdout=0.2")
    results, epochs = run.results, run.results["epochs"]
    assert results["harmonic_mean"]["metrics"] > results["harmonic_mean"]["before_finetune"] + 3
    for epoch in epochs[6:]:  # ECL keeps the pool's mix.
        for kind, count in epoch["kinds"].items():
            share = results["augment"]["kinds"][kind] / epoch["pool"]
            assert count / epoch["trained_on"] == pytest.approx(share, abs=0.08)
    lines = [line for line in run.stdout.splitlines() if not line.endswith(" left")]
    assert len(lines) < 35 and run.log.count(" kept ") == len(epochs) + 12
    assert all(row in run.stdout for row in ("teacher: ", "before fine-", "(saved)", "(baseline)"))
    before = cli("eval", f"checkpoint={run.out / 'before_finetune.pt'}").results
    assert before["metrics"] == results["before_finetune"]


def test_harm_is_not_saved_and_not_hidden_either(cli):
    run = cli("train", *HARMFUL, "holdout=0.2")
    results = run.results
    assert (results["selected"]["epoch"], results["metrics"]) == (0, results["before_finetune"])
    harm = results["last_epoch"]["val"]["all"] - results["before_finetune"]["val"]["all"]
    found = {c.split: c for c in compare(group_runs(find_runs([run.out])[0])[0]) if c.interval}
    assert harm < -10 and found["val"].interval.difference == pytest.approx(harm, abs=1e-3)
    assert "before fine-tuning (saved)" in run.stdout
    last = cli("eval", f"checkpoint={run.out / 'last_epoch.pt'}").results
    assert last["metrics"] == results["last_epoch"]


@pytest.mark.parametrize("holdout", ["auto", 0.2])
def test_the_blend_that_the_hold_out_chooses_is_saved(cli, monkeypatch, holdout):
    monkeypatch.setattr(
        Holdout, "choose", lambda _, best, last, start, blends: (blends or [last])[0]
    )
    still = "augment=originals", "curriculum=none", f"holdout={holdout}"
    run = cli("train", *TINY, *still)
    assert (run.results["selected"]["blend"], "a blend of epoch 2" in run.stdout) == (0.85, True)
    judged = "before_refit.pt" if holdout == "auto" else "model.pt"
    first, last, kept = (
        torch.load(run.out / name)["weights"]
        for name in ("before_finetune.pt", "last_epoch.pt", judged)
    )
    torch.testing.assert_close(kept, {k: 0.15 * first[k] + 0.85 * last[k] for k in first})
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]


def test_a_refitted_checkpoint_comes_back_if_fine_tuning_does_not_improve_it(cli):
    first = cli("train", *TINY, "augment=none", "curriculum=none", "select=balanced")
    given = (f"model.checkpoint={first.out}", "augment.teacher=self", "finetune.lr=0")
    again = cli("train", *TINY, *given)
    assert "before_refit.pt" in again.stdout and not again.results["warnings"]
    torch.testing.assert_close(weights_in(first.out), weights_in(again.out), atol=0, rtol=0)


def test_the_papers_recipe_also_saves_the_model_before_fine_tuning(cli):
    run = cli("train", *TINY_PAPER)
    alone = cli("train", *TINY_PAPER, "augment=none", "curriculum=none")
    before = torch.load(run.out / "before_finetune.pt")["weights"]
    torch.testing.assert_close(before, weights_in(alone.out), atol=0, rtol=0)
    assert run.results["metrics"] == run.results["last_epoch"]


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        (HARMFUL, 15),
        (
            (*TINY, NET, "train.epochs=1", "train.lr=0.01", "curriculum=none", "select=last"),
            11,
        ),
    ],
)
def test_a_small_sets_hold_out_is_not_lost_and_the_refit_resumes(cli, tmp_path, settings, steps):
    spy = [f"{stage}.objective._target_=own_classes.Scaled" for stage in ("train", "finetune")]
    run = cli("train", *settings, *spy)
    trained_on = set(SEEN["task"].train.questions.image.names)
    assert run.results["refitted"] and len(trained_on) > 108  # Of 120 images, 12 were held out.
    seen = [torch.load(run.out / name)["seen"] for name in ("before_refit.pt", "model.pt")]
    assert [max(len(marks) for _, marks in found) for found in seen] == [432, 480]
    named = [NET] if NET in settings else []
    assert cli("eval", f"checkpoint={run.out}", *named).results["metrics"] == run.results["metrics"]

    stopped = tmp_path / "stopped"
    killed_at(steps, cli, *settings, *spy, "save_minutes=0", out=stopped)
    assert (stopped / "progress/refit.pt").exists()
    assert cli("train", *settings, *spy, out=stopped).status == 0
    assert_same_run(run.out, stopped)


def test_a_curriculum_and_its_control_last_as_long_as_plain_training(cli, tmp_path):
    settings = (*TINY_WORLD, "model=blind", "model.hidden=8", "augment=none", "holdout=0.3")
    settings += (
        "train.batch_size=64",
        "train.lr=0.0001",
        "dataset.world.train_images=60",
        "dataset.world.eval_images=5",
    )
    plain = cli("train", *settings, "curriculum=none")
    ranked = cli("train", *settings, "curriculum=ecl", "control=true")
    lengths = {
        len(results_in(f)["epochs"]) for f in (plain.out, ranked.out, ranked.out / "control")
    }
    assert len(lengths) == 1 and lengths.pop() >= 12 and not ranked.results["warnings"]


def test_a_warning_is_shown_once(cli):
    run = cli("train", *TINY, "curriculum.q=1", "curriculum.p=0.5")
    for warning in run.results["warnings"]:
        assert (run.stdout + run.stderr).count(warning["message"]) == 1
    assert run.results["warnings"]


def test_rubi_takes_the_softmax_of_its_own_code(cli):
    alone = (*TINY, "model=rubi", "augment=none", "curriculum=none", "train.lr=0")
    loss = cli("train", *alone, "model.calibrate=false").results["epochs"][0]["loss"]
    # Two cross-entropies of even odds, under targets that sum to a little over 1.
    assert 2 * np.log(15) < loss < 2.6 * np.log(26)
