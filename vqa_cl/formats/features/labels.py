"""The names of the labels that a detector gave the regions: one a line, with any synonyms."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.store import FeatureStore, LabelNames
from vqa_cl.errors import UserError
from vqa_cl.files import digest, read_text
from vqa_cl.formats.features.coco import instance_files
from vqa_cl.formats.features.files import find_feature_files

PLACEHOLDERS = ("__background__", "__no_attribute__")
LABEL_FILES = ("objects_vocab.txt", "attributes_vocab.txt")


class DetectorLabels(NamedTuple):
    """The names of a detector's labels, or the reason why there are none."""

    names: LabelNames | None  # None unless every training image has labels and they are named.
    why_none: str = ""

    @property
    def key(self) -> str:
        """A hash of the names, for cache keys."""
        return digest(json.dumps(self.names))


def find_labels(
    store: FeatureStore | None, labelled: bool, folder: Path | None, features: Path | None
) -> DetectorLabels:
    """Read the names of a store's labels, from `folder` if given, else beside the features."""
    if store and (instance_files(features) or (labelled and not features)):  # We wrote the lists.
        files = label_files_in(store.path.parent)
    else:
        sources = find_feature_files(features) if labelled and store and features else []
        files = label_files_in(folder) if folder else find_label_files(sources)
    labels = store.labels if labelled and store else None
    if not labels:
        why = "the features have no detector labels (those of LXMERT, CSS and SCR have them)"
        return DetectorLabels(None, why)
    if not files:
        return DetectorLabels(
            None,
            f"{' and '.join(LABEL_FILES)} are not beside the features, and dataset.labels does not "
            "name their folder (data/genome/1600-400-20 of "
            "github.com/peteanderson80/bottom-up-attention)",
        )
    used = labels.objects, labels.attributes
    names = LabelNames(*map(_as_counted, map(read_label_names, files), used))
    for ids, known, file in zip(used, names, files, strict=True):
        if ids.max() >= len(known):
            raise UserError(
                f"The features use {ids.max() + 1:,} labels or more, but {file} has "
                f"{len(known):,} lines. Use the lists of the detector that made the features."
            )
    return DetectorLabels(names)


def _as_counted(names: list[str], ids: NDArray[np.int32]) -> list[str]:
    """Drops a first line such as __background__, unless the ids are high enough to count it."""
    uncounted = names and names[0] in PLACEHOLDERS and ids.max() < len(names) - 1
    return names[1:] if uncounted else names


def find_label_files(feature_files: Sequence[Path]) -> list[Path]:
    """Find both lists of names beside a feature file or one folder up. Empty if absent."""
    folders = [path.absolute().parent for path in feature_files]
    for folder in dict.fromkeys([*folders, *(folder.parent for folder in folders)]):
        paths = _lists_in(folder)
        if paths:
            return paths
    return []


def label_files_in(folder: Path) -> list[Path]:
    """Both lists of names in the folder of `dataset.labels`. Refuses a folder without them."""
    paths = _lists_in(folder)
    if not paths:
        raise UserError(
            f"dataset.labels={folder} is not a folder with {' and '.join(LABEL_FILES)}."
        )
    return paths


def _lists_in(folder: Path) -> list[Path]:
    paths = [folder / name for name in LABEL_FILES]
    return paths if all(path.is_file() for path in paths) else []


def read_label_names(path: Path) -> list[str]:
    """The first name on each line of a list of labels."""
    lines = read_text(path).split("\n")
    return [line.partition(",")[0].strip().lower() for line in lines if line.strip()]
