"""Which files make up each split of a data set, and where to get those that are missing."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vqa_cl.data.questions import Questions
from vqa_cl.datasets.readers.clevr import read_clevr
from vqa_cl.datasets.readers.clevr_files import find_question_files
from vqa_cl.datasets.readers.clevr_iep import read_iep_questions
from vqa_cl.datasets.readers.easy_vqa import read_easy_vqa
from vqa_cl.datasets.readers.rows import read_csv, read_json_lines
from vqa_cl.datasets.readers.split_names import TRAIN as TRAIN
from vqa_cl.datasets.readers.split_names import evaluation_splits, require_one
from vqa_cl.datasets.readers.vqa_json import read_annotations, read_vqa
from vqa_cl.errors import UserError, some
from vqa_cl.files import files_by_name

_TABLE_READERS = {"csv": read_csv, "jsonl": read_json_lines}
_CLEVR_READERS = (read_clevr, read_iep_questions)
_CONDITION = re.compile(r"(?:train|val|test)[ab]")
_CLEVR_FILE = re.compile(r"clevr(?:_.+_questions|-humans-\w+)\.json(?:\.gz)?")
_CUSTOM_FILE = re.compile(r"([^.~].*?)(?:_questions\.json|\.(csv|jsonl))(?:\.gz)?")


@dataclass(frozen=True)
class SplitFiles:
    reader: Callable[..., Questions]
    paths: tuple[Path, ...]

    @property
    def is_table(self) -> bool:
        return self.reader in _TABLE_READERS.values()

    def read(self, with_programs: bool = False) -> Questions:
        """A table's `program` column is read only on request: it may mean something else."""
        if with_programs and self.is_table:
            return self.reader(*self.paths, with_programs=True)
        return self.reader(*self.paths)


@dataclass(frozen=True)
class Layout:
    find: Callable[[Path], dict[str, SplitFiles]]
    evaluation_splits: tuple[str, ...] | None  # None is every split but `train`.
    expected: str

    def split_files(self, root: Path | None, names: Sequence[str]) -> dict[str, SplitFiles]:
        found = self._find(root)
        if missing := [name for name in names if name.lower() not in found]:
            others = f"; it has {some(self.names(root))}" if found else ""
            raise UserError(
                f"{root} lacks the files of split {' and '.join(missing)}{others}. {self.expected}"
            )
        return {name: found[name.lower()] for name in names}

    def names(self, root: Path | None) -> list[str]:
        """In lower case, but for CoGenT's `trainA`, `valB` and their like."""
        return [
            name[:-1] + name[-1].upper()
            if files.reader in _CLEVR_READERS and _CONDITION.fullmatch(name)
            else name
            for name, files in self._find(root).items()
        ]

    def default_splits(self, root: Path | None) -> list[str]:
        return evaluation_splits(self.names(root), TRAIN, self.evaluation_splits)

    def _find(self, root: Path | None) -> dict[str, SplitFiles]:
        if root is None:
            raise UserError(f"Set dataset.root to the folder of questions. {self.expected}")
        if not root.is_dir():
            raise UserError(f"dataset.root={root} is not a folder. {self.expected}")
        return self.find(root)


def read_ground_truth(path: Path) -> Questions:
    """The answers in a VQA annotations file, a CSV or JSON Lines file, or CLEVR's questions."""
    if _CLEVR_FILE.fullmatch(path.name.lower()):
        return read_clevr(path)
    kind = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    if kind in _TABLE_READERS:
        return _TABLE_READERS[kind](path)
    try:
        return read_annotations(path)
    except UserError:
        with suppress(UserError):
            return read_clevr(path)  # Its relatives' files have names of all kinds.
        raise


def _named(files: dict[str, Path], name: str) -> Path | None:
    return files.get(name.lower()) or files.get(f"{name.lower()}.gz")


def _official(root: Path, names: dict[str, tuple[str, ...]]) -> dict[str, SplitFiles]:
    """The splits whose files are all there."""
    files = files_by_name(root)
    splits = {}
    for split, wanted in names.items():
        paths = tuple(path for name in wanted if (path := _named(files, name)))
        if len(paths) == len(wanted):
            splits[split] = SplitFiles(read_vqa, paths)
    return splits


def _find_vqa_v2(root: Path) -> dict[str, SplitFiles]:
    questions, annotations = (
        "v2_OpenEnded_mscoco_{}_questions.json",
        "v2_mscoco_{}_annotations.json",
    )
    names: dict[str, tuple[str, ...]] = {}
    for split in ("train", "val"):
        names[split] = (questions.format(f"{split}2014"), annotations.format(f"{split}2014"))
    for split in ("test", "test-dev"):
        names[split] = (questions.format(f"{split}2015"),)
    return _official(root, names)


def _find_vqacp_v2(root: Path) -> dict[str, SplitFiles]:
    names: dict[str, tuple[str, ...]] = {
        split: (f"vqacp_v2_{split}_questions.json", f"vqacp_v2_{split}_annotations.json")
        for split in ("train", "test")
    }
    return _official(root, names)


def _find_easy_vqa(root: Path) -> dict[str, SplitFiles]:
    paths = {split: root / split / "questions.json" for split in ("train", "test")}
    return {split: SplitFiles(read_easy_vqa, (at,)) for split, at in paths.items() if at.is_file()}


def _find_custom(root: Path) -> dict[str, SplitFiles]:
    files = files_by_name(root)
    splits: dict[str, SplitFiles] = {}
    for name, path in files.items():
        if not (match := _CUSTOM_FILE.fullmatch(name)):
            continue
        split, table = match.groups()
        if split in splits:
            require_one(splits[split].paths[0], path, split)
        if table:
            splits[split] = SplitFiles(_TABLE_READERS[table], (path,))
        else:
            annotations = _named(files, f"{split}_annotations.json")
            splits[split] = SplitFiles(read_vqa, (path, annotations) if annotations else (path,))
    return splits


def _find_clevr(root: Path) -> dict[str, SplitFiles]:
    return {
        split: SplitFiles(read_iep_questions if len(paths) > 1 else read_clevr, paths)
        for split, paths in find_question_files(root).items()
    }


LAYOUTS = {
    "vqa_v2": Layout(
        _find_vqa_v2,
        ("val",),
        "Expected v2_OpenEnded_mscoco_{train,val}2014_questions.json and "
        "v2_mscoco_{train,val}2014_annotations.json, unzipped from "
        "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/"
        "v2_{Questions,Annotations}_{Train,Val}_mscoco.zip",
    ),
    "vqacp_v2": Layout(
        _find_vqacp_v2,
        ("test",),
        "Expected vqacp_v2_{train,test}_questions.json and vqacp_v2_{train,test}_annotations.json, "
        "from a lab's copy or the authors: the downloads of "
        "https://www.iro.umontreal.ca/~agrawal/vqa-cp/ are reported dead. Without them, "
        "dataset=vqa_v2 dataset.shift=priors makes a split of the same kind.",
    ),
    "easy_vqa": Layout(
        _find_easy_vqa,
        ("test",),
        "Expected {train,test}/questions.json and {train,test}/images/, as in the data folder of "
        "the easy-vqa package. Leave dataset.root out to use the installed package.",
    ),
    "clevr": Layout(
        _find_clevr,
        ("val",),
        "Expected questions/CLEVR_{train,val}_questions.json and images/{train,val}/, unzipped "
        "from https://dl.fbaipublicfiles.com/clevr/CLEVR_v1.0.zip, or clevr-iep's "
        "{train,val}_questions.h5 with vocab.json and {train,val}_features.h5. "
        "dataset.train_split and dataset.eval_splits name other splits.",
    ),
    "custom": Layout(
        _find_custom,
        None,
        "Expected, for train and each other split, <split>_questions.json with "
        "<split>_annotations.json in VQA's format, or <split>.csv or <split>.jsonl with the "
        "columns image, question and answer. Any of them may be gzipped.",
    ),
}
