"""Finds the training answers that are likely wrong, and the rows with other problems."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.choosing.repeats import CONTRADICTION, repeats_in
from vqa_cl.choosing.rules import Rows
from vqa_cl.choosing.suspects import Trust, suspicion, trust_in
from vqa_cl.data.columns import NO_ANSWER
from vqa_cl.data.questions import Questions
from vqa_cl.pipeline.candidates import Candidates
from vqa_cl.pipeline.judge import Judge
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.prepare.noise import can_be_wrong, with_noise
from vqa_cl.prepare.splits import random_subset
from vqa_cl.storage.workspace import Workspace

LEAK = "leak"
UNREADABLE = "unreadable picture"
# A judge that is taken as it is rates each row alone, so a sample of them is enough to test it.
MOST_TO_TEST = 2000


class Problem(NamedTuple):
    """Something that is certain about a row, whatever the judge thinks."""

    kind: str
    row: int
    detail: str


@dataclass(frozen=True)
class Audit:
    """What was found. The arrays have an entry for each of the candidates' questions."""

    candidates: Candidates
    judge: str
    seconds: float  # Of the judge's work.
    score: NDArray[np.float64]  # 0 for a row that could not be judged.
    suggested: list[str]
    problems: list[Problem]
    trust: Trust | None  # None if no error was planted.

    @property
    def order(self) -> Rows:
        """The rows, most suspect first."""
        return np.argsort(-self.score, kind="stable")


def audit(
    candidates: Candidates, plant: float, shown: int, settings: RunSettings, workspace: Workspace
) -> Audit:
    """`plant` is the share of errors to test it with, and `shown` the suspects that count most."""
    sound = candidates.sound
    questions = candidates.questions
    judge = candidates.judge(settings, workspace)
    score = np.zeros(len(questions))
    score[sound] = suspicion(judge.verdicts, judge.questions)
    suggested = [""] * len(questions)
    first = np.argsort(-score[sound], kind="stable")[:shown]
    for row, answer in _suggestions(judge, first).items():
        suggested[sound[row]] = answer

    trust = None
    seconds = judge.cost.seconds
    copy = _with_errors(questions.select(sound), plant, judge.learns, settings.seed)
    if copy:
        assert copy.corrupted is not None
        console.say(f"Testing the list on a copy with {copy.corrupted.sum():,} wrong answers")
        tested = candidates.judge(settings, workspace, copy)
        trust = trust_in(suspicion(tested.verdicts, copy), copy.corrupted)
        seconds += tested.cost.seconds
    problems = [*_problems(candidates)]
    return Audit(candidates, judge.describe(), seconds, score, suggested, problems, trust)


def _suggestions(judge: Judge, first: Rows) -> dict[int, str]:
    """By row, the judge's own answer. One that writes is asked only about the `first` suspects."""
    best = judge.verdicts.best
    vocabulary = judge.material.vocabulary
    if (best != NO_ANSWER).all():
        return {row: vocabulary.spelled_answers[answer] for row, answer in enumerate(best.tolist())}
    if not len(first):
        return {}
    network = judge.pretrained
    samples = judge.material.data.train.samples(vocabulary)[first]
    said = network.predict(network.feed(samples, judge.workspace.runtime), "Suggesting")
    return dict(zip(first.tolist(), vocabulary.spelled(said, judge.questions), strict=True))


def _with_errors(questions: Questions, share: float, whole: bool, seed: int) -> Questions | None:
    """A copy in which that share has another question's answer. None if not one can have it."""
    if not whole:
        questions = random_subset(questions, MOST_TO_TEST, seed)
    count = min(round(share * len(questions)), int(can_be_wrong(questions).sum()))
    if not 0 < count < len(questions):
        return None
    # Another seed than dataset.noise_seed's default, whose wrong answers it would draw again.
    return with_noise(questions, count / len(questions), seed + 2**31)


def _problems(candidates: Candidates) -> Iterator[Problem]:
    questions = candidates.questions
    written = questions.as_written
    assert written
    if candidates.faults:
        for row in range(len(questions)):
            faults = (candidates.faults.get(key) for key in written.pictures_of(row))
            for name, reason in filter(None, faults):
                yield Problem(UNREADABLE, row, f"{name}: {reason}")
    for split, leaking in candidates.leaks.items():
        for row in np.flatnonzero(leaking).tolist():
            yield Problem(LEAK, row, f"split {split} asks the same about this picture")
    for kind, row, other in repeats_in(questions):
        detail = f"the same as question {questions.ids[other]}"
        if kind == CONTRADICTION:
            detail = f"question {questions.ids[other]} answers: {written.reply[other]}"
        yield Problem(kind, row, detail)
