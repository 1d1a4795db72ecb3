"""Bringing a run folder to its end, from nothing or from what an earlier try left in it."""

import json
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from vqa_cl import console
from vqa_cl.commands.job import Job, deciding
from vqa_cl.curricula.random import RandomSubset
from vqa_cl.errors import UserError, require_number, some
from vqa_cl.evaluation.results import FORMAT as RESULTS_FORMAT
from vqa_cl.evaluation.results import curriculum_code, last_stage, needs_control
from vqa_cl.files import read_versioned
from vqa_cl.pipeline.run import changed_inputs, run
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.plugins import plugin_of
from vqa_cl.reporting.outcome import show_outcome
from vqa_cl.storage.checkpoint import MODEL_FILES
from vqa_cl.storage.migrations import with_defaults
from vqa_cl.storage.run_folder import BY_IMAGE_FILE, RESULTS_FILE, RUN_FILE, RunFolder
from vqa_cl.storage.run_record import (
    CONFIG_FILE,
    LOG_FILE,
    PROGRESS,
    RunRecord,
    clear_progress,
    has_progress,
    occupied,
)
from vqa_cl.training.ranks import Ranks
from vqa_cl.training.runtime import Runtime
from vqa_cl.training.tracking import Tracking

CONTROL = "control"
RANDOM = plugin_of(RandomSubset)["_target_"]


@dataclass
class TrainConfig(RunSettings):
    out: str = MISSING
    control: bool = False  # Also train on random subsets of the sizes that the curriculum chose.
    save_minutes: float = Tracking.save_seconds / 60  # Between saves within an epoch.
    tensorboard: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("save_minutes", self.save_minutes, 0)


def finish(job: Job[TrainConfig], runtime: Runtime) -> None:
    start = job.settings.model.checkpoint  # The choice of `model` says nothing about its training.
    choices = job.choices | ({"model": "checkpoint"} if start else {})
    earlier = RunRecord.load(job.out)
    copied = earlier.control_of if earlier else None
    job = _as_stored(job, with_defaults(earlier.settings)) if earlier else job
    record = RunRecord(job.plain, choices, str(Path.cwd()), runtime.arithmetic, copied)
    _train(job, record, runtime.ranks)
    if job.settings.control:
        _train_control(job, record, runtime.ranks)


def _as_stored(job: Job[TrainConfig], earlier: dict[str, Any]) -> Job[TrainConfig]:
    """The first command of a run from an earlier release goes on with that run's data and pool."""
    for name, marked in (("augment", []), ("dataset", True)):
        if earlier[name]["as_stored"] == marked:
            section: Any = {name: replace(getattr(job.settings, name), as_stored=marked)}
            plain = job.plain | {name: job.plain[name] | {"as_stored": marked}}
            job = replace(job, settings=replace(job.settings, **section), plain=plain)
    return job


def _train(job: Job[TrainConfig], record: RunRecord, ranks: Ranks) -> None:
    config, folder = job.settings, RunFolder(job.out, "train", final_file=None)
    curves = job.out / "tensorboard" if config.tensorboard and ranks.first else None
    tracking = Tracking(job.out / PROGRESS, 60 * config.save_minutes, curves)
    with ExitStack() as stack:
        with ranks.first_goes_ahead():
            tracking.check()
            if ranks.first:
                stack.enter_context(occupied(folder))
            finished = ranks.first and _is_finished(job, folder, record)
        if ranks.from_first(finished):
            console.say(f"{job.out} is finished already")
            return
        if ranks.first:
            stack.enter_context(console.logged_to(job.out / LOG_FILE))
        models, results = run(config, tracking)
        if ranks.first:
            for name, model in models.items():
                folder.write(name, model.save)
            origin = ("choices", "settings", "control_of")
            folder.write_results(results, {key: getattr(record, key) for key in origin})
            clear_progress(job.out, results.stages)
        show_outcome(results, job.out)


def _is_finished(job: Job[TrainConfig], folder: RunFolder, record: RunRecord) -> bool:
    """Refuses a folder that is another run's, and records this one in it."""
    earlier, resumed = RunRecord.load(job.out), "resume" in job.overridden
    same = earlier and (resumed or deciding(earlier.settings) == deciding(record.settings))
    repeatable = resumed or job.swept or job.settings.control or "SLURM_RESTART_COUNT" in os.environ
    if same and repeatable and (job.out / RESULTS_FILE).exists():
        if not record.control_of:  # The run that it controls has just been checked.
            _require_same_inputs(job)
        return True
    folder.require_unfinished()
    if earlier and not same:
        raise UserError(
            f"out={job.out} holds an unfinished run with other settings. Go on with it by "
            f"resume={job.out}, or name another folder."
        )
    if earlier and earlier.arithmetic != record.arithmetic and has_progress(job.out):
        raise UserError(
            f"{job.out} was trained with {earlier.arithmetic}, and would now go on with "
            f"{record.arithmetic}, which gives other numbers. Resume it as it was started."
        )
    folder.adopt([RUN_FILE, CONFIG_FILE] if earlier else [])
    predictions = [f"predictions/{path.name}" for path in job.out.glob("predictions/*.json")]
    growing = [] if earlier else [PROGRESS, LOG_FILE, *["tensorboard"] * job.settings.tensorboard]
    folder.require_free([CONFIG_FILE, *MODEL_FILES, BY_IMAGE_FILE, *predictions, *growing])
    record.save(folder)
    return False


def _require_same_inputs(job: Job[TrainConfig]) -> None:
    stored = read_versioned(job.out / RESULTS_FILE, RESULTS_FORMAT)["data"]
    try:
        changed = changed_inputs(job.settings, stored)
    except UserError as error:
        console.warn(f"Cannot tell whether the data of {job.out} has changed since: {error}")
        return
    if changed:
        raise UserError(
            f"{job.out} is finished, but what it read is no longer the same: {some(changed)}. "
            "Name another out, or move that folder away to run it again."
        )


def _train_control(job: Job[TrainConfig], record: RunRecord, ranks: Ranks) -> None:
    results = ranks.from_first((job.out / RESULTS_FILE).read_bytes() if ranks.first else b"")
    epochs = last_stage((document := json.loads(results))["epochs"])
    curriculum = {"_target_": RANDOM, "p": 0, "counts": [epoch["trained_on"] for epoch in epochs]}
    if not needs_control(epochs) or job.settings.curriculum["_target_"] == RANDOM:
        console.say("No control is needed: the curriculum took random samples, or all of them")
        return
    console.say("\nControl: random subsets of the same sizes", style="bold")
    changes = {"curriculum": curriculum, "control": False}
    control_of = {"choice": job.choices["curriculum"], "settings": job.plain["curriculum"]}
    record = replace(
        record,
        settings=job.plain | changes,
        choices=record.choices | {"curriculum": "random"},
        control_of=control_of | curriculum_code(document),
    )
    settings = replace(job.settings, curriculum=curriculum)
    _train(replace(job, settings=settings, out=job.out / CONTROL), record, ranks)
