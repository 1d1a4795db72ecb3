"""One question about one image."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import console
from vqa_cl.data.image_keys import PICTURE_SUFFIXES, image_key, locate_images
from vqa_cl.data.store import FeatureStore, ImageRegions, LabelNames, box_shares
from vqa_cl.datasets.conversion import STORE_FILE, import_features, keys_in_store, picture_reader
from vqa_cl.datasets.detector import find_labels
from vqa_cl.datasets.readers.clevr_iep import grid_file_of, read_grids
from vqa_cl.datasets.readers.detection import detector_labels
from vqa_cl.datasets.readers.pictures import find_pictures, load_picture, open_picture
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.datasets.sources import clevr_grids, extractor_of, with_default_folders
from vqa_cl.errors import UserError, some
from vqa_cl.models.base import Extras, Regions
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.feed import as_pixels
from vqa_cl.training.runtime import Runtime

NEW_PICTURES = "A new picture needs a model that was trained with dataset.images."


class Answer(NamedTuple):
    ranked: list[tuple[str, float]]  # Every answer with its sigmoid or softmax, best first.
    attention: NDArray[np.float32] | None  # One weight for each region.


def find_image(
    image: str, dataset: DatasetSettings, cache: StageCache, runtime: Runtime
) -> tuple[ImageRegions, Path | None]:
    """The regions of a picture file or of a stored image, and its picture if there is one."""
    picture = Path(image) if Path(image).is_file() else None
    dataset = with_default_folders(dataset, cache)
    key = image_key(picture.name if picture else image)
    if dataset.images and not dataset.features:
        picture = picture or find_pictures(dataset.images, [key])[0]
    in_tables = dataset.layout == "custom" and dataset.root  # Its pictures were in its files.
    if picture and (dataset.images or in_tables) and not dataset.features:
        reader = picture_reader(extractor_of(dataset, cache), dataset.detection, runtime.device)
        row = {name: rows[0] for name, rows in reader.arrays([picture]).items()}
        return reader.regions(image, row), picture
    if not picture and Path(image).parent.name and Path(image).suffix.lower() in PICTURE_SUFFIXES:
        raise UserError(f"image={image} is not a file.")
    regions = _stored_image(key, image.lower().endswith(PICTURE_SUFFIXES), dataset, cache)
    if picture:
        if all(regions.size) and open_picture(picture).size != regions.size:
            raise UserError(
                f"{picture} differs in size from the stored image {regions.key}, so it is another "
                f"picture or a resized one. {NEW_PICTURES}"
            )
        console.warn(
            f"The answer is about the stored features of image {regions.key}. {NEW_PICTURES}"
        )
    return regions, picture


def label_names(dataset: DatasetSettings, cache: StageCache) -> LabelNames | None:
    """Those of the data set's detector, or of its stored features."""
    if dataset.detector:
        return detector_labels(dataset.detector)
    dataset = with_default_folders(dataset, cache)
    if not dataset.features or clevr_grids(dataset):
        return None
    store = FeatureStore(import_features(dataset.features, cache).path / STORE_FILE)
    return find_labels(store, bool(store.labelled.any()), dataset.labels, dataset.features).names


def find_picture(image: str | None, dataset: DatasetSettings, cache: StageCache) -> Path:
    """For a network that reads pixels: a picture file, or one of the data set's."""
    if image and Path(image).is_file():
        return Path(image)
    if image and (folder := with_default_folders(dataset, cache).images):
        return find_pictures(folder, [image_key(image)])[0]
    raise UserError("This network reads pixels, so give a picture as image=FILE.")


def _stored_image(
    key: str, is_file: bool, dataset: DatasetSettings, cache: StageCache
) -> ImageRegions:
    if grids := clevr_grids(dataset):
        *_, split, _ = ["", *key.split("_")]
        if not split:
            raise UserError("Name a CLEVR image with its split, such as image=CLEVR_val_000012.")
        (regions,) = read_grids(grid_file_of(split, grids), [key])
        return regions
    if not dataset.features:
        raise UserError(
            "This checkpoint does not say where its images are. Set dataset.features, or name a "
            "picture file."
        )
    store = FeatureStore(import_features(dataset.features, cache).path / STORE_FILE)
    try:
        (row,) = locate_images(
            keys_in_store(dataset.features, [key], is_file, cache),
            store.keys,
            str(dataset.features),
        )
    except UserError as error:
        raise UserError(
            f"Image '{key}' is not among those of {dataset.features} ({some(store.keys)}). "
            f"{NEW_PICTURES}"
        ) from error
    return store.image(row)


@torch.no_grad()
def answer_question(
    checkpoint: Checkpoint,
    question: str,
    image: ImageRegions | None,
    runtime: Runtime,
    picture: Callable[[], Path] | None = None,
) -> Answer:
    """`question` is what `Vocabulary.typed_input` gave."""
    network, vocabulary = checkpoint.network.to(runtime.device), checkpoint.vocabulary
    tokens = torch.from_numpy(vocabulary.tokenise([question])).long()
    tokens, regions = tokens if network.tokens_on_host else tokens.to(runtime.device), None
    if image:
        network.require_features(image.features.shape[1], lambda: math.isqrt(len(image.features)))
        # Training reads features as float16, so these are rounded the same way.
        regions = Regions(runtime.put(image.features.astype(np.float16))[None].to(runtime.dtype))

    def boxes() -> Tensor:
        assert image is not None
        return runtime.put(box_shares(image.boxes, [image.size], [len(image.boxes)]))[None]

    def pixels(side: int) -> Tensor:
        assert picture is not None
        return as_pixels(np.stack([load_picture(picture(), side)[0]]), runtime)

    def labels() -> Tensor:
        if not (image and image.labels):
            raise UserError("This network reads the regions' labels, and this image has none.")
        return runtime.put(image.labels.sure_objects(slice(None)))[None]

    network = network.seeing(Extras(lambda: [question], boxes, pixels, labels))
    with runtime.autocast():
        attention = network.attention(tokens, regions) if regions else None
        logits = network(tokens, regions).logits[0].float()
    logits, order = logits.sort(descending=True, stable=True)
    scores = logits.softmax(dim=0) if network.single_answer else logits.sigmoid()
    answers = [vocabulary.spelled_answers[at] for at in order.tolist()]
    ranked = list(zip(answers, scores.tolist(), strict=True))
    return Answer(ranked, None if attention is None else attention[0].cpu().numpy())
