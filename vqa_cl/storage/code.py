"""A hash of a user's code: the source file of a class, and those of the user's that it imports."""

import ast
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from vqa_cl.files import digest
from vqa_cl.plugins import imported_at

# Code that uses one of these names may depend on more than its source.
_READS = re.compile(
    r"(?!load_state_dict)(\w+_|im|url)?(open|load|read|glob)(txt|lines?|_\w+)?|\w*from_?(file|txt)"
    r"|File|connect|environ|getenv|argv|parse_args"
    r"|exec|exec_module|__import__|import_module|run_path"
)
_sources: dict[Path, tuple[object, bytes]] = {}  # Each with the import that it belongs to.


class Code(NamedTuple):
    key: str | None  # None if it is all ours or installed.
    is_certain: bool  # Whether the same key is sure to mean the same behaviour.


def code_of(kinds: Iterable[type]) -> Code:
    bases = [base for kind in kinds for base in kind.__mro__]
    waiting, texts, certain = list[str](), list[str](), True
    for base in bases:
        if base.__module__ == "__main__" or base.__module__ not in sys.modules:  # As in a notebook.
            texts, certain = [*texts, *_loaded_code(base, waiting, set())], False
        else:
            waiting.append(base.__module__)
    files: dict[str, Path | None] = {}
    for name in waiting:
        if name in files or not (path := files.setdefault(name, _file_of(name))):
            continue
        source = _source(name, path)
        texts.append(source.hex())
        if path.stat().st_mtime >= imported_at(name):  # Python may be running an older version.
            certain = False
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        waiting.append(name.rpartition(".")[0])
        try:
            nodes = [*ast.walk(ast.parse(source))]
        except (SyntaxError, ValueError):  # It is compiled, or is broken and never runs.
            nodes, certain = [], False
        for node in nodes:
            waiting += _imported_by(node, package)
            used = getattr(node, "name" if isinstance(node, ast.alias) else "attr", None)
            used = (
                node.func.id
                if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
                else used
            )
            certain = certain and not _READS.fullmatch(used or "")
    return Code(digest(" ".join(texts)) if texts else None, certain)


def _file_of(name: str) -> Path | None:
    """None for a module that is Python's, installed or ours. Nothing is imported."""
    parts = name.split(".")
    if parts[0] in ("", "vqa_cl", "__main__"):
        return None
    origin = getattr(sys.modules.get(name), "__file__", None)
    places: Any = None
    for depth in range(0 if origin else len(parts)):
        spec = PathFinder.find_spec(parts[depth], places) if places or not depth else None
        origin, places = spec and spec.origin, spec and [*(spec.submodule_search_locations or ())]
    path = Path(origin or "").absolute()
    installed = {"site-packages", "dist-packages"} & {*path.parts}
    is_pythons = parts[0] in sys.stdlib_module_names and path.is_relative_to(sys.base_prefix)
    return path if path.is_file() and not (installed or is_pythons) else None


def _source(name: str, path: Path) -> bytes:
    """The file as it was when first read, since an edit does not change a loaded module."""
    loaded = getattr(sys.modules.get(name), "__spec__", None)
    if path not in _sources or loaded is None or _sources[path][0] is not loaded:
        _sources[path] = loaded, path.read_bytes().replace(b"\r\n", b"\n")
    return _sources[path][1]


def _imported_by(node: ast.AST, package: str) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and (package or not node.level):
        module = resolve_name("." * node.level + (node.module or ""), package)
        return [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return []


def _loaded_code(thing: Any, modules: list[str], met: set[int]) -> Iterator[str]:
    """For code without a file of its own: its functions, and what they name. Adds to `modules`."""
    thing = inspect.unwrap(thing) if callable(thing) else thing
    if isinstance(thing, int | float | str):
        yield repr(thing)
    elif isinstance(thing, CodeType):
        yield f"{thing.co_code.hex()} {thing.co_names}"
        for constant in thing.co_consts:
            yield from _loaded_code(constant, modules, met)
    elif inspect.ismodule(thing):
        modules.append(thing.__name__)
    elif (inspect.isclass(thing) or inspect.isfunction(thing)) and id(thing) not in met:
        met.add(id(thing))
        modules.append(thing.__module__)
        if thing.__module__ == "__main__" or thing.__module__ not in sys.modules:
            parts = [value for name, value in vars(thing).items() if name != "__firstlineno__"]
            if inspect.isfunction(thing):
                parts += [thing.__code__, *map(thing.__globals__.get, thing.__code__.co_names)]
            for part in parts:
                yield from _loaded_code(part, modules, met)
