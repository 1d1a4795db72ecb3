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
    # "is this an orange" and "is this orange" ask different things, as do "is there a dog" and
    # "is this a dog". So what follows "is" or "are" counts, but for "the" against "this".
    opening = words[:1]
    if words[0] in ("is", "are") and len(words) > 2:
        opening += ["there" if words[1] == "there" else "the", *["a"] * _is_a(words)]
    return " ".join([*opening, *(_SAME.get(w, w) for w in words[1:] if w not in _FILLERS)])


def _is_a(words: list[str]) -> bool:
    """Whether it asks what something is, as "is this a cat" does."""
    return words[1] != "there" and not {"a", "an"}.isdisjoint(words[2:])
