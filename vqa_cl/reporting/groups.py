"""Runs that differ only in their seed, and the settings by which such groups differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, TypeVar

from vqa_cl.errors import some
from vqa_cl.reporting.runs import HM, NONE, RANDOM, Run

DATA = "data"
_CHOICES = ("dataset", "model", "augment", "regularizer", "curriculum")
# Settings that follow from a choice, and that are shown only if they differ under it.
_OWNERS = {
    "regularizer.": "regularizer",
    "model.objective.": "model",
    "model.network": "model",
    "model.classifier_dropout": "model",
    "augment.method": "augment",
}
_SUBSET = (
    "dataset.share",
    "dataset.share_seed",
    "dataset.label_noise",
    "dataset.noise_seed",
    "holdout",
    "holdout_by",
)
T = TypeVar("T")


@dataclass(eq=False)
class Group:
    setup: dict[str, Any]  # With DATA, which numbers the different contents of one data set.
    curriculum: dict[str, Any]
    runs: dict[int, Run] = field(default_factory=dict)  # By seed.

    @property
    def settings(self) -> dict[str, Any]:
        return self.setup | self.curriculum

    @property
    def name(self) -> str:
        return self.curriculum["curriculum"]

    @property
    def family(self) -> str:
        """CL is ECL with q = 0."""
        return "ecl" if self.name == "cl" else self.name

    @property
    def first(self) -> Run:
        return self.runs[min(self.runs)]

    @property
    def splits(self) -> list[str]:
        return list(self.first.results["metrics"])

    @property
    def splits_and_mean(self) -> list[str]:
        """With HM, where one split has changed priors and another has not."""
        return self.splits + [HM] * all(run.shifted_pair for run in self.runs.values())

    @property
    def holdout(self) -> float | None:
        return _mean([run.holdout for run in self.runs.values()])

    @property
    def corrupted(self) -> float | None:
        """In percent of the samples that it trained on, under `dataset.label_noise`."""
        epochs = [epoch for run in self.runs.values() for epoch in run.epochs]
        if "corrupted" not in epochs[0]:
            return None
        return (
            100 * sum(e["corrupted"] for e in epochs) / max(sum(e["trained_on"] for e in epochs), 1)
        )

    def cost(self, what: str) -> float | None:
        return _mean([run.cost(what) for run in self.runs.values()])

    def values(self, of: Callable[[Run], T]) -> list[T]:
        return [of(run) for _, run in sorted(self.runs.items())]


def _mean(values: Sequence[Any]) -> float | None:
    return None if None in values else fmean(values)


def collect(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())


def chosen(tries: Sequence[Group]) -> Group | None:
    """The best on the hold-out, by the seeds that all ran. None if there is no such choice."""
    seeds = set.intersection(*({*group.runs} for group in tries))
    if len(tries) < 2 or not seeds or any(group.holdout is None for group in tries):
        return None
    return max(tries, key=lambda group: sum(group.runs[seed].holdout or 0 for seed in seeds))


def frozen(settings: Mapping[str, Any], *without: str) -> Hashable:
    return frozenset((key, value) for key, value in settings.items() if key not in without)


def group_runs(runs: Sequence[Run]) -> tuple[list[Group], list[str]]:
    """The groups in a stable order, and notes on runs that were kept apart or left out."""
    notes, repeats, groups = [], [], dict[Hashable, Group]()
    for alike in collect(runs, _data_set):
        contents = _by_contents(alike)
        if len(contents) > 1:
            notes.append(
                f"The runs on {alike[0].setup['dataset']} used {len(contents)} different sets of "
                f"questions, features or pictures. Column `{DATA}` numbers them; they are neither "
                "averaged nor compared."
            )
        for number, same in enumerate(contents, start=1):
            for run in same:
                group = Group(run.setup | {DATA: number}, run.curriculum)
                group = groups.setdefault(frozen(group.settings), group)
                if group.runs.setdefault(run.seed, run) is not run:
                    repeats.append(run.folder.name)
    if repeats:
        notes.append(f"Left out, as repeats of another run's settings and seed: {some(repeats)}.")
    keys = differing(list(groups.values()))
    return sorted(groups.values(), key=lambda group: _place(group, keys)), notes


def differing(groups: Sequence[Group]) -> list[str]:
    """The settings that tell the groups apart, the curriculum's last."""
    every = [group.settings for group in groups]
    keys = [
        key
        for key in dict.fromkeys(key for settings in every for key in settings)
        if any(len({s[key] for s in peers}) > 1 for peers in _peers(every, key))
    ]
    return sorted(
        {*keys, "curriculum"},
        key=lambda key: (key.startswith("curriculum"), "." in key, key != "dataset", key),
    )


def label(group: Group, keys: Iterable[str]) -> str:
    settings = group.settings
    return ", ".join(
        str(settings[key])
        if key in ("dataset", "model", "curriculum")
        else f"{heading(key)}={settings[key]}"
        for key in keys
        if key in settings
    )


def heading(key: str) -> str:
    return {"curriculum.p": "p", "curriculum.q": "q"}.get(key, key)


def _peers(every: list[dict[str, Any]], key: str) -> list[list[dict[str, Any]]]:
    holding = [settings for settings in every if key in settings]
    if key in (*_CHOICES, "recipe", "dataset.share", "precision") or key.startswith("curriculum."):
        return [holding]
    owner = next((owner for start, owner in _OWNERS.items() if key.startswith(start)), "dataset")
    return collect(
        holding, lambda settings: (settings["dataset"], settings["recipe"], settings[owner])
    )


def _data_set(run: Run) -> Hashable:
    """Runs with the same value should have read the same data."""
    asked = {key: value for key, value in run.setup.items() if key.startswith("dataset")}
    return frozen(asked, *_SUBSET), *(
        bool(run.results["data"].get(p)) for p in ("features", "pictures")
    )


def _by_contents(runs: Sequence[Run]) -> list[list[Run]]:
    """Training fingerprints differ between subsets, so they are compared only within one."""
    variants: dict[Hashable, list[Run]] = defaultdict(list)
    for same in collect(
        runs, lambda run: (run.contents(of_train=False), *map(run.setup.get, _SUBSET))
    ):
        for number, alike in enumerate(collect(same, lambda run: run.contents(of_train=True))):
            variants[same[0].contents(of_train=False), number] += alike
    return list(variants.values())


def _place(group: Group, keys: Sequence[str]) -> list[tuple[float, str]]:
    values = [group.settings.get(key) for key in keys]
    rank: dict[object, int] = {NONE: -2, RANDOM: -1}
    return [(v, "") if isinstance(v, int | float) else (rank.get(v, 0), str(v)) for v in values]
