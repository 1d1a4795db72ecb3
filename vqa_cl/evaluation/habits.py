"""Warnings about habits of a model that its score alone would hide."""

from collections import Counter
from collections.abc import Sequence

from vqa_cl import console
from vqa_cl.data.conventions import BY_OPTION, NO_PREDICTION
from vqa_cl.data.questions import Questions
from vqa_cl.evaluation.metric import (
    NOTABLE_POINTS,
    mean_accuracy,
    reads_sentences,
    without_reply_rules,
)
from vqa_cl.evaluation.options import (
    LETTERS,
    NO_OPTION,
    choices,
    follows_letter_rules,
    has_letter_rules,
)
from vqa_cl.evaluation.replies import final_answer
from vqa_cl.evaluation.sentences import short_answers
from vqa_cl.evaluation.yes_no import true_and_heard

# A model is one-sided if it gives one answer NEARLY_ALWAYS, and that answer's true share is lower
# by at least LEAST_GAP.
NEARLY_ALWAYS = 0.9
LEAST_GAP = 0.2
LEAST_QUESTIONS = 10


def warn_of_habits(questions: Questions, predictions: Sequence[str], source: str) -> None:
    """Warn of replies that are nearly all the same, hold only thinking, or lose by their form."""
    replies = [*map(final_answer, predictions)]
    _warn_of_one_answer(_true_and_given(questions, replies), source)
    _warn_of_endless_thinking(predictions, replies, source)
    _warn_of_unread_options(questions, replies, source)
    _warn_of_full_stops(questions, replies, source)
    _tell_of_sentences(questions, replies, source)


def _true_and_given(questions: Questions, replies: Sequence[str]) -> list[tuple[str, str]]:
    """The true and the given answer of each question that has a fixed set of answers.

    The second is empty if none was given.
    """
    metric = questions.conventions.metric
    if metric == "pope":
        return [(true, heard) for true, heard in true_and_heard(questions, replies).T]
    if metric in BY_OPTION or {*questions.answers.names} <= {*LETTERS}:
        found = choices(questions, replies).values()
        return [(_option(right), _option(taken)) for right, taken in found]
    return []


def _option(place: int) -> str:
    if place == NO_OPTION:
        return ""
    return f"option {LETTERS[place] if place < len(LETTERS) else place + 1}"


def _warn_of_one_answer(pairs: list[tuple[str, str]], source: str) -> None:
    if len(pairs) < LEAST_QUESTIONS:
        return
    favourite, count = Counter(given for _, given in pairs).most_common(1)[0]
    share = count / len(pairs)
    true_share = [true for true, _ in pairs].count(favourite) / len(pairs)
    if favourite and share >= NEARLY_ALWAYS and share - true_share >= LEAST_GAP:
        console.warn(
            f"The model nearly always gives the same answer on {source}: {favourite}, to "
            f"{share:.0%} of {len(pairs):,} questions, though it is right for {true_share:.0%}. "
            "Its score then says little. Check its prompt and its replies.",
            "same_answer",
        )


def _warn_of_endless_thinking(written: Sequence[str], replies: Sequence[str], source: str) -> None:
    pairs = zip(written, replies, strict=True)
    empty = [text for text, reply in pairs if reply == NO_PREDICTION and "think>" in text]
    if empty:
        console.warn(
            f"{len(empty):,} replies of {source} hold only thinking, and count as wrong. If they "
            "were cut short, let the model write more tokens.",
            "only_thinking",
        )


def _warn_of_unread_options(questions: Questions, replies: Sequence[str], source: str) -> None:
    """Warn if a benchmark's own rules miss options that a reader would see."""
    if not (has_letter_rules(questions) and questions.conventions.metric in BY_OPTION):
        return
    if not follows_letter_rules(questions, replies):
        console.say(
            f"Most answers of {source} are an option's text or index, so they are read as such, "
            f"and not by {questions.conventions.benchmark}'s rules for letters."
        )
        return
    plain = without_reply_rules(questions)
    strict = mean_accuracy(questions, replies)
    lenient = mean_accuracy(plain, replies)
    by_rules = choices(questions, replies)
    by_mention = choices(plain, replies)
    right = [row for row, choice in by_mention.items() if choice.taken == choice.right]
    missed = [row for row in right if by_rules[row] != by_mention[row]]
    if missed and lenient - strict >= NOTABLE_POINTS:
        console.warn(
            f"{questions.conventions.benchmark}'s rules miss the right option in {len(missed):,} "
            f"replies of {source}, such as {replies[missed[0]]!r:.60}. If any mention of an option "
            f"counted, {strict:.2f} would be {lenient:.2f}.",
            "answer_form",
        )


def _warn_of_full_stops(questions: Questions, replies: Sequence[str], source: str) -> None:
    metric = questions.conventions.metric
    bare = [r.strip().removesuffix(".") for r in replies]
    if metric not in ("anls", "relaxed") or bare == replies:
        return
    strict = mean_accuracy(questions, replies)
    lenient = mean_accuracy(questions, bare)
    if lenient - strict >= NOTABLE_POINTS:
        console.warn(
            f"A final full stop alone costs {source} {lenient - strict:.2f} points: {strict:.2f} "
            f"under metric={metric} would be {lenient:.2f}.",
            "answer_form",
        )


def _tell_of_sentences(questions: Questions, replies: Sequence[str], source: str) -> None:
    metric = questions.conventions.metric
    if metric in (*BY_OPTION, "pope"):
        return
    short = short_answers(questions, replies)
    count = sum(one != reply for one, reply in zip(short, replies, strict=True))
    if not count:
        return
    sentences = f"{count:,} replies of {source} are sentences that give a true answer"
    if reads_sentences(questions):
        whole = mean_accuracy(without_reply_rules(questions), replies)
        console.say(f"{sentences}, and count as that. Taken whole, they would give {whole:.2f}.")
        return
    strict = mean_accuracy(questions, replies)
    lenient = mean_accuracy(questions, short)
    if lenient - strict >= NOTABLE_POINTS:
        console.warn(
            f"{sentences}, but are compared whole. If each counted as that answer, "
            f"{strict:.2f} would be {lenient:.2f}. Ask the model for a single word or phrase.",
            "answer_form",
        )
