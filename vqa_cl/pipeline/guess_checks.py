"""Whether the field that was taken for the guess is the guess."""

from collections.abc import Sequence

from vqa_cl import console
from vqa_cl.data.questions import Questions
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import VAGUE, Fields, meanings
from vqa_cl.datasets.readers.records.predictions import Guesses
from vqa_cl.datasets.readers.records.table import KEY, squashed
from vqa_cl.evaluation.metric import question_accuracy
from vqa_cl.evaluation.predictions import Predictions

# Of the questions, the share on which an answer earns any points.
NO_MODEL_REACHES = 0.98


def prefer_answer(guesses: Guesses, questions: Questions) -> None:
    """In VQA's results format `answer` is the guess, unless it proves to be the truth."""
    other, name, fields = guesses.name, guesses.passed_over, guesses.fields
    if not name or kind_of(guesses.path) != "json":
        return
    given = dict(zip(guesses.ids, fields.table.cells(name), strict=True))
    said = [given.get(key) for key in questions.ids]
    if fields.taken.get("question_id") != "question_id" or {*map(type, said)} - {str, int}:
        return
    is_single = questions.scores is None and questions.answers.codes.shape[1] == 1
    if _earning(questions, [*map(str, said)]) >= (1 if is_single else NO_MODEL_REACHES):
        return
    # A-OKVQA's right option need not be among its direct answers.
    if squashed(other).endswith("prediction") or questions.conventions.benchmark:
        _warn_of_two(guesses, name)
    else:
        guesses.take(name)  # `check_the_field` warns of the other.


def warn_of_other_fields(guesses: Guesses, truth: Fields) -> None:
    """For a table alone, where no name says which field is the guess."""
    fields, taken = guesses.fields, (guesses.name, truth.taken["answer"])
    is_vague = guesses.name.lower() in ",".join(VAGUE["prediction"]).split(",")
    unknown = [name for name in fields.table.names if not meanings([name], fields.named)]
    if is_vague and unknown and "prediction" not in fields.named:
        console.warn(
            f"`{taken[0]}` is taken for the guess, and `{taken[1]}` for the truth. If that is "
            f"wrong, {_advice(fields)}"
        )


def check_the_field(guesses: Guesses, matched: Predictions) -> None:
    """It may hold the truth, nothing, or the numbers of classes."""
    fields, name, questions = guesses.fields, guesses.name, matched.questions
    if "prediction" in fields.named:
        return
    has_others = bool({*fields.table.names} - {KEY, *fields.taken.values()})
    may_be_truth = name.lower() == "answer" and has_others
    earning = _earning(questions, matched.answers) if may_be_truth else 0
    if (rivals := guesses.rivals) and earning >= NO_MODEL_REACHES:
        raise fields.tie("prediction", [name, *rivals])
    if rivals:
        _warn_of_two(guesses, rivals[0])
    elif earning >= NO_MODEL_REACHES:
        console.warn(
            f"{earning:.0%} of the predictions earn points. If `{name}` in {guesses.path.name} "
            f"is the truth, {_advice(fields)}"
        )
    if not any(map(str.strip, matched.answers)):
        console.warn(
            f"Every prediction in `{name}` is empty. If another field is meant, {_advice(fields)}"
        )
    if all(map(str.isdecimal, matched.answers)) and (questions.kind[:] != "number").any():
        console.warn(
            f"Every prediction in `{name}` is a whole number, and not every answer is. If these "
            f"are the numbers of classes, {_advice(fields)}"
        )


def _warn_of_two(guesses: Guesses, other: str) -> None:
    console.warn(
        f"`{guesses.name}` is scored, but `{other}` could be the guess as well. To be sure, "
        f"{_advice(guesses.fields)}"
    )


def _earning(questions: Questions, answers: Sequence[str]) -> float:
    return float((question_accuracy(questions, answers, forgiving=True) > 0).mean())


def _advice(fields: Fields) -> str:
    return f"name the guess with dataset.columns.prediction=NAME. It has {fields.listed}."
