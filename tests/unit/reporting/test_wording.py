import pytest

from vqa_cl.reporting.groups import Group
from vqa_cl.reporting.wording import curriculum_keys, name_among, setting_in_words, titled

SETUP = {"dataset": "vqa_v2", "model": "updn", "recipe": "paper", "augment": "kddaug"}


def group(settings=None, curriculum="ecl", **own):
    own = {f"curriculum.{name}": value for name, value in own.items()}
    return Group(SETUP | (settings or {}), {"curriculum": curriculum, **own})


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("curriculum", "none", "no curriculum"),
        ("curriculum", "random as hardex", "random, same sizes as HardEx"),
        ("curriculum", "Mine", "Mine"),
        ("curriculum.within_kind", True, "within kind on"),
        ("finetune.lr", 0.001, "fine-tuning learning rate 0.001"),
        ("dataset.share", 0.15, "15% of the training set"),
        ("augment.max_pairs", None, "augmentation max pairs not set"),
    ],
)
def test_a_setting_in_words(key, value, words):
    assert setting_in_words(key, value) == words


def test_a_title_has_only_the_settings_that_tell_it_from_the_others():
    groups = [
        group({"augment": "none", "train.lr": 0.1, "train.steps": 5}),
        group({"train.lr": 0.1, "train.steps": 5}),
        group({"train.lr": 0.2, "train.steps": 9}),
        group({"model": "lmh", "train.lr": 0.3, "train.steps": 7}),
    ]
    assert [titled("Map", one, groups) for one in groups] == [
        "Map: UpDn on VQA v2, ECL, no augmentation",
        "Map: UpDn on VQA v2, ECL, KDDAug, training learning rate 0.1",
        "Map: UpDn on VQA v2, ECL, KDDAug, training learning rate 0.2",
        "Map: LMH on VQA v2, ECL",
    ]


def test_what_varies_within_a_plot_is_in_its_legend_and_not_its_title():
    groups = [group(curriculum="none"), group(p=0.1, q=0.1), group(p=0.2, q=0.1)]
    keys = curriculum_keys(groups)
    assert titled("Accuracy", groups[1], groups, keys) == "Accuracy: UpDn on VQA v2"
    assert [name_among(one, groups, keys) for one in groups] == [
        "no curriculum",
        "ECL, admission pace 0.1",
        "ECL, admission pace 0.2",
    ]
