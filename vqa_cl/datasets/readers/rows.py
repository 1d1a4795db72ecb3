"""Questions as rows of `image`, `question` and `answer`: CSV and JSON Lines."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vqa_cl.data.questions import Questions, Record
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.program_values import bad_program, program_of
from vqa_cl.errors import UserError
from vqa_cl.files import parse_json, read_text

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
_ALIASES = {"image_id": "image", "answers": "answer"}
_COLUMNS = ("image", "question", "answer", "question_id", "question_type", "answer_type")

Row = tuple[dict[str, Any], str]  # The values by column, and the row's place for messages.


def read_csv(path: Path, with_programs: bool = False) -> Questions:
    return _questions(_csv_rows(path), path, with_programs)


def read_json_lines(path: Path, with_programs: bool = False) -> Questions:
    return _questions(_json_rows(path), path, with_programs)


def _questions(found: Iterable[Row], path: Path, with_programs: bool) -> Questions:
    """Rows without a `question_id` column are numbered from 0."""
    rows = list(found)
    annotated = any(_is_filled(row.get("answer")) for row, _ in rows)
    numbered = any("question_id" in row for row, _ in rows)
    records = [
        Record(
            id=values.question_id(row.get("question_id"), where) if numbered else number,
            image=values.text_value(row.get("image"), "image", where),
            question=values.question_text(row.get("question"), where),
            answers=values.answer_list(row.get("answer"), where) if annotated else (),
            question_type=values.optional_text(row.get("question_type"), "question_type", where),
            answer_type=values.optional_text(row.get("answer_type"), "answer_type", where),
        )
        for number, (row, where) in enumerate(rows)
    ]
    if with_programs and any(row.get("program") for row, _ in rows):
        records = [*map(_with_program, records, rows)]
    return Questions.from_records(records, path)


def _is_filled(value: object) -> bool:
    return value not in (None, []) and bool(str(value).strip())


def _with_program(record: Record, row: Row) -> Record:
    try:
        return record._replace(program=program_of(row[0].get("program")))
    except ValueError as error:
        raise bad_program(row[1], record.id, record.question, error) from error


def _columns(typed: Iterable[str]) -> list[str]:
    """Column names in our spelling. An alias counts only where the usual name is absent."""
    names = [values.column_name(name) for name in typed]
    return [name if _ALIASES.get(name, name) in names else _ALIASES[name] for name in names]


def _joined_text(path: Path) -> str:
    """Files that were joined each bring their byte order mark."""
    return read_text(path).replace("\n\ufeff", "\n")


def _json_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(_joined_text(path).split("\n"), start=1):
        if line.strip():
            where = f"{path}, line {number}"
            entry = values.tidy_keys(parse_json(line, where), where)
            yield dict(zip(_columns(entry), entry.values(), strict=True)), where


def _csv_rows(path: Path) -> Iterator[Row]:
    text = io.StringIO(_joined_text(path))
    try:
        separator, header, line = _find_header(text, path)
        header_line = line
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            where = f"{path}, line {line + 1}"
            line = header_line + reader.line_num
            if not "".join(cells).strip() or _columns(cells) == header:
                continue
            _require_sound_row(cells, header, separator, where)
            yield dict.fromkeys(header) | dict(zip(header, cells, strict=False)), where
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV ({error}). Is a quote left open?") from error


def _require_sound_row(cells: list[str], header: list[str], separator: str, where: str) -> None:
    named = max(position for position, name in enumerate(header, start=1) if name)
    if "".join(cells[named:]).strip():
        raise UserError(
            f"{where} has {len(cells)} values and the header {named}. "
            f"Put quotes around a value that holds {separator!r}."
        )
    for name, cell in zip(header, cells, strict=False):
        if name == "answer" and cell.startswith(('["', "['")):
            raise UserError(f"{where} has a list of answers in one cell. Use JSON Lines for that.")
        _, broken, rest = cell.partition("\n")
        if broken and rest.count(separator) >= named - 1:
            raise UserError(f"{where} opens a quote that swallows the next rows. Close it.")


def _find_header(text: io.StringIO, path: Path) -> tuple[str, list[str], int]:
    """Read up to the header, past any title. Returns its separator, columns and line number."""
    for number in range(1, HEADER_SEARCH_LINES + 1):
        line = text.readline()
        for separator in SEPARATORS:
            header = _columns(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            if "image" in header and "question" in header:
                if repeated := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise UserError(f"{path} has two '{repeated[0]}' columns. Keep one.")
                return separator, header, number
    raise UserError(
        f"{path} has no header with the columns image, question and answer in its first "
        f"{HEADER_SEARCH_LINES} lines, separated by commas, semicolons, tabs or bars."
    )
