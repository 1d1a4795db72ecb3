"""The short answer that an English sentence gives: "red" for "The cup is red."."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from vqa_cl.data.questions import Questions
from vqa_cl.data.text import own_answer_class

LONGEST_ANSWER = 5  # In words.
_VERB = re.compile(
    r"\b(is|are|was|were|has|have|do|does|can|shows?|depicts?|contains?|appears?|seems?|looks?"
    r"|says?|reads?|see|count|think|answer)(n['\u2019]t)?\b|\b(it|there|that|he|she|they)['\u2019](s|re)\b",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"\W*(yes|no)\s*[,.!;:]", re.IGNORECASE)
_ANNOUNCED = re.compile(r".*\banswer(?: is\b|\W*:)", re.IGNORECASE | re.DOTALL)
_CLAUSE = re.compile(r"[,;:.!?](?=\s|$)|\n|\bbut\b", re.IGNORECASE)
_DENIED = re.compile(
    r"\b(not|never|neither|cannot|than|instead of)\b.*|n['\u2019]t\b.*", re.IGNORECASE
)
_HEDGED = re.compile(r"\b(or|whether)\b", re.IGNORECASE)


def short_answers(questions: Questions, replies: Sequence[str]) -> list[str]:
    """Each reply that is a sentence becomes the one answer that it names. Others stay as they are.

    The answers to look for are all the true answers of the split, so a sentence that names a wrong
    one beside the right one earns nothing.
    """
    rows = [row for row, reply in enumerate(replies) if _is_a_sentence(reply)]
    if not rows:
        return list(replies)
    forms = [own_answer_class(answer) for answer in questions.answers.names]
    written = dict(zip(forms, questions.answers.names, strict=True))
    by_type: dict[str, set[str]] = defaultdict(set)
    for kind, codes in zip(questions.question_type[:], questions.answers.codes, strict=True):
        by_type[kind].update(forms[code] for code in codes if code >= 0)
    found = list(replies)
    for row in rows:
        if own_answer_class(replies[row]) in written:
            continue
        named = _named_in(replies[row], written)
        # "The cup on the table is red" may name the answers of other questions too.
        named = named - _answers_in(questions.text[row], written) or named
        if len(named) > 1:
            named &= by_type[questions.question_type[row]]
        if len(named) == 1:
            found[row] = written[named.pop()]
    return found


def _is_a_sentence(reply: str) -> bool:
    """Anything else, such as "dark red", is an answer of its own."""
    return " " in reply.strip() and bool(_VERB.search(reply) or _YES_OR_NO.match(reply))


def _named_in(reply: str, known: Collection[str]) -> set[str]:
    """The known answers that it states, and does not deny or offer as one of several."""
    announced = _ANNOUNCED.match(reply)
    text = (reply[announced.end() :] if announced else reply).replace("*", "")  # Markdown's.
    verdict = _YES_OR_NO.match(text)
    if verdict and verdict[1].lower() in known:
        return {verdict[1].lower()}
    named = set()
    for clause in _CLAUSE.split(text):
        if not _HEDGED.search(clause):
            named |= _answers_in(_DENIED.sub("", clause), known)
    return named


def _answers_in(text: str, known: Collection[str]) -> set[str]:
    """In "dark red", that counts if it is known, and not "red"."""
    words, found, start = own_answer_class(text).split(), set(), 0
    while start < len(words):
        lengths = range(min(LONGEST_ANSWER, len(words) - start), 0, -1)
        length = next((n for n in lengths if " ".join(words[start : start + n]) in known), 0)
        if length:
            found.add(" ".join(words[start : start + length]))
        start += max(length, 1)
    return found
