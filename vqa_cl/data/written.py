"""Rows as they were written: their chats, pictures, context, options and replies.

Everything is a column with an entry for each question, so it follows any subset by position.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.columns import Column

SYSTEM = "system"
USER = "user"
ASSISTANT = "assistant"
UNTAUGHT = "untaught"  # The role of a reply that is only shown: it is empty, or marked so.
# Marks inside a message. Unicode keeps these from being characters, so no text has them by chance.
PICTURE = "\ufdd0"  # Where a picture goes.
BREAK = "\ufdd1"  # Between two parts of text.
UNREAD = "\ufdd2"  # For what no model here is shown, such as video or a tool's call.
NO_PICTURE = "(no picture) "  # With a hash behind it, it names the image of a row of text alone.


class Message(NamedTuple):
    """One turn of a chat."""

    role: str
    text: str
    pictures: Sequence[Any] = ()  # One for each PICTURE in the text.


def words_of(message: Message) -> str:
    """A message's text without the marks for pictures and other parts."""
    return message.text.replace(PICTURE, " ").replace(BREAK, " ").replace(UNREAD, "")


def packed(value: object) -> str:
    """A list or a mapping as the text of a cell. An empty one is an empty text."""
    return json.dumps(value, separators=(",", ":")) if value else ""


def messages_of(chat: str) -> list[Message]:
    """Unpack the messages of a packed chat."""
    return [Message(*message) for message in json.loads(chat)]


@dataclass(frozen=True)
class Written:
    """A split's rows as they were written, with one entry for each question.

    The questions of one chat each hold all of it. What a row lacks is an empty text.
    """

    question: Column
    reply: Column  # Of several true answers, the commonest.
    pictures: Column  # The keys of all the row's pictures, as a packed list.
    system: Column
    context: Column
    options: Column  # A packed list.
    chat: Column  # A packed list of messages. If set, it includes the four columns above.
    others: Column  # The row's other columns, as a packed mapping.
    turn: NDArray[np.int32]  # Which message of the chat the question is.
    place: NDArray[np.int32]  # The number of the row's record in its file.

    @classmethod
    def of_questions(cls, question: Column, picture: Column, reply: Column) -> "Written":
        """Build rows that have a question, one picture and a reply, and nothing else."""
        size = len(question)
        blank = Column(np.zeros(size, np.int32), [""])
        pictures = Column(picture.codes, [packed([key]) for key in picture.names])
        numbers = np.zeros(size, np.int32), np.arange(size, dtype=np.int32)
        return cls(question, reply, pictures, blank, blank, blank, blank, blank, *numbers)

    def __len__(self) -> int:
        return len(self.place)

    def __getitem__(self, rows: Any) -> "Written":
        """Those rows. This is quick, since they keep all the distinct texts."""
        columns = {name: Column(c.codes[rows], c.names) for name, c in self.columns.items()}
        return Written(**columns, turn=self.turn[rows], place=self.place[rows])

    def select(self, rows: NDArray[np.int64]) -> "Written":
        """Those rows, with only the texts that they use."""
        columns = {name: column.select(rows) for name, column in self.columns.items()}
        return Written(**columns, turn=self.turn[rows], place=self.place[rows])

    def joined(self, other: "Written") -> "Written":
        """These rows followed by the other's."""
        columns = {name: c.joined(other.columns[name]) for name, c in self.columns.items()}
        turn = np.concatenate([self.turn, other.turn])
        return Written(**columns, turn=turn, place=np.concatenate([self.place, other.place]))

    @property
    def columns(self) -> dict[str, Column]:
        """The fields that are a `Column`, by name."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in found.items() if isinstance(value, Column)}

    def options_of(self, row: int) -> list[str]:
        """The options of a multiple-choice row. Empty for any other."""
        return json.loads(self.options[row] or "[]")

    def pictures_of(self, row: int) -> list[str]:
        """The keys of a row's pictures."""
        return json.loads(self.pictures[row] or "[]")

    @cached_property
    def picture_keys(self) -> list[str]:
        """The keys of all rows' pictures, each once."""
        lists = (
            json.loads(self.pictures.names[at] or "[]") for at in np.unique(self.pictures.codes)
        )
        return list(dict.fromkeys(key for keys in lists for key in keys))

    @cached_property
    def _other_cells(self) -> list[dict[str, Any]]:
        return [json.loads(cells or "{}") for cells in self.others.names]

    @property
    def other_names(self) -> list[str]:
        """The names of the file's columns that stand for no field."""
        return list(dict.fromkeys(name for cells in self._other_cells for name in cells))

    def other(self, name: str) -> list[Any]:
        """The cells of one of `other_names`. A cell is a text, a list of texts, or None."""
        return [self._other_cells[code].get(name) for code in self.others.codes.tolist()]

    @cached_property
    def first_of_chat(self) -> NDArray[np.int64]:
        """For each row, the row of its chat's first question. Outside a chat, the row itself."""
        first = np.arange(len(self))
        has_chat = np.array([bool(chat) for chat in self.chat.names])
        rows = np.flatnonzero(has_chat[self.chat.codes])
        rows = rows[np.argsort(self.turn[rows], kind="stable")]
        chats = self.place[rows].astype(np.int64) * len(self.chat.names) + self.chat.codes[rows]
        _, earliest, group = np.unique(chats, return_index=True, return_inverse=True)
        first[rows] = rows[earliest[group]]
        return first

    def with_replies(self, replies: Mapping[int, str]) -> "Written":
        """A copy with other replies in some rows, and in those rows' chats."""
        chats: dict[int, list[Message]] = {}
        for row, text in replies.items():
            if self.chat[row]:
                first = int(self.first_of_chat[row])
                messages = chats.setdefault(first, messages_of(self.chat[row]))
                messages[self.turn[row] + 1] = Message(ASSISTANT, text)
        changed = {first: packed(messages) for first, messages in chats.items()}
        firsts = enumerate(self.first_of_chat.tolist())
        return replace(
            self,
            reply=Column.of(replies.get(row, text) for row, text in enumerate(self.reply[:])),
            chat=Column.of(changed.get(first) or self.chat[row] for row, first in firsts),
        )
