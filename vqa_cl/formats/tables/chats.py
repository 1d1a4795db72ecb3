"""Chats, as LLaVA, ShareGPT, OpenAI and TRL write them."""

import re
import sys
from collections.abc import Sequence
from typing import Any

from vqa_cl.data.written import ASSISTANT, BREAK, PICTURE, SYSTEM, UNREAD, USER, Message
from vqa_cl.errors import UserError, require_choice

ROLES = {
    "human": USER,
    "user": USER,
    "gpt": ASSISTANT,
    "assistant": ASSISTANT,
    "model": ASSISTANT,
    "system": SYSTEM,
    "developer": SYSTEM,
    "tool": "tool",
}
SHORT_TEXT = 24  # Such texts repeat, as "Yes" does, and are held once.
# A line break beside a picture's mark only parts the two, and a chat template does that itself.
_MARK = re.compile(r"(?:<\|?image\|?>|<img>(.*?)</img>)\n?|\n<\|?image\|?>\Z")
_PICTURE_KEYS = ("image", "image_url", "url", "path")
_PLAIN_KEYS = {"from": "value", "role": "content"}


def as_message(entry: dict[str, Any]) -> Message | None:
    """A JSON object that is a role and a text. As a `Message` it takes a third of the memory."""
    if len(entry) != 2:
        return None
    for role_key, text_key in _PLAIN_KEYS.items():
        role, text = entry.get(role_key), entry.get(text_key)
        if type(role) is str and type(text) is str and role in ROLES:
            return Message(ROLES[role], sys.intern(text) if len(text) < SHORT_TEXT else text)
    return None


def is_chat(cell: object) -> bool:
    if not (isinstance(cell, list) and cell):
        return False
    first = cell[0]
    if not isinstance(first, dict):
        return isinstance(first, Message)
    return not (
        first.keys().isdisjoint(_PLAIN_KEYS) or first.keys().isdisjoint(_PLAIN_KEYS.values())
    )


def read_chat(turns: Sequence[Any], where: str) -> list[Message]:
    """A picture is its cell, or None where the chat only marks its place.

    Several messages of the user's in a row are one turn.
    """
    messages: list[Message] = []
    for turn in turns:
        if not isinstance(turn, Message | dict):
            raise UserError(f"{where} has {turn!r:.60} among its messages, with no role.")
        message = turn if isinstance(turn, Message) else _from_object(turn, where)
        if message.role != ASSISTANT and "<" in message.text:
            message = _with_marks(message)
        if messages and message.role == messages[-1].role == USER:
            message = _joined(messages.pop(), message)
        messages.append(message)
    return messages


def with_pictures(messages: Sequence[Message], beside: Sequence[str]) -> list[Message]:
    """Fills the marked places with the pictures that the record lists `beside` its chat.

    Pictures with no place go before the first question, and places with no picture go.
    """
    left, filled = list(beside), []
    for message in messages:
        if None in message.pictures:
            first, *pieces = message.text.split(PICTURE)
            text, pictures = first, []
            for picture, piece in zip(message.pictures, pieces, strict=True):
                if picture is None and left:
                    picture = left.pop(0)
                if picture is not None:
                    text += PICTURE
                    pictures.append(picture)
                text += piece
            message = Message(message.role, text, pictures)
        filled.append(message)
    if left:
        at = next(at for at, message in enumerate(filled) if message.role == USER)
        if filled[at].pictures:  # They follow those that have a place, and so keep their order.
            at = max(at for at, message in enumerate(filled) if message.pictures)
            head, mark, tail = filled[at].text.rpartition(PICTURE)
            text = head + mark + PICTURE * len(left) + tail
        else:
            text = PICTURE * len(left) + filled[at].text
        filled[at] = Message(filled[at].role, text, [*filled[at].pictures, *left])
    return filled


def _from_object(turn: dict[str, Any], where: str) -> Message:
    role = str(turn.get("role") or turn.get("from")).strip().lower()
    require_choice(f"{where}: role", role, ROLES)
    content = turn.get("content", turn.get("value"))
    text, pictures = UNREAD if turn.get("tool_calls") else "", []
    for part in content if isinstance(content, list) else [content]:
        part = part if isinstance(part, dict) else {"text": part}
        kind = str(part.get("type"))
        picture = next(filter(None, map(part.get, _PICTURE_KEYS)), None)
        if "video" in kind or "audio" in kind:
            text += UNREAD
        elif picture or "image" in kind:
            text += PICTURE
            pictures.append(picture.get("url", picture) if isinstance(picture, dict) else picture)
        if part.get("text") is not None and part["text"] != "":
            follows_text = bool(text) and not text.endswith(PICTURE)
            text += (BREAK if follows_text else "") + str(part["text"])
    return Message(ROLES[role], text, pictures)


def _with_marks(message: Message) -> Message:
    """With a PICTURE for each `<image>` and `<img>PATH</img>` of its text."""
    pictures: list[Any] = []

    def marked(found: re.Match[str]) -> str:
        pictures.append(found[1] or None)
        return PICTURE

    first, *pieces = message.text.split(PICTURE)
    if len(pieces) != len(message.pictures):
        return message
    text = _MARK.sub(marked, first)
    for picture, piece in zip(message.pictures, pieces, strict=True):
        pictures.append(picture)
        text += PICTURE + _MARK.sub(marked, piece)
    return Message(message.role, text, pictures)


def _joined(first: Message, second: Message) -> Message:
    are_texts = not (first.text.endswith(PICTURE) or second.text.startswith(PICTURE))
    text = first.text + ("\n" if are_texts else "") + second.text
    return Message(USER, text, [*first.pictures, *second.pictures])
