"""How a split's answers are compared and scored, and how its ids are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from vqa_cl.data.ids import QuestionId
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
NO_PREDICTION = "\ufffe"  # Unicode keeps this from being a character, so no answer equals it.
LEAST_VOTERS = 4  # VQA's metric gives full marks only from here.


@dataclass(frozen=True)
class Conventions:
    metric: str = "vqa"
    benchmark: str = ""  # The one that the file is of.
    official: bool = True  # False for a user's own answers, whose signs and symbols count.
    text_ids: bool = False  # Whether the file has its ids as text, even those that are numbers.
    unscored: list[QuestionId] = field(default_factory=list)  # Left out by the benchmark's rules.
    options: dict[str, list[str]] = field(default_factory=dict)  # By the text of a question's id.
    from_one: bool = False  # Whether the file gave options by indices that count from 1.
    file_names: bool = False  # Whether its images go by the names of picture files.

    def written(self, answer: str) -> str:
        return trim_answer(answer if self.official else unified(answer))

    def answer_class(self, answer: str) -> str:
        if self.official:
            return answer_class(answer)
        return own_answer_class(without_spreadsheet_zero(answer.strip()))


def metric_for(answers: Sequence[Sequence[str]]) -> str:
    """Lists are people's votes if most are long and repeat an answer. Others are accepted ones."""
    lists = [given for given in answers if len(given) > 1]
    votes = sum(len(given) >= max(LEAST_VOTERS, len({*given}) + 1) for given in lists)
    return "vqa" if 2 * votes >= len(lists) else "accepted"
