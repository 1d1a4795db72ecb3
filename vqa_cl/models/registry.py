"""Finds the networks of this package, and builds the one that the settings name."""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from importlib import import_module
from typing import Any

from vqa_cl import models
from vqa_cl.errors import require_choice
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.own import Adapter, Model
from vqa_cl.models.settings import ModelSettings, own_values
from vqa_cl.plugins import Plugin, find_class


def _shipped_networks() -> dict[str, Any]:
    """Every class with a `name` in this package's modules, but for the adapter of users' own."""
    found = {}
    for module in pkgutil.walk_packages(models.__path__, f"{models.__name__}."):
        for thing in vars(import_module(module.name)).values():
            is_network = Network in getattr(thing, "__mro__", ())
            if is_network and thing.name not in ("", Adapter.name):
                found[thing.name] = thing
    return found


NETWORKS: dict[str, type[Network]] = _shipped_networks()


def network_named(network: str | Plugin) -> type[Network]:
    """What `model.network` stands for."""
    if isinstance(network, dict):
        find_class("model.network", network, Model)
        return Adapter
    require_choice("model.network", str(network), NETWORKS)
    return NETWORKS[network]


def own_settings(model: ModelSettings) -> dict[str, Any]:
    """The keys under `model` that the chosen network has, with its defaults."""
    kind = network_named(model.network).Settings
    return asdict(kind(**own_values(kind, model.options | {"network": model.network})))


def build_network(model: ModelSettings, task: ModelTask) -> Network:
    """A new network of the chosen kind, with random or published weights."""
    return network_named(model.network)(task, **own_settings(model))


def options_read(networks: Iterable[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The `options` that any of the named networks has, with the defaults of those left out."""
    found: dict[str, Any] = {}
    for name in networks:
        if isinstance(name, str) and name in NETWORKS:
            kind = NETWORKS[name].Settings
            found = asdict(kind()) | own_values(kind, options) | found
    return found
