"""Questions and their answers, from a table of any kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from string import Template
from typing import Any

from vqa_cl.data.conventions import (
    AUTO,
    Conventions,
    QuestionId,
    matched,
    metric_for,
    named_options,
)
from vqa_cl.data.image_keys import PICTURE_SUFFIXES
from vqa_cl.data.questions import VQA_PEOPLE, Questions, Record, require_unique
from vqa_cl.errors import UserError, some
from vqa_cl.formats import values
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.pictures import picture_name
from vqa_cl.formats.tables import answers
from vqa_cl.formats.tables.fields import Fields, parts_of, question_ids
from vqa_cl.formats.tables.pairing import require_agreement
from vqa_cl.formats.values import bad_program, program_of


@dataclass(frozen=True)
class Reading:
    """`records` are in the file's order."""

    records: list[Record]
    files: list[Fields]
    conventions: Conventions
    scores: dict[QuestionId, dict[str, float]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def questions(self) -> Questions:
        path = self.files[0].table.path
        return Questions.from_records(self.records, path, self.conventions, self.scores)


def read_questions(
    paths: Sequence[Path],
    naming: Naming | None = None,
    programs: bool = False,
    part: str = "",
    annotations: Path | None = None,
) -> Reading:
    """`annotations` are joined by id. `part` keeps one split. Programs are read on request."""
    fields = Fields(paths, "questions", naming)
    fields.require("question")
    fields, notes = parts_of(fields)[part] if part else fields, []
    ids, images = question_ids(fields), image_names(fields)
    asked = zip(ids, images, fields.cells("question"), fields.places(), strict=True)
    records = [Record(key, image, values.question_text(text, at)) for key, image, text, at in asked]
    if programs and fields.find("program") and any(fields.cells("program")):
        records = [*map(_with_program, records, fields.cells("program"), fields.places())]
    if annotations:
        truth = read_truth(Fields([annotations], "annotations", naming))
        reading = _joined(records, fields, truth, whole=not part)
    else:
        reading = _answered(records, fields)
    if lacking := images.count(""):
        notes = [
            f"{lacking:,} questions of {paths[0].name} lack a single picture, and are left out."
        ]
        if lacking == len(images):
            raise UserError(f"No question of {paths[0]} has a single picture.")
    written = fields.table.typed and all(isinstance(k, str) for k in fields.cells("question_id"))
    rules = replace(
        reading.conventions,
        text_ids=written or (not fields.table.typed and any(isinstance(key, str) for key in ids)),
        file_names=any(name.lower().endswith(PICTURE_SUFFIXES) for name in images),
    )
    kept = [record for record in reading.records if record.image]
    return replace(reading, records=kept, conventions=rules, warnings=reading.warnings + notes)


def read_truth(fields: Fields) -> Reading:
    """The answers alone, which are all that scoring needs. Images and questions may be absent."""
    ids = question_ids(fields)
    require_unique(ids, fields.table.path)
    if len(fields.candidates("question")) == 1:
        fields.find("question")
    texts = (text if isinstance(text, str) else "" for text in fields.cells("question"))
    return _answered([Record(key, "", text) for key, text in zip(ids, texts, strict=True)], fields)


def image_names(fields: Fields) -> list[str]:
    """Empty for a question without a picture, if the benchmark has such."""
    pictures, benchmark = fields.pictures, fields.benchmark
    if not fields.find("image") and pictures:
        fields.taken["image"] = pictures
    if "image" not in fields.taken:
        raise fields.lacks("image")
    read = values.optional_text if benchmark.skips_text_only else values.text_value
    cells = zip(fields.cells("image"), fields.places(), strict=True)
    names = [
        read(picture_name(cell, at, benchmark.skips_text_only), "image", at) for cell, at in cells
    ]
    if fields.taken["image"] != pictures and benchmark.image_path:
        fill, ids = Template(benchmark.image_path).safe_substitute, question_ids(fields)
        return [n and fill(image=n, question_id=key) for n, key in zip(names, ids, strict=True)]
    if fields.taken["image"] == pictures and (index := fields.table.spelled("index")):
        # VLMEvalKit stores a picture once. Other rows give the index of the row that has it.
        by_index = dict(zip(map(str, fields.table.cells(index)), names, strict=True))
        return [by_index.get(name, name) for name in names]
    return names


def _with_program(record: Record, cell: object, where: str) -> Record:
    try:
        return record._replace(program=program_of(cell))
    except ValueError as error:
        raise bad_program(where, record.id, record.question, error) from error


def _answered(asked: list[Record], fields: Fields) -> Reading:
    """A row without an answer is left out, unless none has one."""
    cells, benchmark = answers.cells_of(fields), fields.benchmark
    annotated = any(cell is not None for cell in cells)
    stated = [n for n in ("majority", "question_type", "answer_type") if fields.find(n)]
    records, scores, options, blank = [], {}, dict[str, list[str]](), []
    columns = cells, answers.options_of(fields), *map(fields.cells, stated)
    for record, where, cell, offered, *more in zip(asked, fields.places(), *columns, strict=True):
        found: dict[str, Any] = {
            n: values.optional_text(v, n, where) for n, v in zip(stated, more, strict=True)
        }
        given: Sequence[str] = ()
        if annotated and cell is None:
            blank.append(where)
            continue
        if (labels := answers.scored(cell, where)) is not None:
            scores[record.id] = labels
        elif annotated:
            given = answers.listed(cell, where)
        if len(given) == 1:
            found.pop("majority", None)  # Beside one answer it may be an option's letter.
            options |= {str(record.id): offered} if offered else {}
        records.append(record._replace(answers=given, **found))
    if scores and len(scores) < len(records):
        raise UserError(f"{fields.table.path} gives scores for some questions' answers only.")
    # Letters and indices become the options' texts. If most answers name no option, none are kept.
    chosen = [row for row, record in enumerate(records) if str(record.id) in options]
    named, from_one = named_options(
        [records[row].answers[0] for row in chosen], [*options.values()]
    )
    if 2 * named.count(None) >= len(named):
        options, _ = {}, fields.taken.pop("options", None)
    for row, text in zip(chosen, named, strict=True) if options else ():
        records[row] = records[row]._replace(answers=[text or records[row].answers[0]])
    unscored = [
        record.id
        for name, marked in benchmark.unscored.items()
        for column in [n for n in fields.names if f".{n}".endswith(f".{name}")][:1]
        for record, cell in zip(asked, fields.table.cells(column), strict=True)
        if str(cell).lower() in map(str.lower, marked)
    ]
    lists, metric = [record.answers for record in records], benchmark.metric
    # Common field names may fit a benchmark by chance, so its answers must fit too.
    is_vqas = metric != AUTO or all(len(given) in (0, VQA_PEOPLE) for given in lists)
    known = not benchmark.answers or all([a.lower()] in benchmark.answers for g in lists for a in g)
    if metric == AUTO or not known:
        metric = "choice" if options else metric_for(lists)
    official = (benchmark.official and is_vqas) or bool(scores)
    rules = Conventions(metric, benchmark.name, official, False, unscored, options, from_one)
    note = f"{len(blank):,} questions have no answer, and are left out: {some(blank, 3)}."
    return Reading(records, [fields], rules, scores, [note] * bool(blank))


def _joined(asked: list[Record], fields: Fields, truth: Reading, whole: bool) -> Reading:
    theirs = truth.files[0]
    questions, annotations = fields.table.path, theirs.table.path
    for side in (fields, theirs):
        side.require("question_id")
    theirs.require("answer")
    if not (truth.scores or truth.records[0].answers):
        raise UserError(f"{theirs.table.place(0)} has no answer, nor has any other.")
    answered, every = {record.id: record for record in truth.records}, question_ids(theirs)
    other = matched([record.id for record in asked], {*every})
    for lacking, path, ids in (
        ("annotation", annotations, [record.id for record in asked if record.id not in other]),
        ("question", questions, sorted({*every} - {*other.values()}, key=str) * whole),
    ):
        if ids:
            raise UserError(
                f"{path} has no {lacking} for {len(ids):,} question ids: {some(ids)}. "
                f"{questions.name} and {annotations.name} must be of the same split."
            )
    ours_at, theirs_at = (
        {key: row for row, key in enumerate(s)} for s in (question_ids(fields), every)
    )
    require_agreement(fields, theirs, {theirs_at[t]: ours_at[o] for o, t in other.items()})
    records = [
        answered[other[r.id]]._replace(
            id=r.id, image=r.image, question=r.question, program=r.program
        )
        for r in asked
        if other[r.id] in answered
    ]
    scores = {r.id: truth.scores[other[r.id]] for r in records if truth.scores}
    return replace(truth, records=records, files=[fields, theirs], scores=scores)


def read_vqa(questions: Path, annotations: Path | None = None) -> Questions:
    """Questions joined to their annotations by id."""
    return read_questions([questions], annotations=annotations).questions
