"""Checks and tidies a composed configuration before it becomes dataclasses."""

import difflib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from vqa_cl.commands.overrides import OPEN_SECTIONS, STAGE_CHOICES
from vqa_cl.errors import UserError
from vqa_cl.plugins import TARGET, class_name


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


def settle_curriculum(config: DictConfig, choices: dict[str, str], typed: Sequence[str]) -> None:
    """The last stage's own curriculum becomes `curriculum`, where the control and report look."""
    if "finetune" not in config:
        return
    stage = "train" if config.augment.method == "none" else "finetune"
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
