"""`vqa-cl select`: write the training records that are most worth training on."""

import json
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import yaml
from numpy.typing import NDArray
from pyarrow import parquet

from vqa_cl import console
from vqa_cl.choosing.mix import Mix, mixes
from vqa_cl.cli.commands import SelectConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.cli.judging import folder_for, workspace_for
from vqa_cl.data.questions import Questions
from vqa_cl.errors import plural, printable
from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.benchmarks.layouts import SplitFiles
from vqa_cl.formats.tables.copying import annotations_of, copy_records
from vqa_cl.formats.tables.finding import without_annotations
from vqa_cl.formats.tables.opening import kind_of
from vqa_cl.pipeline.candidates import read_candidates, with_leaks
from vqa_cl.pipeline.select import Selection, select
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.subset import COLUMNS, FORMAT, SCORES_FILE, SELECTION_FILE
from vqa_cl.reporting import terminal
from vqa_cl.storage.run_folder import RunFolder

PLAIN_FILE = "train.jsonl"  # For a training set that is in no table of its own.
CARD_FILE = "README.md"
SHOWN_CHARACTERS = 40


def work(job: Job[SelectConfig]) -> None:
    """Choose, write the files, and say what the choice cost and how it differs from the whole."""
    started = time.perf_counter()
    config = job.settings
    folder = folder_for(job, "select")
    workspace = workspace_for(config)
    judged = config.method != "random"
    candidates = read_candidates(config, with_leaks(config.dataset), workspace, judged=judged)
    files = _own_files(candidates.data)
    names = [path.name for path in files.paths] if files else [PLAIN_FILE]
    folder.require_free([*names, CARD_FILE, SCORES_FILE, SELECTION_FILE])
    found = select(candidates, config.method, config.keep, config, workspace)

    folder.take_all_back()  # An earlier choice may have had files of other names.
    records = None
    if files:
        records = _write_records(found, files, folder)
    else:
        folder.write_text(PLAIN_FILE, _as_lines(candidates.questions, found.chosen))
    tables = [path.name for path in without_annotations(files.paths)] if files else names
    folder.write_text(CARD_FILE, _card(tables, found.about))
    folder.write(SCORES_FILE, lambda path: _write_scores(found, path))
    mix = mixes(candidates.questions, found.chosen, config.dataset.by)
    document = {
        "format": FORMAT,
        "origin": candidates.data.origin,
        "records": records,
        "unusable": candidates.unusable_images,
        "choice": found.about,
        "seed": config.seed,
        "mix": {name: own._asdict() for name, own in mix.items()},
    }
    # It comes last, so that a stopped command leaves no subset.
    folder.write_text(SELECTION_FILE, json.dumps(document, indent=1))
    _show(found, mix, time.perf_counter() - started)
    terminal.show_closing(folder.written)


def _own_files(data: Prepared) -> SplitFiles | None:
    """The tables that hold the training records. None if there are none to copy from."""
    files = data.train_files
    if not files or data.found.shift != "none" or kind_of(files.paths[0]) == "h5":
        return None
    return files


def _write_records(found: Selection, files: SplitFiles, folder: RunFolder) -> int | None:
    """Returns the number of records in the files, unless they hold other splits too."""
    naming = files.naming or Naming()

    def copy(source: Path, wanted: Collection[int], holds: str) -> int:
        sizes = []
        folder.write(
            source.name, lambda to: sizes.append(copy_records(source, to, wanted, holds, naming))
        )
        return sizes[0]

    places = np.unique(found.places[found.chosen])
    shards = without_annotations(files.paths)
    before = 0
    for path in shards:
        before += copy(path, set((places - before).tolist()), "questions")
    for path in files.paths[len(shards) :]:
        ids = [found.candidates.questions.ids[row] for row in np.flatnonzero(found.chosen)]
        copy(path, annotations_of(ids, path, naming), "annotations")
    return None if files.part else before


def _card(tables: list[str], about: dict[str, Any]) -> str:
    """Tells Hugging Face's `load_dataset` which files are the data. It might take the scores."""
    split = {"split": "train", "path": tables}
    head = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": [split]}]})
    return (
        f"---\n{head}---\n\n{about['share']:.1%} of a training set, chosen by `vqa-cl select` "
        f"with the method {about['method']}.\n"
    )


def _as_lines(questions: Questions, chosen: NDArray[np.bool_]) -> str:
    lines = []
    for record in questions.select(np.flatnonzero(chosen)).records():
        row: dict[str, object] = {
            "question_id": record.id,
            "image": record.image,
            "question": record.question,
            "answers": list(record.answers),
            "question_type": record.question_type,
        }
        if record.options:
            row["options"] = list(record.options)
        if record.context:
            row["context"] = record.context
        lines.append(f"{json.dumps(row)}\n")
    return "".join(lines)


def _write_scores(found: Selection, path: Path) -> None:
    """A row for each chat, and for each question outside a chat, in the file's order."""
    questions = found.candidates.questions
    rows = questions.training_rows
    rows = rows[np.argsort(found.places[rows], kind="stable")]
    ids: list[Any] = [questions.ids[row] for row in rows.tolist()]
    if not all(isinstance(key, int) and abs(key) < 2**63 for key in ids):
        ids = [str(key).encode(errors="replace").decode() for key in ids]
    columns = ids, found.places[rows], found.score[rows], found.chosen[rows]
    parquet.write_table(pyarrow.table(dict(zip(COLUMNS, columns, strict=True))), path)


def _show(found: Selection, mix: dict[str, Mix], seconds: float) -> None:
    for name, own in mix.items():
        rows = [
            [f"{printable(value)!s:.{SHOWN_CHARACTERS}}", f"{whole:.1f}", f"{part:.1f}"]
            for value, whole, part in own.values
        ]
        terminal.show_table([name, "of all, %", "of the chosen, %"], rows, 1)
        console.say(f"In all, the mix differs by {own.distance:.1f}%.")
    about = found.about
    chosen = len(np.unique(found.places[found.chosen]))
    size = plural(len(np.unique(found.places)), "record")
    console.say(f"\nChose {chosen:,} of {size} by the method {about['method']}.", style="bold")
    cost = f"This command took {seconds:.0f} s."
    if "judge" in about:
        cost += (
            f" The judge's work cost {about['seconds']:.0f} s, now or when it was cached: "
            f"{plural(about['steps'], 'step')}, and {plural(about['scored'], 'row')} scored."
        )
    console.say(cost)
