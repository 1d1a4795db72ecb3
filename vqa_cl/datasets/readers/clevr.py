"""CLEVR's question files, as released and as its question generator writes them."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from vqa_cl.data import programs
from vqa_cl.data.image_keys import image_name
from vqa_cl.data.programs import Node
from vqa_cl.data.questions import Questions, Record
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.program_values import bad_program, listed_nodes, shrink_node
from vqa_cl.errors import UserError

SPLIT_WORD = re.compile(r"(?<![a-z])(?:train|val|test)[a-z]?(?![a-z])")  # Such as `vala`.


def split_named_in(path: Path) -> str:
    """`CLEVR_val_questions.json` and `val_questions.h5` are of `val`."""
    found = re.search(r"([^_]*)_(?:questions|scenes)\.", path.name.lower())
    return found[1] if found else ""


def split_of_images(path: Path) -> str:
    """That of the pictures in `val_human_questions.h5` and `CLEVR-Humans-val.json` is `val`."""
    return [split_named_in(path), *SPLIT_WORD.findall(path.name.lower())][-1]


def read_clevr(path: Path) -> Questions:
    return Questions.from_records(clevr_records(path), path)


def clevr_records(path: Path) -> list[Record]:
    """A question's type is the last step of its program."""
    entries = list(values.json_entries(path, "questions", shrink_node))
    annotated = any(entry.get("answer") is not None for entry, _ in entries)
    with_programs = any(entry.get("program") for entry, _ in entries)
    compile_nodes, records = cache(programs.from_nodes), []
    for number, (entry, where) in enumerate(entries):
        key = values.question_id(entry.get("question_index", number), where)
        text, program = values.question_text(entry.get("question"), where), ""
        try:
            program = compile_nodes(listed_nodes(entry.get("program"))) if with_programs else ""
        except ValueError as error:
            raise bad_program(where, key, text, error) from error
        answers = values.answer_list(entry.get("answer"), where) if annotated else ()
        image, kind = image_of(entry, path, where), programs.last_step(program)
        records.append(Record(key, image, text, answers, question_type=kind, program=program))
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
    return {"function": function, "inputs": node.inputs, "value_inputs": [literal] * bool(literal)}


def image_of(entry: dict[str, Any], path: Path, where: str) -> str:
    if "image_filename" in entry:
        return values.text_value(entry["image_filename"], "image_filename", where)
    index = values.text_value(entry.get("image_index"), "image_filename or image_index", where)
    if not index.isdecimal():
        raise UserError(f"{where}: the image_index should be a whole number, not {index!r}.")
    return image_name(split_of_images(path), int(index))
