"""What a benchmark does differently, as its YAML file declares it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from vqa_cl.data.asking import CONTEXT, QUESTION
from vqa_cl.data.conventions import AUTO, METRICS
from vqa_cl.errors import UserError, require_choice
from vqa_cl.files import read_text
from vqa_cl.formats.tables.table import squashed

# What each kind of prompt must have a place for.
_PLACES = {"prompt": QUESTION, "choice_prompt": QUESTION, "context_prompt": CONTEXT}


@dataclass
class Columns:
    """The files' own name for each field. A dot reaches into a nested one."""

    image: str | None = None
    question: str | None = None
    answer: str | None = None
    question_id: str | None = None
    prediction: str | None = None
    options: str | None = None
    context: str | None = None
    system: str | None = None
    question_type: str | None = None
    answer_type: str | None = None
    program: str | None = None
    split: str | None = None


@dataclass(frozen=True)
class Benchmark:
    """docs/benchmarks.md describes the keys. The default one changes nothing."""

    name: str = ""
    known_by: list[list[str]] = field(default_factory=list)
    fields: dict[str, list[str]] = field(default_factory=dict)
    headers: list[list[str]] = field(default_factory=list)
    splits: dict[str, list[str]] = field(default_factory=dict)
    split_values: dict[str, list[str]] = field(default_factory=dict)
    unscored: dict[str, list[str]] = field(default_factory=dict)
    metric: str = AUTO
    answers: list[list[str]] = field(default_factory=list)
    separator: str = ""
    image_path: str = ""
    skips_text_only: bool = False
    official: bool = False
    prompt: str = ""
    choice_prompt: str = ""
    context_prompt: str = ""

    @property
    def prompts(self) -> dict[str, str]:
        """Those that it declares."""
        return {key: getattr(self, key) for key in _PLACES if getattr(self, key)}


@dataclass(frozen=True)
class Naming:
    """What the user said of the files."""

    columns: Mapping[str, str] = field(default_factory=dict)
    benchmark: Benchmark | None = None  # None goes by each file's fields.
    train_split: str | None = None


@cache
def shipped() -> dict[str, Benchmark]:
    paths = sorted(Path(str(files("vqa_cl.conf")), "benchmarks").glob("[!.]*.yaml"))
    return {path.stem: _read(path) for path in paths}


def benchmark_named(name: str) -> Benchmark | None:
    """`auto`, `none`, one of ours, or the path of a YAML file."""
    if name.lower().endswith((".yaml", ".yml")):
        return _read(Path(name))
    known = {AUTO: None, "none": Benchmark(), **shipped()}
    name = next((key for key in known if squashed(key) == squashed(name)), name)
    require_choice("benchmark", name, known)
    return known[name]


def recognised(names: Iterable[str]) -> Benchmark:
    """The first whose fields are among `names`, spelled just so."""
    have = {name.rpartition(".")[2] for name in names}
    fitting = (b for b in shipped().values() for s in b.known_by if have >= {*s})
    return next(fitting, Benchmark())


def _read(path: Path) -> Benchmark:
    try:
        given = yaml.load(read_text(path), yaml.BaseLoader)  # Every value is text.
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(given, dict):
        raise UserError(f"{path} should hold a benchmark's keys, such as fields and metric.")
    found: dict[str, Any] = {"name": path.stem}
    for key, value in given.items():
        require_choice(f"In {path}, key", key, [known.name for known in fields(Benchmark)])
        found[key] = _shaped(value, getattr(Benchmark(), key), f"{path}: {key}")
    for name in found.get("fields", ()):
        require_choice(f"In {path}, field", name, vars(Columns()))
    for key, place in _PLACES.items():
        if place not in found.get(key, place):
            raise UserError(f"In {path}, {key} must hold {place}.")
    found["metric"] = found.get("metric", AUTO).lower()
    require_choice(f"In {path}, metric", found["metric"], (AUTO, *METRICS))
    return Benchmark(**found)


def _shaped(value: Any, default: Any, where: str) -> Any:
    """In the form of `default`. A single name may stand for a list of one."""
    if isinstance(default, bool) and str(value).lower() in ("true", "false"):
        return value.lower() == "true"
    if type(value) is not type(default):
        forms = {bool: "true or false", str: "text", list: "a list", dict: "a mapping"}
        raise UserError(f"{where} should be {forms[type(default)]}.")
    if isinstance(value, dict):
        return dict(zip(value, _shaped([*value.values()], [], where), strict=True))
    if isinstance(value, list):
        inner = (one if isinstance(one, list) else [one] for one in value)
        return [[_shaped(name, "", f"{where}: each name") for name in one] for one in inner]
    return value
