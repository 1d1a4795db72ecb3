"""Finds the finished runs and evaluations under some folders, and reads their results."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, require_format, some
from vqa_cl.evaluation.results import RESULTS_FORMAT
from vqa_cl.files import files_below, parse_json, read_text
from vqa_cl.pipeline.stored import completed
from vqa_cl.reporting.runs import NONE, Run, Scored, all_printable
from vqa_cl.storage.migrations import upgrade_results
from vqa_cl.storage.run_folder import RESULTS_FILE, RUN_FILE

_KEYS = ("metrics", "before_finetune", "best_on_test", "data", "runtime", "warnings", "choices")


def find_runs(folders: Sequence[Path]) -> tuple[list[Run], list[Scored], list[str]]:
    """The finished training runs under the folders, the evaluations, and notes on the rest."""
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Name the `out` of a run or a sweep.")
    found = dict.fromkeys(path.resolve() for folder in folders for path in files_below(folder))
    runs = []
    evaluations = []
    others = []
    for path in (path for path in found if path.name == RESULTS_FILE):
        document = _scored_results(path)
        if document is None:
            others.append(path.parent.name)
        elif document["epochs"]:
            runs.append(Run(path.parent, all_printable(document)))
        else:
            evaluations.append(Scored(path.parent, all_printable(document)))
    started = [path.parent for path in found if path.name == RUN_FILE]
    unfinished = [folder.name for folder in started if folder / RESULTS_FILE not in found]
    notes = []
    if unfinished:
        notes.append(f"Left out, as unfinished: {some(unfinished)}.")
    if others:
        notes.append(f"Left out, as no scored run under a curriculum: {some(others)}.")
    if not (runs or evaluations):
        where = ", ".join(map(str, folders))
        raise UserError(" ".join([f"There is no finished run under {where}.", *notes]))
    return runs, evaluations, notes


def readable_runs(folder: Path) -> list[Run]:
    """The finished training runs under the folder. Any that cannot be read is passed over."""
    runs = []
    for path in files_below(folder):
        if path.name != RESULTS_FILE:
            continue
        try:
            document = _scored_results(path)
        except UserError:
            continue
        if document and document["epochs"]:
            runs.append(Run(path.parent, all_printable(document)))
    return runs


def _scored_results(path: Path) -> dict[str, Any] | None:
    """Read a results.json. None if it is another tool's, or has no scores to compare."""
    try:
        document = parse_json(read_text(path), str(path))
    except UserError:
        if path.with_name(RUN_FILE).exists():
            raise
        return None
    if not (isinstance(document, dict) and {"format", "stages"} <= document.keys()):
        return None  # Another tool's.
    require_format(document["format"], RESULTS_FORMAT, str(path))
    if not document.get("metrics"):
        return None
    if not document.get("epochs"):
        return {"data": {}, "epochs": []} | document
    missing = [key for key in (*_KEYS, "settings") if key not in document]
    if missing:
        raise UserError(f"{path} is not whole: it lacks {some(missing)}. Move that run away.")
    upgrade_results(document)
    document["settings"] = completed(document["settings"])
    augmented = document["settings"]["augment"]["method"] != NONE
    return None if augmented and document["epochs"][-1]["stage"] != "finetune" else document
