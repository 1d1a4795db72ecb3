"""Single samples, from a run's history: its data map, and a gallery of what it dropped and kept."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vqa_cl.errors import plural
from vqa_cl.reporting.groups import Group
from vqa_cl.reporting.plots import Plot, plot
from vqa_cl.reporting.wording import titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEANINGS = {"dropped": "Chosen least often", "kept": "Chosen most often"}


class Card(NamedTuple):
    """One sample in a gallery: a few lines of text, and perhaps its picture."""

    lines: list[str]
    jpeg: bytes  # May be empty.


class Gallery(NamedTuple):
    """The samples that a curriculum chose least often, or most often."""

    title: str
    cards: list[Card]


def galleries(groups: Sequence[Group], among: Sequence[Group], pictures: bool) -> Iterator[Gallery]:
    """The galleries of the groups that have a curriculum.

    A report gets passed on, so the user's `pictures` go into it only on request.
    """
    for group in (group for group in groups if not group.first.is_plain):
        for name, cards in group.first.history.get("gallery", {}).items():
            yield Gallery(
                titled(MEANINGS[name], group, among), [_card(card, pictures) for card in cards]
            )


def _card(found: dict[str, Any], with_picture: bool) -> Card:
    answer = found.get("answer", "")
    if found.get("corrupted"):
        answer += " (corrupted)"
    times = f"chosen {plural(found['visits'], 'time')}"
    lines = [found.get("question"), answer, found.get("image"), times]
    jpeg = b""
    with suppress(ValueError):
        jpeg = base64.b64decode(found.get("picture", "") if with_picture else "")
    return Card([str(text) for text in lines if text], jpeg)


def data_maps(groups: Sequence[Group], among: Sequence[Group]) -> Iterator[Plot]:
    """Plot each sample's confidence against its variability over the epochs."""
    for group in groups:
        points = group.first.history.get("points", {})
        if max(points.get("visits", ()), default=0) > 1:  # One visit shows no variability.
            yield _data_map(points, titled("Data map", group, among))


def _data_map(points: dict[str, list[Any]], title: str) -> Plot:
    x, y, visits = (np.array(points[name]) for name in ("variability", "confidence", "visits"))
    if "corrupted" in points:
        wrong = np.array(points["corrupted"])
        layers = {"right answer": ~wrong, "corrupted": wrong}
    else:
        usual = int(np.median(visits))
        often = visits >= usual
        layers = {f"chosen at least {plural(usual, 'time')}": often, "chosen less often": ~often}

    def draw(panels: list["Axes"]) -> None:
        for name, rows in layers.items():
            if rows.any():
                panels[0].plot(x[rows], y[rows], ".", markersize=3, alpha=0.5, label=name)
        panels[0].set(
            xlabel="variability of the confidence over epochs",
            ylabel="mean confidence in the answer",
        )

    return plot(title, (1, 1), draw)
