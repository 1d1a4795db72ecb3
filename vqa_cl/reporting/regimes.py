"""When does a curriculum help? Each against plain training, by budget and by label noise."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.reporting.comparisons import Interval, pooled_intervals, verdict_of
from vqa_cl.reporting.groups import Group, collect, differing, frozen
from vqa_cl.reporting.plots import AXES, MARKERS, Plot, line, plot
from vqa_cl.reporting.tables import Row, Spread, Table, head
from vqa_cl.reporting.wording import setting_in_words, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOISE = "dataset.label_noise"
# Plain training's tries may differ in these. A curriculum is paired with the run that has its own.
_TUNED = ("steps", "lr", "warmup", "decay", "weight_decay", "optimiser", "max_grad_norm")


class Cell(NamedTuple):
    """A curriculum at one budget and level of noise, with plain training to compare it with."""

    group: Group
    plain: Group  # With the same setup, and so the same budget, noise and learning rate.

    @property
    def name(self) -> str:
        """The curriculum's name. ECL that was tried with `q=0` still counts as ECL."""
        choice = self.group.first.results["choices"]["curriculum"]
        return choice if choice == self.group.family else self.group.name

    @property
    def steps(self) -> int:
        """The budget of steps."""
        return self.group.first.budget or 0

    @property
    def noise(self) -> float:
        """The share of training answers that were made wrong."""
        return self.group.setup.get(NOISE, 0)

    @property
    def seeds(self) -> list[int]:
        """The seeds that both sides ran."""
        return sorted(self.group.runs.keys() & self.plain.runs.keys())

    def scores(self, split: str) -> NDArray[np.float64]:
        """(2, seeds): the curriculum's, and plain training's."""
        sides = self.group, self.plain
        return np.array([[g.runs[s].value("last_epoch", split) for s in self.seeds] for g in sides])


def maps_of(groups: Sequence[Group]) -> list[list[Cell]]:
    """The cells of each data set and model that ran under several budgets or levels of noise."""
    budgeted = [g for g in groups if g.first.budget and not g.first.results.get("control_of")]
    found = []
    for family in collect(
        budgeted, lambda g: frozen(g.setup, NOISE, *(f"{g.first.stage}.{key}" for key in _TUNED))
    ):
        plain = {frozen(g.setup): g for g in sorted(family, key=_merit) if g.first.is_plain}
        paired = [Cell(g, plain[frozen(g.setup)]) for g in family if frozen(g.setup) in plain]
        rivals = [cell for cell in paired if cell.seeds and not cell.group.first.is_plain]
        places = collect(rivals, lambda cell: (cell.name, cell.steps, cell.noise))
        cells = [max(tries, key=lambda cell: _merit(cell.group)) for tries in places]
        if len({(cell.steps, cell.noise) for cell in cells}) > 1:
            found.append(sorted(cells, key=lambda c: (c.noise, c.steps, c.name)))
    return found


def _merit(group: Group) -> tuple[int, float]:
    """Of several tries, the one that went on to most seeds counts, and then the hold-out."""
    return len(group.runs), group.holdout or 0


def intervals(cells: Sequence[Cell], split: str) -> dict[Cell, Interval]:
    """Each cell's interval, valid for all cells at once. A cell with one seed has none."""
    found: dict[Cell, Interval] = {}
    for alike in collect((c for c in cells if len(c.seeds) > 1), lambda c: (c.steps, *c.seeds)):
        blocks = collect(alike, lambda cell: cell.plain)
        scores = [
            np.array([block[0].scores(split)[1], *(cell.scores(split)[0] for cell in block)])
            for block in blocks
        ]
        ordered = (cell for block in blocks for cell in block)
        found |= zip(ordered, pooled_intervals(scores, len(cells)), strict=True)
    return found


def regimes_table(groups: Sequence[Group]) -> Table:
    """Each curriculum against plain training, by budget and level of noise."""
    rows: list[Row] = []
    maps = maps_of(groups)
    for cells in maps:
        keys = differing([one[0].plain for one in maps]) if len(maps) > 1 else []
        for split in cells[0].group.splits_and_mean:
            found = intervals(cells, split)
            rows += [_row(cell, split, found.get(cell), keys) for cell in cells]
    return Table(
        "When does a curriculum help?",
        "Each curriculum minus plain training of equal steps, in points, paired by seed. Of a "
        "cell's tries, the hold-out's choice is shown. The 95% intervals hold for all of a "
        "split's cells at once. Seconds include scoring and any judge.",
        rows,
    )


def _row(cell: Cell, split: str, interval: Interval | None, keys: Sequence[str]) -> Row:
    group = cell.group
    ours, theirs = cell.scores(split)
    return head(group, keys) | {
        "split": split,
        "noise": f"{cell.noise:.0%}",
        "steps": cell.steps,
        "curriculum": cell.name,
        "accuracy": Spread.of(ours.tolist()),
        "plain": Spread.of(theirs.tolist()),
        "difference": float((ours - theirs).mean()),
        "low": interval.low if interval else None,
        "high": interval.high if interval else None,
        "seconds": group.cost("seconds"),
        "plain seconds": cell.plain.cost("seconds"),
        "corrupted, %": group.corrupted,
        "verdict": verdict_of(interval, len(cell.seeds)),
    }


def regimes_plots(groups: Sequence[Group]) -> Iterator[Plot]:
    """For each map, plot the gains over plain training, and accuracy against seconds."""
    maps = maps_of(groups)
    plains = [cells[0].plain for cells in maps]
    for cells, plain in zip(maps, plains, strict=True):
        within = ["curriculum", NOISE, *(f"{plain.first.stage}.{key}" for key in _TUNED)]
        heading = "Points gained over plain training of equal steps"
        title = titled(heading, plain, plains, within)
        yield _map(cells, f"{title} (bold where the interval excludes zero)")
        heading = "Final accuracy of each budget against its seconds"
        yield _by_seconds(cells, titled(heading, plain, plains, within))


def _in_words(curriculum: str) -> str:
    return setting_in_words("curriculum", curriculum)


def _map(cells: Sequence[Cell], title: str) -> Plot:
    splits = cells[0].group.splits_and_mean
    rows = collect(cells, lambda cell: cell.noise)
    names = sorted({c.name for c in cells})
    budgets = sorted({c.steps for c in cells})

    def draw(panels: list["Axes"]) -> None:
        places = iter(panels)
        for split in splits:
            found = intervals(cells, split)
            for row, panel in zip(rows, places, strict=False):
                gains = np.full((len(names), len(budgets)), np.nan)
                for cell in row:
                    y, x = names.index(cell.name), budgets.index(cell.steps)
                    gains[y, x] = -np.diff(cell.scores(split).mean(axis=1))[0]
                    text = f"{gains[y, x]:+.1f}"
                    weight = "normal"
                    interval = found.get(cell)
                    if interval:
                        text += f"\n± {interval.high - interval.difference:.1f}"
                        weight = "normal" if interval.includes_zero else "bold"
                    panel.text(x, y, text, ha="center", va="center", weight=weight)
                # The darkest colours are left out, so that the numbers stay readable.
                panel.imshow(gains.clip(-5, 5), "RdBu", aspect="auto", vmin=-9, vmax=9)
                panel.set(
                    xlabel="budget of steps", title=f"{split}, {row[0].noise:.0%} wrong answers"
                )
                panel.set_xticks(range(len(budgets)), [f"{steps:,}" for steps in budgets])
                panel.set_yticks(range(len(names)), [*map(_in_words, names)])

    return plot(title, (len(splits), len(rows)), draw, 3.2)


def _by_seconds(cells: Sequence[Cell], title: str) -> Plot:
    splits = cells[0].group.splits_and_mean
    rows = collect(cells, lambda cell: cell.noise)

    def draw(panels: list["Axes"]) -> None:
        places = iter(panels)
        for split in splits:
            for row, panel in zip(rows, places, strict=False):
                names = {c.plain: c.plain.name for c in row} | {c.group: c.name for c in row}
                for arm, marker in zip(collect(names, names.get), cycle(MARKERS)):
                    seconds = [group.cost("seconds") or 0 for group in arm]
                    seeds: Any = [
                        [r.value("last_epoch", split) for r in g.runs.values()] for g in arm
                    ]
                    line(panel, seconds, seeds, _in_words(names[arm[0]]), marker)
                panel.set(
                    xlabel=AXES["seconds"],
                    ylabel=f"{split} accuracy, %",
                    title=f"{row[0].noise:.0%} wrong answers",
                )

    return plot(title, (len(splits), len(rows)), draw, 3.2)
