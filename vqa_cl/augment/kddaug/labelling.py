"""The `teacher` and `augment` stages: KDDAug's pairs get their targets."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vqa_cl import console
from vqa_cl.augment.kddaug.pairs import Pairs
from vqa_cl.augment.kddaug.search import PairSearch
from vqa_cl.augment.stored import describe_kinds, enough_targets, load_targets, save_targets
from vqa_cl.augment.teachers.base import SELF, Labelled, Teacher, own_teacher
from vqa_cl.data.columns import NO_ANSWER
from vqa_cl.data.samples import Samples
from vqa_cl.data.targets import soft_targets
from vqa_cl.evaluation.leaks import Seen
from vqa_cl.evaluation.metric import Metrics
from vqa_cl.evaluation.results import metrics_of, warn_of_answer_order
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.selection import Holdout

VERSION = 3
TRIAL_PAIRS = 2000


class KDDAug:
    """Makes the pool from KDDAug's new pairs and a teacher's targets for them.

    With a `judge`, the teacher labels the pool only if it beats the student on that hold-out.
    """

    def __init__(
        self,
        search: PairSearch,
        teacher_of: Callable[[Checkpoint], Teacher],
        seen: list[Seen],
        judge: Holdout | None,
    ) -> None:
        self._settings = search.settings
        self._data = search.data
        self._vocabulary = search.vocabulary
        self._workspace = search.workspace
        self._teacher_of = teacher_of
        self.seen = seen
        self._judge = judge
        by_labels = search.by_labels
        entry = search.pairs()
        self._pairs_key = entry.key
        self._pairs = Pairs.load(entry.path)
        self.summary: dict[str, Any] = {
            "pairing": "labels" if by_labels else "questions",
            "pool": len(self._pairs),
            "kinds": self._pairs.count_by_kind(),
        }
        basis = "detector labels" if by_labels else "the nouns of each image's questions"
        kinds = describe_kinds(self.summary["kinds"])
        console.say(f"KDDAug: {len(self._pairs):,} new pairs from {basis} ({kinds})")
        if not len(self._pairs):
            console.warn(
                "KDDAug found no new pair, so there is no fine-tuning and the curriculum has no "
                "effect: no question fits an image that it was not asked of. With "
                "augment=none the curriculum governs training instead."
            )

    def pool(self, student: Checkpoint) -> Samples:
        """Have the teacher label the pairs, or take their targets from the cache."""
        teacher = self._checked(self._teacher_of(student), student)
        self.summary |= {"teacher_name": teacher.name, "teacher": self._accuracy(teacher)}
        inputs = {
            "version": VERSION,
            "pairs": self._pairs_key,
            "teacher": teacher.key,
            "top_k": self._settings.top_k,
        }
        entry = self._workspace.entry(
            "augment", "augment", inputs, partial(self._label, teacher), joint=True
        )
        targets, summary = load_targets(entry.path)
        self.summary |= summary
        moved = summary["initial_answers"]
        if moved["count"]:
            console.log(
                f"The teacher changes the top answer of {moved['changed_share']:.1%} of the "
                f"{moved['count']:,} pairs with an initial answer"
            )
        return self._pairs.samples(self._data.train, self._vocabulary, targets)

    def _checked(self, teacher: Teacher, student: Checkpoint) -> Teacher:
        """The teacher if it beats the student on the hold-out, or else the student."""
        judge = self._judge
        if not judge or teacher.name == SELF:
            return teacher
        own = own_teacher(student, self._workspace.runtime)
        theirs = judge.merit(judge.scores(teacher.predict(judge.split)))
        ours = judge.merit(judge.scores(own.predict(judge.split)))
        self.summary["holdout"] = {"teacher": theirs, "student": ours}
        scores = (
            f"Hold-out {judge.measure}: teacher ({teacher.name}) {theirs:.2f}, student {ours:.2f}"
        )
        if theirs > ours:
            console.say(scores)
            return teacher
        console.say(f"{scores}, so the student labels the pool itself")
        self.summary["rejected_teacher"] = {
            "name": teacher.name,
            "metrics": self._accuracy(teacher),
        }
        return own

    def _accuracy(self, teacher: Teacher) -> dict[str, Metrics]:
        predictions = {name: teacher.predict(s) for name, s in self._data.evaluation.items()}
        if not all(member.dataset for member in teacher.members):
            warn_of_answer_order(predictions)
        return metrics_of(predictions)

    def _label(self, teacher: Teacher, folder: Path) -> None:
        pairs = self._pairs
        train = self._data.train
        ours = self._vocabulary
        originals = soft_targets(train.questions, ours.answer_index)

        def label(chosen: Pairs, top_k: int | None) -> Labelled:
            initial = chosen.initial_targets(originals).renamed(ours.answers, teacher.answers)
            samples = partial(chosen.samples, train, targets=initial)
            # In the official code, a paraphrase of a question without an answer has one too.
            given = (initial.scores.max(axis=1) > 0) | (chosen.source != NO_ANSWER)
            return teacher.label(samples, initial, given, top_k)

        top_k = self._settings.top_k
        if top_k == "auto":
            trial = pairs.select(np.arange(0, len(pairs), len(pairs) // TRIAL_PAIRS + 1))
            top_k = enough_targets(label(trial, None).targets.scores, len(pairs))
        targets, dropped, moved = label(pairs, top_k)
        summary = {"mass_dropped": dropped, "initial_answers": moved}
        if self._workspace.runtime.ranks.first:
            save_targets(folder, targets, (teacher.answers, ours.answers), summary)
