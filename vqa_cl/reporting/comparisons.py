"""Did the curriculum help? Each against none, and against random subsets of its sizes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vqa_cl.evaluation.results import needs_control
from vqa_cl.reporting.finished import Run
from vqa_cl.reporting.groups import Group
from vqa_cl.reporting.intervals import Interval, over_images, over_seeds

AGAINST_NONE, AGAINST_RANDOM = "no curriculum", "random, same sizes"


class Comparison(NamedTuple):
    group: Group
    against: str
    split: str
    interval: Interval | None
    covers: str  # Or why there is no interval.

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "not compared"
        if self.interval.includes_zero:
            return "no difference shown: the interval includes zero"
        return "better" if self.interval.difference > 0 else "worse"


def compare(groups: Sequence[Group]) -> Iterator[Comparison]:
    for group in groups:
        if group.first.is_plain or group.first.results.get("control_of"):
            continue
        peers = [other for other in groups if other.setup == group.setup]
        plain = [run for other in peers if other.first.is_plain for run in other.runs.values()]
        others = {AGAINST_NONE: (_pairs(group, plain), "also run curriculum=none")}
        if needs_control(group.first.epochs) and not group.first.is_random:
            controls = [
                run
                for other in peers
                for seed, run in other.runs.items()
                if run.is_random and seed in group.runs and run.sizes == group.runs[seed].sizes
            ]
            others[AGAINST_RANDOM] = _pairs(group, controls), "add control=true"
        for against, (pairs, remedy) in others.items():
            for split in group.splits:
                interval, covers = _difference(pairs, split) if pairs else (None, remedy)
                yield Comparison(group, against, split, interval, covers)


def _pairs(group: Group, others: Sequence[Run]) -> list[tuple[Run, Run]]:
    by_seed = {run.seed: run for run in others}
    return [(run, by_seed[seed]) for seed, run in sorted(group.runs.items()) if seed in by_seed]


def _difference(pairs: Sequence[tuple[Run, Run]], split: str) -> tuple[Interval | None, str]:
    if len(pairs) > 1:
        ours, theirs = ([run.accuracy(split) for run in side] for side in zip(*pairs, strict=True))
        interval = over_seeds(ours, theirs)
        if interval.high - interval.low < 1e-9 and not interval.includes_zero:
            return None, "the seeds tie, so add another"
        return interval, f"{len(pairs)} seeds"
    first, second = (run.by_image(split) for run in pairs[0])
    if first is None or second is None or first.shape[1] < 2:
        return None, "add a second seed"
    return over_images(first, second), f"{first.shape[1]:,} images, not seeds"
