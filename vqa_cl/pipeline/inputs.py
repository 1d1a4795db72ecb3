"""Makes the record of what a run reads, and compares it with an earlier one.

Every setting is searched for the name of a file or a model, so a new one is recorded unasked.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, some
from vqa_cl.files import digest, files_below, parse_json, read_text
from vqa_cl.hub import downloaded_commit
from vqa_cl.models.registry import options_read
from vqa_cl.pipeline.parts import plugins_of, runtime_of
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import Setup, prepare_run
from vqa_cl.plugins import find_class
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.code import code_of
from vqa_cl.storage.record import RECORD_FILE, Record, changes
from vqa_cl.storage.workspace import Workspace

# These count by what was taken from them, under the record's other parts.
_RECORDED_OTHERWISE = (
    "cache",
    "dataset.root",
    "dataset.features",
    "dataset.images",
    "dataset.labels",
    "dataset.subset",
    "model.glove",
    "model.checkpoint",
    "augment.teacher.checkpoint",
    "augment.file",
)
_PUBLISHED_MODELS = ("name", "encoder", "word_vectors")  # Keys under `model`.


def record_of(settings: RunSettings, setup: Setup, cache: StageCache) -> Record:
    """A hash of the contents of each input."""
    data = setup.material.data
    code = {}
    for name, plugin in plugins_of(settings).items():
        key = code_of([find_class(name, plugin, object)]).key
        if key:
            code[name] = key
    return {
        "questions": data.question_keys,
        "features": data.feature_keys,
        "pictures": _pictures(data),
        "code": code,
        "sources": _sources(setup, settings.augment.file, cache),
        "files": _files(settings, cache),
        "hub": _commits(settings),
    }


def changed_inputs(settings: RunSettings, stored: Mapping[str, Any]) -> list[str]:
    """What a finished run would now read differently. `stored` is the `data` of its results."""
    workspace = Workspace(StageCache(settings.cache), runtime_of(settings))
    now = record_of(settings, prepare_run(settings, workspace), workspace.cache)
    if not settings.augment.file:  # A class of the user's makes the pool, later in the run.
        now["sources"]["pool"] = stored["sources"].get("pool")
    return changes(stored, now)


def require_same_as_when_stopped(workspace: Workspace) -> None:
    """Refuse to go on with a stopped run whose inputs have changed."""
    folder = workspace.progress
    if not (folder and (folder / RECORD_FILE).is_file() and any(folder.glob("*.pt"))):
        return
    path = folder / RECORD_FILE
    changed = changes(parse_json(read_text(path), str(path)), workspace.read)
    if changed:
        raise UserError(
            f"The run's input files or classes have changed since it stopped: {some(changed)}. "
            f"Put them back as they were, or delete {folder} to start again."
        )


def _pictures(data: Prepared) -> dict[str, str]:
    """Those of every split, if any network has asked for a picture."""
    if not data.picture_keys:
        return {}
    for split in data.splits.values():
        if split.pictures:
            _ = split.pictures.files  # Finding them fills `picture_keys`.
    return {name: key for name, key in data.picture_keys.items() if name in data.splits}


def _sources(setup: Setup, pool: Path | None, cache: StageCache) -> dict[str, object]:
    labels = setup.material.data.labels
    start = setup.given.start
    teachers = [teacher.digest() for teacher in setup.given.teachers]
    if len(teachers) > 1:
        teachers = [digest(" ".join(teachers))]
    return {
        "glove": setup.material.glove.key,
        "labels": labels.key if labels.names else None,
        "start": start.digest() if start else None,
        "teacher": teachers[0] if teachers else None,
        "pool": cache.fingerprint([pool]) if pool else None,
    }


def _files(settings: RunSettings, cache: StageCache) -> dict[str, str]:
    every = asdict(settings)
    every["model"] |= every["model"].pop("options")
    found = {}
    for section in fields(RunSettings):
        for key, value in _names_in(every[section.name], section.name):
            folder = str(value).removeprefix("local-dir:")
            if _is_file(Path(value)):
                found[key] = cache.fingerprint([Path(value)])
            elif _is_file(Path(folder, "config.json")):
                found[key] = cache.model_key(folder)
            elif isinstance(value, Path) and value.is_dir():
                found[key] = cache.fingerprint(files_below(value))
    return found


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # Such as a text that is too long to be a name.
        return path.is_file()
    return False


def _names_in(value: object, key: str) -> Iterator[tuple[str, str | Path]]:
    """Each text or path among nested settings, with its dotted key."""
    if key in _RECORDED_OTHERWISE:
        return
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _names_in(inner, f"{key}.{name}")
    elif isinstance(value, str | Path) and value:
        yield key, value


def _commits(settings: RunSettings) -> dict[str, str]:
    options = options_read(settings.networks, settings.model.options)
    options["word_vectors"] = settings.model.word_vectors
    found = {}
    for key in _PUBLISHED_MODELS:
        if options.get(key):
            commit = downloaded_commit(options[key], options["revision"] if key == "name" else None)
            if commit:
                found[f"model.{key}"] = commit
    return found
