"""The order of settings: defaults, data set, recipe, model, experiment, typed. A later one wins.

Hydra merges the files in that order, as conf/layers.yaml lists them. This module adds the two
sections that Hydra has no word for:

- `choices` names the file to take from another folder, as `model=vlm` takes `augment: none`.
- `changes`, in a recipe, is merged into other files as they are read.
"""

import re
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.default_element import ConfigDefault, GroupDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

CHOICES = "choices"
CHANGES = "changes"
# The folders whose files may have `choices`. One that is chosen must come after its chooser.
CHOOSERS = ("preset", "recipe", "model", "augment")
# Typing one of these leaves the choice to the files.
LEFT_TO_THE_FILES = (("recipe", "auto"), ("curriculum", "auto"))


class Files(ConfigRepository):
    """The files under conf/, with the recipe's `changes`."""

    changes: dict[str, Any]

    def load_config(self, config_path: str) -> ConfigResult | None:
        """A file's settings, without the two sections that are no settings."""
        found = self._changed(config_path)
        may_choose = str(PurePosixPath(config_path).parent) in CHOOSERS
        if found and may_choose and isinstance(found.config, DictConfig):
            for section in (CHOICES, CHANGES):
                found.config.pop(section, None)
        return found

    def section(self, name: str, path: str) -> dict[str, Any]:
        """The `choices` or `changes` of a file, over those of the files that it extends."""
        entries: dict[str, Any] = {}
        for file in self._with_bases(path):
            content: Any = OmegaConf.to_container(file.config)
            entries |= content.get(name, {})
        return entries

    def listed(self, path: str) -> list[GroupDefault]:
        """The entries `folder: name` under `defaults`, in a file and in those that it extends."""
        entries = [entry for file in self._with_bases(path) for entry in file.defaults_list or []]
        return [entry for entry in entries if isinstance(entry, GroupDefault) and not entry.package]

    def _with_bases(self, path: str) -> list[ConfigResult]:
        found = self._changed(path)
        if not found:
            return []
        bases = []
        for entry in found.defaults_list or []:
            is_base = isinstance(entry, ConfigDefault) and not entry.is_self()
            name = str(getattr(entry, "path", ""))
            if is_base and not name.endswith("_schema"):  # That is a dataclass, and no file.
                bases += self._with_bases(str(PurePosixPath(path).parent / name).lstrip("/"))
        return [*bases, found]

    def _changed(self, path: str) -> ConfigResult | None:
        found = super().load_config(path)
        if found and path in self.changes:
            return replace(found, config=OmegaConf.merge(found.config, self.changes[path]))
        return found


class LayerLoader(ConfigLoaderImpl):
    """Composes every job's settings, for a run and for `--cfg` alike."""

    repository: Files
    sweep: DictConfig | None = None  # What was composed for a sweep as a whole.

    def __init__(self, search_path: ConfigSearchPath) -> None:
        super().__init__(search_path)
        self.repository = Files(search_path)
        self.repository.changes = {}

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        """The settings of one command line, with the files' choices made."""
        parsed = self.parse(overrides)
        if validate_sweep_overrides:
            self.validate_sweep_overrides_legal(parsed, run_mode, from_shell)
        # Before a sweep, Hydra composes once for all its jobs. The first job stands for them.
        typed = [_with_first_value(override) for override in parsed]
        chosen = self._choose(str(config_name), typed)
        config = super().load_configuration(
            config_name, typed + chosen, run_mode, from_shell, False
        )
        config.hydra.overrides.task = [o.input_line for o in parsed if not o.is_hydra_override()]
        if run_mode == RunMode.MULTIRUN:
            self.sweep = config
        return config

    def parse(self, overrides: list[str]) -> list[Override]:
        """Each KEY=VALUE in Hydra's parsed form."""
        return OverridesParser.create(self).parse_overrides(overrides)

    def _choose(self, config_name: str, typed: list[str]) -> list[str]:
        """The files' choices, as overrides. None replaces a typed one, or an experiment's."""
        files = self.repository
        files.changes = {}
        current = {str(entry.group): entry.value for entry in files.listed(config_name)}
        asked = self._asked(typed)
        current |= asked
        if current.get("preset") == "${dataset}":
            current["preset"] = current["dataset"]
        fixed = {pair[0] for pair in asked.items() if pair not in LEFT_TO_THE_FILES}

        chosen = {"curriculum": "ecl"} if current.get("curriculum") == "auto" else {}
        for group in CHOOSERS:
            option = chosen.get(group, current.get(group))
            if group == "recipe":
                files.changes = files.section(CHANGES, f"{group}/{option}")
            for other, name in files.section(CHOICES, f"{group}/{option}").items():
                if other not in fixed:
                    chosen[other] = name
        return [f"{group}={option}" for group, option in chosen.items()]

    def _asked(self, typed: list[str]) -> dict[str, Any]:
        """The files that the command line chooses, itself or through an experiment's `override`."""
        files = self.repository
        of_experiments = {}
        of_command = {}
        for override in typed:
            key, _, option = override.lstrip("+~").partition("=")
            if re.fullmatch(r"[\w/]+", key) and files.group_exists(key):
                of_command[key] = option.strip("'\"")
                for entry in files.listed(f"{key}/{of_command[key]}"):
                    if entry.override:
                        of_experiments[str(entry.group).lstrip("/")] = entry.value
        return of_experiments | of_command


def _with_first_value(override: Override) -> str:
    if not override.is_discrete_sweep():
        return str(override.input_line)
    first = next(iter(override.sweep_string_iterator()), "null")
    return f"{override.get_key_element()}={first}"


def _by_lora(adapted: object, in_full: object, *, _root_: DictConfig) -> object:
    """`${by_lora:A,B}` is B under `model.lora_rank=0`, and else A."""
    return in_full if _root_.model.get("lora_rank") == 0 else adapted


def _warmup_for(steps: int | None) -> float:
    """150 steps, within 5% to 25% of the stage. After far fewer, UpDn's attention can stall."""
    if not steps:
        return 0.05
    return round(min(max(150 / steps, 0.05), 0.25), 4)


OmegaConf.register_new_resolver("by_lora", _by_lora, replace=True)
OmegaConf.register_new_resolver("warmup_for", _warmup_for, replace=True)
