"""Classes that the settings name by a `_target_`."""

import sys
from importlib import import_module
from importlib.util import find_spec
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, nearest

Plugin = dict[str, Any]  # `_target_`, the dotted name of a class, and that class's arguments.
TARGET = "_target_"


def plugin_of(kind: type, **settings: object) -> Plugin:
    """The settings that name a class with these arguments."""
    return {TARGET: f"{kind.__module__}.{kind.__name__}", **settings}


def overlaid(default: Plugin, own: Plugin) -> Plugin:
    """`own` replaces the default if it names a class, and otherwise changes its arguments."""
    return own if TARGET in own else default | own


def class_name(plugin: Plugin) -> str:
    """The name of the plugin's class, without its module."""
    return str(plugin.get(TARGET)).rpartition(".")[2]


def is_ours(code: Any) -> bool:
    """Whether a class or function is of this package, and not the user's."""
    return getattr(code, "__module__", "").startswith(f"{__package__}.")


def find_class(key: str, plugin: Plugin, base: type) -> Any:
    """Imports the class, and checks that it extends `base` and takes the plugin's arguments."""
    if TARGET not in plugin:
        raise UserError(f"The settings under {key} need a class: add {key}._target_=module.Class.")
    target = str(plugin[TARGET])
    module, _, name = target.rpartition(".")
    try:
        _reach(module.partition(".")[0])
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot import {key}._target_={target}: {error}. It takes module.Class, with the "
            "module in the current folder or on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{key}._target_={target} must extend {base.__module__}.{base.__name__}.")
    missing = sorted(getattr(found, "__abstractmethods__", ()))
    if missing:
        raise UserError(f"{key}._target_={target} must define the method {missing[0]}.")
    known = _parameters(found)
    unknown = [name for name in plugin if name != TARGET and name not in known]
    if unknown and not any(p.kind is Parameter.VAR_KEYWORD for p in known.values()):
        hint = nearest(unknown[0], known, prefix=f"{key}.")
        hint = hint or f" If you did not type that, remove it with ~{key}.{unknown[0]}."
        raise UserError(
            f"The settings under {key} do not fit {target}: it got an unexpected keyword argument "
            f"'{unknown[0]}'.{hint}"
        )
    return found


def build_plugin(key: str, plugin: Plugin, base: type, *given: object) -> Any:
    """An instance of the class, from the `given` arguments and then the plugin's own."""
    found = find_class(key, plugin, base)
    arguments = {name: value for name, value in plugin.items() if name != TARGET}
    try:
        Signature(list(_parameters(found).values())).bind(*given, **arguments)
    except TypeError as error:
        raise UserError(
            f"The settings under {key} do not fit {plugin[TARGET]}: {error}."
        ) from error
    return found(*given, **arguments)


def _parameters(kind: Any) -> dict[str, Parameter]:
    """Those of its constructor, without `self`."""
    if kind.__init__ is object.__init__:
        return {}
    return dict(list(signature(kind.__init__).parameters.items())[1:])


def _reach(module: str) -> None:
    """Unlike `python`, an installed command does not look for modules in the current folder."""
    here = Path.cwd()
    is_here = module and ((here / f"{module}.py").is_file() or (here / module).is_dir())
    if is_here and module not in sys.modules and find_spec(module) is None:
        sys.path.append(str(here))
