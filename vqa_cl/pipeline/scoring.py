"""Scoring a file of predictions."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vqa_cl import console
from vqa_cl.data.conventions import AUTO, NO_PREDICTION
from vqa_cl.data.questions import Questions
from vqa_cl.data.text import normalise_answer
from vqa_cl.datasets.readers.clevr import clevr_records
from vqa_cl.datasets.readers.records import answers
from vqa_cl.datasets.readers.records.benchmarks import Naming
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import NONE, RESULTS, Fields, describe, meanings
from vqa_cl.datasets.readers.records.pairing import pair_rows, pair_with_split
from vqa_cl.datasets.readers.records.predictions import find_prediction, read_predictions
from vqa_cl.datasets.readers.records.questions import parts_of, question_ids, read_truth
from vqa_cl.datasets.readers.split_names import TRAIN
from vqa_cl.errors import UserError, require_choice, some
from vqa_cl.evaluation.metric import (
    counted,
    question_accuracy,
    require_clear_metric,
    warn_of_few_answers,
    warn_of_form,
)
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.evaluation.results import Results

SPLIT = "predictions"  # What results.json calls them.
MANY = 10  # From so many questions, a perfect score is odd.


def evaluate_file(
    predictions: Path,
    annotations: Path | None,
    naming: Naming | None = None,
    metric: str = AUTO,
    split: str | None = None,
    subset: bool = False,
) -> Results:
    """Without `annotations`, the truth is in the table of predictions.

    A question without a prediction counts as wrong, unless only the `subset` with one is scored.
    """
    with console.collected_warnings() as warnings:
        ours, theirs, pairs = _paired(predictions, annotations, naming or Naming(), split)
        questions = _truth(theirs)
        if metric == AUTO:
            require_clear_metric(questions, str(theirs.table.path))
        questions = questions if metric == AUTO else questions.scored_by(metric)
        questions = counted(questions, theirs.table.path.name)
        rows = {key: pairs.get(row) for row, key in enumerate(question_ids(theirs))}
        order, said = [rows[key] for key in questions.ids], read_predictions(ours)
        found = Predictions(questions, [NO_PREDICTION if at is None else said[at] for at in order])
        _check_the_field(ours, found, order, alone=ours is theirs)
        for fields in dict.fromkeys((ours, theirs)):
            console.say(describe(fields.table.path, fields.benchmark.name, fields.taken))
        if extra := len(said) - len(pairs):
            console.warn(
                f"{extra:,} predictions in {predictions} have no annotation and are left out."
            )
        if missing := found.missing:
            fate = "are left out" if subset else "count as wrong; subset=true leaves them out"
            ids = some([questions.ids[row] for row in missing], 3)
            console.warn(
                f"{len(missing):,} of {len(questions):,} predictions are missing or empty "
                f"({ids}). They {fate}.",
                "predictions_missing",
            )
        if subset:
            found = found.without(np.isin(np.arange(len(questions)), missing))
        warn_of_few_answers(found.questions, str(theirs.table.path))
        warn_of_form(found.questions, found.answers, SPLIT)
    return Results(predictions={SPLIT: found}, missing={SPLIT: len(missing)}, warnings=warnings)


def _paired(
    predictions: Path, annotations: Path | None, naming: Naming, split: str | None
) -> tuple[Fields, Fields, dict[int, int]]:
    """The two tables, which may be one, and the row of ours for each of theirs that has one."""
    if not annotations or annotations.resolve() == predictions.resolve():
        table = Fields([predictions], RESULTS, naming)
        _require_named([table])
        find_prediction(table, alone=True)
        if not split and TRAIN in (parts := parts_of(table)) and len(parts) > 1:
            raise UserError(
                f"The rows of {predictions} name the splits {some([*parts])}. Choose with "
                "split=NAME, or set dataset.columns.split=none to score them all."
            )
        table = _part(table, split) if split else table
        return table, table, {row: row for row in range(len(table.table))}
    shards = [] if annotations.exists() else sorted(annotations.parent.glob(annotations.name))
    own = {field: name for field, name in naming.columns.items() if field != "prediction"}
    theirs = Fields(shards or [annotations], "annotations", replace(naming, columns=own))
    # These two speak of the annotations alone.
    own = {
        f: n
        for f, n in naming.columns.items()
        if f != "answer" and (f, n.lower()) != ("question_id", NONE)
    }
    ours = Fields([predictions], RESULTS, replace(naming, columns=own))
    _require_named([theirs, ours])
    if ids := theirs.benchmark.fields.get("question_id"):
        ours.benchmark = replace(
            ours.benchmark, fields=ours.benchmark.fields | {"question_id": ids}
        )
    find_prediction(ours, alone=False)
    if split:
        theirs = _part(theirs, split)
        return ours, theirs, pair_rows(ours, theirs)
    return ours, *pair_with_split(ours, theirs)


def _require_named(files: list[Fields]) -> None:
    for fields in files:
        for field, name in fields.named.items():
            having = [fields] if field == "answer" else files
            if name.lower() != NONE and not any(other.table.spelled(name) for other in having):
                raise fields.lacks(field)


def _part(fields: Fields, split: str) -> Fields:
    if not (parts := parts_of(fields)):
        raise UserError(f"split={split} needs a column of splits. {fields.lacks('split')}")
    require_choice("split", split.lower(), parts)
    return parts[split.lower()]


def _truth(fields: Fields) -> Questions:
    reading, path = read_truth(fields), fields.table.path
    if "answer" not in fields.taken:
        hint = " If it holds only guesses, add annotations=FILE." * ("prediction" in fields.taken)
        raise UserError(f"There is no truth to score against. {fields.lacks('answer')}{hint}")
    if not reading.questions.annotated:
        raise UserError(f"The answers of {path} are all empty.")
    for warning in reading.warnings:
        console.warn(warning)
    is_clevr = fields.benchmark.name == "CLEVR" and kind_of(path) == "json"
    if is_clevr and fields.table.spelled("program"):  # Its programs give the question types.
        stated = {record.id: record for record in clevr_records(path)}
        reading = replace(reading, records=[stated.get(r.id, r) for r in reading.records])
    return reading.questions


def _check_the_field(
    ours: Fields, found: Predictions, order: list[int | None], alone: bool
) -> None:
    """What the field holds never chooses it, but can show that the choice needs the user."""
    name, questions = ours.taken["prediction"], found.questions
    advice = f"It has {ours.listed}. Name the guess with dataset.columns.prediction=NAME."
    if len(found.missing) == len(questions):
        raise UserError(f"Every prediction in {name} of {ours.table.path} is empty. {advice}")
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
    if (other := ours.table.spelled("answer")) == name:
        _require_no_other_guess(ours, found)
    elif other:
        _require_the_truth(ours, other, questions, order)


def _has_a_number(text: str) -> bool:
    return any(map(str.isdecimal, normalise_answer(text)))


def _require_no_other_guess(ours: Fields, found: Predictions) -> None:
    """`answer` was taken for the guess, and no other column may be full of answers."""
    name, known = ours.taken["prediction"], {*map(normalise_answer, found.questions.answers.names)}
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
    """Beside the guess, an `answer` must be a copy of the truth."""
    copy = ours.only(range(len(ours.table)))
    copy.named = {"answer": other}
    cells = zip(answers.cells_of(copy), copy.places(), strict=True)
    firsts = ["" if cell is None else answers.listed(cell, where)[0] for cell, where in cells]
    copied = ["" if at is None else firsts[at] for at in order]
    earned = question_accuracy(questions, copied, forgiving=True)
    if odd := sum(bool(text) and not points for text, points in zip(copied, earned, strict=True)):
        why = f", since {other} is not the truth in {odd:,} rows"
        raise ours.tie("prediction", [ours.taken["prediction"], other], why)
