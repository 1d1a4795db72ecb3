"""Whether rows of two files are about the same question on the same image."""

import re
from collections.abc import Mapping
from functools import cache

from vqa_cl.data.image_keys import could_be_one, image_key
from vqa_cl.data.text import question_characters
from vqa_cl.datasets.readers.records import answers, embedded
from vqa_cl.datasets.readers.records.fields import Fields
from vqa_cl.datasets.readers.records.table import is_filled, squashed
from vqa_cl.errors import UserError

_NOT_WORDS = re.compile(r"<image[^>]*>|[?!.,:;]")


def require_agreement(ours: Fields, theirs: Fields, pairs: Mapping[int, int]) -> bool:
    """`pairs` leads from their rows to ours. Returns whether there was anything to compare."""
    columns = {"question": question_columns(ours, theirs), "image": image_columns(ours, theirs)}
    if (mine := ours.candidates("options")) and (other := theirs.candidates("options")):
        columns["options"] = mine[0], other[0]
    compared = False
    for field, names in columns.items():
        if not names:
            continue
        sides = list(zip((ours, theirs), names, strict=True))
        mine, other = (keys_of(side, field, name) for side, name in sides)
        compared = compared or (any(mine) and any(other))
        same = could_be_one if field == "image" else _holds
        if odd := [
            (o, t) for t, o in pairs.items() if mine[o] and other[t] and not same(mine[o], other[t])
        ]:
            shown = [
                f"{side.table.place(row)} has {[*side.table.cells(name)][row]!r:.80}"
                for (side, name), row in zip(sides, odd[0], strict=True)
            ]
            raise UserError(
                f"The {field} differ{'s' * (field != 'options')} in {len(odd):,} of the "
                f"{len(pairs):,} rows that the files pair by id or position: {shown[0]}, and "
                f"{shown[1]}. Use files of the same split and subset."
            )
    return compared


def question_columns(ours: Fields, theirs: Fields) -> tuple[str, str] | None:
    """In ours a prompt will do, unless it is the same instruction in every row."""
    prompts = [n for n in ours.candidates("prompt") if len({*map(str, ours.head(n))}) > 1]
    mine = ours.candidates("question", vague=False) or prompts
    other = theirs.candidates("question")
    return (mine[0], other[0]) if mine and other else None


def image_columns(ours: Fields, theirs: Fields) -> tuple[str, str] | None:
    """The two with most names in common. With none, an id is not held against a file's name."""
    found = {}
    for mine in ours.candidates("image"):
        for other in theirs.candidates("image"):
            sides = keys_of(ours, "image", mine), keys_of(theirs, "image", other)
            first, second = ({key.rpartition("/")[2] for key in side} for side in sides)
            if first & second or squashed(mine).endswith("id") == squashed(other).endswith("id"):
                found[mine, other] = len(first & second)
    return max(found, key=found.__getitem__, default=None)


def keys_of(fields: Fields, field: str, name: str) -> list[str]:
    """Each row's image or question, in a form that does not depend on how it was typed."""
    cells = fields.table.cells(name)
    if field == "options":
        return [" | ".join(options) for options in answers.options_of(fields)]
    if field == "image":
        key = cache(lambda text: image_key(text.removesuffix(".0")))
        return [key(str(embedded.name_of(c, name))) if is_filled(c) else "" for c in cells]
    words = cache(lambda text: " ".join(question_characters(_NOT_WORDS.sub(" ", text))))
    return [words(str(cell)) if is_filled(cell) else "" for cell in cells]


def _holds(first: str, second: str) -> bool:
    """Either may have instructions around it."""
    return f" {first} " in f" {second} " or f" {second} " in f" {first} "
