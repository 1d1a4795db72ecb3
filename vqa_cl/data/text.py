"""How questions are split into words, how answers are normalised, and the types of both."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from string import ascii_lowercase, digits

# Applied in this order, as the UpDn code base does.
_QUESTION_EDITS = (
    (",", ""),
    ("?", ""),
    ("'s", " 's"),
    ("-", " "),
    (".", ""),
    ('"', ""),
    ("n't", " not"),
    ("$", " dollar "),
)
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
# Chinese, Japanese, Thai, Lao, Tibetan, Burmese and Khmer put no spaces between words.
UNSPACED = re.compile(
    r"([\u0e00-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f])"
)
_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_DIGIT_GROUP = re.compile(r"\d,\d")
_FULL_STOP = re.compile(r"\.(?!\d)")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_ARTICLES = frozenset({"a", "an", "the"})
_NUMBER_NAMES = "zero one two three four five six seven eight nine ten"
# The contractions that the official metric restores, as ending -> words that take it.
_CONTRACTED = {
    "n't": "ai are ca could did does do had has have is might must need ought sha should were was "
    "wo would",
    "n't've": "could had might should would",
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who you y'all",
    "'ll": "how it somebody someone something they what who why you y'all",
    "'re": "there they what why you",
    "'s": "he how somebody someone that there what when where who why",
    "": "ma'am o'clock 'ow's'at 'twas y'all",
}
# What the official form drops, but that tells a user's answers apart.
# Each starts with its own character, which lets the search skip all others quickly.
_MEANINGFUL = re.compile(
    r"""[+<>=@a,/-](?:
        (?<=[+<>=@])
      | (?<=-)(?<![\w-]-)(?=[$€£.]?\d) | (?<=\w-)(?![\w-])(?!\s+\w)  # -5 and B-
      | (?<=\d[-/])(?=\d) | (?<=\d,)(?!\d{3}(?!\d))(?=\d)  # 1-2, 1/2 and 1,5
      | (?<=a)(?<![\w']a)(?=[.!?)\]\s"]*$)  # Vitamin A
    )""",
    re.VERBOSE,
)
_PRIVATE = 0xF0000  # Unicode's private characters stand in for them meanwhile.
_RESTORED = {_PRIVATE + code: code for code in range(128)}
_NARROW = {ord(sign) + 0xFEE0: sign for sign in ascii_lowercase + digits}  # From full width.
_PLAIN_MARKS = _STRAIGHT_QUOTES | str.maketrans("\u02bc\u2212\u2013\u00a0", "'-- ")
ANSWER_TYPES = ("yes/no", "number", "other")
UNTYPED = "none of the above"
# VQA's 64 typed openings (Antol et al., 2015), as first words -> what may follow them.
_OPENINGS = {
    "are": ("", "the", "there", "there any", "these", "they"),
    "do": ("", "you"),
    "does": ("the", "this"),
    "how": ("", "many", "many people are", "many people are in"),
    "is": ("", "he", "it", "that a", "there", "there a"),
    "is the": ("", "man", "person", "woman"),
    "is this": ("", "a", "an", "person"),
    "what": ("", "animal is", "brand", "does the", "kind of", "time", "type of"),
    "what are": ("", "the"),
    "what color": ("", "are the", "is", "is the"),
    "what is": ("", "in the", "on the", "this"),
    "what is the": ("", "color of the", "man", "name", "person", "woman"),
    "where": ("are the", "is the"),
    "why": ("", "is the"),
    "": ("can you", "could", "has", "was", "which", "who is"),
    "what number": ("is",),
    "what room": ("is",),
    "what sport": ("is",),
}
QUESTION_TYPES = frozenset(
    f"{start} {rest}".strip() for start, rests in _OPENINGS.items() for rest in rests
)
_LONGEST = max(len(opening.split()) for opening in QUESTION_TYPES)


def question_words(question: str) -> list[str]:
    """Split a question into lower-case words, as the UpDn code base does."""
    text = question.lower()
    if not text.isascii():
        text = text.translate(_STRAIGHT_QUOTES)
    for old, new in _QUESTION_EDITS:
        text = text.replace(old, new)
    return text.split()


def question_characters(question: str) -> list[str]:
    """Split a question into words, but a script without spaces into single letters.

    A letter keeps its combining marks.
    """
    pieces: list[str] = []
    for piece in question_words(UNSPACED.sub(r" \1 ", unicodedata.normalize("NFKC", question))):
        kind = unicodedata.category(piece[0])[0] if len(piece) == 1 else "L"
        if kind == "M" and pieces:
            pieces[-1] += piece
        elif kind != "P":
            pieces.append(piece)
    return pieces


def _misspellings() -> Iterator[tuple[str, str]]:
    """Each contraction with one apostrophe left out, beside its right spelling."""
    for ending, stems in _CONTRACTED.items():
        for word in (stem + ending for stem in stems.split()):
            for apostrophe in re.finditer("'", word):
                yield word[: apostrophe.start()] + word[apostrophe.end() :], word


_WORD_FORMS = {
    **dict(_misspellings()),
    "somebody'd": "somebodyd",  # The official table has this one the wrong way round.
    **{name: str(number) for number, name in enumerate(_NUMBER_NAMES.split())},
    "none": "0",
}


def without_spreadsheet_zero(text: str) -> str:
    """Drop the decimals that a spreadsheet gives a whole number: `2.0` becomes `2`."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def trim_answer(answer: str) -> str:
    """The only cleaning that the official metric applies to every answer."""
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=2**17)
def normalise_answer(answer: str) -> str:
    """The official normal form: lower case, no punctuation or articles, numbers as digits."""
    grouped_digits = _DIGIT_GROUP.search(answer) is not None
    replacements = {
        ord(mark): "" if grouped_digits or f"{mark} " in answer or f" {mark}" in answer else " "
        for mark in _PUNCTUATION
        if mark in answer
    }
    words = _FULL_STOP.sub("", answer.translate(replacements)).lower().split()
    return " ".join([_WORD_FORMS.get(word, word) for word in words if word not in _ARTICLES])


def answer_class(answer: str) -> str:
    """The name of an answer in the vocabulary.

    That is its normal form, unless that is empty, as it is for the letter "A".
    """
    return normalise_answer(answer) or answer.lower()


def unified(answer: str) -> str:
    """One spelling for characters that look the same: accents, apostrophes and dashes."""
    if answer.isascii():
        return answer
    return unicodedata.normalize("NFC", answer).translate(_PLAIN_MARKS)


def _with_signs_hidden(text: str) -> str:
    return _MEANINGFUL.sub(lambda mark: chr(_PRIVATE + ord(mark[0])), text)


@lru_cache(maxsize=2**17)
def own_answer_class(answer: str) -> str:
    """As `answer_class`, but "-5" is not "5", and "C++" is not "C"."""
    text = trim_answer(unified(answer)).lower()
    name = answer_class(_with_signs_hidden(text if text.isascii() else text.translate(_NARROW)))
    return name if name.isascii() else name.translate(_RESTORED)


def class_among(answers: Sequence[str]) -> Callable[[str], str]:
    """A function from an answer as typed to its name among `answers`.

    It works whether they were named by `answer_class` or by `own_answer_class`.
    """
    known = {*answers}

    def class_of(typed: str) -> str:
        own = own_answer_class(typed)
        return own if own in known else answer_class(typed)

    return class_of


def without_capitals_or_punctuation(answer: str) -> str:
    """Lower-case an answer and drop its punctuation, but keep signs as in "-5" and "C++"."""
    hidden = _with_signs_hidden(unified(answer).lower())
    return " ".join(re.sub(r"""[,;:!?"()\[\]*_-]|\.(?!\d)""", " ", hidden).split())


def as_written(texts: Sequence[str], known: Mapping[str, str]) -> list[str]:
    """Restore lower-case `texts` to how people wrote them.

    `known` maps texts to their written form. Any other text gets a capital and a question mark if
    most of those have one.
    """
    capital = 2 * sum(written[:1].isupper() for written in known.values()) > len(known)
    has_mark = 2 * sum(written.endswith("?") for written in known.values()) > len(known)
    mark = "?" if has_mark else ""
    return [
        known.get(text) or (text.capitalize() if capital else text).replace(" 's", "'s") + mark
        for text in texts
    ]


def derive_question_type(question: str) -> str:
    """The longest of VQA's openings that the question starts with."""
    words = question_words(question[:200])
    for count in range(_LONGEST, 0, -1):
        opening = " ".join(words[:count])
        if opening in QUESTION_TYPES:
            return opening
    return UNTYPED


def derive_answer_type(answer: str) -> str:
    """Whether an answer is of VQA's type "yes/no", "number" or "other"."""
    normal = normalise_answer(answer) if len(answer) < 100 else ""  # A longer one is "other".
    if normal in ("yes", "no"):
        return "yes/no"
    return "number" if re.fullmatch(r"\d+(\.\d+)?", normal) else "other"


def without_thinking(reply: str) -> str:
    """What follows a model's thinking. The opening tag may have been in its prompt."""
    if "</think>" in reply:
        return reply.rpartition("</think>")[2].strip()
    return "" if reply.lstrip().startswith("<think>") else reply  # It never came to an answer.
