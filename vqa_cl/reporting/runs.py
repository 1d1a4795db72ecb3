"""What a finished run tells the report: its settings, scores and costs."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.registry import CURRICULA
from vqa_cl.errors import printable
from vqa_cl.evaluation.results import curriculum_inputs, holdout_merit, last_stage
from vqa_cl.files import read_versioned
from vqa_cl.plugins import TARGET, class_name, plugin_of
from vqa_cl.storage.record import named_inputs
from vqa_cl.storage.run_folder import (
    BY_IMAGE_FILE,
    BY_IMAGE_FORMAT,
    SUMMARY_FILE,
    SUMMARY_FORMAT,
)

NONE = "none"
RANDOM = "random"
HM = "HM"
_NAMES = {plugin_of(kind)[TARGET]: name for name, kind in CURRICULA.items()}
# Sections that may hold a class. The report shows it under the section's own key.
_CLASSES = (
    "model.network",
    "dataset.reader",
    "augment.method",
    *(f"{stage}.{part}" for stage in ("train", "finetune") for part in ("objective", "curriculum")),
)
DEFAULT = "default"
UNKNOWN = "unknown"
_AMENDMENTS = (
    "dataset.label_noise",
    "train.steps",
    "finetune.steps",
    "augment.check_teacher",
    "model.whole_questions",
    "finetune.replay",
    "model.calibrate",
    "model.null_region",
)
_SECTIONS = ("dataset", "model", "augment", "regularizer", "train", "finetune")
# A file counts by its contents, wherever it was.
_SOURCES = {
    "model.glove": "glove",
    "model.checkpoint": "start",
    "augment.teacher.checkpoint": "teacher",
    "augment.file": "pool",
    "dataset.labels": "labels",
}
_LOCATIONS = (
    "dataset.root",
    "dataset.features",
    "dataset.images",
    "dataset.subset",
    "augment.clip.images",
)
_COSTS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "steps": itemgetter("steps"),
    "samples": lambda epoch: epoch["trained_on"] + epoch.get("replayed", 0),
    "scored": itemgetter("scored"),
    "seconds": lambda epoch: epoch["planning_seconds"] + epoch["training_seconds"],
}


@dataclass(frozen=True)
class Scored:
    """A folder with accuracies: of a training run, a checkpoint, or a file of predictions."""

    folder: Path
    results: dict[str, Any]

    @property
    def asked(self) -> dict[str, str]:
        """For each split, a hash of its question ids, answers and metric."""
        return self.results.get("asked", {})

    def files_of(self, split: str) -> str:
        """A key for the split's questions, for results that have none in `asked`."""
        data = self.results["data"]
        names = self.results.get("choices", {})
        key = data.get("questions", {}).get(split)
        if key:
            return key
        return f"{names.get('dataset')} {split}" if self.results["epochs"] else str(self.folder)

    @property
    def shifted_pair(self) -> list[str]:
        """The split with changed priors and the one without, if it has both."""
        return self.results.get("harmonic_mean", {}).get("splits", [])

    def value(self, section: str, split: str, name: str = "all") -> float | None:
        """A split's figure in a section of results.json, or None. `split` may be HM."""
        splits = self.shifted_pair if split == HM else [split]
        found = [self.results.get(section, {}).get(one, {}).get(name) for one in splits]
        if not found or None in found:
            return None
        return float(harmonic_mean(found)) if split == HM else found[0]

    def by_image(self, split: str, section: str = "last_epoch") -> NDArray[np.float64] | None:
        """(2, images): summed accuracy and questions. None if they were not kept."""
        kept = {}
        if section in self._by_image:
            kept = self._by_image[section]
        elif self.results.get(section) == self.results["metrics"]:  # It is the saved model.
            kept = self._by_image.get("splits", {})
        return np.array(kept[split]) if split in kept else None

    def by_question(self, split: str) -> NDArray[np.float64] | None:
        """(2, questions): the saved model's accuracy, and the image's number."""
        found = self._by_image.get("by_question", {}).get(split)
        return np.array(found) if found else None

    @cached_property
    def _by_image(self) -> dict[str, Any]:
        path = self.folder / BY_IMAGE_FILE
        return read_versioned(path, BY_IMAGE_FORMAT) if path.is_file() else {}


class Run(Scored):
    """A training run."""

    @property
    def seed(self) -> int:
        return self.results["settings"]["seed"]

    @property
    def is_random(self) -> bool:
        """Whether it drew its samples at random, as a control does."""
        return _NAMES.get(self.results["settings"]["curriculum"][TARGET]) == RANDOM

    @property
    def is_plain(self) -> bool:
        """Whether it trained without a curriculum."""
        return _NAMES.get(self.results["settings"]["curriculum"][TARGET]) == NONE

    @property
    def subset(self) -> dict[str, Any]:
        """How its training rows were chosen. Empty if no method of `vqa-cl select` chose them."""
        return self.results["data"].get("subset", {})

    @property
    def is_as_in_the_papers(self) -> bool:
        """Whether its network, objectives and augmentation are those that its choices name."""
        setup = self.setup
        return (
            setup.get("model.objective._target_", "").startswith("vqa_cl.")
            and setup.get("model.init", DEFAULT) == DEFAULT
            and setup["model.network"] in ("updn", "execution_engine")
            and setup.get("augment.method", NONE) in ("kddaug", "official", NONE)
            and (setup["select"], setup["dataset.shift"]) == ("last", NONE)
            and not any(map(setup.get, _AMENDMENTS))
            and not self.subset
            and setup.get("augment.pool", "paper") == "paper"
            and setup.get("augment.teacher.method", "lmh") == "lmh"
            and not self.curriculum.get("curriculum.within_kind")
            and self.curriculum.get("curriculum.difficulty", "loss") == "loss"
            and not any(kind == "true_objects" for kind, _ in self.warnings)
            and all(setup.get(key, DEFAULT) == DEFAULT for key in _CLASSES[3:])
        )

    @cached_property
    def setup(self) -> dict[str, Any]:
        """The settings that decide the result, other than the curriculum and the seed."""
        settings = self.results["settings"]
        sources = self.results["data"]["sources"]
        setup = {
            name: self.results["choices"][name]
            for name in ("dataset", "model", "augment", "regularizer")
        }
        for section in _SECTIONS:
            setup |= _flat(settings.get(section, {}), section)
        if setup["augment.method"] == NONE:
            setup = {k: v for k, v in setup.items() if not k.startswith(("augment.", "finetune."))}
        for key, source in _SOURCES.items():
            if key in setup:
                fingerprint = sources[source]
                setup[key] = fingerprint[:8] if fingerprint else fingerprint
        if setup["dataset"].startswith("s_clevr"):
            setup["dataset"] = "clevr"  # With `dataset.share`.
        setup |= {key: settings.get(key) for key in ("holdout", "holdout_by", "select")}
        subset = self.subset
        if subset:  # Whether the run chose it, or `vqa-cl select` did.
            setup["dataset.share"] = round(subset["share"], 6)
            setup["dataset.share_by"] = subset["method"]
            if "judge" in subset:
                setup["judge"] = subset["judge"]
        code = self.results["data"]["code"]
        setup |= {
            f"{name}.code": key[:8] for name, key in code.items() if key and name != "curriculum"
        }
        for key, contents in named_inputs(self.results["data"]).items():
            if not key.startswith("curriculum."):
                setup[f"{key}.contents"] = contents[:8]
        setup["recipe"] = self.results["choices"].get(
            "recipe", "paper" if "model" in settings else NONE
        )
        setup["precision"] = self.results["runtime"]["precision"]
        # Under a budget, the rounds are the curriculum's own, and the epochs are not read.
        apart = [f"{self.stage}.{key}" for key in ("rounds", "epochs") if self.budget]
        apart += _LOCATIONS
        return {key: value for key, value in setup.items() if key not in apart}

    @cached_property
    def curriculum(self) -> dict[str, Any]:
        """The curriculum's name and settings. A control has those of the run that it copies."""
        own = {
            "choice": self.results["choices"]["curriculum"],
            "settings": self.results["settings"]["curriculum"],
        }
        copied = self.results.get("control_of")
        described = copied or own
        choice = described["choice"]
        settings = dict(described["settings"])
        target = settings.pop("_target_")
        name = choice  # A file of the user's gives its name, whichever class it holds.
        if choice in CURRICULA:  # Overrides may have made it another than the file says.
            name = _NAMES.get(target, target.rpartition(".")[2])
            if name == "ecl" and not settings.get("q", 1):
                name = "cl"
        if not target.startswith("vqa_cl."):
            settings["code"] = UNKNOWN
        for key, contents in (copied or curriculum_inputs(self.results)).items():
            if key not in own:
                settings[key] = contents[:8]
        if self.budget:
            settings["rounds"] = len(self.epochs)
        if "reference" in self.epochs[0]:
            settings["judge"] = self.results["settings"]["judge"]
        return {
            "curriculum": f"random as {name}" if copied else name,
            **_flat(settings, "curriculum"),
        }

    def contents(self, *, of_train: bool) -> str:
        """The fingerprints of the training split's questions and images, or of the others'."""
        fingerprints = []
        for part in ("questions", "features", "pictures"):
            by_split = self.results["data"].get(part, {})
            if self.subset and part != "features":  # Each seed chooses other rows and pictures.
                by_split = by_split | {"train": self.subset["of"]}
            keys = [key for split, key in by_split.items() if (split == "train") == of_train]
            fingerprints.append(sorted(keys))
        return json.dumps(fingerprints)

    @cached_property
    def epochs(self) -> list[dict[str, Any]]:
        """The records of the epochs that the curriculum governed."""
        return last_stage(self.results["epochs"])

    @property
    def stage(self) -> str:
        """The stage that the curriculum governed: `train` or `finetune`."""
        return self.epochs[0]["stage"]

    @property
    def budget(self) -> int | None:
        """The number of steps that the last stage was given, if any."""
        return self.results["settings"].get(self.stage, {}).get("steps")

    @cached_property
    def holdout(self) -> float | None:
        """The last epoch's score on the hold-out, if there was one."""
        return holdout_merit(self.results)

    def spent(self, what: str) -> list[float] | None:
        """The total by each epoch's end of `steps`, `samples`, samples `scored`, or `seconds`.

        The judge's costs count from the start. None if the run did not record it.
        """
        figures = [_COSTS[what](epoch) for epoch in self.epochs]
        first = self.epochs[0].get("reference", {}).get(what, 0) if what != "steps" else 0
        return None if None in figures else [*accumulate(figures, initial=first)][1:]

    def cost(self, what: str) -> float | None:
        """The last stage's total of one of the costs in `spent`."""
        totals = self.spent(what)
        return totals[-1] if totals else None

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """The kind and the message of each warning that the run gave."""
        return [(given["kind"], given["message"]) for given in self.results["warnings"]]

    def accuracy(self, split: str) -> float:
        """The last epoch's accuracy, which is what curricula are compared on."""
        return self.results["last_epoch"][split]["all"]

    @cached_property
    def history(self) -> dict[str, Any]:
        """The samples for its data map and gallery. Empty if they were not kept."""
        path = self.folder / SUMMARY_FILE
        return all_printable(read_versioned(path, SUMMARY_FORMAT)) if path.is_file() else {}


def all_printable(value: Any) -> Any:
    """A JSON document with `printable` applied to each of its texts."""
    if isinstance(value, dict):
        return {all_printable(key): all_printable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(all_printable, value)]
    return printable(value) if isinstance(value, str) else value


def _flat(settings: dict[str, Any], above: str) -> dict[str, Any]:
    return dict(_leaves(settings, above))


def _leaves(value: object, key: str) -> Iterator[tuple[str, object]]:
    """Each nested setting with its dotted key."""
    if isinstance(value, dict):
        if key in _CLASSES:
            target = str(value.get(TARGET, DEFAULT))
            yield key, class_name(value) if target.startswith("vqa_cl.") else target
            value = {name: inner for name, inner in value.items() if name != TARGET}
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}")
    else:
        yield key, json.dumps(value) if isinstance(value, list) else value
