"""VQA's JSON files: questions and annotations.

VQA v2 wraps each list in an object with a header; VQA-CP has bare lists.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from vqa_cl.data.questions import Questions, Record
from vqa_cl.datasets.readers.records.questions import read_questions


def read_vqa(questions: Path, annotations: Path | None = None) -> Questions:
    """Questions joined to their annotations by id."""
    return read_questions([questions], annotations=annotations).questions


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
