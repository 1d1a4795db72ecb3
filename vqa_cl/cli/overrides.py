"""Turns what people type into Hydra's grammar, and checks the keys that it composes."""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from importlib.resources import files
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf, open_dict

from vqa_cl.curricula.none import Everything
from vqa_cl.errors import UserError
from vqa_cl.plugins import TARGET, class_name, plugin_of

# Under -m, a comma in one of these separates values, unless a file has that very name.
INPUT_KEYS = frozenset(
    {
        "annotations",
        "augment.clip.images",
        "augment.clip.model",
        "augment.file",
        "augment.paraphrase.model",
        "augment.teacher.checkpoint",
        "checkpoint",
        "curriculum.table",
        "curriculum.tree",
        "dataset.benchmark",
        "dataset.detector",
        "dataset.features",
        "dataset.images",
        "dataset.labels",
        "dataset.root",
        "dataset.extractor.backbone",
        "image",
        "model.checkpoint",
        "model.encoder",
        "model.glove",
        "model.name",
        "model.word_vectors",
        "official.answers",
        "official.dictionary",
        "official.teacher_questions",
        "official.train_questions",
        "predictions",
        "split",
    }
)
SINGLE_KEYS = frozenset(
    {"attention", "cache", "model.prompt", "out", "program", "question", "resume"}
)
# Sections that hold a class's `_target_` and arguments, but are a name or empty by default.
OPEN_SECTIONS = ("model.network", "dataset.reader", "augment.method", "augment.teacher.network")
STAGE_CHOICES = tuple(
    f"{stage}.{group}" for stage in ("train", "finetune") for group in ("objective", "curriculum")
)
REQUEUES = 20
_QUOTED = re.compile(r"""'[^']*'(,'[^']*')*|"[^"]*"(,"[^"]*")*""")


def quote_paths(arguments: Sequence[str]) -> list[str]:
    return [_quote_override(argument, is_sweep(arguments)) for argument in arguments]


def with_requeueing(arguments: Sequence[str]) -> list[str]:
    """By its own default, submitit gives up on a job at its first time limit."""
    key = "hydra.launcher.max_num_timeout"
    on_slurm = "hydra/launcher=submitit_slurm" in arguments
    typed = any(argument.lstrip("+").startswith(f"{key}=") for argument in arguments)
    return [*arguments, *[f"{key}={REQUEUES}"] * (on_slurm and not typed)]


def with_data_set_aside(arguments: Sequence[str]) -> list[str]:
    """`bench` passes these on to `train`, whose presets would change its other jobs' sizes."""
    theirs = [a for a in arguments if re.match(r"\+*(dataset|preset|benchmark|metric)\b", a)]
    listed = [f"data=[{','.join(map(_quote, theirs))}]"] * bool(theirs)
    return [*(a for a in arguments if a not in theirs), *listed]


def is_sweep(arguments: Sequence[str]) -> bool:
    return any(a in ("-m", "--multirun") or a.startswith("experiment=") for a in arguments)


def _quote_override(argument: str, sweeping: bool) -> str:
    key, _, value = argument.partition("=")
    name = key.lstrip("+")
    if key == "augment.teacher":  # A choice, which Hydra spells with a slash.
        return f"augment/teacher={value}"
    if name in ("metric", "dataset.metric"):
        return f"dataset.metric={value.lower().replace('normalized', 'normalised')}"
    if name == "benchmark":
        key, name, argument = "dataset.benchmark", "dataset.benchmark", f"dataset.benchmark={value}"
    if name == "dataset.by" and not re.search("['\"]", value):  # Columns may have any name.
        columns = [column.strip() for column in value.strip("[]").split(",")]
        return f"{key}=[{','.join(_quote(c) for c in columns if c not in ('', 'null'))}]"
    if name.startswith("dataset.columns.") and value not in ("", "null") and value[0] not in "'\"":
        return f"{key}={','.join(map(_quote, value.split(',') if sweeping else [value]))}"
    if name.partition(".processor")[0] == "model" != name:  # Any option of the processor's.
        return f"++{name}={value}"
    if key.endswith(".optimiser"):  # People write AdamW and SGD.
        return f"{key}={value.lower()}"
    if key in STAGE_CHOICES and not value.startswith("{"):
        return f"{key.partition('.')[2]}@{key}={value}"
    if name.startswith(tuple(f"{section}." for section in (*OPEN_SECTIONS, *STAGE_CHOICES))):
        key, argument = f"++{name}", f"++{name}={value}"  # Hydra adds the key if it is new.
        if "/" in value and _exists(value):
            return f"{key}={_quote(value)}"
    if name not in INPUT_KEYS | SINGLE_KEYS or value in ("", "null") or _QUOTED.fullmatch(value):
        return argument
    whole = value.startswith("[") or _exists(value)
    several = sweeping and name in INPUT_KEYS and not whole
    return f"{key}={','.join(map(_quote, value.split(',') if several else [value]))}"


def _exists(value: str) -> bool:
    """Unlike `Path`, these functions take any text without an error."""
    return os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111


def _quote(path: str) -> str:
    text = os.path.expanduser(path).replace("${", "\\${")  # noqa: PTH111
    return QuotedString(text, Quote.single).with_quotes()


def refuse_unknown_keys(config: DictConfig) -> None:
    """Hydra lets `+` add any key, which nothing would then read."""
    known, unknown = list[str](), list[str]()

    def visit(section: DictConfig, above: str) -> None:
        schema = OmegaConf.get_type(section)
        names = [field.name for field in fields(schema)] if is_dataclass(schema) else list(section)
        for name, value in section.items_ex(resolve=False):
            key = f"{above}{name!s}"
            if name not in names:
                unknown.append(_first_leaf(key, value))
                continue
            known.extend(
                [key, f"{key}._target_"] if key in (*OPEN_SECTIONS, *STAGE_CHOICES) else [key]
            )
            if isinstance(value, DictConfig) and value:
                visit(value, f"{key}.")

    visit(config, "")
    if unknown:
        raise UserError(
            f"{unknown[0]} is not a setting. Did you mean {_closest(unknown[0], known)}?"
        )


def _first_leaf(key: str, value: object) -> str:
    if isinstance(value, DictConfig) and len(value):
        name, inner = value.items_ex(resolve=False)[0]
        return _first_leaf(f"{key}.{name!s}", inner)
    return key


def _closest(typed: str, known: list[str]) -> str:
    """The right name at a wrong depth goes before a misspelt one."""
    typed = typed.replace("learning_rate", "lr")
    for section in OPEN_SECTIONS:
        if typed == f"{section.partition('.')[0]}._target_":
            return f"{section}._target_"
    same_name = [key for key in known if key.rpartition(".")[2] == typed.rpartition(".")[2]]
    return difflib.get_close_matches(typed, same_name or known, n=1, cutoff=0)[0]


def settle_augment(config: DictConfig, choices: dict[str, str], typed: Sequence[str]) -> None:
    """Under `model.plain_by_default`, there is no augmentation unless some is asked for."""
    if "augment" not in choices or not config.model.plain_by_default:
        return
    asked = any(key.startswith(("augment", "finetune")) for key in typed)
    if choices["augment"] == "kddaug" and not asked:
        choices["augment"] = config.augment.method = "none"


def settle_curriculum(config: DictConfig, choices: dict[str, str], typed: Sequence[str]) -> None:
    """The last stage's own curriculum becomes `curriculum`, where the control and report look.

    `curriculum=auto` is settled first, as conf/curriculum/auto.yaml says.
    """
    if "finetune" not in config:
        return
    stage = "train" if config.augment.method == "none" else "finetune"
    if choices.get("curriculum") == "auto":
        ecl = OmegaConf.create((files("vqa_cl.conf") / "curriculum/ecl.yaml").read_text("utf-8"))
        as_shipped = OmegaConf.to_container(config.curriculum) == OmegaConf.to_container(ecl)
        untouched = as_shipped and not config[stage].curriculum
        wants_none = config.model.plain_by_default or (config.amended and stage == "train")
        is_plain = untouched and wants_none
        choices["curriculum"] = "none" if is_plain else "ecl"
        config.curriculum = plugin_of(Everything) if is_plain else config.curriculum
    if not (own := config[stage].curriculum):
        return
    if TARGET in own and any(key.partition(".")[0] == "curriculum" for key in typed):
        raise UserError(
            f"curriculum and {stage}.curriculum both set the last stage's curriculum. Keep one."
        )
    with open_dict(config):
        merged = own if TARGET in own else OmegaConf.merge(config.curriculum, own)
        config.curriculum, config[stage].curriculum = merged, {}
    choices["curriculum"] = choices.get(f"curriculum@{stage}.curriculum", choices["curriculum"])


def name_own_classes(plain: dict[str, Any], choices: dict[str, str], typed: Sequence[str]) -> None:
    """A run with a class of the user's must not go by the name of the default that it replaced."""
    for group, key, default in (("model", "network", "updn"), ("augment", "method", None)):
        if group in choices and {f"{group}.{key}", f"{group}.{key}._target_"} & {*typed}:
            plugin, choice = plain[group][key], choices[group]
            if isinstance(plugin, dict):
                replaced = default is None or choice == default
                choices[group] = class_name(plugin) + ("" if replaced else f"+{choice}")
