"""A teacher: one network, or several whose scores are averaged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import console
from vqa_cl.data.samples import Samples, Split
from vqa_cl.data.targets import Targets
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.evaluation.results import Predictions
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.checkpoint import Checkpoint

BLOCK_VALUES = 2**25  # Scores that are held at a time.
# The same samples for any network, which reads them in its own vocabulary.
SamplesFor = Callable[[Vocabulary], Samples]
SELF = "self"


class Labelled(NamedTuple):
    """The targets that a teacher gave to a pool's pairs."""

    targets: Targets  # Over `Teacher.answers`.
    mass_dropped: float  # The share of all target mass that is outside `targets`.
    initial_answers: dict[str, float | None]  # How far the teacher moved them.


@dataclass
class Teacher:
    """Labels pairs with the mean of its members' scores. A member can be any kind of model."""

    name: str
    key: object  # Stands for its weights in the cache.
    members: Sequence[Checkpoint]
    runtime: Runtime

    @cached_property
    def answers(self) -> list[str]:
        """Every answer that any member can give."""
        return list(dict.fromkeys(a for member in self.members for a in member.vocabulary.answers))

    def predict(self, split: Split) -> Predictions:
        """Answer a split's questions, so that the teacher's accuracy can be measured."""
        if len(self.members) == 1:
            return self.members[0].predict({self.name: split}, self.runtime)[self.name]
        spellings = {a: s for m in self.members for a, s in m.vocabulary.spellings.items()}
        blocks = self._scores(split.samples, self.runtime.in_float32(), f"Asking {self.name}")
        best = []
        for _, scores in blocks:
            top_scores, places = scores.max(dim=1)
            for score, at in zip(top_scores.tolist(), places.tolist(), strict=True):
                best.append(self.answers[at] if score else "")
        return Predictions(split.questions, [spellings.get(answer, answer) for answer in best])

    def label(
        self, pairs: SamplesFor, initial: Targets, has_initial: NDArray[np.bool_], top_k: int | None
    ) -> Labelled:
        """Each pair's `top_k` largest targets. A pair that has an `initial` answer keeps it."""
        count = min(top_k or len(self.answers), len(self.answers))
        shape = (len(initial), count)
        has_initial = has_initial & initial.scores.any(axis=1)
        targets = Targets(np.empty(shape, np.int32), np.empty(shape, np.float32))
        mass = 0.0
        for rows, dense in self._scores(pairs, self.runtime, "Labelling"):
            given = initial[rows]
            dense[torch.from_numpy(has_initial[rows])] = 0
            dense.scatter_add_(1, torch.tensor(given.answers).long(), torch.tensor(given.scores))
            targets.scores[rows], targets.answers[rows] = (t.numpy() for t in dense.topk(count))
            mass += float(dense.sum(dtype=torch.float64))
        dropped = mass - float(targets.scores.sum(dtype=np.float64))
        unmoved = np.zeros(int(has_initial.sum()))
        return Labelled(targets, max(dropped, 0) / max(mass, 1e-9), movement(unmoved, unmoved))

    def _scores(
        self, samples: SamplesFor, runtime: Runtime, label: str
    ) -> Iterator[tuple[slice, Tensor]]:
        """For each block of rows, the members' mean score of every answer: (rows, answers)."""
        place = {answer: at for at, answer in enumerate(self.answers)}
        asked = [samples(member.vocabulary) for member in self.members]
        size = len(asked[0])
        step = max(BLOCK_VALUES // len(place), 1)
        with console.progress(label, size, "samples") as advance:
            for start in range(0, size, step):
                rows = slice(start, min(start + step, size))
                total = torch.zeros(rows.stop - start, len(place))
                for member, own in zip(self.members, asked, strict=True):
                    columns = torch.tensor([place[a] for a in member.vocabulary.answers])
                    found = member.network.answer_scores(
                        member.network.feed(own[rows], runtime), label
                    )
                    total.index_add_(1, columns, torch.from_numpy(found))
                yield rows, total / len(self.members)
                advance(len(total))


def movement(
    changed: NDArray[np.generic], distance: NDArray[np.generic]
) -> dict[str, float | None]:
    """Summarise how often and how far the teacher changed the pairs' initial answers."""
    return {
        "count": len(changed),
        "changed_share": float(changed.mean()) if len(changed) else None,
        "mean_distance": float(distance.mean()) if len(changed) else None,
    }


def own_teacher(student: Checkpoint, runtime: Runtime) -> Teacher:
    """The student as its own teacher."""
    return Teacher(SELF, [SELF, student.digest()], [student], runtime)
