"""The split that each question file of CLEVR, or of one of its relatives, stands for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vqa_cl.datasets.readers.clevr import SPLIT_WORD, split_named_in
from vqa_cl.datasets.readers.split_names import require_one
from vqa_cl.files import files_by_name

_VOCABULARY = "vocab.json"
_RELATIVE = re.compile(rf"((?:[^.].*)?({SPLIT_WORD.pattern}))\.json(?:\.gz)?")


def find_question_files(root: Path, asked: Sequence[str] = ()) -> dict[str, tuple[Path, ...]]:
    """By split: a JSON file, or one of clevr-iep's with its vocabulary.

    CLEVR's own names go before its relatives', and JSON before the HDF5 that is made from it.
    """
    files = files_by_name(root) | files_by_name(root / "questions")
    splits: dict[str, Path] = {}
    for pattern in (r"[^.].*_questions\.json(\.gz)?", r"[^.].*_questions\.h5"):
        found: dict[str, Path] = {}
        for split, path in _named(
            [at for name, at in files.items() if re.fullmatch(pattern, name)]
        ):
            if split not in splits:
                require_one(found.setdefault(split, path), path, split)
        splits |= found
    for split, path in _relatives(files, list(splits)).items():
        splits.setdefault(split, path)
    for split in map(str.lower, asked):
        if named := files.get(f"{split}.json") or files.get(f"{split}.json.gz"):
            splits.setdefault(split, named)
    return {
        split: (path, _vocabulary_of(path, files)) if path.suffix.lower() == ".h5" else (path,)
        for split, path in splits.items()
    }


def _named(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """`val_human_questions.h5` is `val_human`, and also `human` if no other file ends so."""
    endings = [split_named_in(path) for path in paths]
    for path, ending in zip(paths, endings, strict=True):
        whole = path.name.lower().rpartition("_questions.")[0].removeprefix("clevr_")
        alone = endings.count(ending) == 1
        if alone:
            yield ending, path
        if not (alone and SPLIT_WORD.fullmatch(ending)):
            yield whole, path


def _relatives(files: Mapping[str, Path], taken: Sequence[str]) -> dict[str, Path]:
    """A file such as CLEVR-Humans-val.json goes by its name, and by `val` if no other could."""
    matches = {match: path for name, path in files.items() if (match := _RELATIVE.fullmatch(name))}
    found = {match[1]: path for match, path in matches.items()}
    words = {match[1]: match[2] for match in matches}
    alone = {
        word: found[name]
        for name, word in words.items()
        if [*words.values()].count(word) == 1 and not any(word in split for split in taken)
    }
    return alone | found


def _vocabulary_of(path: Path, files: Mapping[str, Path]) -> Path:
    """The only one; or `human_vocab.json` for `val_human_questions.h5`; or `vocab.json`."""
    lists = {
        name.removesuffix(_VOCABULARY): at
        for name, at in files.items()
        if name.endswith(_VOCABULARY)
    }
    kinds = {start: at for start, at in lists.items() if start and not SPLIT_WORD.search(start)}
    own = [at for start, at in kinds.items() if start in path.name.lower()]
    fitting = own or list(lists.values())
    return fitting[0] if len(fitting) == 1 else path.with_name(_VOCABULARY)
