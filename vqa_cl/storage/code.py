"""Hashes of a user's code, so that the cache never gives what another version of it computed.

They are of the code as it is loaded, not of its file, which a notebook lacks or may have outdated.
"""

import dis
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

_PLAIN = (str, bytes, int, float, type(None), Path)
_MUTATORS = ("append", "add", "extend", "update", "setdefault")
_CODE = (type, FunctionType, CodeType, property, staticmethod, classmethod)
_INCIDENTAL = ("_abc_impl", "__module__", "__firstlineno__", "__slotnames__", "__doc__")


def code_key(kind: type, *, with_values: bool = False) -> str | None:
    """Of the class and the user's functions and classes that it uses. None for one of ours.

    `with_values` adds the global values that this code reads, such as a notebook's settings.
    """
    if kind.__module__.startswith("vqa_cl."):
        return None
    combined = hashlib.sha256()
    met: dict[int, object] = {}  # Holding each object keeps its id from being used again.
    waiting: list[object] = [kind]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, _PLAIN):
            combined.update(thing if isinstance(thing, bytes) else ascii(thing).encode() + b";")
        elif id(thing) not in met:
            met[id(thing)] = thing
            own, used = _within(thing)
            waiting += [*own, *(u for u in used if with_values or _is_code(u))]
    return combined.hexdigest()[:20]


def _within(thing: Any) -> tuple[Iterable[object], Iterable[object]]:
    """What `thing` is made of, and what it refers to."""
    if isinstance(thing, type | FunctionType | ModuleType) and not _is_users(thing):
        return [thing.__name__, vars(thing).get("__wrapped__")], ()
    if isinstance(thing, type):
        return thing.__bases__, [v for name, v in vars(thing).items() if name not in _INCIDENTAL]
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__], [
            thing.__defaults__,
            thing.__kwdefaults__,
            *cells,
            *_read_by(thing),
        ]
    if isinstance(thing, CodeType):
        return [thing.co_code, *thing.co_consts, *thing.co_names], ()
    if isinstance(thing, property | staticmethod | classmethod | cached_property):
        return [getattr(thing, name, None) for name in ("fget", "__func__", "func")], ()
    if isinstance(thing, Tensor):
        return [
            thing.detach()
            .cpu()
            .to_dense()
            .flatten()
            .contiguous()
            .view(torch.uint8)
            .numpy()
            .tobytes()
        ], ()
    if isinstance(thing, dict):
        return [*thing, *thing.values()], ()
    if isinstance(thing, list | tuple):
        return thing, ()
    if isinstance(thing, set | frozenset):
        return sorted(ascii(member) for member in thing if isinstance(member, _PLAIN)), ()
    try:  # Any other object goes by what a copy of it would be made from.
        state = thing.__reduce_ex__(2)
        parts = (
            [list(p) if isinstance(p, Iterator) else p for p in state]
            if isinstance(state, tuple)
            else []
        )
    except Exception:  # Such as a lock or an open file.
        parts = []
    return [type(thing), _wrapped(thing), *parts], ()


def _read_by(function: FunctionType) -> list[object]:
    """The globals that it names, also those of the user's other modules, unless it changes them."""
    codes, names, changed = [function.__code__], list[str](), set[str]()
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        names += code.co_names
        steps = list(dis.get_instructions(code))
        changed |= {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        for (first, second), third in zip(pairwise(steps), steps[2:], strict=False):
            if first.opname == "LOAD_GLOBAL" and (
                str(second.argval) in _MUTATORS or third.opname == "STORE_SUBSCR"
            ):
                changed.add(first.argval)
    names = [name for name in dict.fromkeys(names) if name not in changed]
    spaces, found = [function.__globals__], []
    for space in spaces:
        found += [space[name] for name in names if name in space]
        for module in (space.get(name, sys.modules.get(name)) for name in names):
            is_new = isinstance(module, ModuleType) and all(vars(module) is not s for s in spaces)
            if is_new and _is_users(module):
                spaces.append(vars(module))
    return [value for value in found if not isinstance(value, ModuleType)]


def _wrapped(thing: object) -> object:
    """The function inside a decorator's object, such as that of `functools.cache`."""
    return inspect.getattr_static(thing, "__wrapped__", None)


def _is_code(thing: object) -> bool:
    return isinstance(thing, (*_CODE, cached_property)) or _wrapped(thing) is not None


def _is_users(thing: Any) -> bool:
    """Whether it is not Python's, an installed library's or vqa-cl's."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
    top = module.__name__.partition(".")[0] if module else ""
    if module is None or top == "__main__":
        return True
    path = Path(vars(module).get("__file__") or "site-packages")
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not (installed or top == "vqa_cl" or top in sys.stdlib_module_names)
