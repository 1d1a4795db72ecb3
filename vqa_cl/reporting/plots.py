"""What all plots share, and the plots of accuracy.

Matplotlib is imported only to draw, so that the table at the end of a sweep does not wait for it.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, product, zip_longest
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vqa_cl.reporting.groups import SHARE, Group, chosen, collect, frozen
from vqa_cl.reporting.wording import curriculum_keys, how_chosen, name_among, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANEL_INCHES = (4.2, 3.1)
AXES = {
    "steps": "optimiser steps",
    "samples": "samples trained on",
    "seconds": "seconds of training and scoring",
}
MARKERS = "osD^vP"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    """A finished picture and its title."""

    title: str
    png: bytes


def plot(
    title: str,
    shape: tuple[int, int],
    draw: Callable[[list["Axes"]], object],
    width: float = PANEL_INCHES[0],
    height: float = PANEL_INCHES[1],
) -> Plot:
    """Make a figure with `shape` rows and columns of panels, which `draw` fills.

    Whatever `draw` gives a label goes into one legend.
    """
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE):
        figure = Figure((width * shape[1] + 2, height * shape[0] + 0.3), layout="constrained")
        panels = list(figure.subplots(*shape, squeeze=False).flat)
        draw(panels)
        found: dict[str, Any] = {}
        for panel in panels:
            handles, names = panel.get_legend_handles_labels()
            found.update(zip(names, handles, strict=True))
        if found:
            figure.legend(
                found.values(), found, loc="outside right center", ncols=1 + len(found) // 18
            )
        figure.suptitle(title, wrap=True)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
    return Plot(title, image.getvalue())


def by_epoch(panel: "Axes", ylabel: str) -> None:
    """Label a panel whose horizontal axis counts epochs."""
    from matplotlib.ticker import MaxNLocator

    panel.set(xlabel="epoch", ylabel=ylabel)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def accuracy_plots(groups: Sequence[Group]) -> Iterator[Plot]:
    """Plot accuracy against cost, against ECL's paces and against the training set's size."""
    curricular = curriculum_keys(groups)
    for peers in collect(groups, lambda group: frozen(group.setup)):
        # Under a budget that is scored only at its end, there is no curve to draw.
        if any(
            not g.first.budget or sum(bool(e["metrics"]) for e in g.first.epochs) > 1 for g in peers
        ):
            yield _curves(peers, titled("Accuracy", peers[0], groups, curricular))
    paced = [
        group
        for group in groups
        if group.name in ("cl", "ecl") and "curriculum.q" in group.curriculum
    ]
    paces = "curriculum", "curriculum.p", "curriculum.q"
    for peers in collect(paced, lambda group: frozen(group.settings, *paces)):
        if len(peers) > 2:
            yield _heat_map(peers, titled("Accuracy by pace", peers[0], paced, paces))
    for peers in collect(groups, lambda group: frozen(group.setup, *SHARE)):
        if len({group.setup.get("dataset.share") for group in peers}) > 1:
            heading = "Accuracy by size of the training set"
            yield _by_share(peers, titled(heading, peers[0], groups, [*curricular, *SHARE]))


def _names(groups: Sequence[Group]) -> list[str]:
    keys = curriculum_keys(groups)
    return [name_among(group, groups, keys) for group in groups]


def line(
    panel: "Axes", x: Sequence[float], seeds: Sequence[Sequence[float]], name: str, marker: str
) -> None:
    """Draw the mean over seeds, and their range as a band. `seeds` has their values for each x."""
    style = "--" if name.startswith("random") else "-"
    (drawn,) = panel.plot(x, [*map(fmean, seeds)], style, marker=marker, markersize=3, label=name)
    panel.fill_between(
        x, [*map(min, seeds)], [*map(max, seeds)], color=drawn.get_color(), alpha=0.12, linewidth=0
    )


def _curve(group: Group, split: str, what: str) -> tuple[list[float], list[list[float]]]:
    """The mean cost at each evaluation, and the seeds' accuracies, from before fine-tuning."""
    seeds = []
    for run in group.runs.values():
        before = run.results["before_finetune"].get(split)
        costs = run.spent(what) or ()
        points = [
            (cost, epoch["metrics"][split]["all"])
            for epoch, cost in zip(run.epochs, costs, strict=False)
            if split in epoch["metrics"]
        ]
        seeds.append([(0, before["all"]), *points] if before else points)
    # Seeds can differ in length, so a late point is of those that got there.
    stops = [[point for point in alike if point] for alike in zip_longest(*seeds)]
    return [fmean(x for x, _ in at) for at in stops], [[y for _, y in at] for at in stops]


def _curves(groups: Sequence[Group], title: str) -> Plot:
    splits = groups[0].splits
    names = _names(groups)
    work = "steps" if all(group.cost("steps") for group in groups) else "samples"
    costs = work, "seconds"

    def draw(panels: list["Axes"]) -> None:
        for (split, what), panel in zip(product(splits, costs), panels, strict=True):
            for group, name, marker in zip(groups, names, cycle(MARKERS)):
                line(panel, *_curve(group, split, what), name, marker)
            panel.set(xlabel=AXES[what], ylabel=f"{split} accuracy, %")

    if any(len(group.runs) > 1 for group in groups):
        title += " (mean and range over seeds)"
    return plot(title, (len(splits), 2), draw)


def _heat_map(groups: Sequence[Group], title: str) -> Plot:
    paces = [(g.curriculum["curriculum.p"], g.curriculum["curriculum.q"]) for g in groups]
    ps, qs = (sorted(set(values), key=_auto_last) for values in zip(*paces, strict=True))
    best = chosen(groups)
    splits = groups[0].splits
    scores = {
        f"{s} accuracy, %": [fmean(r.accuracy(s) for r in g.runs.values()) for g in groups]
        for s in splits
    }
    if best:
        scores = {"hold-out score, %": [group.holdout or 0 for group in groups]} | scores

    def draw(panels: list["Axes"]) -> None:
        for (name, values), panel in zip(scores.items(), panels, strict=True):
            cells = np.full((len(qs), len(ps)), np.nan)
            for group, (p, q), value in zip(groups, paces, values, strict=True):
                cells[qs.index(q), ps.index(p)] = value
                text = f"{value:.2f}\nchosen" if group is best else f"{value:.2f}"
                panel.text(ps.index(p), qs.index(q), text, ha="center", va="center")
            low, high = np.nanmin(cells), np.nanmax(cells)
            # The dark end of the scale is left out, so that the numbers stay readable.
            panel.imshow(cells, "Blues", origin="lower", aspect="auto", vmax=2 * high - low + 1e-9)
            panel.set(xlabel="admission pace, p", ylabel="drop pace, q", title=name)
            panel.set_xticks(range(len(ps)), map(str, ps))
            panel.set_yticks(range(len(qs)), map(str, qs))

    return plot(title, (1, len(scores)), draw)


def _auto_last(pace: float | str) -> float:
    return np.inf if isinstance(pace, str) else pace


def _by_share(groups: Sequence[Group], title: str) -> Plot:
    """A line for each curriculum and way of choosing. All rows are the last point of each."""
    curricula = dict(zip(groups, _names(groups), strict=True))
    whole = [group for group in groups if group.setup["dataset.share"] == 1]
    parts = [group for group in groups if group not in whole]
    lines = {}
    for same in collect(parts, lambda group: (curricula[group], how_chosen(group, groups))):
        curriculum = curricula[same[0]]
        names = [how_chosen(same[0], groups)]
        if not names[0] or len(set(curricula.values())) > 1:
            names.append(curriculum)
        ends = [group for group in whole if curricula[group] == curriculum]
        lines[", ".join(filter(None, names))] = same + ends
    for group in whole:
        if not any(group in same for same in lines.values()):
            lines[curricula[group]] = [group]

    def draw(panels: list["Axes"]) -> None:
        for split, panel in zip(groups[0].splits, panels, strict=True):
            for (name, same), marker in zip(lines.items(), cycle(MARKERS)):
                same.sort(key=lambda group: group.setup["dataset.share"])
                shares = [100 * group.setup["dataset.share"] for group in same]
                seeds = [[run.accuracy(split) for run in group.runs.values()] for group in same]
                line(panel, shares, seeds, name, marker)
            panel.set(xlabel="share of the training questions, %", ylabel=f"{split} accuracy, %")

    return plot(title, (1, len(groups[0].splits)), draw)
