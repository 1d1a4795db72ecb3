"""The nouns of a question, which tie it to objects in images."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from vqa_cl.errors import UserError, import_extra

IGNORED = frozenset({"photo", "picture"})
_BEFORE_NOUNS = ("a", "an", "the", "many")
_AUXILIARIES = ("is", "are", "has", "have", "do", "does")
SPACY_MODEL = "en_core_web_sm"
_ENDINGS = (
    ("s", ""),
    ("ses", "s"),
    ("xes", "x"),
    ("zes", "z"),
    ("ches", "ch"),
    ("shes", "sh"),
    ("oes", "o"),
    ("ves", "f"),
    ("ves", "fe"),
    ("ies", "y"),
    ("men", "man"),
)
# Where WordNet has the plural as a noun of its own, or a shorter one than people mean.
_UNCHANGED = frozenset(
    ["men", "clothes", "lens", "gas", "christmas", "canvas", "series", "scissors", "indoors"]
)
_IRREGULAR = {
    "children": "child",
    "feet": "foot",
    "geese": "goose",
    "mice": "mouse",
    "oxen": "ox",
    "busses": "bus",
    "vases": "vas",
    "cookies": "cooky",
}


class Noun(NamedTuple):
    """A noun that was found in a text."""

    position: int  # Among the words of its text.
    singular: str


Tagger = Callable[[Sequence[str]], Iterable[list[Noun]]]  # The nouns of each text.


@cache
def lemma(word: str) -> str:
    """The shortest form of a noun that is a word, as WordNet's lemmatiser finds it.

    TextBlob's lexicon stands in for WordNet's list of nouns, which would need a download.
    """
    from textblob.en import lexicon

    if word in _UNCHANGED or word in _IRREGULAR or word.endswith(("ss", "us", "sis", "nis")):
        return _IRREGULAR.get(word, word)
    forms = [word.removesuffix(old) + new for old, new in _ENDINGS if word.endswith(old)]
    # The lexicon gives a word one tag, so "bear" and "orange" are not nouns there.
    known = [f for f in forms if lexicon.get(f) == "NN"] or [f for f in forms if f in lexicon]
    return min(known, key=len, default=re.sub(r"(?<=ss|sh|ch)es$|s$", "", word))


def tag_with_textblob(texts: Sequence[str], wordnet: bool = True) -> Iterator[list[Noun]]:
    """Find each text's nouns with TextBlob's lexicon, which needs no download."""
    from textblob.en import parser

    for text in texts:
        nouns = []
        for at, (word, tag) in enumerate(_mend(parser.find_tags(text.split()))):
            if not tag.startswith("NN"):
                continue
            if wordnet:
                word = lemma(word)
            elif tag.endswith("S"):
                word = _singular(word)
            nouns.append(Noun(at, word))
        yield nouns


@cache
def _singular(plural: str) -> str:
    """The singular by TextBlob's own rules, which give "person" for "people"."""
    from textblob.en import lexicon
    from textblob.en.inflect import singularize

    # The rules alone give "ty" for "ties" and "olife" for "olives".
    guess = singularize(plural)
    plain = plural.removesuffix("s")
    is_noun = [lexicon.get(form) == "NN" for form in (guess, plain)]
    return plain if is_noun == [False, True] else guess


def _mend(tagged: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Tag a word as a noun where the word before it shows that it is one.

    The lexicon knows "bear" and "sink" only as verbs, which cannot follow "the" or "many".
    """
    for position, (word, tag) in enumerate(tagged):
        is_last = position == len(tagged) - 1
        mistaken = tag in ("VB", "VBP", "VBZ") or (tag == "JJ" and is_last)
        if (
            position
            and tagged[position - 1][0] in _BEFORE_NOUNS
            and mistaken
            and word not in _AUXILIARIES
        ):
            tag = "NNS" if tag == "VBZ" else "NN"
        yield word, tag


def tag_with_spacy(texts: Sequence[str]) -> Iterator[list[Noun]]:
    """Find each text's nouns with spaCy, as KDDAug's official code does."""
    spacy = import_extra("spacy", "spacy", "augment.tagger=spacy")
    try:
        model = spacy.load(SPACY_MODEL, exclude=["parser", "ner"])
    except OSError as error:
        raise UserError(
            f"augment.tagger=spacy needs a model: run `python -m spacy download {SPACY_MODEL}`."
        ) from error
    documents = (spacy.tokens.Doc(model.vocab, words=text.split()) for text in texts)
    for document in model.pipe(documents):
        nouns = (word for word in document if word.pos_ in ("NOUN", "PROPN"))
        yield [Noun(w.i, lemma(w.text)) for w in nouns]


TAGGERS = {"textblob": tag_with_textblob, "spacy": tag_with_spacy}


def opening_length(text: str, question_type: str) -> int:
    """How many of the question's words are its type; none if it does not start with it."""
    opening = question_type.split()
    return len(opening) if text.split()[: len(opening)] == opening else 0


def meaningful_nouns(nouns: Iterable[Noun], text: str, question_type: str) -> list[Noun]:
    """The nouns after the question-type words, less "photo" and "picture"."""
    skipped = opening_length(text, question_type)
    return [noun for noun in nouns if noun.position >= skipped and noun.singular not in IGNORED]
