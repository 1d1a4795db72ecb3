"""A stage's history as files: all of it as Parquet, and a little of it for the report."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.columns import Column
from vqa_cl.storage.run_folder import HISTORY_FILE, SUMMARY_FILE, SUMMARY_FORMAT
from vqa_cl.training.history import History
from vqa_cl.training.rounds import spread

POINTS = 1500
CARDS = 6
About = Mapping[
    str, Column | NDArray[Any] | None
]  # Columns such as `question`. None leaves one out.
Thumbnails = Callable[[Sequence[str]], Sequence[str | None]]  # Images' names -> JPEGs in base64.


def history_files(
    history: History, about: About, thumbnails: Thumbnails | None = None
) -> dict[str, Callable[[Path], object]]:
    """By file name, a function that writes it."""
    columns = {name: column for name, column in about.items() if column is not None}
    figures = history.figures()
    summary = json.dumps(_summary(figures, columns, thumbnails))
    return {
        HISTORY_FILE: lambda path: _write_table(path, history, columns | figures),
        SUMMARY_FILE: lambda path: path.write_text(summary, encoding="utf-8"),
    }


def _write_table(path: Path, history: History, columns: Mapping[str, Any]) -> None:
    import pyarrow as arrow  # It is slow to import.
    from pyarrow import parquet

    def array(values: Any) -> Any:
        if not isinstance(values, Column):
            return arrow.array(values, from_pandas=True)  # NaN becomes an empty cell.
        names = [name.encode(errors="replace").decode() for name in values.names]
        codes = arrow.array(values.codes, mask=values.codes < 0)
        return arrow.DictionaryArray.from_arrays(codes, arrow.array(names, arrow.string()))

    table = {"sample": np.arange(len(history.least_loss))}
    table |= {name: array(values) for name, values in columns.items()}
    table["epochs"] = arrow.LargeListArray.from_arrays(*history.epochs())
    parquet.write_table(arrow.table(table), path, store_schema=False)


def _summary(
    figures: Mapping[str, NDArray[Any]], about: Mapping[str, Any], thumbnails: Thumbnails | None
) -> dict[str, Any]:
    """Some points of the data map, and cards for the samples chosen least and most often."""
    visits = figures["visits"]
    rows = spread(np.flatnonzero(visits), POINTS)
    points = {
        name: values[rows].astype(float).round(4).tolist() for name, values in figures.items()
    }
    if "corrupted" in about:
        points["corrupted"] = about["corrupted"][rows].tolist()

    def cards(chosen: NDArray[np.bool_]) -> list[dict[str, Any]]:
        shown = [name for name in ("question", "answer", "image", "corrupted") if name in about]
        found: list[dict[str, Any]] = [
            {"visits": int(visits[row])} | {name: _cell(about[name], row) for name in shown}
            for row in spread(np.flatnonzero(chosen), CARDS)
        ]
        pictures = thumbnails([card["image"] for card in found]) if thumbnails else ()
        for card, picture in zip(found, pictures, strict=False):
            card["picture"] = picture
        return found

    low, high = np.quantile(visits, [0.01, 0.99], method="nearest")
    ends = {"dropped": visits <= low, "kept": visits >= high} if high > low else {}
    gallery = {name: cards(chosen) for name, chosen in ends.items()}
    return {"format": SUMMARY_FORMAT, "points": points, "gallery": gallery}


def _cell(column: Any, row: int) -> object:
    if isinstance(column, Column):
        return column[row] if column.codes[row] >= 0 else ""
    return column[row].item()
