"""Chats, as LLaVA, ShareGPT, OpenAI, TRL, Swift and The Cauldron write them."""

import ast
import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from vqa_cl.data.written import (
    ASSISTANT,
    BREAK,
    PICTURE,
    SYSTEM,
    UNREAD,
    UNTAUGHT,
    USER,
    Message,
)
from vqa_cl.errors import UserError, require_choice

TOOL = "tool"
ROLES = {
    **dict.fromkeys(("human", "user"), USER),
    **dict.fromkeys(("gpt", "assistant", "model"), ASSISTANT),
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("tool", "tool_call", "tool_response", "function_call", "observation"), TOOL),
}
SHORT_TEXT = 24  # Such texts repeat, as "Yes" does, and are held once.
# A line break beside a picture's mark only parts the two, and a chat template does that itself.
_MARK = re.compile(r"(?:<\|?image\|?>|<img>([^<>]+\.\w+)</img>)\n?|\n<\|?image\|?>\Z")
_PRINTED = re.compile(r"""\s*\[?\s*\{\s*["'](role|content|from|value|user)["']""")
_PICTURE_KEYS = ("image", "image_url", "url", "path")
_TEXT_KEYS = ("text", "value", "content")
_PLAIN_KEYS = {"from": "value", "role": "content"}


@dataclass(frozen=True)
class Nth:
    """A place in a chat for the record's picture of that index. Like None, it is false."""

    index: int

    def __bool__(self) -> bool:
        return False


def as_message(entry: dict[str, Any]) -> Message | None:
    """Turn a JSON object of a role and a text into a `Message`, a third of its size."""
    if len(entry) != 2:
        return None
    for role_key, text_key in _PLAIN_KEYS.items():
        role = entry.get(role_key)
        text = entry.get(text_key)
        if type(role) is str and type(text) is str and role in ROLES:
            return Message(ROLES[role], sys.intern(text) if len(text) < SHORT_TEXT else text)
    return None


def turns_in(cell: Any) -> list[Any]:
    """The messages that a cell holds, in whatever form. Empty if it is no chat."""
    if isinstance(cell, str) and _PRINTED.match(cell):
        cell = _parsed(cell)
    if isinstance(cell, dict) and cell and all(isinstance(v, list) for v in cell.values()):
        # Hugging Face turns a list of objects into an object of lists.
        cell = [dict(zip(cell, row, strict=True)) for row in zip(*cell.values(), strict=False)]
    first = cell[0] if isinstance(cell, list) and cell else None
    if not isinstance(first, dict):
        return cell if isinstance(first, Message) else []
    if first.keys() & _PLAIN_KEYS.keys() and first.keys() & _PLAIN_KEYS.values():
        return cell
    if all(isinstance(pair, dict) and {USER, ASSISTANT} <= pair.keys() for pair in cell):
        return [{"role": r, "content": pair[r]} for pair in cell for r in (USER, ASSISTANT)]
    return []


def _parsed(text: str) -> Any:
    """Parse a text as JSON, or as pandas prints a list into a CSV file."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return parse(text.strip())
    return text


def read_chat(turns: Sequence[Any], where: str) -> list[Message]:
    """Turn a chat in any known form into messages.

    A picture is its cell, or None where the chat only marks its place.

    Several messages of the user's in a row are one turn.
    """
    messages: list[Message] = []
    for turn in turns:
        if not isinstance(turn, Message | dict):
            raise UserError(f"{where} has {turn!r:.60} among its messages, with no role.")
        message = turn if isinstance(turn, Message) else _from_object(turn, where)
        if message.role == TOOL or (message.role == ASSISTANT and message.pictures):
            message = Message(message.role, UNREAD + message.text.replace(PICTURE, ""))
        elif message.role == ASSISTANT and not message.text.strip():
            message = Message(UNTAUGHT, "")
        elif message.role in (USER, SYSTEM) and "<" in message.text:
            message = _with_marks(message)
        if messages and message.role == messages[-1].role == USER:
            message = _joined(messages.pop(), message)
        messages.append(message)
    if messages and messages[-1] == Message(UNTAUGHT, ""):  # The place for an unknown reply.
        messages.pop()
    return messages


def with_pictures(messages: Sequence[Message], beside: Sequence[Any]) -> list[Message]:
    """Fills the marked places with the pictures that the record lists `beside` its chat.

    Pictures with no place go before the first question, and places with no picture go.
    """
    unused = dict(enumerate(beside))
    filled = []

    def for_place(place: Nth | None) -> Any:
        index = next(iter(unused), -1) if place is None else place.index
        unused.pop(index, None)
        return beside[index] if 0 <= index < len(beside) else None

    for message in messages:
        if not all(message.pictures):
            text, *pieces = message.text.split(PICTURE)
            pictures = []
            for given, piece in zip(message.pictures, pieces, strict=True):
                picture = given or for_place(given)
                if picture:
                    text += PICTURE
                    pictures.append(picture)
                text += piece
            message = Message(message.role, text, pictures)
        filled.append(message)
    left = [*unused.values()]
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
    name = str(turn.get("role") or turn.get("from")).strip().lower()
    require_choice(f"{where}: role", name, ROLES)
    role = ROLES[name]
    content = turn.get("content", turn.get("value"))
    parts = content if isinstance(content, list) else [content]
    if role == ASSISTANT and isinstance(content, list | dict) and not _are_parts(parts):
        parts = [json.dumps(content, ensure_ascii=False, default=str)]  # The reply is that JSON.
    message = _from_parts(role, parts)
    if turn.get("tool_calls"):
        return Message(role, UNREAD)
    if role == ASSISTANT and 0 in (turn.get("weight"), turn.get("loss")):
        return message._replace(role=UNTAUGHT)
    own = turn.get("images") or turn.get("image")
    if own and role == USER:
        return with_pictures([_with_marks(message)], own if isinstance(own, list) else [own])[0]
    return message


def _are_parts(parts: Sequence[Any]) -> bool:
    """Whether these are the parts of a message, such as `{"type": "text", "text": "Yes"}`."""
    known = {"type", "index", "source", "annotations", *_TEXT_KEYS, *_PICTURE_KEYS}
    if len(parts) == 1 and isinstance(parts[0], str):
        return True
    return bool(parts) and all(
        isinstance(part, dict) and {k for k, v in part.items() if v is not None} <= known
        for part in parts
    )


def _from_parts(role: str, parts: Sequence[Any]) -> Message:
    text = ""
    pictures = []
    for part in parts:
        part = part if isinstance(part, dict) else {"text": part}
        kind = str(part.get("type") or "text")
        said = next((part[key] for key in _TEXT_KEYS if part.get(key) is not None), "")
        if "image" in kind or ("text" in kind and any(map(part.get, _PICTURE_KEYS))):
            text += PICTURE
            pictures.append(_picture_of(part))
            said = part.get("text") or ""
        elif "text" not in kind:
            text += UNREAD
        if said != "":
            follows_text = bool(text) and not text.endswith(PICTURE)
            text += (BREAK if follows_text else "") + str(said)
    return Message(role, text, pictures)


def _picture_of(part: dict[str, Any]) -> Any:
    """The picture in one part of a message, or its index, or None for a bare place."""
    for key in (*_PICTURE_KEYS, "source", "value"):
        picture = part.get(key)
        if not picture:
            continue
        if not isinstance(picture, dict):
            return picture
        return f"data:,{picture['data']}" if picture.get("data") else picture.get("url", picture)
    return Nth(part["index"]) if isinstance(part.get("index"), int) else None


def _with_marks(message: Message) -> Message:
    """Replace each `<image>` and `<img>PATH</img>` in a message by a PICTURE."""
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
