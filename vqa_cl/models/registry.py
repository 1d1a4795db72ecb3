"""Finds the networks of this package, and holds the settings that choose one."""

import pkgutil
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, fields, make_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from vqa_cl import models
from vqa_cl.errors import require_choice
from vqa_cl.models.base import ModelTask, Network, own_values
from vqa_cl.models.own import Adapter, Model
from vqa_cl.plugins import Plugin, find_class


def _shipped_networks() -> dict[str, Any]:
    """Every class with a `name` in this package's modules, but for the adapter of users' own."""
    modules = pkgutil.walk_packages(models.__path__, f"{models.__name__}.")
    things = [thing for module in modules for thing in vars(import_module(module.name)).values()]
    kinds = [thing for thing in things if Network in getattr(thing, "__mro__", ())]
    return {kind.name: kind for kind in kinds if kind.name not in ("", Adapter.name)}


NETWORKS: dict[str, type[Network]] = _shipped_networks()


@dataclass
class ModelSettings:
    """The keys under `model` that do not belong to one network."""

    network: Any = "updn"  # A name, or the `_target_` and settings of a class of the user's.
    objective: Plugin = field(default_factory=dict)
    glove: Path | None = None
    word_vectors: str | None = None  # A text encoder to start them from, where there is no GloVe.
    checkpoint: Path | None = None  # Fine-tune this in place of pretraining.

    def __post_init__(self) -> None:
        if self.plugin:
            find_class("model.network", self.plugin, Model)
        else:
            require_choice("model.network", str(self.network), NETWORKS)
        self.kind.Settings(**self.own)  # Its checks refuse bad values.

    @property
    def plugin(self) -> Plugin:
        """Empty unless the network is the user's."""
        return self.network if isinstance(self.network, dict) else {}

    @property
    def kind(self) -> type[Network]:
        return Adapter if self.plugin else NETWORKS[self.network]

    @property
    def own(self) -> dict[str, Any]:
        """The chosen network's settings."""
        return own_values(self.kind.Settings, vars(self))

    def build(self, task: ModelTask) -> Network:
        return self.kind(task, **self.own)


def section_for(name: str, kinds: Iterable[type[Network]], *bases: type) -> Any:
    """A dataclass with the settings of all `kinds`, which the command line has under one key."""
    found: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    for kind in kinds:
        found |= {key.name: (key.name, key.type, copy(key)) for key in fields(kind.Settings)}
        for key, value in vars(kind.Settings()).items():
            if defaults.setdefault(key, value) != value:
                raise TypeError(
                    f"Networks share model.{key}, so it cannot default to both {defaults[key]!r} "
                    f"and {value!r}. Give a network's own value in its file under conf/model."
                )
    return make_dataclass(name, found.values(), bases=bases, namespace={"__module__": __name__})


ModelSection = section_for("ModelSection", NETWORKS.values(), ModelSettings)
NETWORK_KEYS = {setting.name for kind in NETWORKS.values() for setting in fields(kind.Settings)}
