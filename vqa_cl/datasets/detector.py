"""The names of the labels that a detector gave the regions."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.store import FeatureStore, LabelNames
from vqa_cl.datasets.readers.coco import instance_files
from vqa_cl.datasets.readers.feature_files import find_feature_files
from vqa_cl.datasets.readers.label_names import (
    FILE_NAMES,
    find_label_files,
    label_files_in,
    read_label_names,
)
from vqa_cl.errors import UserError
from vqa_cl.files import digest

PLACEHOLDERS = ("__background__", "__no_attribute__")


class DetectorLabels(NamedTuple):
    names: LabelNames | None  # None unless every training image has labels and they are named.
    why_none: str = ""

    @property
    def key(self) -> str:
        return digest(json.dumps(self.names))


def find_labels(
    store: FeatureStore | None, labelled: bool, folder: Path | None, features: Path | None
) -> DetectorLabels:
    """The two lists of names are in `folder` if it is given, else beside the features."""
    if store and (instance_files(features) or (labelled and not features)):  # We listed them.
        files = label_files_in(store.path.parent)
    else:
        sources = find_feature_files(features) if labelled and store and features else []
        files = label_files_in(folder) if folder else find_label_files(sources)
    if not (labelled and store and (labels := store.labels)):
        why = "the features have no detector labels (those of LXMERT, CSS and SCR have them)"
        return DetectorLabels(None, why)
    if not files:
        return DetectorLabels(
            None,
            f"{' and '.join(FILE_NAMES)} are not beside the features, and dataset.labels does not "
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
    """Feature files do not count a detector's placeholder, unless their ids reach the last line."""
    uncounted = names and names[0] in PLACEHOLDERS and ids.max() < len(names) - 1
    return names[1:] if uncounted else names
