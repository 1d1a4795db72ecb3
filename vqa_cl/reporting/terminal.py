"""The tables that close a command."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import harmonic_mean
from typing import Any

from rich import box
from rich.table import Table

from vqa_cl import console
from vqa_cl.data.programs import CATEGORIES
from vqa_cl.data.text import ANSWER_TYPES
from vqa_cl.errors import printable
from vqa_cl.evaluation.baselines import harmonic
from vqa_cl.evaluation.metric import Metrics, describe_metric
from vqa_cl.evaluation.results import Results
from vqa_cl.storage.checkpoint import MODEL_FILE
from vqa_cl.storage.run_folder import LOG_FILE

LOG_WIDTH = 10**6
MOST_GROUPS = 50  # The rows of a breakdown that are shown.
BySplit = Mapping[str, dict[str, Any]]
SAVED = " (saved)"


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], numbers: int | Sequence[bool]
) -> None:
    """Print a table, and add it to the run's log.

    `numbers` is the first column of numbers, or says of each column whether it is one.
    """
    if isinstance(numbers, int):
        numbers = [position >= numbers for position in range(len(header))]
    table = Table(box=box.SIMPLE_HEAD if console.stdout.is_terminal else None, pad_edge=False)
    for title, number in zip(header, numbers, strict=True):
        table.add_column(printable(title), justify="right" if number else "left", overflow="fold")
    console.say("")
    console.log("\t".join(header))
    for row in rows:
        table.add_row(*map(printable, row))
        console.log("\t".join(row))
    if not console.stdout.is_terminal:  # A log has no edge to wrap at.
        table.width = console.stdout.measure(
            table, options=console.stdout.options.update_width(LOG_WIDTH)
        ).maximum
    console.stdout.print(table)


def show_accuracy(results: Results) -> None:
    """Print the accuracy of one model or file of predictions, with its baselines."""
    _show_breakdowns(results)
    columns = kinds_of_question(results.metrics)
    scored = results.metrics | {f"{n}, unseen questions": m for n, m in results.unseen.items()}
    rows = [[split, *_cells(metrics, columns)] for split, metrics in scored.items()]
    if CATEGORIES.keys() & columns:  # Their names are too long to stand side by side.
        lines = zip([*columns, "questions"], *(row[1:] for row in rows), strict=True)
        show_table(["accuracy, %", *(row[0] for row in rows)], lines, 1)
    elif rows:
        show_table(["accuracy, %", *columns, "questions"], rows, 1)
    show_metric(results)
    _show_baselines(results)


def kinds_of_question(metrics: Mapping[str, Metrics]) -> list[str]:
    """The kinds to show accuracy for: `all`, then CLEVR's categories or else the answer types."""
    found = {name: None for m in metrics.values() for name in m if m[name] is not None}
    names = [name for name in ("all", *ANSWER_TYPES) if name in found]
    names += [name for name in found if name not in (*names, "questions")]
    by_category = found.keys() & CATEGORIES.keys()
    return [name for name in names if not (by_category and name in ANSWER_TYPES)]


def show_metric(results: Results) -> None:
    """Say which metric scored each split, and whether the data is generated."""
    scored = {n: describe_metric(p.questions) for n, p in results.predictions.items() if p.accuracy}
    for metric in dict.fromkeys(scored.values()):
        console.say(f"Metric of {', '.join(n for n in scored if scored[n] == metric)}: {metric}")
    if results.data.get("generated"):
        console.say("These accuracies are on generated data.", style="bold")


def _show_baselines(results: Results) -> None:
    if any(results.baselines.values()):
        names = list(next(iter(results.baselines.values())))
        header = ["baselines, %", *(name.replace("_", " ") for name in names)]
        rows = [
            [split, *(f"{found[n]:.2f}" for n in names)]
            for split, found in results.baselines.items()
        ]
        pair = results.shifted_pair
        if pair:
            both = ([results.baselines[split][name] for split in pair] for name in names)
            rows.append(["HM", *(f"{harmonic_mean(values):.2f}" for values in both)])
        show_table(header, rows, 1)
    mean = results.harmonic_mean
    if mean:
        shifted, usual = mean["splits"]
        console.say(f"\nHM, the harmonic mean of {shifted} and {usual}: {mean['metrics']:.2f}.")


def show_question_types(results: Results) -> None:
    """Print each split's accuracy by question type."""
    for split, predictions in results.predictions.items():
        if predictions.accuracy:
            types = predictions.accuracy.question_types.items()
            rows = ([name, *_cells(metrics, ("all",))] for name, metrics in types)
            show_table([f"question type ({split})", "accuracy, %", "questions"], rows, 1)


def _show_breakdowns(results: Results) -> None:
    for split, breakdown in results.breakdowns.items():
        for column, groups in breakdown.items():
            figures = [name for name in next(iter(groups.values())) if name != "questions"]
            rows = [[label, *_cells(metrics, figures)] for label, metrics in groups.items()]
            header = [f"{column} ({split})", "accuracy, %", *figures[1:], "questions"]
            show_table(header, rows[:MOST_GROUPS], 1)
            if len(rows) > MOST_GROUPS:
                console.say(f"{len(rows) - MOST_GROUPS:,} more are in results.json.")


def show_closing(written: Iterable[Path], notes: Sequence[str] = ()) -> None:
    """End a command with its notes and the files that it wrote."""
    console.say("")
    for note in notes:
        console.say(f"Note: {note}", style="yellow")
    for path in written:
        console.say(f"Wrote {path}")


def _cells(metrics: Metrics, names: Sequence[str]) -> list[str]:
    accuracies = ["-" if metrics.get(name) is None else f"{metrics[name]:.2f}" for name in names]
    return [*accuracies, f"{metrics['questions']:,}"]


def show_outcome(results: Results, out: Path) -> None:
    """End a training run with the accuracy of each of its models, and say which was saved."""
    splits = list(results.metrics)
    pair = results.shifted_pair

    def row(title: str, found: BySplit, kind: str = "all") -> list[str]:
        values = [found.get(split, {}).get(kind) for split in splits]
        if pair:
            values.append(harmonic(found, pair) if kind == "all" else None)
        return [title, *("" if value is None else f"{value:.2f}" for value in values)]

    _show_breakdowns(results)
    rows = []
    for title, found in _states(results).items():
        rows.append(row(title, found))
        if title.endswith(SAVED):
            rows += [row(f"  {kind}", found, kind) for kind in kinds_of_question(found)[1:]]
            if results.unseen:
                rows.append(row("  unseen questions", results.unseen))
    if splits:
        header = ["accuracy, %", *splits]
        if pair:
            header.append("HM")
        show_table(header, rows, 1)
    show_metric(results)
    console.say(f"Saved in {out / MODEL_FILE}: {_saved(results)}.")
    console.say(f"Beside it are results.json, predictions/ and {LOG_FILE}, which has every epoch.")


def _states(results: Results) -> dict[str, BySplit]:
    """The accuracies of the baselines, the teacher and each stage's model, by row title."""
    states: dict[str, BySplit] = {}
    for name in next(iter(results.baselines.values()), {}):
        found = {split: {"all": values[name]} for split, values in results.baselines.items()}
        title = name.replace("_", " ")
        if "prior" in name:
            title += " (baseline)"
        states[title] = found
    augment = results.augment
    rejected = augment.get("rejected_teacher")
    if rejected:
        states[f"teacher: {rejected['name']} (not used)"] = rejected["metrics"]
    elif "teacher_name" in augment:
        states[f"teacher: {augment['teacher_name']}"] = augment["teacher"]
    before = "before fine-tuning"
    last = "last epoch"
    if results.before_finetune:
        states[before] = results.before_finetune
        last = "after fine-tuning"
    epoch = results.selected.get("epoch")
    final = results.epochs[-1] if results.epochs else {}
    if final.get("stage") == "finetune" or not results.before_finetune:
        states[last] = results.last_epoch
    if results.refitted:
        saved = "refit"
    elif epoch and "blend" in results.selected:
        saved = "blend of the two"
    elif "blend" not in results.selected and last in states and epoch in (None, final.get("epoch")):
        saved = last
    elif epoch:
        saved = f"{_unit(results)} {epoch}"
    else:
        saved = before
    states = {title + SAVED if title == saved else title: found for title, found in states.items()}
    return states | {saved + SAVED: results.metrics}


def _unit(results: Results) -> str:
    return "round" if results.epochs and "spent" in results.epochs[-1] else "epoch"


def _saved(results: Results) -> str:
    """Which model was saved, in words."""
    tuned = any(epoch["stage"] == "finetune" for epoch in results.epochs)
    epoch = results.selected.get("epoch")
    if results.before_finetune and (epoch == 0 or not tuned):
        which = "the model before fine-tuning"
    else:
        stage = "fine-tuning" if tuned else "training"
        unit = _unit(results)
        which = f"{unit} {epoch} of {stage}" if epoch else f"the last {unit} of {stage}"
    if "blend" in results.selected:
        share = results.selected["blend"]
        which = f"a blend of {which} ({share:.0%}) and the model before it"
    if results.selected:
        which += ", chosen on the hold-out"
    if results.refitted:
        which += ", and trained again with the hold-out"
    return which
