"""From records that hold several questions to a table with one question a row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice, repeat
from typing import Any, NamedTuple

from vqa_cl.data.written import ASSISTANT, USER, Message, words_of
from vqa_cl.errors import UserError
from vqa_cl.formats.tables.chats import is_chat, read_chat
from vqa_cl.formats.tables.table import Picked, Rows, Table, squashed

_CHATS = ("conversations", "conversation", "messages")
Names = Callable[[str], Sequence[str]]  # The names that a field may have.
Parts = list[dict[str, Any]]  # The fields of each question of one record.


class Exchange(NamedTuple):
    number: int
    turn: int
    reply: Message | None
    pictures: list[Any] | None  # The latest that the chat itself has given.


class Spread(NamedTuple):
    table: Table
    records: Sequence[int]  # For each of its rows, the number of the record that it came from.
    numbers: Sequence[int]  # For each row, its number among all questions of the file.
    chats: Sequence[list[Message]] = ()  # For each record, if the records are chats.
    turns: Sequence[int] = ()  # For each row, which message of its chat it is.
    lengths: Sequence[int] = ()  # For each record, how many messages it has.
    chat_columns: Sequence[str] = ()

    def ends_chat(self, row: int) -> bool:
        """Whether no message follows the row's question."""
        return self.turns[row] == self.lengths[self.records[row]] - 1

    def take_chat(self, record: int) -> list[Message]:
        """A large file has no room for its chats in two forms, so only their pictures stay here."""
        messages = [*self.chats[record]]
        self.chats[record][:] = [message for message in messages if any(message.pictures)]
        return messages


def one_question_a_row(table: Table, names_for: Names, first_turns: bool = False) -> Spread:
    """From a chat, from a list of records inside each, or from lists of questions and answers.

    With `first_turns`, one question stands for each chat.
    """
    asked = _first_of(table, names_for("question"))
    chat_columns = _chat_columns(table, asked, names_for)
    if chat_columns:
        answer = _first_of(table, names_for("answer"))
        has_answer = answer is not None and answer not in chat_columns
        return _from_chats(table, chat_columns, first_turns, has_answer)
    if asked and isinstance(next(table.cells(asked), None), list):
        beside = [table.spelled(n) for f in ("answer", "question_id") for n in names_for(f)]
        names = list(dict.fromkeys([asked, *filter(None, beside)]))
        return _from_parts(table, _zipped(table, names))
    wanted = {*map(squashed, names_for("question"))}
    for name in () if asked else table.names:
        lists = (cell for cell in _head(table, name) if isinstance(cell, list))
        first = next((cell[0] for cell in lists if cell and isinstance(cell[0], dict)), {})
        if wanted & {*map(squashed, first)} or {"user", "assistant"} <= first.keys():
            cells = table.cells(name)
            return _from_parts(table, (cell if isinstance(cell, list) else [] for cell in cells))
    return Spread(table, range(len(table)), range(len(table)))


def _first_of(table: Table, names: Iterable[str]) -> str | None:
    return next(filter(None, map(table.spelled, names)), None)


def _head(table: Table, name: str) -> Iterator[Any]:
    return islice(table.cells(name), 100)


def _chat_columns(table: Table, asked: str | None, names_for: Names) -> list[str]:
    """The column of whole chats, or TRL's two of a prompt and its completion."""

    def holding_chats(names: Iterable[str]) -> list[str]:
        spelled = filter(None, map(table.spelled, names))
        return [name for name in spelled if any(map(is_chat, _head(table, name)))][:1]

    whole = [] if asked else holding_chats(_CHATS)
    prompt = holding_chats([asked or "prompt"])
    if whole or not prompt:
        return whole
    return prompt + holding_chats([*names_for("answer"), "completion", "chosen"])


def _from_chats(
    table: Table, columns: Sequence[str], first_turns: bool, has_answer: bool
) -> Spread:
    """Each turn of the user's is a row, with the reply that follows it.

    If the table `has_answer` in a column, and a chat ends with a question, it answers that one.
    """
    chats, records, numbers, turns, count = [], [], [], [], 0
    questions, replies, pictures = list[str](), list[str | None](), list[Any]()
    for record, cells in enumerate(zip(*map(table.cells, columns), strict=True)):
        given = []
        for cell in cells:
            if isinstance(cell, list):
                given += cell
                cell.clear()  # From here on, `chats` alone holds the messages.
        messages = read_chat(given, table.place(record))
        chats.append(messages)
        every = kept = _exchanges(messages, count)
        if has_answer and messages and messages[-1].role == USER:
            kept = every[-1:]
        elif first_turns:
            kept = [one for one in every if one.reply and one.reply.text.strip()][:1] or every[:1]
        count += len(every)
        for number, turn, reply, shown in kept:
            records.append(record)
            numbers.append(number)
            turns.append(turn)
            questions.append(words_of(messages[turn]).strip())
            replies.append(words_of(reply) if reply else None)
            pictures.append(shown)
    own: dict[str, Sequence[Any]] = {"question": questions}
    if any(reply is not None for reply in replies):
        own["assistant"] = replies
    if len(columns) == 2 or squashed(columns[0]) not in _CHATS:  # The user may have named them.
        own |= dict(zip(columns, (questions, replies), strict=False))
    if any(pictures):
        outer = table.spelled("image")
        beside = Picked(table, records).column(outer) if outer else repeat(None)
        own["image"] = [inside or cell for inside, cell in zip(pictures, beside, strict=False)]
    lengths = [*map(len, chats)]
    return Spread(_with_ids(table, records, own), records, numbers, chats, turns, lengths, columns)


def _exchanges(messages: Sequence[Message], first_number: int) -> list[Exchange]:
    found: list[Exchange] = []
    shown = None
    for turn, message in enumerate(messages):
        if message.pictures and any(message.pictures):  # They hold for the turns that follow too.
            shown = [picture for picture in message.pictures if picture]
        if message.role == USER:
            following = messages[turn + 1] if turn + 1 < len(messages) else None
            reply = following if following and following.role == ASSISTANT else None
            found.append(Exchange(first_number + len(found), turn, reply, shown))
    return found


def _from_parts(table: Table, each: Iterator[Parts]) -> Spread:
    pairs = [(record, part) for record, parts in enumerate(each) for part in parts]
    records = [record for record, _ in pairs]
    inner = Rows(table.path, [part for _, part in pairs], [at + 1 for at in records], "record")
    own: dict[str, Sequence[Any]] = {name: [*inner.column(name)] for name in inner.names}
    return Spread(_with_ids(table, records, own), records, range(len(records)))


def _with_ids(table: Table, records: Sequence[int], own: dict[str, Sequence[Any]]) -> Table:
    """The questions of record 7 get the ids 7, 7-2, 7-3 and so on, unless they have their own."""
    counts = [count for _, same in groupby(records) for count, _ in enumerate(same, start=1)]
    for name in filter(None, map(table.spelled, ("id", "question_id", "qid"))):
        if squashed(name) not in map(squashed, own) and max(counts, default=1) > 1:
            ids = zip(Picked(table, records).column(name), counts, strict=True)
            own[name] = [key if count == 1 else f"{key}-{count}" for key, count in ids]
    return Picked(table, records, own)


def _zipped(table: Table, names: Sequence[str]) -> Iterator[Parts]:
    for row, cells in enumerate(zip(*map(table.cells, names), strict=True)):
        if not all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells):
            raise UserError(
                f"{table.place(row)}: {' and '.join(names)} are not lists of one length."
            )
        yield [dict(zip(names, values, strict=True)) for values in zip(*cells, strict=True)]
