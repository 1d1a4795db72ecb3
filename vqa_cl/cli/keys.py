"""Refuses a key that is no setting, and suggests the one that was meant."""

import difflib
from collections.abc import Sequence
from dataclasses import fields, is_dataclass

from hydra.errors import MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vqa_cl.cli.overrides import OPEN_SECTIONS, STAGE_CHOICES
from vqa_cl.errors import UserError, nearest


def refuse_unknown_keys(config: DictConfig, open_model: bool) -> None:
    """Hydra lets `+` add any key, which nothing would then read.

    With `open_model`, the keys under `model` are left for the networks to check.
    """
    known, unknown = _sort_keys(config, "")
    for key in unknown:
        if not (open_model and key.startswith("model.")):
            raise unknown_key(key, known)


def unknown_key(typed: str, known: Sequence[str]) -> UserError:
    """The refusal of a key, with the closest of the `known` ones."""
    return UserError(f"{typed} is not a setting.{_suggestion(typed, known)}")


def without_curriculum(key: str) -> str:
    """The message for a curriculum's key in a run that has no curriculum."""
    return (
        f"{key} is not a setting here, since the run has no curriculum. Name one, such as "
        "curriculum=ecl. Sweep curriculum=none on its own, into the same out."
    )


def explain(error: BaseException) -> str:
    """An error of Hydra's or OmegaConf's, in a sentence or two."""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, typed = str(error.missing_cfg_file).rpartition("/")
        options = error.options
        return f"{group}={typed} is not one of {', '.join(options)}.{nearest(typed, options)}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}' as KEY=VALUE."
    cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
    summary = str(cause).strip().splitlines()[0].rstrip(".")
    if summary.startswith("Ambiguous value"):
        return f"{summary}: add -m to run once for each value, or write a list in [brackets]."
    if not isinstance(cause, OmegaConfBaseException) or not cause.full_key:
        return f"{summary}."
    if isinstance(cause, AttributeError | KeyError) and isinstance(cause.parent_node, DictConfig):
        return _explain_missing(cause.full_key, cause.parent_node)
    if "is not a ListConfig" in summary:
        return f"{cause.full_key} takes a list, even of one: write it in [brackets]."
    return f"{cause.full_key}: {summary}."


def _explain_missing(key: str, section: DictConfig) -> str:
    if key.startswith("curriculum."):
        own = [f"curriculum.{name!s}" for name in section if name != "_target_"]
        if not own:
            return without_curriculum(key)
        return (
            f"{key} is not a setting here.{nearest(key, own)} In a sweep every curriculum needs "
            "it; sweep the others into the same out."
        )
    root = section._get_root()
    assert isinstance(root, DictConfig)
    known, of_networks = _sort_keys(root, "")
    candidates = [name for name in known + of_networks if not name.startswith("hydra")]
    return f"{key} is not a setting here.{_suggestion(key, candidates)}"


def _sort_keys(section: DictConfig, above: str) -> tuple[list[str], list[str]]:
    """The dotted keys that the section's dataclasses have, and those that they lack."""
    schema = OmegaConf.get_type(section)
    names = [field.name for field in fields(schema)] if is_dataclass(schema) else list(section)
    known: list[str] = []
    unknown: list[str] = []
    for name, value in section.items_ex(resolve=False):
        key = f"{above}{name!s}"
        if name not in names:
            unknown.append(_first_leaf(key, value))
            continue
        known.append(key)
        if key in (*OPEN_SECTIONS, *STAGE_CHOICES):
            known.append(f"{key}._target_")
        if isinstance(value, DictConfig) and value:
            inner_known, inner_unknown = _sort_keys(value, f"{key}.")
            known += inner_known
            unknown += inner_unknown
    return known, unknown


def _first_leaf(key: str, value: object) -> str:
    if isinstance(value, DictConfig) and len(value):
        name, inner = value.items_ex(resolve=False)[0]
        return _first_leaf(f"{key}.{name!s}", inner)
    return key


def _suggestion(typed: str, known: Sequence[str]) -> str:
    """The right name at a wrong depth, as in `p` for `curriculum.p`, goes before a misspelt one."""
    typed = typed.replace("learning_rate", "lr")
    section, _, name = typed.rpartition(".")
    same_name = [key for key in known if key.rpartition(".")[2] == name]
    if name == "_target_":
        same_name = [f"{key}._target_" for key in OPEN_SECTIONS if key.startswith(f"{section}.")]
    if same_name and not section:
        depth = min(key.count(".") for key in same_name)
        close = [key for key in same_name if key.count(".") == depth]
    elif same_name:
        close = difflib.get_close_matches(typed, same_name, n=1, cutoff=0)
    else:
        close = difflib.get_close_matches(typed.lower(), known, n=1, cutoff=0.75)
    return f" Did you mean {' or '.join(close)}?" if close else ""
