"""The detector's label lists: one label per line, with any synonyms after a comma."""

from collections.abc import Sequence
from pathlib import Path

from vqa_cl.errors import UserError
from vqa_cl.files import read_text

FILE_NAMES = ("objects_vocab.txt", "attributes_vocab.txt")


def find_label_files(feature_files: Sequence[Path]) -> list[Path]:
    """Both lists, from the folder of a feature file or the one above; else nothing."""
    folders = [path.absolute().parent for path in feature_files]
    for folder in dict.fromkeys([*folders, *(folder.parent for folder in folders)]):
        if paths := _lists_in(folder):
            return paths
    return []


def label_files_in(folder: Path) -> list[Path]:
    if not (paths := _lists_in(folder)):
        raise UserError(f"dataset.labels={folder} is not a folder with {' and '.join(FILE_NAMES)}.")
    return paths


def _lists_in(folder: Path) -> list[Path]:
    paths = [folder / name for name in FILE_NAMES]
    return paths if all(path.is_file() for path in paths) else []


def read_label_names(path: Path) -> list[str]:
    lines = read_text(path).split("\n")
    return [line.partition(",")[0].strip().lower() for line in lines if line.strip()]
