"""Region features in the Anderson (bottom-up attention) and LXMERT TSV layouts."""

import base64
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.image_keys import image_key
from vqa_cl.data.store import MAX_REGIONS, ImageRegions, Labels, no_labels
from vqa_cl.datasets.readers.feature_files import EXPECTED, Member, Stored
from vqa_cl.errors import UserError

MAX_ROW_BYTES = 64 * 2**20
ANDERSON_FIELDS, LXMERT_FIELDS = LAYOUT_FIELDS = 6, 10


def tsv_file(member: Member) -> Iterator[Stored]:
    with member.open() as file:
        for number, row in enumerate(iter(partial(file.readline, MAX_ROW_BYTES), b""), start=1):
            where = f"{member.name}, line {number}"
            name, tab, _ = row[:256].partition(b"\t")
            if len(row) == MAX_ROW_BYTES:
                raise UserError(f"{where} is over {MAX_ROW_BYTES >> 20} MiB long. {EXPECTED}")
            if number == 1 and not (tab or row.isspace()):
                raise UserError(f"{where} is not a row of features. {EXPECTED}")
            if not row.isspace():
                key = image_key(name.decode("utf-8-sig", "replace"))
                yield Stored(key, where, len(row), partial(parse_row, key, row))


def parse_row(key: str, row: bytes) -> ImageRegions:
    """Raises ValueError unless every field has exactly the length that the row declares."""
    fields = row.strip().split(b"\t")
    whole = [field.strip(b"b' \r\n") for field in row.split(b"\t")] if len(row) < 999 else []
    if len(whole) in LAYOUT_FIELDS and whole[-3:] == [b"0", b"", b""]:
        return _without_regions(key, whole)
    if len(fields) not in LAYOUT_FIELDS:
        raise ValueError(f"the row has {len(fields)} fields, and no known layout has so many")
    count = int(fields[-3])
    if not 1 <= count <= MAX_REGIONS:
        raise ValueError(f"the row declares {count:,} regions; the limit is 1 to {MAX_REGIONS:,}")
    boxes = _array(fields[-2], "<f4", "boxes", count, 4)
    features = _array(fields[-1], "<f4", "features", count, None)
    if len(fields) == ANDERSON_FIELDS:
        return ImageRegions(key, (int(fields[1]), int(fields[2])), features, boxes)
    labels = Labels(
        objects=_array(fields[3], "<i8", "object ids", count, 1)[:, 0].astype(np.int32),
        object_confidence=_array(fields[4], "<f4", "object confidences", count, 1)[:, 0],
        attributes=_array(fields[5], "<i8", "attribute ids", count, 1)[:, 0].astype(np.int32),
        attribute_confidence=_array(fields[6], "<f4", "attribute confidences", count, 1)[:, 0],
    )
    return ImageRegions(key, (int(fields[2]), int(fields[1])), features, boxes, labels)


def _without_regions(key: str, fields: list[bytes]) -> ImageRegions:
    size, nothing = (int(fields[1]), int(fields[2])), np.zeros((0, 4), np.float32)
    if len(fields) == ANDERSON_FIELDS:
        return ImageRegions(key, size, nothing, nothing)
    return ImageRegions(key, size[::-1], nothing, nothing, no_labels(0))


def format_row(image: ImageRegions) -> bytes:
    """A line in the LXMERT layout if the image has labels, else in the Anderson layout."""
    width, height = image.size
    fields = [image.key, width, height]
    if labels := image.labels:
        fields = [image.key, height, width]
        fields += [_encode(labels.objects, "<i8"), _encode(labels.object_confidence, "<f4")]
        fields += [_encode(labels.attributes, "<i8"), _encode(labels.attribute_confidence, "<f4")]
    fields += [len(image.boxes), _encode(image.boxes, "<f4"), _encode(image.features, "<f4")]
    return "\t".join(map(str, fields)).encode() + b"\n"


def _encode(values: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _array(field: bytes, dtype: str, what: str, rows: int, width: int | None) -> NDArray[Any]:
    if field.startswith(b"b'") and field.endswith(b"'"):  # As Python 3 extractors write it.
        field = field[2:-1]
    try:
        values = np.frombuffer(base64.b64decode(field, validate=True), dtype)
        if not len(values):
            raise ValueError
        return values.reshape(rows, width or -1)
    except ValueError:
        raise ValueError(f"the {what} do not decode to the values of {rows} regions") from None
