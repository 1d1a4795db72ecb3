"""Which field of a file holds the predictions, and what they are."""

import re

from vqa_cl.data.conventions import NO_PREDICTION
from vqa_cl.datasets.readers import values
from vqa_cl.datasets.readers.records import answers
from vqa_cl.datasets.readers.records.fields import Fields, is_vague, meanings
from vqa_cl.datasets.readers.records.table import is_filled, squashed
from vqa_cl.errors import UserError

_PRINTED = re.compile(r"""\[+(["'].*["'])\]+|\((["'].*["']),\)""", re.DOTALL)  # A list of texts.
# Names whose last word is one of these describe a question or a guess, and are not one.
_ABOUT = re.compile(
    r"(?!pred|guess)(.*[\W_])?(id|type|category|subject|topic|difficulty|level|source|lang|language"
    r"|hint|confidence|conf|scores?|probs?|probability|logits|time|seconds|latency|seed|epoch|error"
    r"|correct|accuracy|acc|hit|meta|metadata|dataset|url|path)|model(_name)?|[a-j]",
    re.IGNORECASE,
)


def find_prediction(fields: Fields, alone: bool) -> str:
    """A vague name, such as `answer` or `response`, counts only if no other field could be meant.

    A table that is `alone` holds the truth too.
    """
    if "prediction" in fields.named and not fields.table.spelled(fields.named["prediction"]):
        raise fields.lacks("prediction")
    if fields.candidates("prediction", vague=False):
        return fields.require("prediction")
    found, truths = fields.candidates("prediction"), fields.candidates("answer")
    if alone and [*map(squashed, truths)] == ["answer"]:
        fields.taken["prediction"] = truths[0]  # With that set aside, is there another truth?
        if len(found) > 1 or not fields.candidates("answer"):
            found = [name for name in found if name not in truths]
        del fields.taken["prediction"]
    if not found:
        hint = " If the guesses are all that it holds, add annotations=FILE." * alone
        raise UserError(f"{fields.lacks('prediction')}{hint}")
    others = [
        name
        for name in fields.table.names
        if name not in found
        and (not meanings([name], fields.naming) or (is_vague("answer", name) and not alone))
        and not _ABOUT.fullmatch(re.sub("(?<=[a-z])(?=[A-Z])", "_", name))
        and name not in fields.candidates("question_id")
    ]
    if len(found) + len(others) > 1:
        raise fields.tie("prediction", found + others)
    fields.taken["prediction"] = found[0]
    return found[0]


def read_predictions(fields: Fields) -> list[str]:
    """They stay as written: a metric may be sensitive to their form."""
    name, found = fields.taken["prediction"], []
    printed = [_PRINTED.fullmatch(str(cell)) for cell in fields.head(name) if is_filled(cell)]
    are_printed = 2 * sum(map(bool, printed)) > len(printed)
    for cell, where in zip(fields.cells("prediction"), fields.places(), strict=True):
        if are_printed and isinstance(cell, str) and (text := _PRINTED.fullmatch(cell)):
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
