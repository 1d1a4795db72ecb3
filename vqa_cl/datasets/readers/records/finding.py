"""Which files of a user's folder make up each split."""

import gzip
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vqa_cl import console
from vqa_cl.datasets.readers.records.benchmarks import Benchmark, Naming, shipped
from vqa_cl.datasets.readers.records.containers import KINDS, kind_of
from vqa_cl.datasets.readers.records.fields import Fields, is_vague, meanings
from vqa_cl.datasets.readers.records.questions import parts_of
from vqa_cl.datasets.readers.split_names import require_one, training_split
from vqa_cl.errors import UserError
from vqa_cl.files import files_by_name, reading

HEAD_BYTES = 2**16
_PLAIN = re.compile(r"(.*?)(?:_questions\.json|\.csv|\.jsonl)(?:\.gz)?")
_SHARD = re.compile(r"-\d+-of-(\d+)(?:-[0-9a-f]+)?$")
_USUAL = re.compile(
    r"(?<![a-z])(?:(train|val|test)(?:set|ing)|(test[-_]?dev|testmini|(?:no)?mini(?:val|train)"
    r"|train|val(?:id|idate|idation)?|test|dev|eval))(?![a-z])"
)
_NOT_QUESTIONS = re.compile(r"annotations$|ans2|2ans|pred|result|submission|scenes|scene.?graphs")
_NAME = re.compile(r'"([^"\n]{1,40})"\s*:|([^\t\n"]{1,40})(?=\t)|(?<=\t)([^\t\n"]{1,40})')
_CHAT = {"question", "image"}
_MARKS = {"conversations": _CHAT, "messages": _CHAT, "phrase_type": {"split"}}


class Source(NamedTuple):
    paths: tuple[Path, ...]
    part: str = ""  # The split to take, where one table has several.


def find_splits(root: Path, naming: Naming, asked: Sequence[str] = ()) -> dict[str, Source]:
    """Those that a benchmark declares, or else by the files' names. Any file is one if `asked`."""
    # VQA v2 and VQA-CP are chosen by `dataset`, since one folder may hold both.
    declaring = (
        [naming.benchmark]
        if naming.benchmark
        else [b for b in shipped().values() if not b.official]
    )
    folder, splits = root, _by_name(root, naming)
    if not (splits or _divided({}, _tables(root), naming)) and (root / "data").is_dir():
        folder, splits = root / "data", _by_name(root / "data", naming)
    for declared in filter(None, (declared_splits(root, benchmark) for benchmark in declaring)):
        own = splits.get(training_split([*splits]))
        if naming.benchmark or not own or own.paths in declared.values():
            splits = {name: Source(paths) for name, paths in declared.items()}
    splits = _divided(splits, _tables(folder), naming)
    for stem, paths in _tables(folder):
        for name in {stem, paths[0].name.lower()} & {name.lower() for name in asked}:
            splits.setdefault(name, Source(paths))
    return splits


def declared_splits(root: Path, benchmark: Benchmark) -> dict[str, tuple[Path, ...]]:
    """Those whose files are all in `root`, or in folders just below it."""
    files, splits = files_by_name(root), {}
    for split, names in benchmark.splits.items():
        paths = tuple(
            path
            for name in names
            for path in (
                [*filter(None, map(files.get, (name.lower(), f"{name.lower()}.gz")))]
                or [at / name for at in (root, *sorted(root.iterdir())) if (at / name).is_file()]
            )[:1]
        )
        if len(paths) == len(names):
            splits[split.lower()] = paths
    return splits


def unread_tables(root: Path, naming: Naming, read: Collection[Path]) -> list[str]:
    """The names of the files beside those `read` that may hold questions too."""
    return [
        paths[0].name
        for stem, paths in _tables(root)
        if paths[0] not in read and not _NOT_QUESTIONS.search(stem)
        if kind_of(paths[0]) in ("csv", "jsonl", "xlsx")
        or "question" in _fields_of(paths[0], naming)
    ]


def require_all_shards(paths: Sequence[Path]) -> None:
    if (shard := _SHARD.search(_stem(paths[0]))) and int(shard[1]) != len(paths):
        raise UserError(
            f"{paths[0].name} is one of {int(shard[1])} shards, and {paths[0].parent} has "
            f"{len(paths)}. Fetch those that are missing."
        )


def _by_name(root: Path, naming: Naming) -> dict[str, Source]:
    """Every CSV and JSON Lines file of questions is a split. Others are if their name says so."""
    files, plain, named = files_by_name(root), dict[str, Source](), dict[str, Source]()
    tables = [(stem, paths) for stem, paths in _tables(root) if not _NOT_QUESTIONS.search(stem)]
    for stem, paths in tables:
        if not _PLAIN.fullmatch(paths[0].name.lower()):
            continue
        if kind_of(paths[0]) == "json":
            stem = stem.removesuffix("_questions")
            stems = stem, stem.replace("openended_", "")  # VQA and OK-VQA leave that out.
            beside = (files.get(f"{s}_annotations.json{end}") for s in stems for end in ("", ".gz"))
            paths = (*paths, *filter(None, beside))[:2]
        elif not (
            _USUAL.fullmatch(stem) or {"question", "image"} <= _fields_of(paths[0], naming, True)
        ):
            continue
        require_one(plain.setdefault(stem, Source(paths)).paths[0], paths[0], stem)
    # Beside a whole set of plain splits, files with longer names may be what it was made from.
    is_whole = len(plain) > 1 and training_split([*plain]) in plain
    for stem, paths in tables:
        is_usual = _USUAL.fullmatch(stem) or (_usual_name(stem) and not is_whole)
        if is_usual and stem not in plain and not _PLAIN.fullmatch(paths[0].name.lower()):
            # One that is all that there is gets read, which says what it lacks.
            is_sole = (
                not plain and _USUAL.fullmatch(stem) and [s for s, _ in tables].count(stem) == 1
            )
            if is_sole or "question" in _fields_of(
                paths[0], naming, not is_whole and kind_of(paths[0]) != "txt"
            ):
                require_one(named.setdefault(stem, Source(paths)).paths[0], paths[0], stem)
    short = [*map(_usual_name, named), *plain]
    return plain | {
        name if short.count(name := _usual_name(stem)) == 1 else stem: source
        for stem, source in named.items()
    }


def _divided(
    splits: dict[str, Source], tables: list[tuple[str, tuple[Path, ...]]], naming: Naming
) -> dict[str, Source]:
    """The training table is divided into the splits that it names. Without one, another may."""
    trained_on = training_split([*splits])
    others = [
        paths
        for stem, paths in tables
        if not (_USUAL.fullmatch(stem) or _NOT_QUESTIONS.search(stem))
    ]
    others.sort(key=lambda paths: KINDS.index(kind_of(paths[0])))
    for paths in [splits[trained_on].paths] if trained_on in splits else others:
        parts, stem = _parts_in(paths, naming), _stem(paths[0])
        has_training = training_split(parts) in parts
        rest = {name: source for name, source in splits.items() if _stem(source.paths[0]) != stem}
        if trained_on not in splits:
            divides = has_training or (len(parts) > 1 and not _usual_name(stem))
        elif divides := len(parts) > 1 or (any(map(_usual_name, parts)) and not has_training):
            # If rows of another file say `train` too, the data was split anew since.
            theirs = (_parts_in(source.paths, naming) for source in rest.values())
            divides = not any(training_split(names) in names for names in theirs)
            if not divides:
                console.say(
                    f"Files besides {paths[0].name} have rows marked for training, so the column "
                    "of splits is ignored"
                )
        if divides:
            return rest | {f"{stem}_{p}" if p in rest else p: Source(paths, p) for p in parts}
    return splits


def _parts_in(paths: Sequence[Path], naming: Naming) -> list[str]:
    if not {"question", "split"} <= _fields_of(paths[0], naming):
        return []
    return [*parts_of(Fields(without_annotations(paths), "questions", naming))]


def without_annotations(paths: Sequence[Path]) -> Sequence[Path]:
    return paths[:-1] if len(paths) > 1 and _stem(paths[-1]).endswith("annotations") else paths


def _tables(root: Path) -> list[tuple[str, tuple[Path, ...]]]:
    """Each table's name and files. It may come in shards, or in a folder named for its split."""
    found: dict[tuple[str, str], list[Path]] = {}
    for name, path in files_by_name(root).items():
        if kind_of(path) in KINDS and not name.startswith((".", "~")):
            stem = _SHARD.sub("", _stem(path))
            found.setdefault((stem, kind_of(path) if stem != _stem(path) else name), []).append(
                path
            )
    for folder in sorted(root.glob("*")):
        if _USUAL.fullmatch(name := folder.name.lower()) and all(name != stem for stem, _ in found):
            inside = sorted(folder.glob("*.parquet")) or sorted(folder.glob("metadata.*"))[:1]
            found |= {(name, "folder"): inside} if inside else {}
    return [(stem, tuple(paths)) for (stem, _), paths in found.items()]


def _stem(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[0]


def _usual_name(stem: str) -> str:
    """`val` for `aokvqa_v1p0_val`, and nothing for a name that has no such word."""
    found = _USUAL.search(stem)
    return found[1] or found[2] if found else ""


def _fields_of(path: Path, naming: Naming, if_unreadable: bool = False) -> set[str]:
    """By its first field names. Features and scenes come as TSV and JSON too, and are large."""
    if kind_of(path) in ("csv", "parquet", "xlsx", "txt"):
        try:
            names = {*Fields([path], "questions", naming).names}
        except UserError:
            return (
                {"question", "image"} if if_unreadable else set()
            )  # Reading it will say what is wrong.
    else:
        opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
        with reading(path), opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            names = {"".join(groups) for groups in _NAME.findall(file.read(HEAD_BYTES))}
    if "answer" not in meanings(names, naming):  # The `text` of a file of captions is no question.
        names = {n for n in names if n in naming.columns.values() or not is_vague("question", n)}
    return meanings(names, naming).union(*(_MARKS[name] for name in names & _MARKS.keys()))
