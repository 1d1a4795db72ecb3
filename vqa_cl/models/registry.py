"""Finds the networks of this package."""

import pkgutil
from importlib import import_module
from typing import Any

from vqa_cl import models
from vqa_cl.errors import require_choice
from vqa_cl.models.base import Network
from vqa_cl.models.own import Adapter, Model
from vqa_cl.plugins import Plugin, find_class


def _shipped_networks() -> dict[str, Any]:
    """Every class with a `name` in this package's modules, but for the adapter of users' own."""
    modules = pkgutil.walk_packages(models.__path__, f"{models.__name__}.")
    things = [thing for module in modules for thing in vars(import_module(module.name)).values()]
    kinds = [thing for thing in things if Network in getattr(thing, "__mro__", ())]
    return {kind.name: kind for kind in kinds if kind.name not in ("", Adapter.name)}


NETWORKS: dict[str, type[Network]] = _shipped_networks()


def network_named(network: str | Plugin) -> type[Network]:
    """What `model.network` stands for."""
    if isinstance(network, dict):
        find_class("model.network", network, Model)
        return Adapter
    require_choice("model.network", str(network), NETWORKS)
    return NETWORKS[network]
