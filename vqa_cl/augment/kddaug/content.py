"""The words that decide a question's answer. BERT's neighbours often differ in just one of them."""

import re

_SCENE = re.compile(
    r"\b(?:in|on) (?:the|this|that) (?:photo|photograph|picture|image|scene|shot)\b"
)
_SEEN = re.compile(
    r"\b(?:can|do) you see\b|\bcan be seen\b|\b(?:visible|shown|pictured|seen|here)$"
)
_FILLERS = frozenset(
    ["the", "a", "an", "any", "this", "that", "these", "those", "there", "is", "are", "'s"]
)
_SAME = {"photo": "picture", "image": "picture", "type": "kind", "sort": "kind", "colour": "color"}


def content_of(text: str) -> str:
    """`text` is in lower case. "how many dogs are in the photo" gives "how many dogs".

    The order of the words stays, and so do singular and plural.
    """
    words = _SEEN.sub("", _SCENE.sub("", text).strip()).split()
    if not words:
        return text
    # "is there a dog" and "is this a dog" ask different things, so such an opening stays.
    opening = words[:2] if words[0] in ("is", "are") and words[1:2] == ["there"] else words[:1]
    return " ".join([*opening, *(_SAME.get(w, w) for w in words[1:] if w not in _FILLERS)])
