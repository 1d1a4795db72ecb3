"""Which files make up each split of a data set, and where to get those that are missing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from vqa_cl.data.questions import Questions
from vqa_cl.datasets.readers.clevr import read_clevr
from vqa_cl.datasets.readers.clevr_files import find_question_files
from vqa_cl.datasets.readers.clevr_iep import read_iep_questions
from vqa_cl.datasets.readers.easy_vqa import read_easy_vqa
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import Columns
from vqa_cl.datasets.readers.records.finding import find_splits
from vqa_cl.datasets.readers.records.questions import read_questions
from vqa_cl.datasets.readers.rows import read_csv, read_json_lines
from vqa_cl.datasets.readers.split_names import TRAIN as TRAIN
from vqa_cl.datasets.readers.split_names import evaluation_splits
from vqa_cl.datasets.readers.truth import open_truth
from vqa_cl.datasets.readers.vqa_json import read_vqa
from vqa_cl.errors import UserError, some
from vqa_cl.files import files_by_name

_TABLE_READERS = {"csv": read_csv, "jsonl": read_json_lines}
_CLEVR_READERS = (read_clevr, read_iep_questions)
_CONDITION = re.compile(r"(?:train|val|test)[ab]")


@dataclass(frozen=True)
class SplitFiles:
    reader: Callable[..., Questions]
    paths: tuple[Path, ...]
    columns: Columns | None = None  # Only a user's own files have them.
    part: str = ""  # The split to take, where one table has them all.

    def read(self, with_programs: bool = False) -> Questions:
        """A table's `program` column is read only on request: it may mean something else."""
        if self.columns is None:
            return self.reader(*self.paths)
        return read_questions(self.paths, self.columns, with_programs, self.part).questions


@dataclass(frozen=True)
class Layout:
    find: Callable[[Path], dict[str, SplitFiles]]
    evaluation_splits: tuple[str, ...] | None  # None is every split but `train`.
    expected: str

    def split_files(self, root: Path | None, names: Sequence[str]) -> dict[str, SplitFiles]:
        found = self._find(root)
        if missing := [name for name in names if name.lower() not in found]:
            others = f"; it has {some(self.names(root))}" if found else ""
            if root and not found and (files := files_by_name(root)):
                others = f"; no split was recognised in {some([p.name for p in files.values()])}"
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


def layout_for(name: str, columns: Columns, asked: Sequence[str]) -> Layout:
    """`asked` are the splits that the user named."""
    if name == "clevr":
        return replace(LAYOUTS[name], find=partial(_find_clevr, asked=asked))
    if name != "custom":
        return LAYOUTS[name]
    return replace(LAYOUTS[name], find=cache(partial(_find_custom, columns=columns, asked=asked)))


def read_ground_truth(path: Path) -> Questions:
    """The answers in any file of annotations or questions."""
    return open_truth(path).questions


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


def _find_custom(
    root: Path, columns: Columns | None = None, asked: Sequence[str] = ()
) -> dict[str, SplitFiles]:
    columns = columns or Columns()
    return {
        split: SplitFiles(_TABLE_READERS.get(kind_of(paths[0]), read_vqa), paths, columns, part)
        for split, (paths, part) in find_splits(root, columns, asked).items()
    }


def _find_clevr(root: Path, asked: Sequence[str] = ()) -> dict[str, SplitFiles]:
    return {
        split: SplitFiles(read_iep_questions if len(paths) > 1 else read_clevr, paths)
        for split, paths in find_question_files(root, asked).items()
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
        "Expected, for train and each other split, a file named after it: JSON, JSON Lines, CSV, "
        "TSV, Parquet or xlsx, with the fields image, question and answer; or "
        "<split>_questions.json with <split>_annotations.json. dataset.train_split=NAME and "
        "dataset.eval_splits=[NAME] take files of any name.",
    ),
}
