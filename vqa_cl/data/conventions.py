"""How a split's ids and answers are compared: its metric, and multiple-choice options."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from vqa_cl.data.text import (
    answer_class,
    own_answer_class,
    trim_answer,
    unified,
    without_spreadsheet_zero,
)

AUTO = "auto"
METRICS = {
    "vqa": "VQA's official accuracy",
    "vqa_normalised": "VQA's accuracy with every answer normalised",
    "aokvqa": "min(1, matches / 3) of the answers as written",
    "exact": "a match with an answer as written",
    "accepted": "a match with any accepted answer after normalising",
    "anls": "1 - normalised edit distance to the nearest answer, or 0 below a half",
    "relaxed": "a number within 5%, or else the same text",
    "choice": "the right option, by letter, index or text",
    "mmmu": "the right option, or MMMU's rule for an open answer",
    "pope": "yes or no, as POPE reads a reply",
}
BY_VOTES = ("vqa", "vqa_normalised", "aokvqa", "exact")  # Under the rest, any answer is as good.
BY_OPTION = ("choice", "mmmu")
NO_PREDICTION = "\ufffe"  # Unicode keeps this from being a character, so no answer equals it.
LEAST_VOTERS = 4  # VQA's metric gives full marks only from here.
QuestionId = int | str
Options = Sequence[str]  # An empty text keeps the place of a letter that has no option.
_LETTER = re.compile(r"\W*([A-Za-z])\W*")
_LETTERED = re.compile(r"\(?([A-Z])[.):]\s*(.+)", re.DOTALL)
_INDEX = re.compile(r"\d{1,2}(?:\.0+)?")
# Where a reply in full puts its letter, the surest place first. The last one found counts.
_PLACES = [
    re.compile(pattern)
    for pattern in (
        r"(?i:answer)(?: is)?[\s:*$(\[]+([A-Z](?![A-Za-z'])|[a-z](?=\W*$))",
        r"^[\s*(]*([A-Z])[.):]",
        r"\(([A-Z])\)",
    )
]
_LONE_LETTER = re.compile(r"(?<![A-Za-z\d'])(?![AI] [a-z])([A-Z])(?![A-Za-z\d'])")


@dataclass(frozen=True)
class Conventions:
    """The rules by which one split is asked and scored."""

    metric: str = "vqa"
    benchmark: str = ""  # The one that the file is of.
    official: bool = True  # False for a user's own answers, whose signs and symbols count.
    text_ids: bool = False  # Whether the file has its ids as text, even those that are numbers.
    unscored: list[QuestionId] = field(default_factory=list)  # Left out by the benchmark's rules.
    from_one: bool = False  # Whether the file gave options by indices that count from 1.
    file_names: bool = False  # Whether its images go by the names of picture files.
    prompts: dict[str, str] = field(default_factory=dict)  # The fields of `Asking` that it sets.
    # How an answer is taken from a reply, under the metric that the benchmark's rules are for.
    extract: dict[str, list[str]] = field(default_factory=dict)
    sentences: bool = False  # Whether a reply that is a sentence counts by the answer it names.
    circular: bool = False  # Whether a question counts only if all its turned copies are right.
    categories: dict[str, dict[str, Any]] = field(default_factory=dict)  # See `Benchmark`.

    @property
    def reply_rules(self) -> list[str]:
        """The names of the rules that take an answer from a reply, under the current metric."""
        return self.extract.get(self.metric, [])

    def written(self, answer: str) -> str:
        """An answer, cleaned just enough to be compared as it was written.

        Characters that look the same are unified, unless a benchmark's scorer tells them apart.
        """
        return trim_answer(answer if self.official or self.extract else unified(answer))

    def answer_class(self, answer: str) -> str:
        """The normal form under which an answer is listed in a vocabulary."""
        if self.official:
            return answer_class(answer)
        return own_answer_class(without_spreadsheet_zero(answer.strip()))


def metric_for(answers: Sequence[Sequence[str]]) -> str:
    """Choose the metric that suits a split's lists of answers.

    They are people's votes if most are long and repeat an answer, and else accepted answers.
    """
    lists = [given for given in answers if len(given) > 1]
    votes = sum(len(given) >= max(LEAST_VOTERS, len({*given}) + 1) for given in lists)
    return "vqa" if 2 * votes >= len(lists) else "accepted"


def without_zeros(key: QuestionId) -> QuestionId:
    """An id without its leading zeros, so that "007" is 7."""
    return int(key) if isinstance(key, str) and key.isdecimal() else key


def matched(
    ours: Collection[QuestionId], theirs: Collection[QuestionId]
) -> dict[QuestionId, QuestionId]:
    """Map each of our question ids to the same id among theirs, if they have it.

    One side may have lost its leading zeros, as long as that makes no two ids the same.
    """
    bare = {without_zeros(key): key for key in theirs}
    if len(bare) < len(theirs) or len({*map(without_zeros, ours)}) < len(ours):
        return {key: key for key in ours if key in theirs}
    pairs = {}
    for key in ours:
        plain = without_zeros(key)
        if plain in bare:
            pairs[key] = bare[plain]
    return pairs


def tidy_options(texts: Sequence[str]) -> list[str]:
    """Strip the letters in front of options, as in "A. red". Fewer than two count as none."""
    lettered = [found for found in map(_LETTERED.fullmatch, texts) if found]
    if "".join(found[1] for found in lettered) == ascii_uppercase[: len(texts)]:
        texts = [found[2] for found in lettered]
    return [*texts] if sum(map(bool, texts)) > 1 else []


def distinct_options(texts: Options) -> list[str]:
    """Number each option that repeats, since a right answer is kept as its option's text."""
    return [
        f"{text} (option {at + 1})" if text and text in texts[:at] else text
        for at, text in enumerate(texts)
    ]


def only_names_option(answer: str, options: Options) -> bool:
    """Whether it is a letter, an index or an option's text, and not a reply that says more."""
    answer = answer.strip()
    return bool(_LETTER.fullmatch(answer) or _INDEX.fullmatch(answer) or _by_text(answer, options))


def named_options(
    answers: Sequence[str], options: Sequence[Options], from_one: bool = False
) -> tuple[list[str | None], bool]:
    """The text of the option that each answer names, or None; and whether indices count from 1.

    "2" and "B" may be an option's text too, so the form that fits most answers goes first. Indices
    count from 1 if none is 0, and they would not fit otherwise or the truth's are `from_one`.
    """
    rows = list(zip((answer.strip() for answer in answers), options, strict=True))
    numbers = [int(float(answer)) if _INDEX.fullmatch(answer) else -1 for answer, _ in rows]
    sized = list(zip(numbers, options, strict=True))
    from_one = 0 not in numbers and (from_one or any(n == len(own) for n, own in sized))
    first_index = 1 if from_one else 0
    by_index = [_at(number - first_index, own) for number, own in sized]
    forms = [[_by_text(*row) for row in rows], [_by_letter(*row) for row in rows]]
    forms.sort(key=lambda found: found.count(None))
    are_indices = by_index.count(None) < forms[0].count(None)
    if are_indices:
        forms.insert(0, by_index)
    named = []
    for row, *found in zip(rows, *forms, strict=True):
        texts = [text for text in found if text]
        named.append(texts[0] if texts else _in_reply(*row))
    return named, are_indices and from_one


def _by_text(answer: str, options: Options) -> str | None:
    if answer and answer in options:
        return answer
    for option in options:
        if option and _plain(option) == _plain(answer):
            return option
    return None


def _by_letter(answer: str, options: Options) -> str | None:
    found = _LETTER.fullmatch(answer)
    return _at(ascii_uppercase.index(found[1].upper()), options) if found else None


def _in_reply(reply: str, options: Options) -> str | None:
    """The option that a longer reply names.

    That is a letter in a telling place, or else the only option quoted, or else the only lone
    letter.
    """

    def lettered(pattern: re.Pattern[str]) -> list[str]:
        named = [_by_letter(letter, options) for letter in pattern.findall(reply)]
        return [text for text in named if text]

    def holds(text: str, option: str) -> bool:
        whole = rf"(?<![\w.]){re.escape(_plain(option))}(?!\w|\.\d)"
        return _plain(option) in _plain(text) and bool(re.search(whole, _plain(text)))

    quoted = {option for option in options if len(option) > 1 and holds(reply, option)}
    longest = {one for one in quoted if not any(holds(other, one) for other in quoted - {one})}
    for place in _PLACES:
        found = lettered(place)
        if found:
            return found[-1]
    for texts in (longest, set(lettered(_LONE_LETTER))):
        if len(texts) == 1:
            return texts.pop()
    return None


def _at(index: int, options: Options) -> str | None:
    if 0 <= index < len(options) and options[index]:
        return options[index]
    return None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".").removesuffix(".0")
