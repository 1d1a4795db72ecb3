"""One order of settings: what `--cfg job` prints is what runs."""

from itertools import product

import pytest
import yaml
from helpers import ROOT, TINY, composed

from vqa_cl.cli import train as train_command
from vqa_cl.files import flattened
from vqa_cl.models.registry import own_settings
from vqa_cl.pipeline.parts import stages_of


def names(folder):
    return sorted(path.stem for path in ROOT.glob(f"conf/{folder}/*.yaml"))


def printed(cli, *settings):
    run = cli("train", *settings, "--cfg=job")
    assert run.status == 0, run.stderr
    return list(yaml.safe_load_all(run.stdout))


def every_pair():
    """Each data set with each recipe, and each model with each recipe."""
    models = names("model")
    for number, (dataset, recipe) in enumerate(product(names("dataset"), names("recipe"))):
        model = models[number // 3 % len(models)]
        yield dataset, recipe, model


@pytest.mark.parametrize(("dataset", "recipe", "model"), [*every_pair()])
def test_what_is_printed_is_what_the_stages_get(cli, monkeypatch, dataset, recipe, model):
    typed = [f"dataset={dataset}", f"recipe={recipe}", f"model={model}", "model.word_vectors=null"]
    (shown,) = printed(cli, *typed)
    jobs = []
    monkeypatch.setattr(train_command, "work", jobs.append)
    assert cli("train", *typed).status == 0
    settings = jobs[0].settings
    assert shown == jobs[0].plain | {"out": shown["out"]}
    assert own_settings(settings.model).items() <= shown["model"].items()
    stages = stages_of(settings)
    assert len(stages) == (1 if shown["augment"]["method"] == "none" else 2)
    assert stages[-1].curriculum == shown["curriculum"]
    assert all(vars(stage.settings) == shown[stage.name] for stage in stages)


@pytest.mark.usefixtures("warm")
def test_a_run_stores_what_was_printed(cli):
    typed = *TINY, "finetune.curriculum=length"
    (shown,) = printed(cli, *typed)
    run = cli("train", *typed)
    assert yaml.safe_load((run.out / "config.yaml").read_text()) == shown | {"out": str(run.out)}
    assert shown["curriculum"]["_target_"].endswith("Length")


@pytest.mark.parametrize("model", ["updn", "vlm"])
def test_typing_a_value_that_is_printed_changes_nothing(model):
    typed = "dataset=custom", f"model={model}"
    plain = composed(*typed).plain
    simple = {k: v for k, v in flattened(plain).items() if isinstance(v, int | float | str)}
    del simple["tries_with"]  # Its value would need quotes.
    assert len(simple) > 70
    assert composed(*typed, *(f"{key}={value}" for key, value in simple.items())).plain == plain


def test_a_vision_language_model_is_augmented_only_if_that_is_chosen():
    job = composed("dataset=custom", "model=vlm", "finetune.lr=0.0001", "augment.max_pairs=9")
    assert (job.plain["augment"]["method"], job.choices["curriculum"]) == ("none", "none")
    assert composed("dataset=custom", "model=vlm", "augment=kddaug").choices["augment"] == "kddaug"


def test_each_layer_wins_over_those_before_it(cli, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(
        "# @package _global_\ndefaults: [override /augment: originals]\ntrain: {lr: 0.25}"
    )
    layers = [
        (["dataset=vqa_v2"], 0.002, "kddaug"),
        (["dataset=clevr"], 0.0001, "none"),
        (["recipe=robust", "model.word_vectors=null"], 0.002, "none"),
        (["model=vlm"], 0.0005, "none"),
        (
            ["--config-dir", tmp_path, "experiment=mine"],
            0.25,
            {"_target_": "vqa_cl.augment.base.Originals"},
        ),
        (["train.lr=0.5", "augment=kddaug"], 0.5, "kddaug"),
    ]
    typed = []
    for added, rate, augment in layers:
        typed += added
        (shown,) = printed(cli, *typed)
        assert (shown["train"]["lr"], shown["augment"]["method"]) == (rate, augment)


@pytest.mark.parametrize("preset", names("preset"))
def test_a_default_run_gets_what_its_presets_file_says(preset):
    said = yaml.safe_load((ROOT / f"conf/preset/{preset}.yaml").read_text())
    values = flattened({k: v for k, v in said.items() if k not in ("defaults", "choices")})
    values = {key: value for key, value in values.items() if "${" not in str(value)}
    job = composed("dataset=custom", f"preset={preset}")
    got = flattened(job.plain | {"model": job.settings.model.options})
    assert values.items() <= got.items()


def test_a_sweep_prints_each_job_and_its_first_job_need_not_be_the_default(cli):
    jobs = printed(cli, "-m", "augment=none", "curriculum=cl,ecl", "curriculum.p=0.3")
    assert [(job["curriculum"]["p"], job["curriculum"]["q"]) for job in jobs] == [
        (0.3, 0),
        (0.3, "auto"),
    ]
    jobs = printed(cli, "experiment=ecl_figure2b")
    assert [job["curriculum"]["q"] for job in jobs] == [0.05, 0.1, 0.15, 0.2, 0.25]


@pytest.mark.usefixtures("warm")
def test_a_key_of_a_part_that_the_run_lacks_is_named(cli):
    assert cli("train", "augment=none", "curriculum.p=0.3").refused("curriculum=ecl")
    run = cli("train", *TINY, "augment=none", "augment.teacher=self", "model.layers=1")
    assert "augment.teacher. Add augment=kddaug" in run.stderr
    assert "does not read model.layers" in run.stderr
    assert cli("train", "augment=none", "train.curriculum.p=0.3").refused("curriculum=ecl")


def test_only_the_typed_papers_recipe_keeps_the_leaks_of_ones_own_data():
    typed = "dataset=custom", "preset=vqacp_v2"
    default, papers = composed(*typed), composed(*typed, "recipe=paper")
    assert default.settings.dataset.drops_leaks and not papers.settings.dataset.drops_leaks
    assert default.choices == papers.choices


def test_a_top_file_of_ones_own_keeps_the_order(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("defaults: [train, _self_]\nseed: 3")
    own = "--config-dir", tmp_path, "--config-name", "mine"
    (shown,) = printed(cli, *own, "dataset=clevr", "--package", "model")
    assert shown["network"] == "execution_engine"
    assert printed(cli, *own)[0]["curriculum"]["p"] == "auto"


def test_a_class_of_ones_own_may_have_an_argument_called_choices(cli, tmp_path):
    (tmp_path / "objective").mkdir()
    (tmp_path / "objective/mine.yaml").write_text("_target_: mine.Loss\nchoices: 3")
    (shown,) = printed(cli, "--config-dir", tmp_path, "train.objective=mine")
    assert shown["train"]["objective"]["choices"] == 3
