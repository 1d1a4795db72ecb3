"""`vqa-cl report`"""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vqa_cl import console
from vqa_cl.reporting import formats, terminal
from vqa_cl.reporting.cautions import cautions
from vqa_cl.reporting.groups import group_runs
from vqa_cl.reporting.plateau import plateau_plots, plateau_table
from vqa_cl.reporting.plots import accuracy_plots
from vqa_cl.reporting.runs import find_runs
from vqa_cl.reporting.selection_plots import selection_plots
from vqa_cl.reporting.tables import build_tables, example_table, question_type_table
from vqa_cl.storage.migrations import unlisted_report_files
from vqa_cl.storage.run_folder import RunFolder

PAGE = "report.html"
WRITERS = {
    "report.md": formats.to_markdown,
    "report.csv": formats.to_csv,
    "report.tex": formats.to_latex,
    PAGE: formats.to_html,
}


def report(folders: Sequence[Path], into: Path | None = None) -> Path:
    runs, left_out = find_runs(folders)
    out = RunFolder(into or folders[0], "report", final_file=None)
    plots = [
        f"{formats.PLOT_FOLDER}/{p.name}"
        for p in out.path.glob(f"{formats.PLOT_FOLDER}/[0-9][0-9][0-9].png")
    ]
    out.adopt(unlisted_report_files(out.path / PAGE, formats.TITLE, [*WRITERS, *plots]))
    out.require_free([*WRITERS, *plots])
    groups, kept_apart = group_runs(runs)
    tables = build_tables(groups)
    tables += [table for table in [plateau_table(groups)] if table.rows]
    for table in tables:
        console.say(f"\n{table.title}", style="bold")
        console.say(table.explanation)
        numeric = [table.is_numeric(column) for column in table.columns]
        terminal.show_table(table.columns, table.texts(), numeric)
    long_ones = question_type_table(groups), example_table(groups)  # Only for the files.
    found = formats.Report(
        notes=[*kept_apart, *cautions(groups), *left_out],
        tables=[*tables, *(table for table in long_ones if table.rows)],
        plots=[*accuracy_plots(groups), *plateau_plots(groups), *selection_plots(groups)],
    )
    out.take_back(plots)
    for number, plot in enumerate(found.plots):
        out.write(formats.plot_file(number), partial(Path.write_bytes, data=plot.png))
    for name, writer in WRITERS.items():
        out.write_text(name, writer(found))
    terminal.show_closing(out.written[-len(WRITERS) :], found.notes)
    return out.path / PAGE


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        "vqa-cl report",
        description=f"Compare the finished runs under each DIR. Writes {', '.join(WRITERS)} "
        "into the first.",
    )
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path)
    parser.add_argument("--out", metavar="DIR", type=Path, help="write there instead")
    given = parser.parse_args(arguments)
    report([folder.expanduser() for folder in given.folders], given.out and given.out.expanduser())
