"""Labelled regions from pictures, by an object detector from Hugging Face."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.data.store import ImageRegions, LabelNames, Labels
from vqa_cl.datasets.readers.pictures import open_picture
from vqa_cl.errors import UserError
from vqa_cl.hub import load_pretrained, without_tf32

KEY, TO_GO_WITHOUT = "dataset.detector", "dataset.detector=null"
# A picture gets the detections that are this confident, but no fewer or more than these numbers.
CONFIDENT, LEAST_REGIONS, MOST_REGIONS = 0.5, 10, 36


def detector_labels(name: str) -> LabelNames:
    """A detector gives no attributes."""
    known = load_pretrained("AutoConfig", name, KEY, TO_GO_WITHOUT).id2label
    names = (" ".join(known.get(at, "").lower().split()) for at in range(max(known) + 1))
    return LabelNames([name.replace(",", "") or "n/a" for name in names], [])


class DetectorSettings(NamedTuple):
    name: str
    side: int  # A picture's shorter side is resized to this.


class Detector:
    """For DETR and its relatives, which give each query a state, a class and a box."""

    def __init__(self, name: str, side: int, device: torch.device) -> None:
        self._model = load_pretrained("AutoModelForObjectDetection", name, KEY, TO_GO_WITHOUT)
        self._processor = load_pretrained("AutoImageProcessor", name, KEY, TO_GO_WITHOUT)
        if dict(self._processor.size).get("shortest_edge"):  # Others take one fixed size.
            self._processor.size = type(self._processor.size)(
                shortest_edge=side, longest_edge=2 * side
            )
        self._name, self._device = name, device
        self._model.to(device).eval()

    def arrays(self, paths: Sequence[Path]) -> dict[str, NDArray[Any]]:
        """A row for each picture. They go through one at a time, as padding would change them."""
        found = [self._detect(path) for path in paths]
        return {name: np.stack([each[name] for each in found]) for name in found[0]}

    @torch.no_grad()
    def _detect(self, path: Path) -> dict[str, NDArray[Any]]:
        picture = open_picture(path)
        inputs = self._processor(images=picture, return_tensors="pt").to(self._device)
        with without_tf32():
            output = self._model(**inputs)
        logits, classes = output.logits[0].float().cpu(), self._model.config.num_labels
        if output.get("last_hidden_state") is None:
            raise UserError(f"{KEY}={self._name} gives no state for each of its queries.")
        # A detector with a class for "no object" takes a softmax, and the others a sigmoid.
        scores = (
            logits.softmax(dim=1)[:, :classes] if logits.shape[1] > classes else logits.sigmoid()
        )
        confidence, objects = scores.max(dim=1)
        best = confidence.argsort(descending=True, stable=True)[:MOST_REGIONS]
        states = output.last_hidden_state[0, -len(logits) :].float().cpu()
        centres, sides = output.pred_boxes[0].float().cpu().chunk(2, dim=1)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], dim=1).clamp(0, 1)
        columns = {"states": states, "corners": corners, "objects": objects, "sure": confidence}
        return {n: c[best].numpy() for n, c in columns.items()} | {"sizes": np.array(picture.size)}

    @staticmethod
    def regions(key: str, row: Mapping[str, NDArray[Any]]) -> ImageRegions:
        """A region's features are its query's state, its box and the detector's confidence."""
        count = max(int((row["sure"] > CONFIDENT).sum()), LEAST_REGIONS)
        corners, sure, objects = (row[name][:count] for name in ("corners", "sure", "objects"))
        features, (width, height) = (
            np.column_stack([row["states"][:count], corners, sure]),
            row["sizes"],
        )
        boxes = (corners * [width, height, width, height]).astype(np.float32)
        labels = Labels(objects.astype(np.int32), sure, np.full(len(sure), -1, np.int32), 0 * sure)
        return ImageRegions(key, (int(width), int(height)), features, boxes, labels)
