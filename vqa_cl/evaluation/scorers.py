"""Metrics that look into a prediction. Each scores it against one answer, from 0 to 1."""

import re
from functools import lru_cache

LEAST_SIMILARITY = 0.5
TOLERANCE = 0.05
_CUES = ("could be ", "so ", "is ", "thus ", "therefore ", "final ", "answer ", "result ")
_NUMBER = re.compile(
    r"-?\b\d{1,3}(?:,\d{3})+\b|-?\d+(?:\.\d+)?e[+-]?\d+|-?(?:\d*\.\d+|\d+\b)(?![,\d])"
)


@lru_cache(maxsize=2**16)
def anls(answer: str, said: str) -> float:
    """Normalised Levenshtein similarity (Biten et al., 2019), as DocVQA's server computes it."""
    first, second = (" ".join(text.lower().split()) for text in (answer, said))
    length = max(len(answer.upper()), len(said.upper()), 1)
    if abs(len(first) - len(second)) > length * LEAST_SIMILARITY:
        return 0
    distances = list(range(len(second) + 1))  # From the letters of `first` so far to each prefix.
    for count, letter in enumerate(first, start=1):
        diagonal = distances[0]
        distances[0] = count
        for at, other in enumerate(second, start=1):
            replaced = diagonal if letter == other else diagonal + 1
            least = min(replaced, distances[at] + 1, distances[at - 1] + 1)
            diagonal = distances[at]
            distances[at] = least
    similarity = 1 - distances[-1] / length
    return similarity if similarity >= LEAST_SIMILARITY else 0


def relaxed(answer: str, said: str) -> float:
    """ChartQA's relaxed accuracy (Masry et al., 2022): a number within 5%, or the same text.

    As in Pix2Struct, 50% is 0.5, and 0 counts as text.
    """
    true = _number_or_percentage(answer)
    guess = _number_or_percentage(said)
    if true and guess is not None:
        return abs(guess - true) / abs(true) <= TOLERANCE
    return answer.lower() == said.lower()


def yes_or_no(said: str) -> str:
    """Read a reply as POPE does (Li et al., 2023).

    It is "no" if its first sentence has "No", "no" or "not", and else "yes".
    """
    words = said.partition(".")[0].replace(",", "").split(" ")
    is_no = {"No", "no", "not"} & {*words} or said.lower() == "no"
    return "no" if is_no else "yes"


def pope(answer: str, said: str) -> float:
    """Whether the reply, read as yes or no, is the answer. Any other answer must match as text."""
    is_yes_or_no = answer.lower() in ("yes", "no")
    return answer.lower() == (yes_or_no(said) if is_yes_or_no else said.lower())


def mmmu_open(answer: str, said: str) -> float:
    """MMMU's rule for open questions (Yue et al., 2024): the conclusion must hold the answer.

    Numbers are compared to two decimal places.
    """
    lines = said.strip(".").lower().split("\n")
    ends = [_after_cue(line, _CUES) for line in lines[:-1]]
    ends.append(_after_cue(lines[-1], (*_CUES, "=")))
    conclusions = [end for end in ends if end.strip(":,.!?;'")] or ["\n".join(lines)]
    true = _number(answer.replace(",", ""))
    if true is not None:
        found = (_number(n.replace(",", "")) for text in conclusions for n in _NUMBER.findall(text))
        return any(n is not None and round(n, 2) == round(true, 2) for n in found)
    wanted = answer.lower()
    if len(wanted) == 1:  # A letter must start or end a word.
        return any(t == wanted or f" {wanted}" in t or f"{wanted} " in t for t in conclusions)
    return any(wanted in text for text in conclusions)


def _after_cue(line: str, cues: tuple[str, ...]) -> str:
    """The shortest text that follows a cue such as "therefore". Empty if there is none."""
    ends = [line.rpartition(cue)[2].strip() for cue in cues if cue in line]
    return min((end for end in ends if end), key=len, default="")


def _number_or_percentage(text: str) -> float | None:
    return _number(text.rstrip("%"), 100 if text.endswith("%") else 1)


def _number(text: str, unit: float = 1) -> float | None:
    try:
        return float(text) / unit
    except ValueError:
        return None
