"""Questions and their answers, from a table of any kind."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

from vqa_cl.data.conventions import Conventions
from vqa_cl.data.ids import QuestionId, matched
from vqa_cl.data.questions import VQA_PEOPLE, Questions, Record, require_unique
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.program_values import bad_program, program_of
from vqa_cl.datasets.readers.records import answers, embedded
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import Columns, Fields, is_filled
from vqa_cl.datasets.readers.records.table import KEY, squashed
from vqa_cl.errors import UserError, some

# A field that only one benchmark spells so, and that benchmark's name and metric.
BENCHMARKS = {
    "direct_answers": ("A-OKVQA", "aokvqa"),
    "isBalanced": ("GQA", "exact"),
    "fullAnswer": ("GQA", "exact"),
    "image_classes": ("TextVQA", "vqa_normalised"),
}
# A benchmark's own evaluation leaves out the questions that have this value.
UNSCORED = {"difficult_direct_answer": ("true", "1"), "isBalanced": ("false", "0")}


@dataclass(frozen=True)
class Reading:
    """`records` are in the file's order."""

    records: list[Record]
    files: list[Fields]
    conventions: Conventions
    scores: dict[QuestionId, dict[str, float]] = field(default_factory=dict)

    @cached_property
    def questions(self) -> Questions:
        path = self.files[0].table.path
        return Questions.from_records(self.records, path, self.conventions, self.scores)


def read_questions(
    paths: Sequence[Path], columns: Columns | None = None, programs: bool = False, part: str = ""
) -> Reading:
    """From one table, or from one of questions and one of annotations, which are joined by id.

    `part` keeps the rows of one split. The programs are read only on request.
    """
    apart = len(paths) == 2 and kind_of(paths[0]) != "parquet"
    fields = Fields(paths[:1] if apart else paths, "questions", columns)
    ids = question_ids(fields, vague=not is_numbered_by_habit(fields))
    fields.require("question")
    asked = zip(ids, image_names(fields), fields.cells("question"), fields.places(), strict=True)
    records = [Record(key, image, values.question_text(text, at)) for key, image, text, at in asked]
    if programs and fields.find("program") and any(fields.cells("program")):
        records = [*map(_with_program, records, fields.cells("program"), fields.places())]
    if apart:
        reading = _joined(records, fields, read_truth(Fields(paths[1:], "annotations", columns)))
    else:
        reading = _answered(records, fields, splits_of(fields, part))
    written = fields.table.typed and all(isinstance(k, str) for k in fields.cells("question_id"))
    text_ids = written or (not fields.table.typed and any(isinstance(key, str) for key in ids))
    return replace(reading, conventions=replace(reading.conventions, text_ids=text_ids))


def read_truth(fields: Fields, vague_ids: bool = True, part: str = "") -> Reading:
    """The answers alone, which are all that scoring needs. Images and questions may be absent."""
    ids = question_ids(fields, vague=vague_ids)
    records = [Record(key, "", "") for key in ids]
    if fields.find("question", vague=False):
        texts = (text if isinstance(text, str) else "" for text in fields.cells("question"))
        records = [Record(key, "", text) for key, text in zip(ids, texts, strict=True)]
    kept = splits_of(fields, part)
    require_unique([*compress(ids, kept)], fields.table.path)
    return _answered(records, fields, kept, is_vqas=kind_of(fields.table.path) == "json")


def is_numbered_by_habit(fields: Fields) -> bool:
    """Stored predictions for a plain CSV or JSON Lines file go by row, even if it has an `id`."""
    names = {values.column_name(name) for name in fields.table.names}
    is_plain = "question" in names and bool(names & {"image", "image_id"})
    return is_plain and kind_of(fields.table.path) in ("csv", "jsonl")


def question_ids(fields: Fields, vague: bool) -> list[QuestionId]:
    """Rows without ids are numbered from 0. A column such as `id` counts only if none repeats."""
    name = fields.find("question_id", vague=False)
    inner = fields.spelled("id")
    if name == KEY and inner and _are_ids(fields, inner) and not fields.are_equal(KEY, inner):
        raise fields.tie("question_id", [KEY, inner])
    is_doubtful = name and squashed(name) == "qid" and is_numbered_by_habit(fields)
    certain = name and not (is_doubtful and "question_id" not in fields.named)
    if name := name or (fields.find("question_id") if vague else None):
        if certain or (vague and _are_ids(fields, name)):
            return [*map(values.question_id, fields.cells("question_id"), fields.places())]
        del fields.taken["question_id"]
    return list(range(len(fields.table)))


def _are_ids(fields: Fields, name: str) -> bool:
    cells = list(fields.table.cells(name))
    return all(map(is_filled, cells)) and len({*map(str, cells)}) == len(cells)


def image_names(fields: Fields) -> list[str]:
    if not fields.find("image") and fields.pictures:
        fields.taken["image"] = fields.pictures
    if "image" not in fields.taken:
        raise fields.lacks("image")
    names = [
        values.text_value(embedded.name_of(c, at) if embedded.is_picture(c) else c, "image", at)
        for c, at in zip(fields.cells("image"), fields.places(), strict=True)
    ]
    if fields.taken["image"] == fields.pictures and (index := fields.spelled("index")):
        # VLMEvalKit stores a picture once. Other rows give the index of the row that has it.
        by_index = dict(zip(map(str, fields.table.cells(index)), names, strict=True))
        return [by_index.get(name, name) for name in names]
    return names


def split_names(fields: Fields) -> list[str]:
    """Each row's split. VQA-RAD marks its test questions in `phrase_type`."""
    is_phrase = squashed(fields.require("split")) == "phrasetype"
    cells = zip(fields.cells("split"), fields.places(), strict=True)
    names = [values.text_value(cell, "split", where).lower() for cell, where in cells]
    names = [re.sub(r"[^\w+-]+", "_", name) for name in names]  # They become names of files.
    return ["test" if n.startswith("test") else "train" for n in names] if is_phrase else names


def splits_of(fields: Fields, part: str) -> list[bool]:
    return [name == part for name in split_names(fields)] if part else [True] * len(fields.table)


def _with_program(record: Record, cell: object, where: str) -> Record:
    try:
        return record._replace(program=program_of(cell))
    except ValueError as error:
        raise bad_program(where, record.id, record.question, error) from error


def _answered(
    asked: list[Record], fields: Fields, kept: list[bool], is_vqas: bool = False
) -> Reading:
    name = fields.find("answer", first="answers" * answers.are_by_people(fields))
    # How test splits hide their answers. The last is Hugging Face's way.
    hidden = ["nan", "[None]", *["-1"] * (squashed(name or "") == "label")]
    given_cells = compress(answers.each_unpacked(fields), kept)
    annotated = any(is_filled(cell) and str(cell) not in hidden for cell in given_cells)
    stated = [n for n in ("majority", "question_type", "answer_type") if _states(fields, n)]
    cells = answers.each_unpacked(fields), *map(fields.cells, stated)
    records, scores = [], {}
    for record, keep, where, cell, *more in zip(asked, kept, fields.places(), *cells, strict=True):
        if not keep:
            continue
        found = {n: values.optional_text(v, n, where) for n, v in zip(stated, more, strict=True)}
        given: Sequence[str] = ()
        if annotated:
            if (labels := answers.scored(cell, where)) is None:
                given = answers.listed(cell, where)
            else:
                scores[record.id] = labels
        if len(given) == 1 and not is_vqas:  # Beside one answer it may be an option's letter.
            found.pop("majority", None)
        records.append(
            Record(record.id, record.image, record.question, given, program=record.program, **found)
        )
    if scores and len(scores) < len(records):
        raise UserError(f"{fields.table.path} gives scores for some questions' answers only.")
    return Reading(records, [fields], _conventions(fields, asked, records, bool(scores)), scores)


def _states(fields: Fields, optional: str) -> bool:
    """A nested field of that name counts only if it holds text."""
    name = fields.candidate(optional)
    if name in fields.nested and any(isinstance(c, list | dict) for c in fields.head(name)):
        return False
    return bool(fields.find(optional))


def _conventions(
    fields: Fields, every: list[Record], records: list[Record], scored: bool
) -> Conventions:
    names = {n.rpartition(".")[2]: n for n in (*fields.nested, *fields.table.names)}
    marks = [found for name, found in BENCHMARKS.items() if name in names]
    benchmark, metric = marks[0] if marks else ("", "vqa")
    by_ten = all(len(record.answers) == VQA_PEOPLE for record in records)
    unscored = [
        record.id
        for name, marked in UNSCORED.items()
        if name in names
        for record, cell in zip(every, fields.table.cells(names[name]), strict=True)
        if str(cell).lower() in marked
    ]
    is_vqa = by_ten and bool({*map(squashed, names)} & {"multiplechoiceanswer", "answerable"})
    return Conventions(metric, benchmark, bool(marks or scored or is_vqa), unscored=unscored)


def _joined(asked: list[Record], fields: Fields, truth: Reading) -> Reading:
    questions, annotations = fields.table.path, truth.files[0].table.path
    for side in (fields, *truth.files):
        side.require("question_id")
    truth.files[0].require("answer")
    if not (truth.scores or truth.records[0].answers):
        raise UserError(f"{truth.files[0].table.place(0)} has no answer, nor has any other.")
    answered = {record.id: record for record in truth.records}
    other = matched([record.id for record in asked], answered)
    for lacking, path, ids in (
        ("annotation", annotations, [record.id for record in asked if record.id not in other]),
        ("question", questions, sorted(answered.keys() - other.values(), key=str)),
    ):
        if ids:
            raise UserError(
                f"{path} has no {lacking} for {len(ids):,} question ids: {some(ids)}. "
                f"{questions.name} and {annotations.name} must be of the same split."
            )
    records = [
        answered[other[r.id]]._replace(
            id=r.id, image=r.image, question=r.question, program=r.program
        )
        for r in asked
    ]
    scores = {key: truth.scores[theirs] for key, theirs in other.items() if truth.scores}
    return Reading(records, [fields, *truth.files], truth.conventions, scores)
