"""The objects that a detector is confident of in each training image."""

from typing import NamedTuple

import numpy as np

from vqa_cl.data.samples import Split
from vqa_cl.data.store import LabelNames


class Detection(NamedTuple):
    name: str
    attribute: str  # Empty if the region has none.


Detections = dict[int, list[Detection]]  # By row of the store, in the order of the regions.


def confident_detections(train: Split, names: LabelNames, min_confidence: float) -> Detections:
    assert train.store is not None and train.store.labels is not None
    labels, offsets, (objects, attributes) = train.store.labels, train.store.offsets, names
    confident = (labels.objects >= 0) & (labels.object_confidence > min_confidence)
    detections = {}
    for image in np.unique(train.rows).tolist():
        regions = offsets[image] + np.flatnonzero(confident[offsets[image] : offsets[image + 1]])
        found = zip(labels.objects[regions], labels.attributes[regions], strict=True)
        detections[image] = [
            Detection(objects[name], attributes[attribute] if attribute >= 0 else "")
            for name, attribute in found
        ]
    return detections
