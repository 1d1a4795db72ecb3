"""A file of predictions: which field holds them, and the truth that they are scored against."""

import json
import re
from dataclasses import replace
from pathlib import Path

from vqa_cl import console
from vqa_cl.data.columns import Column
from vqa_cl.data.conventions import NO_PREDICTION
from vqa_cl.data.questions import Questions
from vqa_cl.data.text import normalise_answer
from vqa_cl.data.written import packed
from vqa_cl.errors import UserError, require_choice, some
from vqa_cl.evaluation.metric import question_accuracy, without_reply_rules
from vqa_cl.evaluation.results import Predictions
from vqa_cl.formats import values
from vqa_cl.formats.benchmarks.clevr import clevr_records
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.tables import answers
from vqa_cl.formats.tables.fields import NONE, RESULTS, Fields, parts_of
from vqa_cl.formats.tables.finding import TRAIN
from vqa_cl.formats.tables.named import absent_names, require_names
from vqa_cl.formats.tables.names import is_vague, meanings
from vqa_cl.formats.tables.opening import kind_of
from vqa_cl.formats.tables.pairing import pair_rows, pair_with_split
from vqa_cl.formats.tables.questions import read_truth, settle_benchmark
from vqa_cl.formats.tables.rows import other_columns
from vqa_cl.formats.tables.table import is_filled, squashed

_PRINTED = re.compile(r"""\[+(["'].*["'])\]+|\((["'].*["']),\)""", re.DOTALL)  # A list of texts.
# Names whose last word is one of these describe a question or a guess, and are not one.
_ABOUT = re.compile(
    r"(?!pred|guess)(.*[\W_])?(id|type|category|subject|topic|difficulty|level|source|lang|language"
    r"|hint|confidence|conf|scores?|probs?|probability|logprobs|logits|time|seconds|latency|seed|epoch|error"
    r"|correct|accuracy|acc|hit|meta|metadata|dataset|url|path)|model(_name)?|[a-j]",
    re.IGNORECASE,
)
MANY = 10  # From so many questions, a perfect score is odd.


def find_prediction(fields: Fields, alone: bool) -> str:
    """Choose the column of predictions.

    A vague name, such as `answer` or `response`, counts only if no other field could be meant.

    A table that is `alone` holds the truth too.
    """
    if "prediction" in fields.named and not fields.table.spelled(fields.named["prediction"]):
        raise fields.lacks("prediction")
    if fields.candidates("prediction", vague=False):
        return fields.require("prediction")
    found = fields.candidates("prediction")
    truths = fields.candidates("answer")
    if alone and [*map(squashed, truths)] == ["answer"]:
        fields.taken["prediction"] = truths[0]  # With that set aside, is there another truth?
        if len(found) > 1 or not fields.candidates("answer"):
            found = [name for name in found if name not in truths]
        del fields.taken["prediction"]
    if not found:
        hint = " If the guesses are all that it holds, add annotations=FILE." if alone else ""
        raise UserError(f"{fields.lacks('prediction')}{hint}")
    others = [
        name
        for name in fields.table.names
        if name not in found
        and (not meanings([name], fields.naming) or (is_vague("answer", name) and not alone))
        and not _ABOUT.fullmatch(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
        and name not in (*fields.candidates("question_id"), *fields.spread.chats.columns)
    ]
    if len(found) + len(others) > 1:
        raise fields.tie("prediction", found + others)
    fields.taken["prediction"] = found[0]
    return found[0]


def read_predictions(fields: Fields) -> list[str]:
    """Each row's prediction, exactly as written, since a metric may depend on its form."""
    name = fields.taken["prediction"]
    found = []
    printed = [_PRINTED.fullmatch(str(cell)) for cell in fields.head(name) if is_filled(cell)]
    are_printed = 2 * sum(map(bool, printed)) > len(printed)
    for cell, where in zip(fields.cells("prediction"), fields.places(), strict=True):
        text = _PRINTED.fullmatch(cell) if are_printed and isinstance(cell, str) else None
        if text:
            cell = answers.unpacked(f"[{text[1] or text[2]}]", where, typed=True)
        while isinstance(cell, list) and len(cell) == 1:
            cell = cell[0]
        if isinstance(cell, str) or not is_filled(cell):
            found.append(cell if isinstance(cell, str) else NO_PREDICTION)
        elif isinstance(cell, list | dict):
            raise UserError(
                f"{where} has several values in {name}, and a prediction is one. It has "
                f"{fields.listed}. Name the right field with dataset.columns.prediction=NAME."
            )
        else:
            found.append(values.text_value(cell, name, where))
    return found


def paired_tables(
    predictions: Path, annotations: Path | None, naming: Naming, split: str | None
) -> tuple[Fields, Fields, dict[int, int]]:
    """Open the predictions (ours) and the annotations (theirs), and pair their rows.

    Returns the two tables, which may be one, and our row for each of theirs that has one.
    """
    if not annotations or annotations.resolve() == predictions.resolve():
        table = Fields([predictions], RESULTS, naming)
        settle_benchmark(table)
        require_names([absent_names(table)], "file", table.listed)
        find_prediction(table, alone=True)
        parts = {} if split else parts_of(table)
        if TRAIN in parts and len(parts) > 1:
            raise UserError(
                f"The rows of {predictions} name the splits {some([*parts])}. Choose with "
                "split=NAME, or set dataset.columns.split=none to score them all."
            )
        table = _part(table, split) if split else table
        return table, table, {row: row for row in range(len(table.table))}
    shards = [] if annotations.exists() else sorted(annotations.parent.glob(annotations.name))
    own = {field: name for field, name in naming.columns.items() if field != "prediction"}
    theirs = Fields(shards or [annotations], "annotations", replace(naming, columns=own))
    # The user's `answer` and `question_id=none` apply to the annotations, not to the predictions.
    own = {
        f: n
        for f, n in naming.columns.items()
        if f != "answer" and (f, n.lower()) != ("question_id", NONE)
    }
    ours = Fields([predictions], RESULTS, replace(naming, columns=own))
    absent = absent_names(theirs)
    absent_answers = {name: field for name, field in absent.items() if field == "answer"}
    require_names([absent_answers], "file of annotations", theirs.listed)
    require_names([absent, absent_names(ours)], "file", theirs.listed)
    ids = theirs.benchmark.fields.get("question_id")
    if ids:
        ours.benchmark = replace(
            ours.benchmark, fields=ours.benchmark.fields | {"question_id": ids}
        )
    for side in (ours, theirs):
        settle_benchmark(side)
    find_prediction(ours, alone=False)
    if split:
        theirs = _part(theirs, split)
        return ours, theirs, pair_rows(ours, theirs)
    return ours, *pair_with_split(ours, theirs)


def _part(fields: Fields, split: str) -> Fields:
    parts = parts_of(fields)
    if not parts:
        raise UserError(f"split={split} needs a column of splits. {fields.lacks('split')}")
    require_choice("split", split.lower(), parts)
    return parts[split.lower()]


def truth_of(fields: Fields) -> Questions:
    """Read the true answers of a table. Refuses one that has none."""
    reading = read_truth(fields)
    path = fields.table.path
    if "answer" not in fields.taken:
        hint = ""
        if "prediction" in fields.taken:
            hint = " If it holds only guesses, add annotations=FILE."
        raise UserError(f"There is no truth to score against. {fields.lacks('answer')}{hint}")
    if not reading.questions.annotated:
        raise UserError(
            f"The answers of {path} are all empty, in {fields.taken['answer']}. If another column "
            "has them, name it with dataset.columns.answer=NAME."
        )
    for warning in reading.warnings:
        console.warn(warning)
    is_clevr = fields.benchmark.name == "CLEVR" and kind_of(path) == "json"
    if is_clevr and fields.table.spelled("program"):  # Its programs give the question types.
        stated = {record.id: record for record in clevr_records(path)}
        reading = replace(reading, records=[stated.get(r.id, r) for r in reading.records])
    return reading.questions


def with_columns_of(ours: Fields, questions: Questions, order: list[int | None]) -> Questions:
    """Add the predictions' other columns to the annotations', which win a clash."""
    assert questions.as_written
    added = [*other_columns(ours)]
    rows = []
    for own, at in zip(questions.as_written.others[:], order, strict=True):
        more = "" if at is None else added[at]
        rows.append(packed(json.loads(more or "{}") | json.loads(own or "{}")))
    return replace(questions, as_written=replace(questions.as_written, others=Column.of(rows)))


def check_prediction_field(
    ours: Fields, found: Predictions, order: list[int | None], alone: bool
) -> None:
    """Refuses the chosen field if its contents suggest that it does not hold the predictions."""
    name = ours.taken["prediction"]
    questions = found.questions
    advice = f"It has {ours.listed}. Name the guess with dataset.columns.prediction=NAME."
    if len(found.missing) == len(questions):
        raise UserError(f"Every prediction in {name} of {ours.table.path} is empty. {advice}")
    if alone and len(questions) >= MANY and ours.copies_of_prediction([ours.taken["answer"]]):
        console.warn(
            f"{name} and {ours.taken['answer']} of {ours.table.path} are the same in every row. "
            "If both hold the predictions, add annotations=FILE."
        )
    if "prediction" in ours.named:
        return
    if questions.conventions.metric not in ("choice", "mmmu"):
        given = {said for said in found.answers if said.strip(NO_PREDICTION)}
        true = {*questions.answers.names}
        for numbers, words in ((given, true), (true, given)):
            if all(map(str.isdecimal, numbers)) and not any(map(_has_a_number, words)):
                raise UserError(
                    f"The predictions ({some(sorted(given), 3)}) and the answers "
                    f"({some(sorted(true), 3)}) are whole numbers on one side only. If those "
                    f"stand for classes, write the classes' names. {advice}"
                )
    if alone or ours.declared("prediction"):
        return
    other = ours.table.spelled("answer")
    if other == name:
        _require_no_other_guess(ours, found)
    elif other:
        _require_the_truth(ours, other, questions, order)


def _has_a_number(text: str) -> bool:
    return any(map(str.isdecimal, normalise_answer(text)))


def _require_no_other_guess(ours: Fields, found: Predictions) -> None:
    """With `answer` taken for the guess, refuse another column that is full of answers."""
    name = ours.taken["prediction"]
    known = {*map(normalise_answer, found.questions.answers.names)}
    for other in ours.names:
        said = [normalise_answer(cell) for cell in ours.head(other) if isinstance(cell, str)]
        is_free = not meanings([other.rpartition(".")[2]], ours.naming) - {"prediction"}
        if (
            other != name
            and is_free
            and len({*said}) > 1
            and 2 * sum(s in known for s in said) > len(said)
        ):
            raise ours.tie("prediction", [name, other])
    if len(found.answers) >= MANY and question_accuracy(found.questions, found.answers).all():
        console.warn(f"Every prediction earns points. Is {name} in {ours.table.path} the truth?")


def _require_the_truth(
    ours: Fields, other: str, questions: Questions, order: list[int | None]
) -> None:
    """Refuse an `answer` column beside the guess, unless it is a copy of the truth."""
    copy = ours.only(range(len(ours.table)))
    copy.named = {"answer": other}
    cells = zip(answers.cells_of(copy), copy.places(), strict=True)
    firsts = ["" if cell is None else answers.listed(cell, where)[0] for cell, where in cells]
    copied = ["" if at is None else firsts[at] for at in order]
    earned = question_accuracy(without_reply_rules(questions), copied, forgiving=True)
    odd = sum(bool(text) and not points for text, points in zip(copied, earned, strict=True))
    if odd:
        why = f", since {other} is not the truth in {odd:,} rows"
        raise ours.tie("prediction", [ours.taken["prediction"], other], why)
