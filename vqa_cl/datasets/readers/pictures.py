"""Grid features from pictures, through a pretrained timm backbone."""

import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.data.image_keys import PICTURE_SUFFIXES, image_key, locate_images
from vqa_cl.data.store import ImageRegions, grid_regions
from vqa_cl.errors import UserError, import_extra, require_number
from vqa_cl.files import files_below, read_text
from vqa_cl.hub import without_tf32

STAGES, _DEEP_MODES = 4, ("I", "F")
INDEX_FILE = "unpacked_pictures.json"  # The keys of the numbered pictures in a cache entry.


@dataclass
class ExtractorSettings:
    backbone: str = "resnet101.tv_in1k"
    stage: int = 4  # A ResNet's stem is 0 and its last stage 4. See `feature_level`.
    size: int = 224  # Pictures are resized to this square.

    def __post_init__(self) -> None:
        require_number("dataset.extractor.stage", self.stage, 0)
        require_number("dataset.extractor.size", self.size, 32, 2048)


def find_pictures(folder: Path, keys: Sequence[str]) -> list[Path]:
    """The picture for each key, anywhere under `folder`."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder of pictures.")
    if (folder / INDEX_FILE).is_file():
        held = json.loads(read_text(folder / INDEX_FILE))
        return [
            folder / f"{at}.picture" for at in locate_images(keys, held, "the tables' pictures")
        ]
    paths = [path for path in files_below(folder) if path.suffix.lower() in PICTURE_SUFFIXES]
    held = [image_key(path.relative_to(folder).as_posix()) for path in paths]
    return [paths[at] for at in locate_images(keys, held, str(folder))]


class Extractor:
    def __init__(self, settings: ExtractorSettings, device: torch.device) -> None:
        self._backbone, self._mean, self._std = _load_backbone(settings)
        self._backbone.to(device)
        self._settings = settings
        self._device, self._load = device, partial(load_picture, size=settings.size)

    def arrays(self, paths: Sequence[Path]) -> dict[str, NDArray[Any]]:
        """A row for each picture."""
        grids, sizes = self.grids(paths)
        return {"grids": torch.from_numpy(grids).half().numpy(), "sizes": np.array(sizes)}

    @staticmethod
    def regions(key: str, row: Mapping[str, NDArray[Any]]) -> ImageRegions:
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
    if not is_flat or settings.stage > STAGES:  # A ConvNeXt or a Swin has no level for its stem.
        return settings.stage - (settings.stage == STAGES == len(levels))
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


def open_picture(path: Path) -> Any:
    """The picture as an upright RGB image of Pillow's."""
    image = import_extra("PIL.Image", "images", "Reading pictures")
    operations = import_extra("PIL.ImageOps", "images", "Reading pictures")
    try:
        with image.open(path) as stored:
            picture = operations.exif_transpose(stored)
            if picture.mode.startswith(_DEEP_MODES):
                picture = image.fromarray(_in_8_bits(np.asarray(picture)))
            return picture.convert("RGB")
    except (OSError, image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the picture {path}: {error}. Replace it.") from error


def is_deep(path: Path) -> bool:
    """Whether it has over 8 bits a pixel."""
    with suppress(Exception), import_extra("PIL.Image", "images", "").open(path) as stored:
        return stored.mode.startswith(_DEEP_MODES)
    return False


def _in_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """White is 1 for fractions, 4,095 for a scanner's 12 bits stored in 16, or else 65,535."""
    whites = (1, 255) * (values.dtype.kind == "f") + (2**12 - 1, 2**16 - 1)
    values = np.nan_to_num(values.astype(np.float64))
    low, high = values.min(), values.max()
    if low >= 0 and high <= whites[-1]:  # Any other picture spans its own range.
        low, high = 0, next(white for white in whites if high <= white)
    return (255 * (values - low) / max(high - low, 1e-9)).round().astype(np.uint8)


def load_picture(path: Path, size: int) -> tuple[NDArray[np.uint8], tuple[int, int]]:
    picture = open_picture(path)
    return np.asarray(picture.resize((size, size))), picture.size  # Bicubic, Pillow's default.
