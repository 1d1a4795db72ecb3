"""The HDF5 files of facebookresearch/clevr-iep: encoded questions, and grids of features."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from vqa_cl import console
from vqa_cl.data import programs
from vqa_cl.data.image_keys import image_name
from vqa_cl.data.program_text import from_row
from vqa_cl.data.questions import Questions, Record
from vqa_cl.data.store import ImageRegions, grid_regions
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.clevr import split_of_images
from vqa_cl.datasets.readers.program_values import bad_program
from vqa_cl.errors import UserError, some
from vqa_cl.files import parse_json, read_text, reading

FEATURES = "features"
_MARKERS = ("<NULL>", "<START>", "<END>")


def read_iep_questions(path: Path, vocabulary: Path) -> Questions:
    with _opened(path) as file:
        if missing := [name for name in ("questions", "image_idxs") if name not in file]:
            raise UserError(f"{path} has no dataset '{missing[0]}', which clevr-iep's files have.")
        images = file["image_idxs"][:].tolist()
        ids = file["orig_idxs"][:].tolist() if "orig_idxs" in file else range(len(images))
        tables = values.tidy_keys(
            parse_json(read_text(vocabulary), str(vocabulary)), str(vocabulary)
        )
        columns = [
            _decoded(file[f"{kind}s"], tables.get(f"{kind}_token_to_idx"), path, vocabulary)
            if f"{kind}s" in file
            else None
            for kind in ("question", "program", "answer")
        ]
    texts, listed, answers = columns
    if texts is None or any(c is not None and len(c) != len(images) for c in (ids, *columns)):
        raise UserError(f"The datasets of {path} differ in length. Preprocess the questions again.")
    records, split = [], split_of_images(path)
    for row, (key, image) in enumerate(zip(ids, images, strict=True)):
        where = f"{path}, row {row}"
        text = values.question_text(texts[row].replace(" ;", ";"), where)
        try:
            program = from_row(listed[row].split()) if listed else ""
        except ValueError as error:
            raise bad_program(where, key, text, error) from error
        given = values.answer_list(answers[row], where) if answers else ()
        name, kind = image_name(split, int(image)), programs.last_step(program)
        records.append(Record(key, name, text, given, question_type=kind, program=program))
    return Questions.from_records(records, path)


def grid_files(paths: Sequence[Path]) -> list[Path]:
    """Those of `paths` that hold clevr-iep's features."""
    found = []
    for path in paths:
        if path.suffix.lower() in (".h5", ".hdf5"):
            with _opened(path) as file:
                found += [path] * (getattr(file.get(FEATURES), "ndim", 0) == 4)
    return found


def grid_file_of(split: str, paths: Sequence[Path]) -> Path:
    """Rows are image indices, which restart in each split, so the name must say which it is."""
    if len(named := files_of_split(split, paths)) != 1:
        raise UserError(
            f"Split {split} needs one feature file with '{split}' in its name, such as "
            f"{split}_features.h5, and there are {len(named)} among "
            f"{some([path.name for path in paths])}. Set dataset.features=[FILE,FILE]."
        )
    return named[0]


def files_of_split(split: str, paths: Sequence[Path]) -> list[Path]:
    whole_word = re.compile(rf"(?<![a-z]){re.escape(split.lower())}(?![a-z])")
    return [path for path in paths if whole_word.search(path.stem.lower())]


def read_grids(path: Path, keys: Sequence[str]) -> Iterator[ImageRegions]:
    """The images `keys`, whose names end in their rows."""
    rows = {key: int(found[0]) if (found := re.search(r"\d+$", key)) else -1 for key in keys}
    with _opened(path) as file, console.progress(f"Reading {path.name}", len(keys), "images") as go:
        features = file[FEATURES]
        if missing := [key for key, row in rows.items() if not 0 <= row < len(features)]:
            raise UserError(
                f"{len(missing):,} of {len(keys):,} images are not among the {len(features):,} "
                f"rows of {path}: {some(missing)}. Extract the features of the whole split."
            )
        for key in sorted(keys, key=rows.__getitem__):
            grid = np.asarray(features[rows[key]], np.float32).transpose(1, 2, 0)
            if not grid.any():
                raise UserError(
                    f"Row {rows[key]} of {path} is all zeros, as after an extraction that was cut "
                    "short. Extract the features again."
                )
            yield replace(grid_regions(key, (1, 1), grid), size=(0, 0))  # The size is unknown.
            go(1)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise UserError(f"{path} cannot be read as HDF5: {error}") from error
    with reading(path), file:
        yield file


def _decoded(codes: h5py.Dataset, table: object, path: Path, vocabulary: Path) -> list[str]:
    """Each row's tokens, joined by spaces."""
    tokens = {code: token for token, code in table.items()} if isinstance(table, dict) else {}
    rows = codes[:].reshape(len(codes), -1)
    if not tokens.keys() >= set(np.unique(rows).tolist()):
        raise UserError(
            f"{vocabulary} lacks tokens that '{codes.name[1:]}' in {path} uses. Use the "
            "vocab.json that the file was made with."
        )
    kept = {code: token for code, token in tokens.items() if token not in _MARKERS}
    return [" ".join(kept[code] for code in row.tolist() if code in kept) for row in rows]
