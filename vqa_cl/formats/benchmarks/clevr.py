"""CLEVR's question files: as released, from its generator, or as clevr-iep encodes them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from vqa_cl.data import programs
from vqa_cl.data.image_keys import image_name
from vqa_cl.data.programs import Node, from_row
from vqa_cl.data.questions import Questions, Record
from vqa_cl.errors import UserError
from vqa_cl.files import files_by_name, parse_json, read_text
from vqa_cl.formats import values
from vqa_cl.formats.features.files import opened_hdf5
from vqa_cl.formats.tables.finding import require_one
from vqa_cl.formats.values import bad_program, listed_nodes, shrink_node

SPLIT_WORD = re.compile(r"(?<![a-z])(?:train|val|test)[a-z]?(?![a-z])")  # Such as `vala`.
_MARKERS = ("<NULL>", "<START>", "<END>")
_VOCABULARY = "vocab.json"
_RELATIVE = re.compile(rf"((?:[^.].*)?({SPLIT_WORD.pattern}))\.json(?:\.gz)?")


def split_named_in(path: Path) -> str:
    """The split in a file's name: `val` for `CLEVR_val_questions.json` or `val_questions.h5`."""
    found = re.search(r"([^_]*)_(?:questions|scenes)\.", path.name.lower())
    return found[1] if found else ""


def split_of_images(path: Path) -> str:
    """The split whose pictures a file asks about: `val` for `val_human_questions.h5`."""
    words = SPLIT_WORD.findall(path.name.lower())
    return words[-1] if words else split_named_in(path)


def read_clevr(path: Path) -> Questions:
    """Read one of CLEVR's JSON files of questions."""
    return Questions.from_records(clevr_records(path), path)


def clevr_records(path: Path) -> list[Record]:
    """The records of a CLEVR file. A question's type is the last step of its program."""
    entries = list(values.json_entries(path, "questions", shrink_node))
    annotated = any(entry.get("answer") is not None for entry, _ in entries)
    with_programs = any(entry.get("program") for entry, _ in entries)
    compile_nodes = cache(programs.from_nodes)
    records = []
    for number, (entry, where) in enumerate(entries):
        key = values.question_id(entry.get("question_index", number), where)
        text = values.question_text(entry.get("question"), where)
        program = ""
        try:
            program = compile_nodes(listed_nodes(entry.get("program"))) if with_programs else ""
        except ValueError as error:
            raise bad_program(where, key, text, error) from error
        answers = values.answer_list(entry.get("answer"), where) if annotated else ()
        image = image_of(entry, path, where)
        kind = programs.last_step(program)
        record = Record(key, image, text, answers, question_type=kind, program=program)
        records.append(record._replace(place=number))
    return records


def write_clevr(records: Sequence[Record], path: Path, description: str) -> None:
    """Write a split as CLEVR was released."""
    entries = [
        {
            "question_index": record.id,
            "image_filename": record.image,
            "image_index": int(Path(record.image).stem.rpartition("_")[2]),
            "question": record.question,
            "program": [_as_released(node) for node in programs.to_nodes(record.program)],
            "answer": record.answers[0],
        }
        for record in records
    ]
    document = {"info": {"description": description}, "questions": entries}
    path.write_text(json.dumps(document), encoding="utf-8")


@cache
def _as_released(node: Node) -> dict[str, object]:
    function, literal = programs.split_module(node.module)
    literals = [literal] if literal else []
    return {"function": function, "inputs": node.inputs, "value_inputs": literals}


def image_of(entry: dict[str, Any], path: Path, where: str) -> str:
    """The name of the picture that a question or a scene is about."""
    if "image_filename" in entry:
        return values.text_value(entry["image_filename"], "image_filename", where)
    index = values.text_value(entry.get("image_index"), "image_filename or image_index", where)
    if not index.isdecimal():
        raise UserError(f"{where}: the image_index should be a whole number, not {index!r}.")
    return image_name(split_of_images(path), int(index))


def read_iep_questions(path: Path, vocabulary: Path) -> Questions:
    """Read an HDF5 file of questions that clevr-iep encoded, with its vocab.json."""
    with opened_hdf5(path) as file:
        missing = [name for name in ("questions", "image_idxs") if name not in file]
        if missing:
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
    records = []
    split = split_of_images(path)
    for row, (key, image) in enumerate(zip(ids, images, strict=True)):
        where = f"{path}, row {row}"
        text = values.question_text(texts[row].replace(" ;", ";"), where)
        try:
            program = from_row(listed[row].split()) if listed else ""
        except ValueError as error:
            raise bad_program(where, key, text, error) from error
        given = values.answer_list(answers[row], where) if answers else ()
        name = image_name(split, int(image))
        kind = programs.last_step(program)
        record = Record(key, name, text, given, question_type=kind, program=program)
        records.append(record._replace(place=row))
    return Questions.from_records(records, path)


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


def find_question_files(root: Path, asked: Sequence[str] = ()) -> dict[str, tuple[Path, ...]]:
    """Find each split's files: a JSON file, or one of clevr-iep's with its vocabulary.

    CLEVR's own names go before its relatives', and JSON before the HDF5 that is made from it.
    """
    files = files_by_name(root) | files_by_name(root / "questions")
    splits: dict[str, Path] = {}
    for pattern in (r"[^.].*_questions\.json(\.gz)?", r"[^.].*_questions\.h5"):
        found: dict[str, Path] = {}
        fitting = [path for name, path in files.items() if re.fullmatch(pattern, name)]
        for split, path in _named(fitting):
            if split not in splits:
                require_one(found.setdefault(split, path), path, split)
        splits |= found
    for split, path in _relatives(files, list(splits)).items():
        splits.setdefault(split, path)
    for split in map(str.lower, asked):
        named = files.get(f"{split}.json") or files.get(f"{split}.json.gz")
        if named:
            splits.setdefault(split, named)
    return {
        split: (path, _vocabulary_of(path, files)) if path.suffix.lower() == ".h5" else (path,)
        for split, path in splits.items()
    }


def _named(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Each file under the split names that it may go by.

    `val_human_questions.h5` is `val_human`, and also `human` if no other file ends so.
    """
    endings = [split_named_in(path) for path in paths]
    for path, ending in zip(paths, endings, strict=True):
        whole = path.name.lower().rpartition("_questions.")[0].removeprefix("clevr_")
        alone = endings.count(ending) == 1
        if alone:
            yield ending, path
        if not (alone and SPLIT_WORD.fullmatch(ending)):
            yield whole, path


def _relatives(files: Mapping[str, Path], taken: Sequence[str]) -> dict[str, Path]:
    """The splits of data sets that build on CLEVR.

    A file such as CLEVR-Humans-val.json goes by its name, and by `val` if no other could.
    """
    found = {}
    words = {}
    for name, path in files.items():
        match = _RELATIVE.fullmatch(name)
        if match:
            found[match[1]] = path
            words[match[1]] = match[2]
    alone = {
        word: found[name]
        for name, word in words.items()
        if [*words.values()].count(word) == 1 and not any(word in split for split in taken)
    }
    return alone | found


def _vocabulary_of(path: Path, files: Mapping[str, Path]) -> Path:
    """The vocabulary file that goes with an HDF5 file of questions.

    The only one; or `human_vocab.json` for `val_human_questions.h5`; or `vocab.json`.
    """
    lists = {
        name.removesuffix(_VOCABULARY): at
        for name, at in files.items()
        if name.endswith(_VOCABULARY)
    }
    kinds = {start: at for start, at in lists.items() if start and not SPLIT_WORD.search(start)}
    own = [at for start, at in kinds.items() if start in path.name.lower()]
    fitting = own or list(lists.values())
    return fitting[0] if len(fitting) == 1 else path.with_name(_VOCABULARY)
