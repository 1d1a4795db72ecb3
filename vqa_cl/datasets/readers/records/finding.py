"""Which files of a user's folder make up each split."""

import gzip
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vqa_cl.datasets.readers.records.containers import KINDS, kind_of
from vqa_cl.datasets.readers.records.fields import Columns, Fields, meanings
from vqa_cl.datasets.readers.records.questions import split_names
from vqa_cl.datasets.readers.split_names import TRAIN, require_one, training_split
from vqa_cl.errors import UserError
from vqa_cl.files import files_by_name, reading

HEAD_BYTES = 2**16
_PLAIN = re.compile(r"([^.~].*?)(?:_questions\.json|\.(csv|jsonl))(?:\.gz)?")
_SHARD = re.compile(r"-\d+-of-(\d+)(?:-[0-9a-f]+)?$")
_USUAL = re.compile(
    r"(?<![a-z])(?:(train|val|test)(?:set|ing)|"
    r"(test[-_]?dev|(?:no)?mini(?:val|train)|train|val(?:id|idate|idation)?|test|dev|eval))(?![a-z])"
)
_NOT_QUESTIONS = re.compile(
    r"^[.~]|annotations$|ans2|2ans|pred|result|submission|scenes|scene.?graphs"
)
_NAME = re.compile(r'"([^"\n]{1,40})"\s*:|([^\t\n"]{1,40})(?=\t)|(?<=\t)([^\t\n"]{1,40})')


class Source(NamedTuple):
    paths: tuple[Path, ...]
    part: str = ""  # The split to take, where one table has them all.


def find_splits(root: Path, columns: Columns, asked: Sequence[str] = ()) -> dict[str, Source]:
    """Every CSV and JSON Lines file is a split. Others are if their name says so, or if `asked`."""
    return _splits_in(root, columns, asked) or _splits_in(root / "data", columns, asked)


def _splits_in(root: Path, columns: Columns, asked: Sequence[str]) -> dict[str, Source]:
    tables, splits = _tables(root), _plain_splits(root)
    taken = {path for source in splits.values() for path in source.paths}
    named: dict[str, list[tuple[Path, ...]]] = {}
    # Beside a whole set of plain splits, files with longer names may be what it was made from.
    is_whole = len(splits) > 1 and training_split(list(splits)) in splits
    for stem, paths in tables:
        usual = _usual_name(stem) and not _NOT_QUESTIONS.search(stem)
        is_source = is_whole and not _USUAL.fullmatch(stem)
        if usual and not is_source and stem not in splits and not taken & {*paths}:
            named.setdefault(stem, []).append(paths)
    found = {}
    for stem, several in named.items():
        sure = [paths for paths in several if _has_questions(paths[0], columns, is_whole)]
        if not (sure or splits) and _USUAL.fullmatch(stem):
            sure = several  # Reading it will say which fields it lacks.
        if sure:
            require_one(sure[0][0], sure[-1][0], stem)
            found[stem] = Source(sure[0])
    short = [*map(_usual_name, found), *splits]
    splits |= {
        name if short.count(name := _usual_name(stem)) == 1 else stem: source
        for stem, source in found.items()
    }
    if training_split(list(splits)) not in splits and (parts := _parts(tables, columns)):
        divided = next(iter(parts.values())).paths[0]
        splits = {
            name: source
            for name, source in splits.items()
            if _stem(source.paths[0]) != _stem(divided)
            and _has_questions(source.paths[0], columns, surely=True)
        } | parts
    for stem, paths in tables:
        for name in {stem, paths[0].name.lower()} & {name.lower() for name in asked}:
            splits.setdefault(name, Source(paths))
    return splits


def unread_tables(root: Path, columns: Columns, read: Collection[Path]) -> list[str]:
    """The names of the files beside those `read` that look like questions too."""
    return [
        paths[0].name
        for stem, paths in _tables(root)
        if paths[0] not in read
        and not _NOT_QUESTIONS.search(stem)
        and _has_questions(paths[0], columns)
    ]


def require_all_shards(paths: Sequence[Path]) -> None:
    if (shard := _SHARD.search(paths[0].stem)) and int(shard[1]) != len(paths):
        raise UserError(
            f"{paths[0].name} is one of {int(shard[1])} shards, and {paths[0].parent} has "
            f"{len(paths)}. Fetch those that are missing."
        )


def _plain_splits(root: Path) -> dict[str, Source]:
    files, splits = files_by_name(root), dict[str, Source]()
    for name, path in files.items():
        if match := _PLAIN.fullmatch(name):
            split, is_table = match.groups()
            if split in splits:
                require_one(splits[split].paths[0], path, split)
            stems = split, split.replace("openended_", "")  # VQA and OK-VQA leave that out.
            beside = (files.get(f"{s}_annotations.json{end}") for s in stems for end in ("", ".gz"))
            annotations = None if is_table else next(filter(None, beside), None)
            splits[split] = Source((path, annotations) if annotations else (path,))
    return splits


def _tables(root: Path) -> list[tuple[str, tuple[Path, ...]]]:
    """Each table's name and files. Parquet may come in shards, or as a folder of them."""
    found: dict[tuple[str, str], list[Path]] = {}
    for name, path in files_by_name(root).items():
        if kind_of(path) in KINDS and not name.startswith((".", "~")):
            stem = _stem(path)
            is_shard = kind_of(path) == "parquet" and _SHARD.search(stem)
            key = (_SHARD.sub("", stem), "shards") if is_shard else (stem, name)
            found.setdefault(key, []).append(path)
    for path in sorted(root.glob("*/*.parquet")):
        if _USUAL.fullmatch(folder := path.parent.name.lower()):
            found.setdefault((folder, "folder"), []).append(path)
    return [(stem, tuple(paths)) for (stem, _), paths in found.items()]


def _stem(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[0]


def _usual_name(stem: str) -> str:
    """`val` for `aokvqa_v1p0_val`, and nothing for a name that has no such word."""
    found = _USUAL.search(stem)
    return found[1] or found[2] if found else ""


def _has_questions(path: Path, columns: Columns, surely: bool = False) -> bool:
    """By its first field names. Features and scenes come as TSV and JSON too."""
    if kind_of(path) in ("csv", "parquet", "xlsx"):
        try:
            names = {*Fields([path], "questions", columns).table.names}
        except UserError:
            return not surely  # Reading it will say what is wrong.
    else:
        opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
        with reading(path), opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            names = {"".join(groups) for groups in _NAME.findall(file.read(HEAD_BYTES))}
    found = meanings(names - {"id", "index"}, columns.named)  # COCO's objects have an `id`.
    return "question" in found or (not surely and {"image", "question_id"} <= found)


def _parts(tables: list[tuple[str, tuple[Path, ...]]], columns: Columns) -> dict[str, Source]:
    """The splits of a table whose rows each name theirs."""
    for stem, paths in sorted(tables, key=lambda table: KINDS.index(kind_of(table[1][0]))):
        if _USUAL.fullmatch(stem):
            continue  # Its name makes it one split.
        try:
            fields = _has_questions(paths[0], columns) and Fields(paths, "questions", columns)
        except UserError:
            continue  # It may be another kind of file.
        if fields and fields.candidate("split"):
            names = dict.fromkeys(split_names(fields))
            if TRAIN in names or (len(names) > 1 and not _usual_name(stem)):
                return {name: Source(paths, name) for name in names}
    return {}
