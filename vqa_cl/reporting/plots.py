"""What all plots share, and those of accuracy."""

import io
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from statistics import fmean
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from vqa_cl.reporting.groups import Group, collect, differing, frozen, label

PANEL_INCHES = (4.2, 3.1)
MARKERS = "osD^vP"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    title: str
    png: bytes


def plot(
    title: str,
    shape: tuple[int, int],
    draw: Callable[[list[Axes]], object],
    width: float = PANEL_INCHES[0],
    height: float = PANEL_INCHES[1],
) -> Plot:
    """`draw` fills rows x columns of panels. What it labels goes into one legend."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((width * shape[1] + 2, height * shape[0] + 0.3), layout="constrained")
        panels = list(figure.subplots(*shape, squeeze=False).flat)
        draw(panels)
        found = {
            name: handle
            for panel in panels
            for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        if found:
            figure.legend(
                found.values(), found, loc="outside right center", ncols=1 + len(found) // 18
            )
        figure.suptitle(title, wrap=True)
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=100)
    return Plot(title, image.getvalue())


def by_epoch(panel: Axes, ylabel: str) -> None:
    panel.set(xlabel="epoch", ylabel=ylabel)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def titled(text: str, group: Group, keys: Sequence[str]) -> str:
    return f"{text}: {label(group, dict.fromkeys(['dataset', 'model', *keys]))}"


def accuracy_plots(groups: Sequence[Group]) -> Iterator[Plot]:
    every = differing(groups)
    keys = [key for key in every if not key.startswith("curriculum")]
    for peers in collect(groups, lambda group: frozen(group.setup)):
        yield _curves(peers, titled("Accuracy", peers[0], keys))
    paced = [
        group
        for group in groups
        if group.name in ("cl", "ecl") and "curriculum.q" in group.curriculum
    ]
    for peers in collect(paced, lambda g: (frozen(g.setup), g.curriculum["curriculum.entropy"])):
        if len(peers) > 2:
            yield _heat_map(peers, titled("Accuracy by pace", peers[0], keys))
    for peers in collect(groups, lambda group: frozen(group.setup, "dataset.share")):
        if len({group.setup.get("dataset.share") for group in peers}) > 1:
            others = [key for key in keys if key != "dataset.share"]
            yield _by_share(peers, titled("Accuracy by size of the training set", peers[0], others))


def _names(groups: Sequence[Group]) -> list[str]:
    keys = [key for key in differing(groups) if key.startswith("curriculum")]
    return [label(group, keys) for group in groups]


def _line(
    panel: Axes, x: Sequence[float], seeds: Sequence[Sequence[float]], name: str, marker: str
) -> None:
    """`seeds` has the values of all seeds for each x. The band is their range."""
    style = "--" if name.startswith("random") else "-"
    (line,) = panel.plot(x, [*map(fmean, seeds)], style, marker=marker, markersize=3, label=name)
    panel.fill_between(
        x, [*map(min, seeds)], [*map(max, seeds)], color=line.get_color(), alpha=0.12, linewidth=0
    )


def _history(group: Group, split: str) -> NDArray[np.float64]:
    """(3, epochs, seeds): epoch, samples so far and accuracy, from before fine-tuning if known."""
    seeds = []
    for run in group.runs.values():
        before, seen = run.results["before_finetune"].get(split), np.cumsum(run.samples)
        points = [
            (e["epoch"], n, e["metrics"][split]["all"])
            for e, n in zip(run.epochs, seen, strict=True)
            if split in e["metrics"]
        ]
        seeds.append([(0, 0, before["all"]), *points] if before else points)
    return np.array(seeds).T


def _curves(groups: Sequence[Group], title: str) -> Plot:
    def draw(panels: list[Axes]) -> None:
        for split, left, right in zip(groups[0].splits, panels[::2], panels[1::2], strict=True):
            for group, name, marker in zip(groups, _names(groups), cycle(MARKERS)):
                epochs, samples, accuracy = _history(group, split)
                _line(left, epochs.mean(axis=1), accuracy, name, marker)
                _line(right, samples.mean(axis=1), accuracy, name, marker)
            by_epoch(left, f"{split} accuracy, %")
            right.set(xlabel="samples trained on")
            right.xaxis.set_major_formatter(EngFormatter(sep=""))

    return plot(f"{title} (mean and range over seeds)", (len(groups[0].splits), 2), draw)


def _heat_map(groups: Sequence[Group], title: str) -> Plot:
    paces = [(g.curriculum["curriculum.p"], g.curriculum["curriculum.q"]) for g in groups]
    ps, qs = (sorted(set(values)) for values in zip(*paces, strict=True))

    def draw(panels: list[Axes]) -> None:
        for split, panel in zip(groups[0].splits, panels, strict=True):
            cells = np.full((len(qs), len(ps)), np.nan)
            for group, (p, q) in zip(groups, paces, strict=True):
                at = qs.index(q), ps.index(p)
                cells[at] = fmean(run.accuracy(split) for run in group.runs.values())
                panel.text(at[1], at[0], f"{cells[at]:.2f}", ha="center", va="center")
            low, high = np.nanmin(cells), np.nanmax(cells)
            # The dark end of the scale is left out, so that the numbers stay readable.
            panel.imshow(cells, "Blues", origin="lower", aspect="auto", vmax=2 * high - low + 1e-9)
            panel.set(xlabel="p", ylabel="q", title=f"{split}, %")
            panel.set_xticks(range(len(ps)), map(str, ps))
            panel.set_yticks(range(len(qs)), map(str, qs))

    return plot(title, (1, len(groups[0].splits)), draw)


def _by_share(groups: Sequence[Group], title: str) -> Plot:
    names = dict(zip(groups, _names(groups), strict=True))

    def draw(panels: list[Axes]) -> None:
        for split, panel in zip(groups[0].splits, panels, strict=True):
            for line, marker in zip(collect(groups, names.get), cycle(MARKERS)):
                line.sort(key=lambda group: group.setup["dataset.share"])
                shares = [100 * group.setup["dataset.share"] for group in line]
                seeds = [[run.accuracy(split) for run in group.runs.values()] for group in line]
                _line(panel, shares, seeds, names[line[0]], marker)
            panel.set(xlabel="share of the training questions, %", ylabel=f"{split} accuracy, %")

    return plot(title, (1, len(groups[0].splits)), draw)
