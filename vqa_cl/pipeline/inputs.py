"""Makes the record of what a run reads.

Every setting is searched for the name of a file or a model, so a new one is recorded unasked.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from vqa_cl.files import digest, files_below
from vqa_cl.hub import downloaded_commit
from vqa_cl.pipeline.parts import plugins_of
from vqa_cl.pipeline.pretrain import Pretraining
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import Given
from vqa_cl.pipeline.stored import unread_model_keys
from vqa_cl.plugins import find_class
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.code import code_of
from vqa_cl.storage.record import Record

# These count by what was taken from them, under the record's other parts.
_RECORDED_OTHERWISE = (
    "cache",
    "dataset.root",
    "dataset.features",
    "dataset.images",
    "dataset.labels",
    "model.glove",
    "model.checkpoint",
    "augment.teacher.checkpoint",
    "augment.file",
)
_PUBLISHED_MODELS = ("name", "encoder", "word_vectors")  # Keys under `model`.


def record_of(settings: RunSettings, student: Pretraining, given: Given) -> Record:
    data, cache = student.data, student.workspace.cache
    plugins = plugins_of(settings).items()
    code = {name: code_of([find_class(name, plugin, object)]).key for name, plugin in plugins}
    return {
        "questions": data.question_keys,
        "features": data.feature_keys,
        "pictures": _pictures(data),
        "code": {name: key for name, key in code.items() if key},
        "sources": _sources(student, given, settings.augment.file),
        "files": _files(settings, cache),
        "hub": _commits(settings),
    }


def _pictures(data: Prepared) -> dict[str, str]:
    """Those of every split, if any network has asked for a picture."""
    if not data.picture_keys:
        return {}
    for split in data.splits.values():
        if split.pictures:
            _ = split.pictures.files  # Finding them fills `picture_keys`.
    return {name: key for name, key in data.picture_keys.items() if name in data.splits}


def _sources(student: Pretraining, given: Given, pool: Path | None) -> dict[str, object]:
    labels, teachers = student.data.labels, [teacher.digest() for teacher in given.teachers]
    return {
        "glove": student.glove.key,
        "labels": labels.key if labels.names else None,
        "start": given.start.digest() if given.start else None,
        "teacher": digest(" ".join(teachers)) if len(teachers) > 1 else next(iter(teachers), None),
        "pool": student.workspace.cache.fingerprint([pool]) if pool else None,
    }


def _files(settings: RunSettings, cache: StageCache) -> dict[str, str]:
    every, found = asdict(settings), {}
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
    model, unread, found = vars(settings.model), unread_model_keys(asdict(settings)), {}
    for key in _PUBLISHED_MODELS:
        if model[key] and key not in unread:
            commit = downloaded_commit(model[key], model["revision"] if key == "name" else None)
            if commit:
                found[f"model.{key}"] = commit
    return found
