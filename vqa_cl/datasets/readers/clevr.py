"""CLEVR's question files, as released and as its question generator writes them."""

import json
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from vqa_cl.data import programs
from vqa_cl.data.image_keys import image_name
from vqa_cl.data.programs import Node
from vqa_cl.data.questions import Questions, Record
from vqa_cl.datasets.readers import values
from vqa_cl.errors import UserError

_FUNCTION_KEYS = ("function", "type")  # The generator's is the second.


def split_named_in(path: Path) -> str:
    """`CLEVR_val_questions.json` and `val_questions.h5` are of `val`."""
    return path.name.lower().rpartition("_questions.")[0].rpartition("_")[2]


def read_clevr(path: Path) -> Questions:
    """A question's type is the last step of its program."""
    entries = list(values.json_entries(path, "questions", _shrink_node))
    annotated = any("answer" in entry for entry, _ in entries)
    with_programs = any("program" in entry for entry, _ in entries)
    compile_nodes, records = cache(programs.from_nodes), []
    for number, (entry, where) in enumerate(entries):
        key = values.question_id(entry.get("question_index", number), where)
        text, program = values.question_text(entry.get("question"), where), ""
        try:
            program = compile_nodes(_nodes(entry.get("program"))) if with_programs else ""
        except ValueError as error:
            raise bad_program(where, key, text, error) from error
        answers = values.answer_list(entry.get("answer"), where) if annotated else ()
        image, kind = _image(entry, path, where), programs.last_step(program)
        records.append(Record(key, image, text, answers, question_type=kind, program=program))
    return Questions.from_records(records, path)


def bad_program(where: str, key: object, text: str, error: ValueError) -> UserError:
    return UserError(
        f'{where}: the program of question {key} ("{text:.80}") {error}. Mend or remove it.'
    )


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


def _as_released(node: Node) -> dict[str, object]:
    function, literal = programs.split_module(node.module)
    return {"function": function, "inputs": node.inputs, "value_inputs": [literal] * bool(literal)}


def _image(entry: dict[str, Any], path: Path, where: str) -> str:
    if "image_filename" in entry:
        return values.text_value(entry["image_filename"], "image_filename", where)
    index = values.text_value(entry.get("image_index"), "image_filename or image_index", where)
    if not index.isdecimal():
        raise UserError(f"{where}: the image_index should be a whole number, not {index!r}.")
    return image_name(split_named_in(path), int(index))


def _nodes(listed: object) -> tuple[Node, ...]:
    if not isinstance(listed, list):
        raise ValueError("is missing, or not a list")
    nodes = tuple(
        _shrink_node({values.column_name(key): value for key, value in node.items()})
        if isinstance(node, dict)
        else node
        for node in listed
    )
    if not all(isinstance(node, Node) for node in nodes):
        raise ValueError("has a node without a function, or whose inputs are not a list of numbers")
    return nodes  # type: ignore[return-value]


def _shrink_node(entry: dict[str, Any]) -> object:
    """Make equal nodes one object while parsing: CLEVR's training set has 8 million nodes."""
    function = entry.get(_FUNCTION_KEYS[0]) or entry.get(_FUNCTION_KEYS[1])
    inputs, literals = entry.get("inputs"), entry.get("value_inputs", entry.get("side_inputs", []))
    if not (type(function) is str and type(inputs) is list and type(literals) is list):
        return entry
    if not all(type(source) is int for source in inputs):
        return entry
    return _node(function, ",".join(map(str, literals)), tuple(inputs))


@lru_cache(maxsize=2**16)
def _node(function: str, literal: str, inputs: tuple[int, ...]) -> Node:
    module = f"{function.strip()}[{literal.strip()}]" if literal else function.strip()
    return Node(module.lower(), inputs)
