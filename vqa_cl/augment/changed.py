"""Makes whole rows of the records that a user's augmentation has changed."""

from collections import Counter
from collections.abc import Sequence

from vqa_cl.data.image_keys import image_key
from vqa_cl.data.questions import Record
from vqa_cl.data.written import ASSISTANT, PICTURE, Message, messages_of, packed

ChatKey = tuple[int, str, int]  # A chat's place and text, and which of its copies it is.


def renewed(made: Sequence[Record], originals: Sequence[Record]) -> list[Record]:
    """Give augmented records new ids, and clear what they inherited that may no longer hold.

    Changes to the questions of a chat go into that chat. Each copy of a chat is a sample.
    """
    by_id = {record.id: record for record in originals}
    copies: Counter[tuple[int, str, int]] = Counter()
    chats: dict[ChatKey, list[Message]] = {}
    records = []
    keys = []
    for number, record in enumerate(made):
        original = by_id.get(record.id, record)
        if [*record.answers] != [*original.answers]:
            record = record._replace(reply="")
        copies[record.place, record.chat, record.turn] += 1
        key = record.place, record.chat, copies[record.place, record.chat, record.turn]
        if record.chat:
            if key not in chats:
                chats[key] = messages_of(record.chat)
            _apply_changes(chats[key], record, original)
        keys.append(key)
        records.append(
            record._replace(id=number, majority="", question_type="", answer_type="", program="")
        )
    texts = {key: (place, packed(messages)) for place, (key, messages) in enumerate(chats.items())}
    return [
        record._replace(place=texts[key][0], chat=texts[key][1]) if record.chat else record
        for record, key in zip(records, keys, strict=True)
    ]


def _apply_changes(messages: list[Message], record: Record, original: Record) -> None:
    asked = messages[record.turn]
    if record.question != original.question:
        text = PICTURE * len(asked.pictures) + record.question
        messages[record.turn] = asked._replace(text=text)
    if not record.reply and record.answers:
        messages[record.turn + 1] = Message(ASSISTANT, record.answers[0])
    if record.image != original.image:
        for at, message in enumerate(messages):
            pictures = [
                image_key(record.image) if p == original.image else p for p in message.pictures
            ]
            messages[at] = message._replace(pictures=pictures)
