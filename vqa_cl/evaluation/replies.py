"""How an answer is taken from a reply: the rules that a benchmark names under `extract`.

They restate the published scorers, oddities included, so that scores can stand beside others'.
"""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase, punctuation

from vqa_cl.data.conventions import NO_PREDICTION, Options
from vqa_cl.data.text import normalise_answer, trim_answer, without_thinking

_THINKING = re.compile(r"<(think|analysis)>.*?</\1>", re.DOTALL)
_TAGGED = re.compile(r"<answer>(.*?)</answer>", re.DOTALL)
_STATED = re.compile(r"The answer is ([A-Z])\b")
_NO_PUNCTUATION = str.maketrans("", "", punctuation)
# How a letter may stand as a word of its own, the surest way first.
_AS_A_WORD = ("X", "X.", "X,", "X:", "X)", "X).", "(X)", "(X).", ":X", ":X,", ":X.", ":X)", ":X).")
_ANNOUNCEMENT = (
    "answer is|the answer is|my answer is|correct answer is|the correct answer is|best answer is|"
    "the best answer is|choice is|the choice is|my choice is|correct choice is|"
    "the correct choice is|correct option is|the correct option is|best option is|"
    "the best option is|i choose|i select|i pick|答案是|答案为|选|答えは|옵션|정답은|답은|답:"
)


def final_answer(reply: str) -> str:
    """A reply without its thinking, and only what its last `<answer>` tags hold, if any."""
    if "<" not in reply:
        return reply
    text = without_thinking(_THINKING.sub("", reply)).partition("<think>")[0]
    tagged = _TAGGED.findall(text)
    if tagged:
        text = tagged[-1]
    return text.strip() or NO_PREDICTION


def no_case_or_punctuation(text: str) -> str:
    """The text in lower case, without punctuation."""
    return text.lower().translate(_NO_PUNCTUATION)


def evalai_form(text: str) -> str:
    """VQA's normal form, after the further cleaning of EvalAI's answer processor."""
    text = text.lower().replace(",", "").replace("?", "").replace("'s", " 's")
    return normalise_answer(trim_answer(text))


def leading_letter(reply: str, options: Options) -> str:
    """A letter alone, or a capital and a full stop at the start."""
    if len(reply) == 1 and reply.upper() in ascii_uppercase:
        return reply.upper()
    return reply[0] if re.match(r"[A-Z]\.", reply) else ""


def stated_letter(reply: str, options: Options) -> str:
    """The letter of a single "The answer is A", as ScienceQA reads it (Lu et al., 2022)."""
    found = _STATED.findall(reply)
    return found[0] if len(found) == 1 else ""


def mmmu_letter(reply: str, options: Options) -> str:
    """The letter by MMMU's rule (Yue et al., 2024), as lmms-eval has it.

    Of several letters or options, the last counts.
    """
    text = _padded(reply, ",.!?;:'")
    # What makes a letter a candidate, and what tells its place.
    for sought, placed in (("(X)", "(X)"), ("X ", " X "), ("X.", " X ")):
        found = [letter for letter in _letters(options) if sought.replace("X", letter) in text]
        if found:
            return max(found, key=lambda letter: text.rfind(placed.replace("X", letter)))
    places = _quoted(text, options)
    if places and len(text.split()) > 5:
        return max(places, key=places.__getitem__)
    return ""


def only_letter(reply: str, options: Options) -> str:
    """MMBench's first step (Liu et al., 2024): the one letter that stands as a word."""
    words = reply.split()
    letters = ascii_uppercase[: max(len(options), 5)]
    for way in _AS_A_WORD:
        found = [letter for letter in letters if way.replace("X", letter) in words]
        may_be_an_article = way == "X" and found == ["A"] and len(words) > 3
        if len(found) == 1 and not may_be_an_article:
            return found[0]
    return ""


def only_quoted(reply: str, options: Options) -> str:
    """MMBench's second step: the one option whose text is in the reply."""
    found = list(_quoted(reply, options))
    return found[0] if len(found) == 1 else ""


def likeliest_letter(reply: str, options: Options) -> str:
    """What lmms-eval tries in place of a judge: the last capital in the most telling place."""
    text = _padded(reply, ",.!?;:'\"")
    letters = _letters(options)
    bare = text.strip()
    for edge, neighbour in ((bare[:1], bare[1:2]), (bare[-1:], bare[-2:-1])):
        if edge in letters and not neighbour.isalpha():
            return edge
    announced = []
    for phrase in _ANNOUNCEMENT.split("|"):
        start = text.lower().find(phrase)
        if start >= 0:
            announced += [text.find(letter, start + len(phrase)) for letter in letters]
    if max(announced, default=-1) >= 0:
        return text[max(announced)]
    for way in ("(X)", "X.", "X:", "X)", "X ", "X"):
        places = {letter: text.rfind(way.replace("X", letter)) for letter in letters}
        if max(places.values(), default=-1) >= 0:
            return max(places, key=places.__getitem__)
    return ""


def _letters(options: Options) -> list[str]:
    return [letter for letter, text in zip(ascii_uppercase, options, strict=False) if text]


def _quoted(reply: str, options: Options) -> dict[str, int]:
    """By letter: where the reply last has that option's text."""
    places = {}
    for letter, text in zip(ascii_uppercase, options, strict=False):
        if text and text.lower() in reply.lower():
            places[letter] = reply.lower().rfind(text.lower())
    return places


def _padded(reply: str, marks: str) -> str:
    """The reply between two spaces, after stripping each of the marks in turn from its ends."""
    for mark in marks:
        reply = reply.strip(mark)
    return f" {reply} "


# These rewrite both the reply and the true answers, which are then compared as they stand.
FORMS: dict[str, Callable[[str], str]] = {
    "as_written": str,
    "no_case_or_punctuation": no_case_or_punctuation,
    "evalai_form": evalai_form,
}
# These find an option's letter, or else give an empty text.
LETTER_RULES: dict[str, Callable[[str, Options], str]] = {
    "leading_letter": leading_letter,
    "stated_letter": stated_letter,
    "mmmu_letter": mmmu_letter,
    "only_letter": only_letter,
    "only_quoted": only_quoted,
    "likeliest_letter": likeliest_letter,
}
ANY_MENTION = "any_mention"  # After those: `named_options`, as for a file of no benchmark.
RULES = (*FORMS, *LETTER_RULES, ANY_MENTION)


def has_form(rules: Sequence[str]) -> bool:
    """Whether any of the rules rewrites answers before they are compared."""
    return any(rule in FORMS for rule in rules)


def in_form(text: str, rules: Sequence[str]) -> str:
    """Rewrite a reply or a true answer by those of the rules that are in FORMS."""
    text = text.strip()
    for rule in rules:
        if rule in FORMS:
            text = FORMS[rule](text)
    return text


def letter_in(reply: str, options: Options, rules: Sequence[str]) -> str:
    """The letter from the first rule that finds one in the reply. Empty if none does."""
    for rule in rules:
        letter = LETTER_RULES[rule](reply.strip(), options) if rule in LETTER_RULES else ""
        if letter:
            return letter
    return ""
