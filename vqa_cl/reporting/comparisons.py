"""Did it help? Each run against no fine-tuning, no curriculum, and its random control."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from vqa_cl.evaluation.results import admitted, needs_control
from vqa_cl.prepare.settings import BY_ANSWERS
from vqa_cl.reporting.groups import SHARE, Group, frozen
from vqa_cl.reporting.runs import RANDOM, Run

LEVEL = 0.95
UNEQUAL_FROM = {"steps": 0.005, "seconds": 0.2}  # Equal work can differ that much in seconds.
AGAINST_BEFORE = "no fine-tuning"
AGAINST_NONE = "no curriculum"
AGAINST_RANDOM = "random, same sizes"
AGAINST_SHARE = "a random share"
AGAINST_ALL = "all rows"
_BY_RANDOM = "dataset.share_by=random"


class Interval(NamedTuple):
    """A difference in accuracy with its confidence interval, in points."""

    difference: float
    low: float
    high: float

    @property
    def includes_zero(self) -> bool:
        """Whether the data is consistent with no difference."""
        return self.low <= 0 <= self.high


def over_seeds(first: Sequence[float], second: Sequence[float]) -> Interval:
    """Student's interval for the mean of `first - second`, which are paired by seed."""
    differences = np.subtract(first, second)
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return _around(differences.mean(), error, len(differences) - 1)


def over_images(first: NDArray[np.float64], second: NDArray[np.float64]) -> Interval:
    """The interval for the difference between two models, from their scores by image.

    Both are (2, images): summed accuracy, and the number of questions. The questions about one
    image are not independent, so the image is the unit.
    """
    sums = first[0] - second[0]
    questions = first[1]
    difference = sums.sum() / questions.sum()
    images = len(sums)
    residuals = sums - difference * questions
    error = np.sqrt(images / (images - 1) * (residuals**2).sum()) / questions.sum()
    return _around(difference, error, images - 1)


def pooled_intervals(blocks: Sequence[NDArray[np.float64]], count: int) -> list[Interval]:
    """Intervals for each later row of a block, (methods, seeds), minus the block's first row.

    They hold for `count` comparisons at once (Bonferroni). A few seeds say little of one row's
    variance, so that of all blocks is pooled. A row that varies more than that keeps its own.
    """
    residuals = [b - b.mean(axis=0) - b.mean(axis=1, keepdims=True) + b.mean() for b in blocks]
    freedom = sum((len(block) - 1) * (block.shape[1] - 1) for block in blocks)
    pooled = 2 * sum((values**2).sum() for values in residuals) / freedom
    return [
        _around(row.mean(), np.sqrt(max(pooled, row.var(ddof=1)) / len(row)), freedom, count)
        for block in blocks
        for row in block[1:] - block[0]
    ]


def verdict_of(interval: Interval | None, seeds: int) -> str:
    """What the interval shows, in words."""
    if interval is None or seeds < 2:
        return "no verdict from one seed"
    if interval.includes_zero:
        return "no difference shown: the interval includes zero"
    return "better" if interval.difference > 0 else "worse"


def _around(difference: float, error: float, freedom: int, count: int = 1) -> Interval:
    margin = special.stdtrit(freedom, 1 - (1 - LEVEL) / 2 / count) * error  # Student's quantile.
    return Interval(float(difference), float(difference - margin), float(difference + margin))


class Comparison(NamedTuple):
    """A group's accuracy on one split against that of a baseline."""

    group: Group
    against: str
    split: str
    interval: Interval | None
    covers: str  # What the interval is over, or else why there is none.
    seeds: int
    unequal: str = ""  # How the two differ in cost, if they do.
    tie: float | None = None  # The difference, if every seed has the same and so no interval.

    @property
    def difference(self) -> float | None:
        """In points. None if the two could not be compared."""
        return self.interval.difference if self.interval else self.tie

    @property
    def verdict(self) -> str:
        """What the comparison shows, in words."""
        if self.interval:
            return verdict_of(self.interval, self.seeds)
        return "not compared" if self.tie is None else f"no verdict: {self.covers}"


def compare(groups: Sequence[Group]) -> Iterator[Comparison]:
    """Compare each group with its baselines. A missing baseline gives no interval."""
    for group in groups:
        if group.first.results.get("control_of"):
            continue
        if group.first.results["before_finetune"]:
            itself = _pairs(group, list(group.runs.values()))
            for split in group.splits_and_mean:
                interval, covers, tie = _difference(itself, split, "before_finetune")
                yield Comparison(
                    group, AGAINST_BEFORE, split, interval, covers, len(itself), tie=tie
                )
        if group.first.is_plain:
            continue
        peers = [other for other in groups if other.setup == group.setup]
        plain = [run for other in peers if other.first.is_plain for run in other.runs.values()]
        others = {AGAINST_NONE: (_pairs(group, plain), "also run curriculum=none")}
        if needs_control(group.first.epochs) and not group.first.is_random:
            controls = []
            for other in peers:
                for seed, run in other.runs.items():
                    if run.is_random and seed in group.runs and _copies(run, group.runs[seed]):
                        controls.append(run)
            own_loop = "model.network" not in group.setup
            remedy = "also train with Control(folder)" if own_loop else "add control=true"
            others[AGAINST_RANDOM] = _pairs(group, controls), remedy
        for against, (pairs, remedy) in others.items():
            yield from _compared(group, against, pairs, remedy)


def compare_shares(groups: Sequence[Group]) -> Iterator[Comparison]:
    """Compare each chosen share with a random one of its size, and with all the rows."""
    for group in groups:
        if group.first.subset.get("method", RANDOM) == RANDOM:
            continue
        alike = frozen(group.settings, *SHARE)
        peers = [other for other in groups if frozen(other.settings, *SHARE) == alike]
        share = group.setup["dataset.share"]
        baselines = {
            AGAINST_SHARE: ((share, RANDOM), f"also run dataset.share={share} {_BY_RANDOM}"),
            AGAINST_ALL: ((1, BY_ANSWERS), "also run dataset.share=1"),
        }
        for against, (wanted, remedy) in baselines.items():
            runs: list[Run] = []
            for other in peers:
                if (other.setup["dataset.share"], other.setup["dataset.share_by"]) == wanted:
                    runs += other.runs.values()
            yield from _compared(group, against, _pairs(group, runs), remedy)


def _compared(
    group: Group, against: str, pairs: Sequence[tuple[Run, Run]], remedy: str
) -> Iterator[Comparison]:
    """A comparison on each split. Without pairs, it says what `remedy` would give some."""
    for split in group.splits_and_mean:
        if not pairs:
            yield Comparison(group, against, split, None, remedy, 0)
            continue
        interval, covers, tie = _difference(pairs, split)
        yield Comparison(group, against, split, interval, covers, len(pairs), _unequal(pairs), tie)


def _copies(control: Run, run: Run) -> bool:
    """Whether the control drew as many samples as the run chose, in every epoch."""
    return [*map(admitted, control.epochs)] == [*map(admitted, run.epochs)]


def _unequal(pairs: Sequence[tuple[Run, Run]]) -> str:
    """How the paired runs differ in cost, in words. Empty if they hardly do."""
    found = []
    for what, slack in UNEQUAL_FROM.items():
        costs: Any = [[run.cost(what) for run in pair] for pair in pairs]
        if costs and all(None not in pair for pair in costs):
            ours, theirs = np.sum(costs, axis=0)
            if theirs and abs(ours / theirs - 1) > slack:
                found.append(f"{ours / theirs:.2f} x the {what}")
    return ", ".join(found)


def _pairs(group: Group, others: Sequence[Run]) -> list[tuple[Run, Run]]:
    """Each of the group's runs with the other run of the same seed."""
    by_seed = {run.seed: run for run in others}
    return [(run, by_seed[seed]) for seed, run in sorted(group.runs.items()) if seed in by_seed]


def _difference(
    pairs: Sequence[tuple[Run, Run]], split: str, section: str = "last_epoch"
) -> tuple[Interval | None, str, float | None]:
    """The first runs' last epoch minus the others' `section`: interval, covers and tie."""
    if len(pairs) > 1:
        ours: list[Any] = [run.value("last_epoch", split) for run, _ in pairs]
        theirs: list[Any] = [run.value(section, split) for _, run in pairs]
        if None in theirs:
            return None, "the other runs lack this figure", None
        interval = over_seeds(ours, theirs)
        if interval.high - interval.low < 1e-9 and not interval.includes_zero:
            return None, "the seeds tie, so add another", interval.difference
        return interval, f"{len(pairs)} seeds", None
    run, other = pairs[0]
    first = run.by_image(split)
    second = other.by_image(split, section)
    if first is None or second is None or first.shape[1] < 2:
        return None, "add a second seed", None
    return over_images(first, second), f"{first.shape[1]:,} images, not seeds", None
