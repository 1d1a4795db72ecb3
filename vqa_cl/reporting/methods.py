"""One table for a paper: every method by every split, and each against one baseline."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vqa_cl.errors import UserError
from vqa_cl.reporting.comparisons import Interval, over_images, over_seeds
from vqa_cl.reporting.groups import Group, differing, label
from vqa_cl.reporting.runs import HM, NONE, Scored
from vqa_cl.reporting.tables import Row, Spread, Table

Asked = str | tuple[str, ...]  # A hash of a split's questions, or for HM those of two splits.


class Method(NamedTuple):
    """A row of the table: a group of runs, or one evaluation."""

    name: str
    runs: dict[int, Scored]  # By seed. An evaluation has no seed, and is under -1.
    splits: dict[Asked, str]  # Its own name for each split.

    def values(self, asked: Asked) -> dict[int, Any]:
        """The saved model's accuracy on a split, by seed."""
        return {seed: run.value("metrics", self.splits[asked]) for seed, run in self.runs.items()}


def methods_table(groups: Sequence[Group], others: Sequence[Scored], against: Path | None) -> Table:
    """Every group and evaluation by every split, with its difference from a baseline.

    `others` are evaluations. The baseline is the method of the run in `against`, if given.
    """
    every = [*(group.first for group in groups), *others]
    # Runs of earlier releases know a split only by its files, and newer ones by its questions too.
    known = {run.files_of(split): key for run in every for split, key in run.asked.items()}

    def method(name: str, runs: dict[int, Any]) -> Method:
        first: Scored = next(iter(runs.values()))
        keys: dict[str, Any] = {}
        for split in first.results["metrics"]:
            if first.asked.get(split):
                keys[split] = first.asked[split]
            else:
                files = first.files_of(split)
                keys[split] = known.get(files, files)
        if all(run.shifted_pair for run in runs.values()):
            keys[HM] = tuple(keys[split] for split in first.shifted_pair)
        return Method(name, runs, {key: split for split, key in keys.items()})

    keys = differing(groups)
    ordered = sorted(groups, key=_plainness)
    methods = {group: method(label(group, keys), group.runs) for group in groups}
    evaluations = [
        method(name, {-1: run}) for name, run in zip(_names(others), others, strict=True)
    ]
    candidates = [*(methods[group] for group in ordered), *evaluations]
    if against:
        chosen = [
            m for m in candidates if any(r.folder == against.resolve() for r in m.runs.values())
        ]
        if not chosen:
            raise UserError(f"--against {against} is not the folder of a run in this report.")
        candidates = chosen + candidates
    columns = _columns([*methods.values(), *evaluations])
    baselines = {}
    for asked in columns:
        scored = [one for one in candidates if asked in one.splits]
        if any(one is not scored[0] for one in scored):  # Otherwise there is nothing to compare.
            baselines[asked] = scored[0]
    rows = [_row(one, columns, baselines) for one in (*methods.values(), *evaluations)]
    return Table(
        "Methods by splits",
        "The saved model's accuracy in percent, as mean ± standard deviation over seeds. Then its "
        "difference from the baseline, with a 95% interval that is paired by seed. One marked * is "
        "over images, for one model on each side, and says nothing of other seeds. The methods "
        "may differ in cost.",
        rows if len(rows) > 1 or others else [],
    )


def _plainness(group: Group) -> tuple[Any, ...]:
    """The usual baseline has no curriculum, augmentation or noise, and the most steps and seeds."""
    setup = group.setup
    steps = group.first.cost("steps") or 0
    noise = setup.get("dataset.label_noise", 0)
    return not group.first.is_plain, setup["augment"] != NONE, noise, -len(group.runs), -steps


def _names(runs: Sequence[Scored]) -> list[str]:
    """Name each evaluation by its folder, or by its whole path if two folders have one name."""
    counts = Counter(run.folder.name for run in runs)
    return [f"eval {r.folder if counts[r.folder.name] > 1 else r.folder.name}" for r in runs]


def _columns(methods: Sequence[Method]) -> dict[Asked, str]:
    """A title for each split. Different splits with the same name are numbered."""
    columns: dict[Asked, str] = {}
    taken: Counter[str] = Counter()
    for method in methods:
        for asked, name in method.splits.items():
            if asked not in columns:
                taken[name] += 1
                columns[asked] = f"{name} ({taken[name]})" if taken[name] > 1 else name
    return columns


def _row(method: Method, columns: dict[Asked, str], baselines: dict[Asked, Method]) -> Row:
    row: Row = {"method": method.name, "seeds": None if -1 in method.runs else len(method.runs)}
    differences: Row = {}
    for asked, name in columns.items():
        row[f"{name}, %"] = differences[f"{name}, difference"] = None
        if asked in method.splits:
            row[f"{name}, %"] = Spread.of([*method.values(asked).values()])
            if asked in baselines:
                differences[f"{name}, difference"] = _difference(method, baselines[asked], asked)
    return row | differences


def _difference(method: Method, baseline: Method, asked: Asked) -> str:
    """The method minus the baseline, with an interval over seeds or else over images."""
    if method is baseline:
        return "baseline"
    ours, theirs = method.values(asked), baseline.values(asked)
    seeds = sorted(ours.keys() & theirs.keys())
    if len(seeds) > 1:
        return _shown(over_seeds([ours[seed] for seed in seeds], [theirs[seed] for seed in seeds]))
    our_seed = seeds[0] if seeds else min(method.runs)
    their_seed = seeds[0] if seeds else min(baseline.runs)
    first = method.runs[our_seed].by_question(method.splits[asked])
    second = baseline.runs[their_seed].by_question(baseline.splits[asked])
    if first is None or second is None or first.shape[1] < 2:
        return f"{ours[our_seed] - theirs[their_seed]:+.2f}"
    images = max(first[1], second[1], key=np.max).astype(np.int64)
    units = images if images.any() else np.arange(len(images))
    sums = (
        np.array([np.bincount(units, one[0]), np.bincount(units)], float) for one in (first, second)
    )
    return f"{_shown(over_images(*sums))}*"


def _shown(interval: Interval) -> str:
    return "{:+.2f} [{:.2f}, {:.2f}]".format(*interval)
