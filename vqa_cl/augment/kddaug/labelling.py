"""The `teacher` and `augment` stages: KDDAug's pairs get their targets."""

from pathlib import Path
from typing import Any

import numpy as np

from vqa_cl import console
from vqa_cl.augment.kddaug.distillation import Labelled, fitting_answers, label_pairs
from vqa_cl.augment.kddaug.pairs import Pairs
from vqa_cl.augment.kddaug.search import PairSearch, key_of_pairs
from vqa_cl.augment.stored import describe_kinds, enough_targets, load_targets, save_targets
from vqa_cl.data.samples import Samples, soft_targets
from vqa_cl.evaluation.findings import warn_of_answer_order
from vqa_cl.evaluation.metric import Metrics
from vqa_cl.evaluation.predictions import metrics_of
from vqa_cl.objectives.base import Task
from vqa_cl.objectives.lmh import LMH
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.feed import Feed
from vqa_cl.training.inference import Evaluator
from vqa_cl.training.pretrain import Pretraining
from vqa_cl.training.tracking import Tracking
from vqa_cl.training.trial import tried_out

VERSION = 1
TRIAL_PAIRS = 2000


class KDDAug:
    def __init__(
        self, search: PairSearch, teacher: Checkpoint | Pretraining, tracking: Tracking
    ) -> None:
        self._settings, self._data = search.settings, search.data
        self._vocabulary, self._ledger = search.vocabulary, search.ledger
        self._teacher, self._tracking, self._runtime = teacher, tracking, search.ledger.runtime
        given = teacher.seen if isinstance(teacher, Checkpoint) else [self._data.seen]
        self.seen = [seen._replace(role="teacher") for seen in given]
        entry, by_labels = search.pairs(), search.by_labels
        self._pairs_key, self._pairs = key_of_pairs(entry), Pairs.load(entry.path)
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
                "effect: no question's nouns are in an image that it was not asked of. With "
                "augment=none the curriculum governs training instead."
            )

    def pool(self) -> Samples:
        teacher = self._teacher
        if isinstance(teacher, Checkpoint):
            key = teacher.digest()
        else:
            entry = teacher.cached(self._ledger, self._tracking)
            key, teacher = entry.key, Checkpoint.load(entry.path)
        tried_out(teacher.network, self._data.train.samples(teacher.vocabulary))
        teacher.network.to(self._runtime.device)
        self.summary["teacher"] = self._accuracy(teacher)
        inputs = {
            "version": VERSION,
            "pairs": self._pairs_key,
            "teacher": key,
            "top_k": self._settings.top_k,
            **({"masked": True} if self._settings.mask_targets else {}),
        }
        entry = self._ledger.entry(
            "augment", "augment", inputs, lambda to: self._label(teacher, to), joint=True
        )
        targets, summary = load_targets(entry.path)
        self.summary |= summary
        if (moved := summary["initial_answers"])["count"]:
            console.say(
                f"The teacher changes the top answer of {moved['changed_share']:.1%} of the "
                f"{moved['count']:,} pairs with an initial answer"
            )
        return self._pairs.samples(self._data.train, self._vocabulary, targets)

    def _accuracy(self, teacher: Checkpoint) -> dict[str, Metrics]:
        evaluator = Evaluator(self._data.evaluation, teacher.vocabulary, self._runtime)
        predictions = evaluator.predict(teacher.network)
        if not teacher.dataset:
            warn_of_answer_order(predictions)
        found = metrics_of(predictions)
        for split, metrics in found.items():
            console.say(f"The teacher scores {metrics['all']:.2f} on {split}")
        return found

    def _label(self, teacher: Checkpoint, folder: Path) -> None:
        """The teacher works in its own vocabulary, with the priors of this training set."""
        pairs, train = self._pairs, self._data.train
        ours, theirs = self._vocabulary, teacher.vocabulary
        ensemble = LMH(Task(teacher.network.architecture, theirs, train), entropy_penalty=0)
        ensemble.load_state_dict({name: teacher.objective[name] for name in ensemble.state_dict()})
        ensemble.to(self._runtime.device)
        allowed = fitting_answers(ensemble.prior) if self._settings.mask_targets else None
        originals = soft_targets(train.questions, ours)

        def label(chosen: Pairs, top_k: int | None) -> Labelled:
            initial = chosen.initial_targets(originals).renamed(ours.answers, theirs.answers)
            feed = Feed(chosen.samples(train, theirs, initial), teacher.network, self._runtime)
            has_initial = initial.scores.max(axis=1) > 0
            return label_pairs(feed, has_initial, teacher.network, ensemble, top_k, allowed)

        if (top_k := self._settings.top_k) == "auto":
            trial = pairs.select(np.arange(0, len(pairs), len(pairs) // TRIAL_PAIRS + 1))
            top_k = enough_targets(label(trial, None).targets.scores, len(pairs))
        targets, dropped, moved = label(pairs, top_k)
        summary = {"mass_dropped": dropped, "initial_answers": moved}
        if self._runtime.ranks.first:
            save_targets(folder, targets, (theirs.answers, ours.answers), summary)
