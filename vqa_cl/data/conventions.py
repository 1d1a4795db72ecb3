"""How a split's answers are compared and scored, and how its ids are written."""

from dataclasses import dataclass, field

from vqa_cl.data.ids import QuestionId
from vqa_cl.data.text import answer_class, own_answer_class, trim_answer, unified

AUTO = "auto"
METRICS = ("vqa", "vqa_normalised", "aokvqa", "exact")


@dataclass(frozen=True)
class Conventions:
    metric: str = "vqa"
    benchmark: str = ""  # The one whose fields the file has, if that decided the metric.
    official: bool = True  # False for a user's own answers, whose signs and symbols count.
    text_ids: bool = False  # Whether the file has its ids as text, even those that are numbers.
    unscored: list[QuestionId] = field(default_factory=list)  # Left out by the benchmark's rules.

    def written(self, answer: str) -> str:
        return trim_answer(answer if self.official else unified(answer))

    def answer_class(self, answer: str) -> str:
        return answer_class(answer) if self.official else own_answer_class(answer)
