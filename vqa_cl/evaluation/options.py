"""Which option each reply to a multiple-choice question takes."""

from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from vqa_cl.data.conventions import distinct_options, named_options, only_names_option
from vqa_cl.data.questions import Questions
from vqa_cl.evaluation.replies import ANY_MENTION, LETTER_RULES, letter_in

LETTERS = list("ABCDEFGHIJ")
NO_OPTION = -1


class Choice(NamedTuple):
    """The right option and the one that a reply took, as places in the list of options."""

    right: int
    taken: int


def choices(questions: Questions, replies: Sequence[str]) -> dict[int, Choice]:
    """The `Choice` of each multiple-choice row. Open questions are left out.

    A question whose answer is a letter needs no list of options.
    """
    conventions = questions.conventions
    listed = {}
    right = {}
    for row, code in enumerate(questions.answers.codes[:, 0].tolist()):
        offered = _options_of(questions, row)
        if not offered and questions.question_type[row] not in ("short-answer", "open"):
            offered = LETTERS
        texts = [*map(conventions.written, distinct_options(offered))]
        if questions.answers.names[code] in texts:
            listed[row] = texts
            right[row] = texts.index(questions.answers.names[code])
    said = [conventions.written(replies[row]) for row in listed]
    named, _ = named_options(said, [*listed.values()], conventions.from_one)
    taken = {}
    for row, text in zip(listed, named, strict=True):
        taken[row] = listed[row].index(text) if text else NO_OPTION
    if follows_letter_rules(questions, replies):
        for row in listed:
            letter = _letter(questions, row, replies[row])
            if letter:
                taken[row] = ascii_uppercase.index(letter)
            elif ANY_MENTION not in conventions.reply_rules:
                taken[row] = NO_OPTION
    return {row: Choice(right[row], taken[row]) for row in listed}


def has_letter_rules(questions: Questions) -> bool:
    """Whether the benchmark has rules of its own for finding a letter in a reply."""
    return any(rule in LETTER_RULES for rule in questions.conventions.reply_rules)


def follows_letter_rules(questions: Questions, replies: Sequence[str]) -> bool:
    """Whether to read the replies by the benchmark's rules for letters.

    They do not apply if most replies are options' bare texts or indices, as a classifier's are.
    """
    if not has_letter_rules(questions):
        return False
    bare = 0
    lettered = 0
    for row, reply in enumerate(replies):
        options = _options_of(questions, row)
        is_letter = reply.strip().strip("().*'\"").upper() in LETTERS
        if options and only_names_option(reply, options) and not is_letter:
            bare += 1
        elif _letter(questions, row, reply):
            lettered += 1
    return lettered >= bare


def _options_of(questions: Questions, row: int) -> list[str]:
    return questions.as_written.options_of(row) if questions.as_written else []


def _letter(questions: Questions, row: int, reply: str) -> str:
    """The letter that the benchmark's rules find in a row's reply.

    Options that the file does not list have letters, but no text that a reply could quote.
    """
    options = _options_of(questions, row) or [f"(option {letter})" for letter in LETTERS]
    return letter_in(reply, options, questions.conventions.reply_rules)
