"""`vqa-cl report`: compare finished runs in tables and plots."""

import shlex
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

from vqa_cl import console
from vqa_cl.reporting import formats, terminal
from vqa_cl.reporting.cautions import cautions
from vqa_cl.reporting.finding import find_runs, readable_runs
from vqa_cl.reporting.groups import Group, collect, group_runs
from vqa_cl.reporting.methods import methods_table
from vqa_cl.reporting.plateau import plateau_plots, plateau_table
from vqa_cl.reporting.plots import accuracy_plots
from vqa_cl.reporting.regimes import regimes_plots, regimes_table
from vqa_cl.reporting.samples import data_maps, galleries
from vqa_cl.reporting.selection_plots import selection_plots
from vqa_cl.reporting.tables import (
    Table,
    build_tables,
    example_table,
    question_type_table,
    sweep_table,
)
from vqa_cl.storage.migrations import unlisted_report_files
from vqa_cl.storage.run_folder import RunFolder

PAGE = "report.html"
DETAILED = 8
WRITERS = {
    "report.md": formats.to_markdown,
    "report.csv": formats.to_csv,
    "report.tex": formats.to_latex,
    PAGE: formats.to_html,
}


def report(
    folders: Sequence[Path],
    into: Path | None = None,
    against: Path | None = None,
    every_plot: bool = False,
    pictures: bool = False,
) -> Path:
    """Print and write the report on the runs under the folders, and return its HTML page."""
    runs, evaluations, left_out = find_runs(folders)
    out = RunFolder(into or folders[0], "report", final_file=None)
    plots = [
        f"{formats.PLOT_FOLDER}/{p.name}"
        for p in out.path.glob(f"{formats.PLOT_FOLDER}/[0-9][0-9][0-9].png")
    ]
    out.adopt(unlisted_report_files(out.path / PAGE, formats.TITLE, [*WRITERS, *plots]))
    out.require_free([*WRITERS, *plots])
    groups, kept_apart = group_runs(runs)
    tables = [regimes_table(groups), *build_tables(groups), plateau_table(groups)]
    tables = [
        table for table in (methods_table(groups, evaluations, against), *tables) if table.rows
    ]
    for table in tables:
        _show(table)
    # These two are too long for the terminal, and go only into the files.
    long_ones = question_type_table(groups), example_table(groups)
    detailed, spared = _in_detail(groups, every_plot)
    found = formats.Report(
        notes=[*kept_apart, *cautions(groups), *left_out, *spared],
        tables=[*tables, *(table for table in long_ones if table.rows)],
        plots=[
            *regimes_plots(groups),
            *accuracy_plots(groups),
            *plateau_plots(groups),
            *selection_plots(detailed, groups),
            *data_maps(detailed, groups),
        ],
        galleries=[*galleries(detailed, groups, pictures)],
    )
    out.take_back(plots)
    for number, plot in enumerate(found.plots):
        out.write(formats.plot_file(number), partial(Path.write_bytes, data=plot.png))
    for name, writer in WRITERS.items():
        out.write_text(name, writer(found))
    terminal.show_closing(out.written[-len(WRITERS) :], found.notes)
    return out.path / PAGE


def show_sweep(folder: Path) -> None:
    """Print the accuracy of each group of finished runs under the folder. It writes no file."""
    runs = readable_runs(folder)
    if not runs:
        return
    groups, _ = group_runs(runs)
    _show(sweep_table(groups))
    console.say(f"\n`vqa-cl report {shlex.quote(str(folder))}` gives the verdicts and plots.")


def _show(table: Table) -> None:
    console.say(f"\n{table.title}", style="bold")
    console.say(table.explanation)
    parts = table.parts(console.stdout.width) if console.stdout.is_terminal else [table]
    for part in parts:
        numeric = [part.is_numeric(column) for column in part.columns]
        terminal.show_table(part.columns, part.texts(), numeric)


def _in_detail(groups: Sequence[Group], every: bool) -> tuple[list[Group], list[str]]:
    """Choose the groups that get plots of their own, with a note if some get none."""
    ranked = sorted(groups, key=lambda group: (-len(group.runs), -(group.holdout or 0)))
    candidates = [group for group in ranked if not group.first.is_random]
    # The curricula take turns, each starting with its best group.
    turns = zip_longest(*collect(candidates, lambda group: group.name))
    ordered = [group for turn in turns for group in turn if group]
    if every or len(ordered) <= DETAILED:
        return [group for group in groups if group in ordered], []
    note = f"What was chosen is plotted for {DETAILED} of {len(ordered)} groups; add --all-plots."
    return [group for group in groups if group in ordered[:DETAILED]], [note]
