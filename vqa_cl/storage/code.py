"""The source files of a user's classes, as inputs of the run. They count by their text."""

import inspect
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from vqa_cl import IMPORTED_AT
from vqa_cl.files import digest

_IMPORT = re.compile(r"(?:\bfrom +([.\w]+) +)?\bimport *(\*|\([^)]*\)|[\w., ]+)")
# Code with one of these may read more than its settings name, so its result is not cached.
_READS_MORE = re.compile(
    r"\b(\w+_|im|url)?(open|load|read|glob)(?!_state_dict)(txt|lines?|_\w+)?(\(| as )"
    r"|from_?(file|txt)\("
    r"|\b(File|connect|getenv|parse_args|exec|__import__|import_module|run_path)\("
    r"|\b(environ|argv)\b"
)
_first_read: dict[Path, tuple[object, bytes]] = {}  # Each text with the import that it belongs to.


class Code(NamedTuple):
    """What identifies some classes of the user's."""

    key: str | None  # None if they are all ours or installed.
    is_certain: bool  # Whether the same key is sure to mean the same behaviour.


def code_of(kinds: Iterable[type]) -> Code:
    """A hash of the classes' files, and of the user's files that their import lines name."""
    texts = []
    modules: list[str] = []
    is_certain = True
    for kind in kinds:
        for base in kind.__mro__:
            if base.__module__ == "__main__" or base.__module__ not in sys.modules:
                texts += _texts_without_file(base, modules)
                is_certain = False
            else:
                modules.append(base.__module__)
    met = set()
    for module in modules:  # The list grows by what each file imports.
        path = None if module in met else _file_of(module)
        met.add(module)
        if path is None:
            continue
        source = _source_of(module, path)
        texts.append(source.hex())
        text = source.decode(errors="replace").replace("\\\n", " ")  # With continued lines joined.
        modules += _imported_by(text, module, path)
        # Python may still be running an older version of a file that was edited meanwhile.
        if path.stat().st_mtime >= IMPORTED_AT or _READS_MORE.search(text):
            is_certain = False
    return Code(digest(" ".join(texts)) if texts else None, is_certain)


def _texts_without_file(kind: type, modules: list[str]) -> list[str]:
    """For a class of a notebook or the running script: its text, and that of what it uses there.

    The modules that it uses are added to `modules`.
    """
    texts = []
    things: list[Any] = [kind]
    for thing in things:  # The list grows by what each one uses.
        if inspect.isclass(thing):
            texts.append(thing.__qualname__)
            used = [value for name, value in vars(thing).items() if name != "__firstlineno__"]
        else:
            try:
                texts.append(inspect.getsource(thing))
            except OSError:  # Python kept no text. This hash holds only within the process.
                texts.append(str(hash(thing.__code__)))
            used = [*inspect.getclosurevars(thing).globals.values()]
        for value in used:
            value = inspect.unwrap(value) if callable(value) else value
            if isinstance(value, int | float | str):
                texts.append(repr(value))
            elif inspect.ismodule(value):
                modules.append(value.__name__)
            elif inspect.isclass(value) or inspect.isfunction(value):
                modules.append(value.__module__)
                if value.__module__ == kind.__module__ and value not in things:
                    things.append(value)
    return texts


def _imported_by(text: str, module: str, path: Path) -> list[str]:
    """Every name that may be a module: the file's package, and what its import lines say."""
    parent = module.rpartition(".")[0]
    package = module if path.stem == "__init__" else parent
    found = [parent]
    for source, listed in _IMPORT.findall(text):
        names = re.findall(r"[\w.]+", re.sub(r"\bas +\w+|#.*", "", listed))
        if source:
            with suppress(ImportError):  # It is relative, and leads out of the package.
                source = resolve_name(source, package)
            names = [source, *(f"{source}.{name}" for name in names)]
        found += names
    return found


def _file_of(module: str) -> Path | None:
    """None for a module that is Python's, installed or ours. Nothing is imported."""
    top, *below = module.split(".")
    if top in ("", "vqa_cl", "__main__"):
        return None
    origin = getattr(sys.modules.get(module), "__file__", None)
    if not origin:
        spec: Any = PathFinder.find_spec(top)
        for name in below:
            spec = spec and PathFinder.find_spec(name, [*(spec.submodule_search_locations or ())])
        origin = spec and spec.origin
    path = Path(origin or "").absolute()
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    is_pythons = top in sys.stdlib_module_names and path.is_relative_to(sys.base_prefix)
    return path if path.is_file() and not (is_installed or is_pythons) else None


def _source_of(module: str, path: Path) -> bytes:
    """The file as it was when first read, since an edit does not change a loaded module."""
    loaded = getattr(sys.modules.get(module), "__spec__", None)
    if path not in _first_read or loaded is None or _first_read[path][0] is not loaded:
        _first_read[path] = loaded, path.read_bytes().replace(b"\r\n", b"\n")
    return _first_read[path][1]
