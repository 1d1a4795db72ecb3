"""VQA's JSON files: questions, annotations and results.

VQA v2 wraps each list in an object with a header; VQA-CP has bare lists.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vqa_cl.data.questions import QuestionId, Questions, Record, require_unique
from vqa_cl.datasets.readers import values
from vqa_cl.errors import UserError, some


def read_vqa(questions: Path, annotations: Path | None = None) -> Questions:
    """Questions joined to their annotations by id."""
    asked = [
        Record(
            id=values.question_id(entry.get("question_id"), where),
            image=values.text_value(entry.get("image_id"), "image_id", where),
            question=values.question_text(entry.get("question"), where),
        )
        for entry, where in _entries(questions, "questions")
    ]
    if annotations is None:
        return Questions.from_records(asked, questions)
    answered = {record.id: record for record in _annotations(annotations)}
    for lacking, path, ids in (
        ("annotation", annotations, [row.id for row in asked if row.id not in answered]),
        ("question", questions, sorted(answered.keys() - {row.id for row in asked}, key=str)),
    ):
        if ids:
            raise UserError(
                f"{path} has no {lacking} for {len(ids):,} question ids: {some(ids)}. "
                f"{questions.name} and {annotations.name} must be of the same split."
            )
    joined = (answered[row.id]._replace(image=row.image, question=row.question) for row in asked)
    return Questions.from_records(joined, questions)


def read_annotations(path: Path) -> Questions:
    """Annotations alone, which are all that scoring needs."""
    return Questions.from_records(_annotations(path), path)


def read_results(path: Path) -> dict[QuestionId, str]:
    """A predictions file. Answers stay as written: the metric is sensitive to their form."""
    ids, answers = [], []
    for entry, where in _entries(path, "results"):
        ids.append(values.question_id(entry.get("question_id"), where))
        answer = entry.get("answer")
        answers.append(
            answer if isinstance(answer, str) else values.text_value(answer, "answer", where)
        )
    require_unique(ids, path)
    return dict(zip(ids, answers, strict=True))


def write_vqa(
    records: Sequence[Record], questions: Path, annotations: Path, description: str
) -> None:
    """Write a split as VQA v2 lays it out. Image ids must be numbers."""
    header = {"info": {"description": description}, "task_type": "Open-Ended"}
    ids = [{"question_id": row.id, "image_id": int(row.image)} for row in records]
    asked = [key | {"question": row.question} for key, row in zip(ids, records, strict=True)]
    answered = [
        {
            **key,
            "question_type": row.question_type,
            "answer_type": row.answer_type,
            "multiple_choice_answer": row.majority,
            "answers": [{"answer": a, "answer_id": n} for n, a in enumerate(row.answers, start=1)],
        }
        for key, row in zip(ids, records, strict=True)
    ]
    questions.write_text(json.dumps({**header, "questions": asked}), encoding="utf-8")
    annotations.write_text(json.dumps({**header, "annotations": answered}), encoding="utf-8")


def _annotations(path: Path) -> list[Record]:
    records = [
        Record(
            id=values.question_id(entry.get("question_id"), where),
            image="",
            question="",
            answers=_human_answers(entry.get("answers"), where),
            majority=_optional(entry, "multiple_choice_answer", where),
            question_type=_optional(entry, "question_type", where),
            answer_type=_optional(entry, "answer_type", where),
        )
        for entry, where in _entries(path, "annotations")
    ]
    require_unique([record.id for record in records], path)
    return records


def _optional(entry: dict[str, Any], key: str, where: str) -> str:
    return values.optional_text(entry.get(key), key, where)


def _human_answers(value: object, where: str) -> list[str]:
    """Several people's answers stay as written, even an empty one, as the metric counts them."""
    if (
        isinstance(value, list)
        and 1 < len(value) <= values.MAX_ANSWERS
        and all(isinstance(one, str) and len(one) <= values.MAX_TEXT_LENGTH for one in value)
    ):
        return value
    return values.answer_list(value, where)


def _shrink_answer(entry: dict[str, Any]) -> object:
    """Keep only the text of a human answer while parsing: VQA v2 has 6.6 million of them."""
    if "answer_id" in entry and "question_id" not in entry and type(entry.get("answer")) is str:
        return sys.intern(entry["answer"])
    return entry


def _entries(path: Path, key: str) -> Iterator[tuple[dict[str, Any], str]]:
    return values.json_entries(path, key, _shrink_answer)
