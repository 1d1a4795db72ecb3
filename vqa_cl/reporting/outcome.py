"""The table that closes a training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vqa_cl import console
from vqa_cl.evaluation.baselines import harmonic
from vqa_cl.evaluation.results import Results
from vqa_cl.reporting.terminal import kinds_of_question, show_metric, show_table
from vqa_cl.storage.checkpoint import FILE_NAME
from vqa_cl.storage.run_record import LOG_FILE

BySplit = Mapping[str, dict[str, Any]]
SAVED = " (saved)"


def show_outcome(results: Results, out: Path) -> None:
    """A column for each split. The saved model's kinds of question stand below its row."""
    splits, pair = list(results.metrics), results.shifted_pair

    def row(title: str, found: BySplit, kind: str = "all") -> list[str]:
        values = [found.get(split, {}).get(kind) for split in splits]
        values += [harmonic(found, pair) if kind == "all" else None] * bool(pair)
        return [title, *("" if value is None else f"{value:.2f}" for value in values)]

    rows = []
    for title, found in _states(results).items():
        rows.append(row(title, found))
        if title.endswith(SAVED):
            rows += [row(f"  {kind}", found, kind) for kind in kinds_of_question(found)[1:]]
            rows += [row("  unseen questions", unseen)] if (unseen := results.unseen) else []
    if splits:
        show_table(["accuracy, %", *splits, *["HM"] * bool(pair)], rows, 1)
    show_metric(results)
    console.say(f"Saved in {out / FILE_NAME}: {_saved(results)}.")
    console.say(f"Beside it are results.json, predictions/ and {LOG_FILE}, which has every epoch.")


def _states(results: Results) -> dict[str, BySplit]:
    states: dict[str, BySplit] = {}
    for name in next(iter(results.baselines.values()), {}):
        found = {split: {"all": values[name]} for split, values in results.baselines.items()}
        states[name.replace("_", " ") + " (baseline)" * ("prior" in name)] = found
    augment = results.augment
    if rejected := augment.get("rejected_teacher"):
        states[f"teacher: {rejected['name']} (not used)"] = rejected["metrics"]
    elif "teacher_name" in augment:
        states[f"teacher: {augment['teacher_name']}"] = augment["teacher"]
    before, last = "before fine-tuning", "last epoch"
    if results.before_finetune:
        states[before], last = results.before_finetune, "after fine-tuning"
    epoch, final = results.selected.get("epoch"), results.epochs[-1] if results.epochs else {}
    if final.get("stage") == "finetune" or not results.before_finetune:
        states[last] = results.last_epoch
    saved = last if last in states and epoch in (None, final.get("epoch")) else f"epoch {epoch}"
    saved = "refit" if results.refitted else saved if epoch or saved == last else before
    states = {title + SAVED * (title == saved): found for title, found in states.items()}
    return states | {saved + SAVED: results.metrics}


def _saved(results: Results) -> str:
    tuned = any(epoch["stage"] == "finetune" for epoch in results.epochs)
    epoch = results.selected.get("epoch")
    if results.before_finetune and (epoch == 0 or not tuned):
        which = "the model before fine-tuning"
    else:
        stage = "fine-tuning" if tuned else "training"
        which = f"epoch {epoch} of {stage}" if epoch else f"the last epoch of {stage}"
    chosen = ", chosen on the hold-out" * bool(results.selected)
    return which + chosen + ", and trained again with the hold-out" * results.refitted
