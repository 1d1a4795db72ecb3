"""Classes that the settings name by a `_target_`."""

from importlib import import_module
from inspect import signature
from typing import Any

from vqa_cl.errors import UserError

Plugin = dict[str, Any]  # `_target_`, the dotted name of a class, and that class's arguments.


def build_plugin(key: str, plugin: Plugin, base: type, *given: object) -> Any:
    arguments = dict(plugin)
    target = str(arguments.pop("_target_", None))
    module, _, name = target.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {key}._target_={target}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}._target_={target} must extend {base.__module__}.{base.__name__}.")
    try:
        signature(found).bind(*given, **arguments)
    except TypeError as error:
        raise UserError(f"The settings under {key} do not fit {target}: {error}.") from error
    return found(*given, **arguments)


def plugin_of(kind: type, **settings: object) -> Plugin:
    return {"_target_": f"{kind.__module__}.{kind.__name__}", **settings}
