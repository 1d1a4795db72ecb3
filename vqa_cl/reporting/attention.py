"""A picture of where a model looked."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.store import ImageRegions, box_shares
from vqa_cl.errors import UserError, import_extra
from vqa_cl.formats.pictures import open_picture

LONGEST_SIDE = 640
DIMMEST = 0.6  # Bright enough to make out the rest of the picture.
_PURPOSE = "Drawing the attention"


def draw_attention(
    path: Path, image: ImageRegions, weights: NDArray[np.float32], picture: Path | None
) -> None:
    """Write a PNG in which each region is as bright as the model's attention to it.

    The top region is outlined, with its weight. Without a picture the regions are drawn on white.
    """
    images = import_extra("PIL.Image", "images", _PURPOSE)
    drawing = import_extra("PIL.ImageDraw", "images", _PURPOSE)
    if not image.boxes.any():
        raise UserError("These features come without boxes, so there is no attention to draw.")
    extent = image.size if all(image.size) else image.boxes[:, 2:].max(axis=0)
    source = open_picture(picture) if picture else None
    size = np.array(source.size if source else extent, dtype=np.float64)
    shape = np.maximum(size * LONGEST_SIDE / size.max(), 1).round().astype(int)
    shares = box_shares(
        image.boxes, np.array([image.size if all(image.size) else size]), [len(weights)]
    )
    boxes = (shares * np.tile(shape, 2)).round().astype(int)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])

    light = np.zeros(shape[::-1])
    for (left, top, right, bottom), weight in zip(boxes, weights, strict=True):
        light[top:bottom, left:right] += weight
    light = DIMMEST + (1 - DIMMEST) * light / max(light.max(), 1e-9)
    pixels = np.asarray(source.resize(tuple(shape))) if source else np.full(3, 255)
    canvas = images.fromarray((pixels * light[..., None]).astype(np.uint8))
    pen = drawing.Draw(canvas)
    best = boxes[weights.argmax()].tolist()
    pen.rectangle(best, outline="red", width=2)
    pen.text((best[0] + 5, best[1] + 4), f"{weights.max():.0%}", fill="red", font_size=16)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            canvas.save(file, "PNG")
    except OSError as error:
        raise UserError(f"Cannot write attention={path}: {error.strerror}.") from error
