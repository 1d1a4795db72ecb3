"""Plots of what each curriculum chose, for the lowest seed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from vqa_cl.evaluation.results import admitted
from vqa_cl.reporting.groups import Group
from vqa_cl.reporting.plots import Plot, by_epoch, plot
from vqa_cl.reporting.wording import titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Epochs = Sequence[Mapping[str, Any]]

COLOURS = {"kept": "#0072b2", "low_value": "#e69f00", "too_hard": "#b8bcc6", "left_out": "#b8bcc6"}
HARDNESS = {"easy": "#c6dbef", "medium": "#6baed6", "hard": "#2171b5", "very_hard": "#08306b"}
MOST_PANELS = 5
NARROW = 2.3


def selection_plots(groups: Sequence[Group], among: Sequence[Group]) -> Iterator[Plot]:
    """Plot what each group's curriculum chose. The titles tell the groups in `among` apart."""
    for group in groups:
        epochs = group.first.epochs
        selective = [epoch for epoch in epochs if "selection" in epoch]
        if selective:
            # Under a budget, only some rounds are described.
            known = [e for e in epochs if "selection" in e or admitted(e) >= e["pool"]]
            yield _by_kind(known, titled("What was chosen", group, among))
        if "corrupted" in epochs[0] and not group.first.is_plain:
            shares = [100 * e["corrupted"] / (e["trained_on"] or np.nan) for e in epochs]
            yield _steps(
                shares,
                "wrong answers, % of samples",
                titled("Wrong answers trained on", group, among),
            )
        scored = [e for e in selective if len(e["selection"].get("points", ())) > 2]
        if scored:
            yield _scatter(scored, titled("Scores and thresholds", group, among))
        mixed = [epoch for epoch in epochs if HARDNESS.keys() <= epoch["curriculum"].keys()]
        if mixed:
            yield _hardness(mixed, titled("Hardness of the picks", group, among))
        for note, meaning in (("length", "length reached"), ("answer_groups", "answer groups")):
            if all(note in epoch["curriculum"] for epoch in epochs):
                values = [epoch["curriculum"][note] for epoch in epochs]
                yield _steps(values, meaning, titled(meaning.capitalize(), group, among))


def _stack(
    panel: "Axes", epochs: Epochs, layers: Mapping[str, Sequence[float]], colours: Mapping[str, str]
) -> None:
    below = np.zeros(len(epochs))
    for name, heights in layers.items():
        numbers = [epoch["epoch"] for epoch in epochs]
        panel.bar(
            numbers, heights, bottom=below, color=colours.get(name), label=name.replace("_", " ")
        )
        below += heights


def _by_kind(epochs: Epochs, title: str) -> Plot:
    recorded = [epoch.get("selection", {}).get("counts") for epoch in epochs]
    first = next(found for found in recorded if found)
    pool = sum(map(Counter, first.values()), Counter[str]())
    # An epoch without a record kept the whole pool.
    counts = [found or {"kept": pool} for found in recorded]
    verdicts = sorted({v for found in counts for v in found}, key=lambda v: (v != "kept", v))
    kinds = [kind for kind, _ in pool.most_common(MOST_PANELS)]

    def draw(panels: list["Axes"]) -> None:
        for kind, panel in zip(kinds, panels, strict=True):
            layers = {v: [found.get(v, {}).get(kind, 0) for found in counts] for v in verdicts}
            _stack(panel, epochs, layers, COLOURS)
            by_epoch(panel, "samples" if panel is panels[0] else "")
            panel.set_title("paraphrases" if kind == "paraphrase" else f"{kind} questions")

    return plot(title, (1, len(kinds)), draw, NARROW)


def _scatter(every: Epochs, title: str) -> Plot:
    places = np.linspace(0, len(every) - 1, min(len(every), MOST_PANELS)).round().astype(int)

    def draw(panels: list["Axes"]) -> None:
        for epoch, panel in zip((every[place] for place in places), panels, strict=True):
            points, thresholds = (epoch["selection"][key] for key in ("points", "thresholds"))
            verdicts = np.array(points["verdict"])
            x, y = list(points)[1:3]  # The names of the first two scores.
            for verdict in sorted(set(points["verdict"]), reverse=True):
                across, up = (np.array(points[axis])[verdicts == verdict] for axis in (x, y))
                panel.scatter(across, up, 7, COLOURS.get(verdict), label=verdict.replace("_", " "))
            for axis, rule in ((x, panel.axvline), (y, panel.axhline)):
                if axis in thresholds:
                    rule(thresholds[axis], color="black", linewidth=0.7, label="thresholds")
            panel.set(
                xlabel=x.replace("_", " "),
                ylabel=y.replace("_", " ") if panel is panels[0] else "",
                title=f"epoch {epoch['epoch']}",
            )

    return plot(title, (1, len(places)), draw, NARROW)


def _hardness(epochs: Epochs, title: str) -> Plot:
    def draw(panels: list["Axes"]) -> None:
        layers = {name: [100 * epoch["curriculum"][name] for epoch in epochs] for name in HARDNESS}
        _stack(panels[0], epochs, layers, HARDNESS)
        by_epoch(panels[0], "share of the chosen samples, %")

    return plot(title, (1, 1), draw)


def _steps(values: Sequence[float], meaning: str, title: str) -> Plot:
    def draw(panels: list["Axes"]) -> None:
        panels[0].step(range(1, len(values) + 1), values, where="mid")
        by_epoch(panels[0], meaning)

    return plot(title, (1, 1), draw)
