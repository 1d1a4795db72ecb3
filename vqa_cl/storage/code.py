"""Hashes of a user's code, so that the cache never gives what an older version of it computed."""

import hashlib
import json
import pickle
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from vqa_cl.files import digest
from vqa_cl.storage.cache import StageCache

_PLAIN = (str, bytes, int, float, type(None), Path)


def code_key(kind: type, cache: StageCache, *, with_imports: bool = True) -> str | None:
    """None for vqa-cl's own classes, which each stage's version number stands for.

    A class in a file goes by that file, and by the user's other modules that it imports. One in a
    notebook goes by its compiled code, and by what that code refers to.
    """
    if kind.__module__.startswith("vqa_cl."):
        return None
    if (path := _file_of(kind)) and not with_imports:
        return cache.fingerprint([path])
    files, parts = {path} if path else set(), list[str]()
    met: dict[int, object] = {}  # Holding each object keeps its id from being used again.
    waiting: list[object] = [kind]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, _PLAIN):
            parts.append(repr(thing))
        elif id(thing) not in met:
            met[id(thing)] = thing
            waiting += _within(thing, files)
    return digest(json.dumps([parts, sorted(cache.fingerprint([file]) for file in files)]))


def _within(thing: object, files: set[Path]) -> Sequence[object]:
    """What decides how `thing` behaves. The user's files are added to `files`."""
    if isinstance(thing, type | FunctionType | ModuleType):
        path, module = _file_of(thing), _module_of(thing)
        if module is None or _is_installed(module, path):
            return [getattr(thing, "__name__", "")]
        if path:
            files.add(path)
            return [
                v for v in vars(module).values() if isinstance(v, type | FunctionType | ModuleType)
            ]
    if isinstance(thing, type):
        own = [value for name, value in vars(thing).items() if not name.startswith("_abc")]
        return [*thing.__bases__, *own]
    if isinstance(thing, FunctionType):
        cells = [cell.cell_contents for cell in thing.__closure__ or ()]
        used = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *cells, *used]
    if isinstance(thing, CodeType):
        return [thing.co_code, *thing.co_consts, *thing.co_names]
    if isinstance(thing, Tensor | np.ndarray):
        return [hashlib.sha256(pickle.dumps(thing.tolist())).hexdigest()]
    if isinstance(thing, dict):
        return [*thing, *thing.values()]
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, set | frozenset):
        return sorted(repr(member) for member in thing if isinstance(member, _PLAIN))
    if isinstance(thing, property | staticmethod | classmethod | partial):
        return [getattr(thing, name, None) for name in ("fget", "__func__", "func", "keywords")]
    # Of other objects, only those that are likely to hold settings or weights are looked into.
    holds = isinstance(thing, nn.Module | SimpleNamespace) or type(thing).__module__ == "__main__"
    return [type(thing), getattr(thing, "__dict__", None) if holds else None]


def _names(code: CodeType) -> list[str]:
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return [*code.co_names, *inner]


def _module_of(thing: Any) -> ModuleType | None:
    return thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)


def _file_of(thing: object) -> Path | None:
    name = vars(module).get("__file__") if (module := _module_of(thing)) else None
    return Path(name) if name and Path(name).is_file() else None


def _is_installed(module: ModuleType, path: Path | None) -> bool:
    """Whether it is Python's, a library's or vqa-cl's."""
    top = module.__name__.partition(".")[0]
    if top == "vqa_cl" or top in sys.stdlib_module_names:
        return top != "__main__"
    if path is None:
        return vars(module).get("__spec__") is not None and top != "__main__"
    return bool({"site-packages", "dist-packages"} & set(path.parts))
