"""What each row of a table asks: as a question about one picture, or whole, as it was written."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

from vqa_cl.data.image_keys import image_key
from vqa_cl.data.questions import Record
from vqa_cl.data.written import SYSTEM, UNREAD, Message, packed
from vqa_cl.errors import UserError, some
from vqa_cl.formats import values
from vqa_cl.formats.pictures import is_picture
from vqa_cl.formats.tables.chats import with_pictures
from vqa_cl.formats.tables.fields import NONE, Fields, question_ids
from vqa_cl.formats.tables.images import all_images, further_columns, names_in, single_images
from vqa_cl.formats.tables.table import is_filled

_OTHER_MEDIA = ("video", "videos", "audio", "audios")
_TYPES = ("question_type", "answer_type")


class Asked(NamedTuple):
    records: list[Record]  # One for each row, still without its answers.
    left_out: set[int]  # The rows that the model cannot take.
    warnings: list[str]


def single_questions(fields: Fields) -> Asked:
    """For a model that takes a question and one picture."""
    ids, images, path = question_ids(fields), single_images(fields), fields.table.path
    left_out = {row for row, image in enumerate(images) if not image}
    if len(left_out) == len(images):
        raise UserError(f"No question of {path} has a single picture.")
    rows = zip(ids, images, fields.cells("question"), fields.places(), strict=True)
    records = [
        Record(key, image, values.question_text(text, where) if image else "")
        for key, image, text, where in rows
    ]
    note = f"{len(left_out):,} questions of {path.name} lack a single picture, and are left out."
    return Asked(records, left_out, [note] if left_out else [])


def whole_rows(fields: Fields) -> Asked:
    """For a model that takes chats, context, and any number of pictures."""
    ids, images = question_ids(fields), all_images(fields)
    is_text_only = fields.named.get("image", "").lower() == NONE
    if not (fields.spread.chats or "image" in fields.taken or is_text_only):
        raise UserError(f"{fields.lacks('image')} For text alone, set dataset.columns.image=none.")
    for field in ("context", "system"):
        fields.find(field)
    columns = ids, images, *map(fields.cells, ("question", "context", "system"))
    rows = zip(*columns, strict=True)
    if fields.spread.chats:
        records, warnings = _from_chats(fields, rows)
    else:
        records, warnings = [*map(_plain_record, rows, fields.places())], []
    left_out = _with_other_media(fields, records)
    if len(left_out) == len(records):
        raise UserError(f"Every row of {fields.table.path} has video, sound or a tool's call.")
    if left_out:
        places = some([fields.table.place(row) for row in sorted(left_out)[:4]], 3)
        warnings.append(
            f"{len(left_out):,} questions have video, sound or a tool's call, which the model is "
            f"not shown, and are left out: {places}."
        )
    return Asked(records, left_out, warnings)


def _plain_record(row: tuple[Any, ...], where: str) -> Record:
    key, images, question, context, system = row
    return Record(
        key,
        images[0] if images else "",
        values.long_text(question, "question", where),
        context=_optional(context, "context", where),
        more_images=images[1:],
        system=_optional(system, "system message", where),
    )


def _optional(cell: object, what: str, where: str) -> str:
    is_empty = not is_filled(cell) or cell == "nan"  # As a table that pandas has saved has it.
    return "" if is_empty else values.long_text(cell, what, where)


def _from_chats(fields: Fields, rows: Iterator[Any]) -> tuple[list[Record], list[str]]:
    spread, records, unfilled = fields.spread, [], []
    place, chat, shift, pictures = -1, "", 0, list[str]()
    for row, (key, beside, question, context, system) in enumerate(rows):
        number = fields.rows[row]
        if spread.records[number] != place:
            place, where = spread.records[number], fields.table.place(row)
            given = spread.take_chat(place)
            messages = _whole_chat(given, beside, where)
            pictures = [name for message in messages for name in message.pictures]
            messages = [*map(_by_keys, messages)]
            if not pictures and any(message.pictures for message in given):
                unfilled.append(where)
            # A chat is asked as it stands, so its context can only go into its system message.
            parts = _optional(system, "system message", where), _optional(context, "context", where)
            shift = 0
            if any(parts) and messages[0].role != SYSTEM:
                messages, shift = [Message(SYSTEM, "\n".join(filter(None, parts))), *messages], 1
            chat, more = packed(messages), tuple(pictures[1:])
        image, turn = pictures[0] if pictures else "", spread.turns[number] + shift
        records.append(Record(key, image, question, more_images=more, chat=chat, turn=turn))
    is_text_only = fields.named.get("image", "").lower() == NONE
    if unfilled and not (is_text_only or any(record.image for record in records)):
        raise fields.lacks("image")
    note = (
        f"{len(unfilled):,} chats mark the place of a picture and have none: {some(unfilled, 3)}."
    )
    return records, [note] if unfilled and not is_text_only else []


def _whole_chat(given: list[Message], beside: tuple[str, ...], where: str) -> list[Message]:
    """With the names of its pictures, wherever the record has them."""
    messages = []
    for message in given:
        values.require_length(message.text, "a message", where)
        if any(message.pictures):
            names = [cell and (*names_in(cell, where), None)[0] for cell in message.pictures]
            message, beside = message._replace(pictures=names), ()
        messages.append(message)
    return with_pictures(messages, beside)


def _by_keys(message: Message) -> Message:
    if not message.pictures:
        return message
    return message._replace(pictures=[*map(image_key, message.pictures)])


def _with_other_media(fields: Fields, records: list[Record]) -> set[int]:
    mark, before, has_mark, found = packed([UNREAD])[2:-2], "", False, set()
    for row, record in enumerate(records):
        if record.chat is not before:
            before, has_mark = record.chat, mark in record.chat
        if has_mark:
            found.add(row)
    for name in filter(None, map(fields.table.spelled, _OTHER_MEDIA)):
        cells = enumerate(fields.table.cells(name))
        found |= {row for row, cell in cells if is_filled(cell) and not records[row].image}
    return found


def other_columns(fields: Fields) -> Iterator[str]:
    """For each row, the cells that stand for no field, packed. Scores can be grouped by them."""
    used = {n for field, n in fields.taken.items() if field not in _TYPES or n == field}
    used |= {*fields.spread.chat_columns, *further_columns(fields), fields.pictures or ""}
    used |= {"question", "assistant", "answers"}
    columns = {}
    for name in fields.table.names:
        with suppress(UserError):  # Two columns of one name matter only if they are read.
            if name not in used and not any(map(is_picture, fields.head(name))):
                columns[name] = fields.table.cells(name)
    if not columns:
        yield from repeat("", len(fields.table))
    known: dict[str, str] = {}
    for cells in zip(*columns.values(), strict=True):
        text = packed(_as_texts(dict(zip(columns, cells, strict=True))))
        yield known.setdefault(text, text)


def _as_texts(cells: dict[str, Any], above: str = "") -> dict[str, str | list[str]]:
    """Single values and lists of them, also one level down, as in `types.structural`."""
    found: dict[str, str | list[str]] = {}
    for name, cell in cells.items():
        if isinstance(cell, str | int | float) and is_filled(cell) and not is_picture(cell):
            found[f"{above}{name}"] = str(cell).strip()
        elif isinstance(cell, list) and cell and all(isinstance(v, str | int) for v in cell):
            found[f"{above}{name}"] = [*map(str, cell)]
        elif isinstance(cell, dict) and not above:
            found |= _as_texts(cell, f"{name}.")
    return found
