"""`vqa-cl train` on the generated world."""

from collections import Counter

import helpers
import pytest
import yaml
from helpers import TENTHS, TINY, TINY_PAPER, TINY_WHOLE, assert_unchanged_by_finetuning, weights_in

from vqa_cl.formats.benchmarks.layouts import LAYOUTS
from vqa_cl.synthetic.export import write_world
from vqa_cl.synthetic.world import WorldSettings


def assert_same_run(first, second):
    helpers.assert_same_run(first.out, second.out)


def finetuning(run, key):
    return [epoch[key] for epoch in run.results["epochs"] if epoch["stage"] == "finetune"]


def test_the_default_job_writes_and_shows_what_it_promises(learnt_run):
    results = learnt_run.results
    stages = ["prepare", "pair", "train", "teacher", "teacher2", "augment", "finetune", "refit"]
    assert list(results["stages"]) == stages
    assert (results["epochs"][0]["pool"], finetuning(learnt_run, "pool")) == (432, [600, 600])
    assert results["refitted"]
    assert len({entry["answer"] for entry in learnt_run.predictions("test")}) > 2
    for split in ("val", "test"):
        assert len(learnt_run.predictions(split)) == results["metrics"][split]["questions"] == 120
    for shown in ("generated", "refit (saved)", str(learnt_run.out / "model.pt")):
        assert shown in learnt_run.stdout


def test_the_papers_job_writes_and_shows_what_it_promises(cli):
    run = cli("train", "curriculum=ecl", "model=updn", *TINY_PAPER)
    results = run.results
    assert (results["format"], results["data"]["generated"]) == (1, True)
    assert list(results["stages"]) == ["prepare", "pair", "train", "teacher", "augment", "finetune"]
    for split in ("val", "test"):
        assert list(results["metrics"][split]) == ["all", "yes/no", "number", "other", "questions"]
        assert len(run.predictions(split)) == results["metrics"][split]["questions"] == 120
        assert results["before_finetune"][split] == results["epochs"][1]["metrics"][split]
        best = max(metrics[split]["all"] for metrics in finetuning(run, "metrics"))
        assert results["best_on_test"][split]["all"] == best
    assert results["metrics"] == results["epochs"][-1]["metrics"]
    assert finetuning(run, "pool") == [600, 600]
    assert [notes["too_hard"] for notes in finetuning(run, "curriculum")] == [540, 480]
    assert [kind for kind, count in results["augment"]["kinds"].items() if not count] == [
        "paraphrase"
    ]
    for shown in ("generated", "before fine-tuning", str(run.out / "model.pt")):
        assert shown in run.stdout
    assert "too hard 540" in run.log and "too hard" not in run.stdout
    assert "\x1b" not in run.stdout


def test_the_seed_alone_decides_the_result_whatever_is_cached(cli, tiny_run):
    assert_same_run(tiny_run, cli("train", *TINY))
    assert_same_run(tiny_run, cli("train", *TINY))
    with pytest.raises(AssertionError):
        assert_same_run(tiny_run, cli("train", *TINY, "seed=1"))


def test_the_papers_teacher_is_the_same_if_it_was_cached_as_a_student(cli, tmp_path):
    first = cli("train", *TINY_PAPER)
    elsewhere = f"cache={tmp_path / 'other'}"
    cli("train", *TINY_PAPER, "model=lmh", "curriculum=random", elsewhere)
    assert_same_run(first, cli("train", *TINY_PAPER, elsewhere))


@pytest.mark.usefixtures("warm")
def test_cl_is_ecl_with_q_of_zero_and_random_trains_on_as_many(cli):
    def trained_on(*settings):
        return finetuning(cli("train", *TINY_WHOLE, *settings), "trained_on")

    cl = cli("train", *TINY_WHOLE, "curriculum=cl", *TENTHS)
    assert_same_run(cl, cli("train", *TINY_WHOLE, "curriculum.q=0", *TENTHS))
    assert finetuning(cl, "trained_on") == [60, 120]
    assert trained_on("curriculum=random") == [60, 120]
    assert trained_on("curriculum=random", "curriculum.counts=[5,9]") == [5, 9]
    assert trained_on("curriculum=none") == [600, 600]


@pytest.mark.usefixtures("warm")
def test_an_empty_epoch_is_skipped_with_its_cause(cli):
    run = cli("train", *TINY_WHOLE, "curriculum.q=1")
    assert (finetuning(run, "trained_on"), finetuning(run, "loss")) == ([0, 0], [None, None])
    assert_unchanged_by_finetuning(run)
    assert "finetune 1/2 is skipped" in run.stderr
    assert "drops every sample by epoch 2" in run.results["warnings"][0]["message"]
    assert "lower curriculum.q" in run.results["warnings"][1]["message"]


@pytest.mark.parametrize("model", ["updn", "lmh", "rubi", "css", "css_plus", "blind"])
@pytest.mark.usefixtures("warm")
def test_without_augmentation_the_curriculum_governs_training(cli, model):
    results = cli(
        "train", *TINY, f"model={model}", "augment=none", "curriculum=cl", *TENTHS
    ).results
    assert [(e["stage"], e["trained_on"]) for e in results["epochs"]] == [
        ("train", 480),
        ("train", 48),
    ]
    assert (list(results["stages"]), results["before_finetune"]) == (["prepare", "train"], {})


@pytest.mark.parametrize("model", ["rubi", "css", "css_plus"])
@pytest.mark.usefixtures("warm")
def test_each_backbone_is_fine_tuned_without_its_branches_and_repeats(
    cli, tmp_path, whole_run, model
):
    settings = *TINY_WHOLE, f"model={model}", "augment.teacher=self"
    run = cli("train", *settings)
    assert weights_in(run.out).keys() == weights_in(whole_run.out).keys()
    assert_same_run(run, cli("train", *settings, f"cache={tmp_path / 'other'}"))


@pytest.mark.parametrize("dataset", ["vqacp_v2", "vqa_v2"])
def test_the_papers_data_sets_default_to_the_papers_settings(cli, dataset):
    config = yaml.safe_load(cli("train", f"dataset={dataset}", "--cfg=job").stdout)
    assert list(config["train"].values())[:5] == [30, 512, 2e-3, 0.25, "adamax"]
    assert config["finetune"] == config["train"] | {"epochs": 5, "lr": 2e-4, "replay": 0}
    assert config["augment"]["teacher"]["objective"]["_target_"].endswith(".CSS")
    assert (config["model"]["hidden"], config["augment"]["paraphrase"]["count"]) == (1024, 3)


def test_the_worlds_priors_flip_on_test_but_not_on_val(tmp_path):
    write_world(WorldSettings(train_images=300, eval_images=300), tmp_path)
    shares = {}
    for name, files in LAYOUTS["custom"].split_files(tmp_path, ["train", "val", "test"]).items():
        questions = files.read()
        answers = Counter(questions.majority[row] for row in range(len(questions)))
        shares[name] = answers["yes"] / (answers["yes"] + answers["no"])
        assert sorted(questions.answer_type.names) == ["number", "other", "yes/no"]
    assert shares == pytest.approx({"train": 0.8, "val": 0.8, "test": 0.2}, abs=0.06)


def test_the_demo_shows_the_bias(cli):
    results = cli("train", "augment=none", "model.hidden=32", "train.epochs=2").results
    assert results["metrics"]["test"]["all"] < results["metrics"]["val"]["all"] - 10
    assert results["harmonic_mean"]["splits"] == ["test", "val"]
