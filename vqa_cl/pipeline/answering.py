"""One question about one image."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from vqa_cl import console
from vqa_cl.data.columns import Column
from vqa_cl.data.image_keys import PICTURE_SUFFIXES, image_key, locate_images
from vqa_cl.data.pixels import Pixels
from vqa_cl.data.samples import Samples
from vqa_cl.data.store import FeatureStore, ImageRegions, LabelNames, write_store
from vqa_cl.data.targets import Targets
from vqa_cl.errors import UserError, some
from vqa_cl.formats.features.clevr import grid_file_of, read_grids
from vqa_cl.formats.features.labels import find_labels
from vqa_cl.formats.pictures import find_pictures, open_picture
from vqa_cl.models.base import Answer
from vqa_cl.models.fitting import require_features
from vqa_cl.prepare.extraction import STORE_FILE, detector_labels, picture_reader
from vqa_cl.prepare.features import (
    clevr_grids,
    extractor_of,
    import_features,
    keys_in_store,
    with_default_folders,
)
from vqa_cl.prepare.pictures import OnePicture
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.checkpoint import Checkpoint

NEW_PICTURES = "A new picture needs a model that was trained with dataset.images."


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
    folder = with_default_folders(dataset, cache).images if image else None
    if image and folder:
        return find_pictures(folder, [image_key(image)])[0]
    raise UserError("This network reads pixels, so give a picture as image=FILE.")


def _stored_image(
    key: str, is_file: bool, dataset: DatasetSettings, cache: StageCache
) -> ImageRegions:
    grids = clevr_grids(dataset)
    if grids:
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
    picture: OnePicture,
) -> Answer:
    """`question` is what `Vocabulary.typed_input` gave. It goes the way of any other sample."""
    network = checkpoint.network.to(runtime.device)
    vocabulary = checkpoint.vocabulary
    row = np.zeros(1, np.int32)
    store = None
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if image:
            regions, width = image.features.shape
            require_features(network, width, lambda: math.isqrt(regions))
            write_store(Path(folder, STORE_FILE), [image], "the given image")
            store = FeatureStore(Path(folder, STORE_FILE))
        sample = Samples(
            image=row.astype(np.int64),
            question=row,
            question_type=row,
            targets=Targets(row[None], np.zeros((1, 1), np.float32)),
            tokens=vocabulary.tokenise([question]),
            store=store,
            written=Column.of([question]),
            pixels=Pixels(picture, row.astype(np.int64), picture.cache),
            asking=vocabulary.asking(None),
        )
        return network.explain(network.feed(sample, runtime))
