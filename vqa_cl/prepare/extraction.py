"""Features from pictures: a timm backbone's grid, or a Hugging Face detector's regions."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.store import ImageRegions, LabelNames, Labels, grid_regions, write_store
from vqa_cl.errors import UserError, import_extra
from vqa_cl.files import digest, read_text
from vqa_cl.formats.features.labels import LABEL_FILES
from vqa_cl.formats.pictures import load_picture, open_picture
from vqa_cl.hub import load_pretrained
from vqa_cl.prepare.pictures import pictures_key
from vqa_cl.prepare.settings import DetectorSettings, ExtractorSettings
from vqa_cl.runtime.device import without_tf32
from vqa_cl.storage.cache import Entry, StageCache
from vqa_cl.storage.writing import is_intact_zip, whole_file

STAGES = 4
KEY = "dataset.detector"
TO_GO_WITHOUT = "dataset.detector=null"
# A picture keeps the detections above this confidence, within the two limits below.
CONFIDENT = 0.5
LEAST_REGIONS = 10
MOST_REGIONS = 36
STORE_VERSION = 1
STORE_FILE = "features.h5"
MARKS_FILE = "marks.json"  # What each batch of an unfinished extraction is made from.
PICTURES_PER_BATCH = 32
CHANNELS_LAST = re.compile(r"swin|mambaout|sequencer", re.IGNORECASE)


class Extractor:
    """Turns pictures into grids of features with a timm backbone."""

    def __init__(self, settings: ExtractorSettings, device: torch.device) -> None:
        self._backbone, self._mean, self._std = _load_backbone(settings)
        self._backbone.to(device)
        self._settings = settings
        self._device = device
        self._load = partial(load_picture, size=settings.size)

    def arrays(self, paths: Sequence[Path]) -> dict[str, NDArray[Any]]:
        """The grids and sizes of a batch of pictures, with a row for each."""
        grids, sizes = self.grids(paths)
        return {"grids": torch.from_numpy(grids).half().numpy(), "sizes": np.array(sizes)}

    @staticmethod
    def regions(key: str, row: Mapping[str, NDArray[Any]]) -> ImageRegions:
        """One picture's regions, from its row of `arrays`."""
        width, height = row["sizes"].tolist()
        return grid_regions(key, (width, height), row["grids"])

    @torch.no_grad()
    def grids(self, paths: Sequence[Path]) -> tuple[NDArray[np.float32], list[tuple[int, int]]]:
        """The feature maps, (pictures, rows, columns, width), and the pictures' own sizes."""
        with ThreadPoolExecutor() as threads:
            pixels, sizes = zip(*threads.map(self._load, paths), strict=True)
        inputs = (torch.from_numpy(np.stack(pixels)) / 255 - self._mean) / self._std
        try:
            with without_tf32():
                (maps,) = self._backbone(inputs.to(self._device).permute(0, 3, 1, 2))
        except (AssertionError, RuntimeError) as error:  # How timm's models refuse a size.
            own_size = self._backbone.pretrained_cfg["input_size"][-1]
            if own_size == self._settings.size or re.search("memory|ALLOC|CUDA", str(error)):
                raise
            raise UserError(
                f"{self._settings.backbone} fails at dataset.extractor.size={self._settings.size}: "
                f"{error} It was trained at {own_size}."
            ) from error
        if getattr(self._backbone, "output_fmt", "NCHW") != "NHWC":
            maps = maps.permute(0, 2, 3, 1)
        return maps.cpu().numpy(), list(sizes)


def feature_level(settings: ExtractorSettings) -> int:
    """timm's index for the stage. A ViT has only blocks, so a stage is a quarter of them."""
    timm = import_extra("timm", "images", "Extracting features from pictures")
    try:
        with torch.device("meta"):
            levels = timm.create_model(settings.backbone).feature_info
        is_flat = len({level["reduction"] for level in levels}) == 1
    except (OSError, RuntimeError, ValueError, AssertionError, AttributeError, TypeError):
        return settings.stage  # Loading it says what is wrong, if anything is.
    if settings.stage == STAGES == len(levels) and not is_flat:
        return settings.stage - 1  # A ConvNeXt or a Swin has no level for its stem.
    if not is_flat or settings.stage > STAGES:
        return settings.stage
    return max(round(len(levels) * settings.stage / STAGES) - 1, 0)


def _load_backbone(
    settings: ExtractorSettings,
) -> tuple[Any, torch.Tensor, torch.Tensor]:
    """The network, and the channel means and deviations that it was trained with."""
    timm = import_extra("timm", "images", "Extracting features from pictures")
    try:
        backbone = timm.create_model(
            settings.backbone, pretrained=True, features_only=True, out_indices=(settings.stage,)
        )
        backbone.feature_info.channels()
    except (OSError, RuntimeError, IndexError, ValueError, AssertionError) as error:
        raise UserError(
            f"Cannot load stage {settings.stage} of dataset.extractor.backbone={settings.backbone}"
            f": {error} Name a timm model that huggingface.co serves, such as "
            "resnet18.a1_in1k, or a folder as local-dir:PATH."
        ) from error
    mean, std = (torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
    return backbone.eval(), mean, std


def detector_labels(name: str) -> LabelNames:
    """The names of a detector's classes. It gives no attributes."""
    known = load_pretrained("AutoConfig", name, KEY, TO_GO_WITHOUT).id2label
    names = (" ".join(known.get(at, "").lower().split()) for at in range(max(known) + 1))
    return LabelNames([name.replace(",", "") or "n/a" for name in names], [])


class Detector:
    """Finds objects with DETR or a relative, which gives each query a state, class and box."""

    def __init__(self, name: str, side: int, device: torch.device) -> None:
        self._model = load_pretrained("AutoModelForObjectDetection", name, KEY, TO_GO_WITHOUT)
        self._processor = load_pretrained("AutoImageProcessor", name, KEY, TO_GO_WITHOUT)
        if dict(self._processor.size).get("shortest_edge"):  # Others take one fixed size.
            self._processor.size = type(self._processor.size)(
                shortest_edge=side, longest_edge=2 * side
            )
        self._name = name
        self._device = device
        self._model.to(device).eval()

    def arrays(self, paths: Sequence[Path]) -> dict[str, NDArray[Any]]:
        """The detections in a batch of pictures, with a row for each.

        The pictures go through one at a time, as padding would change them.
        """
        found = [self._detect(path) for path in paths]
        return {name: np.stack([each[name] for each in found]) for name in found[0]}

    @torch.no_grad()
    def _detect(self, path: Path) -> dict[str, NDArray[Any]]:
        picture = open_picture(path)
        inputs = self._processor(images=picture, return_tensors="pt").to(self._device)
        with without_tf32():
            output = self._model(**inputs)
        logits = output.logits[0].float().cpu()
        classes = self._model.config.num_labels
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
        """One picture's regions, from its row of `arrays`.

        A region's features are its query's state, its box and the detector's confidence.
        """
        count = max(int((row["sure"] > CONFIDENT).sum()), LEAST_REGIONS)
        corners, sure, objects = (row[name][:count] for name in ("corners", "sure", "objects"))
        features = np.column_stack([row["states"][:count], corners, sure])
        width, height = row["sizes"]
        boxes = (corners * [width, height, width, height]).astype(np.float32)
        labels = Labels(objects.astype(np.int32), sure, np.full(len(sure), -1, np.int32), 0 * sure)
        return ImageRegions(key, (int(width), int(height)), features, boxes, labels)


def write_label_names(folder: Path, names: LabelNames) -> None:
    """Write the lists of object and attribute names beside a store."""
    for file, labels in zip(LABEL_FILES, names, strict=True):
        (folder / file).write_text("\n".join(labels), encoding="utf-8")


def extract_store(
    keys: Sequence[str],
    paths: Sequence[Path],
    settings: ExtractorSettings,
    cache: StageCache,
    device: torch.device,
    detector: DetectorSettings | None = None,
) -> Entry:
    """Extract the pictures' features into a store in the cache.

    Each batch is kept on disk until the store is whole, so an extraction can be resumed.

    The regions are the objects that `detector` finds, or else the cells of a feature map.
    """
    backbone = cache.model_key(settings.backbone)
    grid = {"backbone": backbone, "stage": settings.stage, "size": settings.size}
    inputs = {
        "version": STORE_VERSION,
        "pictures": pictures_key(paths, cache),
        "keys": digest(json.dumps(keys)),
        "extractor": [cache.model_key(detector.name), detector.side] if detector else grid,
    }
    if not detector and CHANNELS_LAST.search(_described(settings.backbone)):
        inputs["channels_last"] = True  # Stores of these backbones without this key are scrambled.

    def build(folder: Path) -> None:
        work = folder.with_suffix(".batches")
        work.mkdir(exist_ok=True)
        batches = {
            start: work / f"{start}.npz" for start in range(0, len(keys), PICTURES_PER_BATCH)
        }
        _adopt_batches(work, paths, inputs["extractor"], batches)
        missing = {start: file for start, file in batches.items() if not is_intact_zip(file)}
        if missing:
            done = len(batches) - len(missing)
            if done:
                console.say(f"Resuming the extraction after {done:,} of {len(batches):,} batches")
            _extract_batches(picture_reader(settings, detector, device), paths, missing)
        images = _read_batches(Detector if detector else Extractor, keys, batches)
        write_store(
            folder / STORE_FILE,
            images,
            f"the output of {detector.name if detector else settings.backbone}",
        )
        if detector:
            write_label_names(folder, detector_labels(detector.name))
        shutil.rmtree(work)

    return cache.entry("features", inputs, build)


def picture_reader(
    settings: ExtractorSettings, detector: DetectorSettings | None, device: torch.device
) -> Detector | Extractor:
    """The detector if one is set, and else the backbone."""
    return Detector(*detector, device) if detector else Extractor(settings, device)


def _adopt_batches(
    work: Path, paths: Sequence[Path], extractor: object, batches: Mapping[int, Path]
) -> None:
    """Take over the finished batches of an earlier extraction.

    Mending a picture changes the store's key, but the batches without that picture still hold.
    """
    marks = {}
    for start, file in batches.items():
        pictures = {path: path.stat() for path in paths[start : start + PICTURES_PER_BATCH]}
        states = [(str(p.absolute()), s.st_size, s.st_ctime_ns) for p, s in pictures.items()]
        marks[digest(json.dumps([extractor, states]))] = file
    for listing in work.parent.glob(f"*.batches/{MARKS_FILE}"):
        other = listing.parent
        if other == work:
            continue
        with suppress(Timeout, FileNotFoundError), FileLock(other.with_suffix(".lock"), timeout=0):
            theirs = json.loads(listing.read_bytes())
            same = [mark for mark in marks if mark in theirs and (other / theirs[mark]).exists()]
            for mark in same:
                (other / theirs[mark]).replace(marks[mark])
            if same and len(theirs) == len(marks):  # The rest is of pictures that have changed.
                shutil.rmtree(other)
    with whole_file(work / MARKS_FILE) as partial:
        partial.write_text(json.dumps({mark: file.name for mark, file in marks.items()}), "utf-8")


def _described(backbone: str) -> str:
    """A text that names a backbone's architecture: its name, or the settings in its folder."""
    settings = Path(backbone.removeprefix("local-dir:"), "config.json")
    return read_text(settings) if settings.is_file() else backbone


def _extract_batches(
    reader: Detector | Extractor, paths: Sequence[Path], files: Mapping[int, Path]
) -> None:
    batches = {file: paths[start : start + PICTURES_PER_BATCH] for start, file in files.items()}
    total = sum(map(len, batches.values()))
    with console.progress("Extracting features", total, "pictures") as advance:
        for file, batch in batches.items():
            arrays: dict[str, Any] = reader.arrays(batch)
            with whole_file(file) as partial, partial.open("wb") as stream:
                np.savez(stream, **arrays)
            advance(len(batch))


def _read_batches(
    kind: type[Detector] | type[Extractor], keys: Sequence[str], files: Mapping[int, Path]
) -> Iterator[ImageRegions]:
    with console.progress("Storing features", len(keys), "pictures") as advance:
        for start, file in files.items():
            with np.load(file) as batch:
                arrays = dict(batch)
            for at, key in enumerate(keys[start : start + PICTURES_PER_BATCH]):
                yield kind.regions(key, {name: rows[at] for name, rows in arrays.items()})
                advance(1)
