"""Whether an English sentence gives a short answer, as "The cup is red." gives "red".

It must state that answer and nothing else. A sentence that cannot be judged so earns nothing.
"""

import re
from collections.abc import Sequence

from vqa_cl.data.questions import Questions
from vqa_cl.data.text import own_answer_class

_SUBJECT = r"(?:it|there|the|this|that|these|those|they|he|she|i|we)\b"
_COPULA = re.compile(r"\s(?:is|are|was|were)\s|\b(?:it|there|that|he|she|they)'(?:s|re)\s")
_YES_OR_NO = re.compile(rf"\W*(yes|no)\s*([,.!;:\u2013\u2014]|-\s|\s{_SUBJECT})")
_ANNOUNCED = re.compile(r".*\banswer(?: is\b|\W*:)", re.DOTALL)
_CLAUSE_END = re.compile(rf"[;.!?](?=\s|$)|\n|,\s*(?=(?:not|but|which)\b|{_SUBJECT})")
_DENIAL = re.compile(r"\b(not|never|neither|cannot)\b|n't\b")
_ALTERNATIVES = re.compile(r"(\w+),? or (?:an? |the )?(\w+)")
_PREPOSITIONS = {"in", "on", "at", "of", "with", "near", "by", "from", "for", "inside", "to"}
_NEVER_IDLE = {"and", "or", "but", "no", "not", "without"}
# Words that say nothing about the answer.
_FRAME = """
    it there this that these those they he she i we you his her its their but is are was were be
    has have see shows shown depicts depicted contains appears appear seems seem looks like says
    reads visible made image picture photo color colour colored coloured
"""
_IDLE = {*_FRAME.split(), *_PREPOSITIONS}


def short_answers(questions: Questions, replies: Sequence[str]) -> list[str]:
    """Replace each sentence that gives a true answer of its row by that answer."""
    found = list(replies)
    names = questions.answers.names
    for row, reply in enumerate(replies):
        text = reply.lower().replace("\u2019", "'").replace("*", "").strip()  # Stars are Markdown.
        if not _is_a_sentence(text):
            continue
        truths = [names[code] for code in questions.answers.codes[row] if code >= 0]
        forms = {own_answer_class(truth): truth for truth in truths}
        if own_answer_class(reply) in forms:
            continue
        for form, truth in forms.items():
            if _gives(text, form, questions.text[row].lower()):
                found[row] = truth
                break
    return found


def _is_a_sentence(text: str) -> bool:
    """Whether a reply is a sentence, and not an answer of its own such as "red cup"."""
    if " " not in text:
        return False
    starts_so = re.match(_SUBJECT, text) or _YES_OR_NO.match(text) or _ANNOUNCED.match(text)
    return bool(starts_so or _COPULA.search(text)) or text.endswith(".")


def _gives(text: str, answer: str, question: str) -> bool:
    """Whether a sentence states the answer. The first clause that denies nothing decides."""
    announced = _ANNOUNCED.match(text)
    if announced:
        text = text[announced.end() :]
    verdict = _YES_OR_NO.match(text)
    if verdict:
        return verdict[1] == answer
    clauses = [clause for clause in _CLAUSE_END.split(text) if clause.strip()]
    clause = next((clause for clause in clauses if not _DENIAL.search(clause)), "")
    if question.startswith("how many"):
        clause = re.sub(r"\bno\b", "0", clause)
    idle = _idle_words(question)
    wanted = answer.split()
    if all(word in idle for word in wanted):
        return False  # The reply may only be repeating the question.
    parts = [own_answer_class(part).split() for part in _COPULA.split(clause, maxsplit=1)]
    if _holds_only(parts[-1], wanted, idle):
        return True
    # In "A dog is on the sofa", the answer comes first.
    return all(word in idle for word in parts[-1]) and _holds_only(parts[0], wanted, idle)


def _idle_words(question: str) -> set[str]:
    """The words that a reply may have without changing its answer.

    A reply may repeat the question's words, except those that it must choose between.
    """
    words = own_answer_class(question).split()
    idle = {form for word in words for form in (word, f"{word}s", word.removesuffix("s"))}
    offered = {word for pair in _ALTERNATIVES.findall(question) for word in pair}
    return (idle - offered - _NEVER_IDLE) | _IDLE


def _holds_only(words: list[str], wanted: list[str], idle: set[str]) -> bool:
    """Whether they are `wanted` among idle words. A phrase such as "in the park" may follow."""
    for start in range(len(words)):
        if words[start : start + len(wanted)] == wanted:
            return _adds_nothing(words[start + len(wanted) :], idle)
        if words[start] not in idle:
            return False
    return False


def _adds_nothing(words: list[str], idle: set[str]) -> bool:
    for word in words:
        if word in _PREPOSITIONS - {"of", "to"}:
            return _NEVER_IDLE.isdisjoint(words)
        if word not in idle:
            return False
    return True
