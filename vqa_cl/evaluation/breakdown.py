"""Groups of questions: by a benchmark's categories, and by the columns that the user names."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError, nearest, some

NO_VALUE = "(none)"
FILE = "(the file)"  # A column that a benchmark can ask for: the name of each row's file.
Labels = list[list[str]]  # For each row, the groups that it is in.


def labels_by_name(questions: Questions, asked: Sequence[str] = ()) -> dict[str, Labels]:
    """Each row's groups, under the benchmark's categories and then the `asked` columns.

    Those that the split lacks are left out.
    """
    found: dict[str, Labels] = {}
    for name, category in questions.conventions.categories.items():
        for column in category["column"]:
            labels = found.get(column) or _column(questions, column)
            if labels:
                found[name] = [_regrouped(values, category) for values in labels]
                break
    found = {name: labels for name, labels in found.items() if any(labels)}
    for name in asked:
        labels = None if _among(name, found) else _column(questions, name)
        if labels:
            found[name] = labels
    return found


def require_columns(splits: Collection[Questions], asked: Sequence[str]) -> None:
    """Refuse a name in `dataset.by` that is a column of no split."""
    if not asked:
        return
    known: dict[str, object] = {}
    for questions in splits:
        others = questions.as_written.other_names if questions.as_written else []
        known |= dict.fromkeys([*labels_by_name(questions), *others, *_fields(questions)])
    for name in asked:
        if not _among(name, known):
            raise UserError(
                f"dataset.by names {name}, and the questions to be scored have no such column. "
                f"They have {some([*known], 40)}.{nearest(name, known)}"
            )


def rows_by_label(labels: Labels) -> dict[str, list[int]]:
    """The rows of each group, sorted by label with 2 before 10."""
    rows: dict[str, list[int]] = {}
    for row, values in enumerate(labels):
        for value in dict.fromkeys(values or [NO_VALUE]):
            rows.setdefault(value, []).append(row)
    order = sorted(rows, key=lambda label: re.sub(r"\d+", lambda n: n[0].zfill(20), label))
    return {label: rows[label] for label in order}


def _fields(questions: Questions) -> dict[str, Any]:
    """The columns that were read as fields, under the fields' names."""
    found = {
        "question_type": questions.question_type,
        "answer_type": questions.answer_type,
        "answer": questions.majority,
        "question_id": questions.ids,
    }
    if questions.as_written:
        found["answer"] = questions.as_written.reply
        if any(questions.as_written.question.names):
            found["question"] = questions.as_written.question
        if any(questions.as_written.pictures.names):
            found["image"] = questions.image
    return found


def _column(questions: Questions, name: str) -> Labels | None:
    written = questions.as_written
    fields = _fields(questions)
    other = _among(name, written.other_names if written else ())
    field = _among(name, fields)
    if written and other:
        cells = written.other(other)
    elif field:
        cells = [str(cell) for cell in fields[field][:]]
    else:
        return None
    lists = (cell if isinstance(cell, list) else [cell] for cell in cells)
    return [[value for value in values if value] for values in lists]


def _among(name: str, known: Collection[str]) -> str | None:
    """`name` as `known` spells it, whatever its capitals. None if it is not there."""
    if name in known:
        return name
    return next((own for own in known if own.lower() == name.lower()), None)


def _regrouped(values: list[str], category: dict[str, Any]) -> list[str]:
    """The part of each value that the pattern finds, under the name of its group if it has one."""
    if category["pattern"]:
        matches = (re.search(category["pattern"], value) for value in values)
        values = [match[1] for match in matches if match and match[1]]
    return [category["group_of"].get(value, value) for value in values]
