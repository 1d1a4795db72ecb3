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
    "dataset.share_by",
    "dataset.share_seed",
    "dataset.label_noise",
    "dataset.noise_seed",
    "holdout",
    "holdout_by",
)
SHARE = ("dataset.share", "dataset.share_by", "judge")  # What tells which rows it trained on.
T = TypeVar("T")


@dataclass(eq=False)
class Group:
    """Runs that differ only in their seed."""

    setup: dict[str, Any]  # With DATA, which numbers the different contents of one data set.
    curriculum: dict[str, Any]
    runs: dict[int, Run] = field(default_factory=dict)  # By seed.

    @property
    def settings(self) -> dict[str, Any]:
        """All of its settings, the curriculum's included."""
        return self.setup | self.curriculum

    @property
    def name(self) -> str:
        """The curriculum's name."""
        return self.curriculum["curriculum"]

    @property
    def family(self) -> str:
        """The curriculum's name, with CL counted as ECL, which it is with q = 0."""
        return "ecl" if self.name == "cl" else self.name

    @property
    def first(self) -> Run:
        """The run with the lowest seed."""
        return self.runs[min(self.runs)]

    @property
    def splits(self) -> list[str]:
        """The names of the splits that its runs were scored on."""
        return list(self.first.results["metrics"])

    @property
    def splits_and_mean(self) -> list[str]:
        """The splits, and HM if one split has changed priors and another has not."""
        if all(run.shifted_pair for run in self.runs.values()):
            return [*self.splits, HM]
        return self.splits

    @property
    def holdout(self) -> float | None:
        """The mean hold-out score, if every run has one."""
        return _mean([run.holdout for run in self.runs.values()])

    @property
    def corrupted(self) -> float | None:
        """The percentage of samples trained on whose answer `dataset.label_noise` changed."""
        epochs = [epoch for run in self.runs.values() for epoch in run.epochs]
        if "corrupted" not in epochs[0]:
            return None
        corrupted = sum(epoch["corrupted"] for epoch in epochs)
        trained_on = sum(epoch["trained_on"] for epoch in epochs)
        return 100 * corrupted / max(trained_on, 1)

    def cost(self, what: str) -> float | None:
        """The mean over seeds of `Run.cost`."""
        return _mean([run.cost(what) for run in self.runs.values()])

    def values(self, of: Callable[[Run], T]) -> list[T]:
        """One value for each run, in the order of the seeds."""
        return [of(run) for _, run in sorted(self.runs.items())]


def _mean(values: Sequence[Any]) -> float | None:
    return None if None in values else fmean(values)


def collect(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Sort items into lists of equal key, in the order in which the keys first occur."""
    found = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())


def chosen(tries: Sequence[Group]) -> Group | None:
    """The group with the best hold-out score on the seeds that all ran, if there is a choice."""
    seeds = set.intersection(*({*group.runs} for group in tries))
    if len(tries) < 2 or not seeds or any(group.holdout is None for group in tries):
        return None
    return max(tries, key=lambda group: sum(group.runs[seed].holdout or 0 for seed in seeds))


def frozen(settings: Mapping[str, Any], *without: str) -> Hashable:
    """The settings, less the keys in `without`, in a form that can be a dictionary's key."""
    return frozenset((key, value) for key, value in settings.items() if key not in without)


def group_runs(runs: Sequence[Run]) -> tuple[list[Group], list[str]]:
    """The groups in a stable order, and notes on runs that were kept apart or left out."""
    notes = []
    repeats = []
    groups: dict[Hashable, Group] = {}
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
    """A group's name in a table: its values of the settings in `keys`."""
    settings = group.settings
    parts = []
    for key in keys:
        if key not in settings:
            continue
        if key in ("dataset", "model", "curriculum"):
            parts.append(str(settings[key]))
        else:
            parts.append(f"{heading(key)}={settings[key]}")
    return ", ".join(parts)


def heading(key: str) -> str:
    """The title of a setting's column."""
    return {"curriculum.p": "p", "curriculum.q": "q"}.get(key, key)


def _peers(every: list[dict[str, Any]], key: str) -> list[list[dict[str, Any]]]:
    """The sets of groups within which a difference in the setting is worth showing."""
    holding = [settings for settings in every if key in settings]
    if key in (*_CHOICES, *SHARE, "recipe", "precision") or key.startswith("curriculum."):
        return [holding]
    owners = [owner for start, owner in _OWNERS.items() if key.startswith(start)]
    owner = owners[0] if owners else "dataset"
    return collect(
        holding, lambda settings: (settings["dataset"], settings["recipe"], settings[owner])
    )


def _data_set(run: Run) -> Hashable:
    """Runs with the same value should have read the same data."""
    asked = {key: value for key, value in run.setup.items() if key.startswith("dataset")}
    data = run.results["data"]
    return frozen(asked, *_SUBSET), bool(data.get("features")), bool(data.get("pictures"))


def _by_contents(runs: Sequence[Run]) -> list[list[Run]]:
    """Sort runs by the data that they read.

    Training fingerprints differ between subsets, so they are compared only within one.
    """
    variants: dict[Hashable, list[Run]] = defaultdict(list)
    for same in collect(
        runs, lambda run: (run.contents(of_train=False), *map(run.setup.get, _SUBSET))
    ):
        for number, alike in enumerate(collect(same, lambda run: run.contents(of_train=True))):
            variants[same[0].contents(of_train=False), number] += alike
    return list(variants.values())


def _place(group: Group, keys: Sequence[str]) -> list[tuple[float, str]]:
    """The group's sort key: numbers in order, and `none` and `random` before other names."""
    values = [group.settings.get(key) for key in keys]
    rank: dict[object, int] = {NONE: -2, RANDOM: -1}
    return [(v, "") if isinstance(v, int | float) else (rank.get(v, 0), str(v)) for v in values]
