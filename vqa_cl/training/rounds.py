"""One round of training: a curriculum's plan, checked, recorded and mixed with any replay."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Epoch, Plan, Scores, shuffled
from vqa_cl.data.columns import Column
from vqa_cl.errors import UserError
from vqa_cl.models.base import Feed
from vqa_cl.models.batches import rank_among_equal_neighbours
from vqa_cl.runtime.device import generator
from vqa_cl.runtime.ranks import Ranks
from vqa_cl.storage.progress import EpochRecord, OpenEpoch
from vqa_cl.training.budget import Budget

KEPT = "kept"
LEFT_OUT = "left_out"
POINTS = 300
EXAMPLES = 3


class Reference(NamedTuple):
    """`Epoch.reference`, with the steps, samples scored and seconds that it took to make."""

    values: NDArray[np.float32]
    cost: Mapping[str, float] | None = None


def plan_epoch(
    curriculum: Curriculum,
    epoch: Epoch,
    stage: str,
    ranks: Ranks,
    *,
    replay: "Replay | None" = None,
    budget: Budget | None = None,
    done: Sequence[EpochRecord] = (),
    visits: NDArray[np.float32] | None = None,
    detailed: bool = True,
) -> OpenEpoch:
    """The curriculum's plan for an epoch, fitted to any budget and replay, with its record.

    `done` are the epochs before it, and `visits` how often they took each sample. Only a
    `detailed` record has examples for the report.
    """
    started = time.perf_counter()
    size = len(epoch.pool)
    record: EpochRecord = {"stage": stage, "epoch": epoch.number, "pool": size, "scored": 0}
    room = budget.room(done) if budget else None
    replayed = replay.count(room) if replay else 0
    own_room = room - replayed if room else room
    chosen = curriculum.plan(_counting(epoch, own_room, record))
    order, weights = ranks.from_first(_checked(chosen, size))
    plan = chosen = replace(chosen, order=order, weights=weights)
    if budget:
        if not len(order):  # An empty round leaves all its steps to the next.
            replayed = 0
        plan, record["spent"] = budget.filled(plan, done, replayed, visits)
        record["admitted"] = len(order)
    own = plan.order
    record |= {
        "trained_on": len(own),
        "steps": 0,
        "curriculum": {name: np.asarray(value).tolist() for name, value in plan.notes.items()},
        "planning_seconds": time.perf_counter() - started,
        "training_seconds": 0.0,
        **_contents(own, epoch.pool),
    }
    if replay:
        plan = replay.mixed_in(plan, replayed, epoch.number)
        record["replayed"] = replayed
    factors = [round(float(factor), 6) for factor in plan.lr_factors]
    if factors != [1]:
        record["lr_factors"] = factors
    distinct = int(np.count_nonzero(np.bincount(order, minlength=size)))
    if distinct < len(order):
        record["distinct"] = distinct
    if detailed and distinct < size:
        record["selection"] = describe_selection(chosen, epoch.pool, epoch.answers)
    if not len(plan.order):
        record["skipped"] = plan.why_empty
    return OpenEpoch(plan, record)


def side_by_side(plan: Plan, image: NDArray[np.int64], most: int, rng: np.random.Generator) -> Plan:
    """The same samples in groups of up to `most` about one image, none with a sample twice.

    A group takes the place of one of its members, so each part of the round keeps its mix.
    """
    by_sample = np.argsort(plan.order, kind="stable")
    lap = np.empty(len(plan.order), np.int64)
    lap[by_sample] = rank_among_equal_neighbours(plan.order[by_sample])
    key = lap * (image.max() + 1) + image[plan.order]
    places = np.argsort(key, kind="stable")
    starts = np.flatnonzero(rank_among_equal_neighbours(key[places]) % most == 0)
    sizes = np.diff(starts, append=len(places))
    of_groups = places[starts + rng.integers(sizes)]
    places = places[np.argsort(of_groups.repeat(sizes), kind="stable")]
    weights = None if plan.weights is None else plan.weights[places]
    return replace(plan, order=plan.order[places], weights=weights)


def _counting(epoch: Epoch, room: int | None, record: EpochRecord) -> Epoch:
    """The epoch as the curriculum gets it. Every sample that it scores is counted in `record`."""

    def counted(call: Any) -> Any:
        def run(*given: Any, **named: Any) -> Any:
            found = call(*given, **named)
            record["scored"] += len(found.loss if isinstance(found, Scores) else found)
            return found

        return run if call else None

    return replace(epoch, score=counted(epoch.score), embed=counted(epoch.embed), room=room)


def _contents(order: NDArray[np.int64], pool: Any) -> EpochRecord:
    """How many of the samples are of each kind, and how many have a corrupted answer."""
    found: EpochRecord = {}
    kinds = pool.kind
    if len(order) and kinds:
        present = np.bincount(kinds.codes) > 0
        counts = np.bincount(kinds.codes[order], minlength=len(kinds.names))
        found["kinds"] = {kinds.names[at]: int(counts[at]) for at in np.flatnonzero(present)}
    if pool.corrupted is not None:
        found["corrupted"] = int(pool.corrupted[order].sum())
    return found


def _checked(plan: Plan, size: int) -> tuple[NDArray[np.int64], NDArray[np.float32] | None]:
    if not (isinstance(plan, Plan) and isinstance(plan.notes, Mapping)):
        raise UserError("A curriculum's plan must return Plan(order), with the rest by keyword.")
    order = np.asarray(plan.order)
    whole = order.ndim == 1 and (order.dtype.kind in "iu" or not len(order))
    if not (whole and ((order >= 0) & (order < size)).all()):
        raise UserError(f"A curriculum's Plan.order must list sample numbers from 0 to {size - 1}.")
    if plan.weights is None:
        return order.astype(np.int64), None
    weights = np.asarray(plan.weights).astype(np.float32)
    if weights.shape != order.shape:
        raise UserError(
            f"Plan.weights needs one value for each of the {len(order):,} entries of Plan.order, "
            f"and has shape {weights.shape}. For weights by sample number, give weights[order]."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError("Plan.weights must be finite, and not negative.")
    return order.astype(np.int64), weights


def describe_selection(plan: Plan, pool: Any, answers: Sequence[str]) -> dict[str, Any]:
    """For each verdict, its count by kind of question and a few questions; and some scores."""
    names = [KEPT, *plan.reasons, LEFT_OUT]
    verdicts = np.full(len(pool), len(names) - 1)
    for code, mask in enumerate(plan.reasons.values(), start=1):
        verdicts[mask] = code
    verdicts[plan.order] = 0
    kinds = pool.kind or Column(np.zeros(len(pool), np.int32), ["all"])
    counts = {}
    examples = {}
    for code, name in enumerate(names):
        rows = np.flatnonzero(verdicts == code)
        if len(rows):
            found = np.bincount(kinds.codes[rows]).tolist()
            counts[name] = {kind: n for kind, n in zip(kinds.names, found, strict=False) if n}
            examples[name] = [_example(pool, answers, row) for row in spread(rows, EXAMPLES)]
    described: dict[str, Any] = {"counts": counts, "examples": examples}
    if plan.scores:
        rows = spread(np.arange(len(pool)), POINTS)
        scores = {name: [float(f"{v:.4g}") for v in s[rows]] for name, s in plan.scores.items()}
        described["points"] = {"verdict": [names[code] for code in verdicts[rows]], **scores}
        described["thresholds"] = {name: float(value) for name, value in plan.thresholds.items()}
    return described


def spread(rows: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """The middle row of each of `most` equal parts."""
    count = min(most, len(rows))
    return rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def _example(pool: Any, answers: Sequence[str], row: int) -> dict[str, str]:
    targets = pool.targets
    known = targets is not None and targets.scores[row].any()
    return {
        "question": pool.text[row] if pool.text else "",
        "answer": answers[targets.answers[row, targets.scores[row].argmax()]] if known else "",
        "image": pool.store.keys[pool.image[row]] if pool.store else "",
    }


@dataclass(frozen=True)
class Replay:
    """The trainer's samples are the curriculum's `pool` and then `originals` more."""

    pool: Feed
    originals: int
    share: float  # Of the originals, in each epoch. Above 1 they repeat.
    seed: int

    def count(self, room: int | None) -> int:
        """For an epoch. A round with `room` samples gives it the part that a plain epoch does."""
        count = math.ceil(Fraction(str(self.share)) * self.originals)
        if room is None:
            return count
        return min(round(room * count / (count + len(self.pool.samples))), room - 1)

    def mixed_in(self, plan: Plan, count: int, epoch: int) -> Plan:
        """The curriculum's samples keep their order and weights."""
        rng = generator(self.seed, "replay", epoch)
        drawn = shuffled(self.originals, count, rng)
        is_original = rng.permutation(count + len(plan.order)) < count
        order = np.empty(len(is_original), np.int64)
        weights = np.ones(len(is_original), np.float32)
        order[is_original] = len(self.pool.samples) + drawn
        order[~is_original] = plan.order
        if plan.weights is not None:
            weights[~is_original] = plan.weights
        return replace(plan, order=order, weights=None if plan.weights is None else weights)

    def left_out(self, plan: Plan, losses: NDArray[np.float32]) -> tuple[Plan, NDArray[np.float32]]:
        """The curriculum's own part of a mixed plan, and of its losses."""
        own = plan.order < len(self.pool.samples)
        weights = None if plan.weights is None else plan.weights[own]
        return replace(plan, order=plan.order[own], weights=weights), losses[own]
