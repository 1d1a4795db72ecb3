"""Groups and their settings in plain words, for the titles and legends of plots."""

from collections.abc import Collection, Sequence

from vqa_cl.reporting.groups import DATA, Group, differing
from vqa_cl.reporting.runs import NONE

# How the built-in choices are written. A user's own go by the name that the user gave them.
_CHOICES = {
    "dataset": {
        "clevr": "CLEVR",
        "clevr_demo": "the CLEVR demo",
        "clevr_world": "generated CLEVR scenes",
        "custom": "custom data",
        "demo": "the demo data",
        "easy_vqa": "Easy-VQA",
        "vqa_v2": "VQA v2",
        "vqacp_v2": "VQA-CP v2",
    },
    "model": {
        "bag": "the bag of words",
        "blind": "the blind model",
        "css": "CSS",
        "css_plus": "CSS+",
        "execution_engine": "the execution engine",
        "lmh": "LMH",
        "matching": "the matching model",
        "rubi": "RUBi",
        "transformer": "the transformer",
        "updn": "UpDn",
        "vlm": "the vision-language model",
    },
    "curriculum": {
        NONE: "no curriculum",
        "answerh": "AnswerH",
        "chosen": "chosen rows first",
        "cl": "CL",
        "ecl": "ECL",
        "hardex": "HardEx",
        "infobatch": "InfoBatch",
        "length": "Length-CL",
        "paced": "paced curriculum",
        "random": "random samples",
        "reducible": "RHO-LOSS",
        "superloss": "SuperLoss",
        "tpcl": "TPCL",
    },
    "augment": {
        NONE: "no augmentation",
        "kddaug": "KDDAug",
        "official": "KDDAug's official pool",
        "originals": "fine-tuned on the originals",
    },
    "regularizer": {
        NONE: "no regularizer",
        "dropout": "dropout",
        "l1": "L1 penalty",
        "l2": "L2 penalty",
    },
}
# Settings whose key does not read well, whole or in part.
_KEYS = {
    DATA: "data version",
    "curriculum.p": "admission pace",
    "curriculum.q": "drop pace",
    "model.hidden": "hidden width",
    "model.name": "model",
}
_PARTS = {
    "augment": "augmentation",
    "dataset": "data",
    "dim": "width",
    "finetune": "fine-tuning",
    "holdout": "hold-out",
    "lr": "learning rate",
    "train": "training",
}
_CONTROL = "random as "


def setting_in_words(key: str, value: object) -> str:
    """One setting as a phrase, such as "no augmentation" or "training learning rate 0.01"."""
    if key == "curriculum" and str(value).startswith(_CONTROL):
        copied = setting_in_words(key, str(value).removeprefix(_CONTROL))
        return f"random, same sizes as {copied}"
    if key in _CHOICES:
        return _CHOICES[key].get(str(value), str(value))
    if key == "dataset.share" and isinstance(value, int | float):
        return f"{100 * value:g}% of the training set"
    if key == "dataset.share_by":
        return "random rows" if value == "random" else f"rows chosen by {value}"
    if key == "dataset.label_noise" and isinstance(value, int | float):
        return f"{100 * value:g}% wrong answers"
    parts = key.removeprefix("curriculum.").replace(".", " ").replace("_", " ").split()
    name = _KEYS.get(key, " ".join(_PARTS.get(part, part) for part in parts))
    if value is None:
        return f"{name} not set"
    if isinstance(value, bool):
        return f"{name} on" if value else f"{name} off"
    return f"{name} {value}"


def how_chosen(group: Group, groups: Sequence[Group]) -> str:
    """How a group's share was chosen, for a legend. Empty if no method chose any group's."""
    if not any(other.first.subset for other in groups):
        return ""
    words = setting_in_words("dataset.share_by", group.setup["dataset.share_by"])
    judges = {other.setup["judge"] for other in groups if "judge" in other.setup}
    if len(judges) > 1 and "judge" in group.setup:
        return f"{words} ({group.setup['judge']})"
    return words


def curriculum_keys(groups: Sequence[Group]) -> list[str]:
    """`curriculum`, and those of its settings in which the groups differ."""
    return [key for key in differing(groups) if key.startswith("curriculum")]


def name_among(group: Group, groups: Sequence[Group], keys: Sequence[str]) -> str:
    """Name a group for a legend: its curriculum, and enough of `keys` to tell it from the rest."""
    settings = group.settings
    needed = _needed_keys(group, groups, ["curriculum"], keys)
    return ", ".join(setting_in_words(key, settings[key]) for key in needed)


def titled(
    heading: str, group: Group, groups: Sequence[Group], without: Collection[str] = ()
) -> str:
    """A title such as "Data map: UpDn on VQA v2, ECL", with what tells `group` from the others.

    `without` are the settings that vary within the plot, and so do not belong in its title.
    """
    settings = group.settings
    always = [key for key in ("model", "dataset", "curriculum") if key not in without]
    optional = [key for key in differing(groups) if key not in without]
    needed = _needed_keys(group, groups, always, optional)
    model, dataset, *rest = (setting_in_words(key, settings[key]) for key in needed)
    return ", ".join([f"{heading}: {model} on {dataset}", *rest])


def _needed_keys(
    group: Group, groups: Sequence[Group], always: Sequence[str], optional: Sequence[str]
) -> list[str]:
    """`always`, and each of `optional` that tells `group` from one that still looks the same."""
    settings = group.settings
    lookalikes = [other.settings for other in groups]
    needed = []
    for key in dict.fromkeys([*always, *optional]):
        if key not in settings:
            continue
        same = [other for other in lookalikes if key in other and other[key] == settings[key]]
        if key in always or len(same) < len(lookalikes):
            needed.append(key)
        lookalikes = same
    return needed
