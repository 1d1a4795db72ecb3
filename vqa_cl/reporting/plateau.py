"""When the execution engine left the plateau on which it only guesses from the program."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from vqa_cl.reporting.groups import Group, collect, differing
from vqa_cl.reporting.plots import PANEL_INCHES, Plot, plot
from vqa_cl.reporting.runs import Run
from vqa_cl.reporting.tables import Row, Table, head
from vqa_cl.reporting.wording import name_among, setting_in_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ROW_INCHES = 0.22


class Departure(NamedTuple):
    """When one run left the plateau."""

    line: float  # The accuracy above which a run is off the plateau.
    step: int | None  # None if it ended below the line.
    steps: int  # Of the whole run.


def departure(run: Run, split: str) -> Departure | None:
    """Find the end of the first epoch from which the run stays above the plateau's line.

    None if the run has no prior's accuracy, from which that line is drawn.
    """
    prior = run.value("baselines", split, "prior")
    if prior is None:
        return None
    # On CLEVR that is 61%, and the paper's runs that stayed on the plateau ended at 47 to 56.
    line = prior + (100 - prior) / 3
    steps = [*map(int, run.spent("steps") or ())]
    left = None
    for step, epoch in reversed(list(zip(steps, run.epochs, strict=True))):
        if split not in epoch["metrics"]:
            continue
        if epoch["metrics"][split]["all"] <= line:
            break
        left = step
    return Departure(line, left, steps[-1])


def _departures(groups: Sequence[Group]) -> Iterator[tuple[Group, str, list[Departure]]]:
    for group in groups:
        if group.setup.get("model.network") != "execution_engine":
            continue
        for split in group.splits:
            found = [departure(run, split) for _, run in sorted(group.runs.items())]
            if None not in found:
                yield group, split, [one for one in found if one]


def plateau_table(groups: Sequence[Group]) -> Table:
    """For each group of the execution engine, the steps at which its runs left the plateau."""
    keys = differing(groups)
    rows: list[Row] = [
        head(group, keys)
        | {
            "split": split,
            "line": found[0].line,
            "left it": f"{sum(run.step is not None for run in found)} of {len(found)}",
            "at step, by seed": "; ".join(
                "never" if r.step is None else f"{r.step:,}" for r in found
            ),
            "steps": max(run.steps for run in found),
        }
        for group, split, found in _departures(groups)
    ]
    return Table(
        "Leaving the plateau",
        "The line lies a third of the way from the prior's accuracy to 100%. A run has left the "
        "plateau at the end of the first epoch from which it stays above the line.",
        rows,
    )


def plateau_plots(groups: Sequence[Group]) -> Iterator[Plot]:
    """Plot the step at which each run left the plateau, for each data set and split."""
    for rows in collect(_departures(groups), lambda row: (row[0].setup["dataset"], row[1])):
        yield _steps(rows)


def _steps(rows: Sequence[tuple[Group, str, list[Departure]]]) -> Plot:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    groups = [group for group, _, _ in rows]
    keys = differing(groups)

    def draw(panels: list["Axes"]) -> None:
        (panel,) = panels
        for place, (_, _, found) in enumerate(rows):
            for number, run in enumerate(found):
                if run.step is None:
                    marker, color, name = "x", "tab:red", "never left: its last step"
                else:
                    marker, color, name = "o", "tab:blue", "left the plateau"
                height = place + 0.6 * ((number + 0.5) / len(found) - 0.5)
                panel.plot(run.step or run.steps, height, marker, color=color, ms=4, label=name)
        panel.set_yticks(range(len(rows)), [name_among(group, groups, keys) for group in groups])
        panel.set(xlabel="optimiser step", xlim=(0, None), ylim=(len(rows) - 0.5, -0.5))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.grid(axis="y", alpha=0.3)

    dataset = setting_in_words("dataset", groups[0].setup["dataset"])
    title = f"The step at which each run left the plateau: the {rows[0][1]} split of {dataset}"
    return plot(title, (1, 1), draw, 2 * PANEL_INCHES[0], 1 + ROW_INCHES * len(rows))
