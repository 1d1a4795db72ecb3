"""Going on with a stopped run: exactly, by `resume=`, or else from its weights."""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from vqa_cl.cli.jobs import Job, typed_settings
from vqa_cl.errors import UserError
from vqa_cl.files import flattened
from vqa_cl.models.registry import NETWORKS, options_read
from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.stored import completed
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.migrations import (
    settings_for_its_answers,
    upgraded_settings,
    why_it_cannot_resume,
)
from vqa_cl.storage.run_folder import PROGRESS, RUN_FILE, RunRecord
from vqa_cl.storage.trackers import TRACKERS

CHANGEABLE = (
    "cache",
    "control",
    "device",
    "precision",
    "resident_share",
    "save_minutes",
    *TRACKERS,
)
STUDENT_STAGES = ("refit", "finetune", "train")  # The latest first.
PATH_KEYS = tuple(f"dataset.{name}" for name in ("root", "features", "images", "labels", "subset"))
S = TypeVar("S")


@contextmanager
def resumed_job(schema: type[S], arguments: Sequence[str]) -> Iterator[Job[S]]:
    """The block runs in the folder that the run was started in, so relative paths hold."""
    typed = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
    out = Path(typed.pop("resume")).expanduser().absolute()
    record = RunRecord.load(out)
    if record is None:
        raise UserError(
            f"resume={out} has no {RUN_FILE}, so no run was started there. To go on with a "
            "sweep, give its command again with the same out."
        )
    for key, target in _own_classes(record.settings):
        if typed.pop(key, None) != target:
            raise UserError(
                f"This run imports {target}, and a run folder alone never makes vqa-cl run code. "
                f"If you trust it, add {key}={target}."
            )
    fixed = [key for key in typed if key not in CHANGEABLE]
    if fixed:
        raise UserError(
            f"A resumed run keeps its settings, so leave {fixed[0]} out. Only "
            f"{', '.join(CHANGEABLE)} can change."
        )
    require_resumable(out, record)
    if "cache" in typed:
        typed["cache"] = str(Path(typed["cache"]).expanduser().absolute())
    here = Path.cwd()
    os.chdir(record.started_in if Path(record.started_in).is_dir() else here)
    try:
        settings, plain = typed_settings(schema, upgraded_settings(record.settings) | typed)
        yield Job(settings, out, record.choices, ["resume"], plain, typed=record.typed)
    finally:
        os.chdir(here)


def require_resumable(out: Path, record: RunRecord) -> None:
    """Refuses a run whose next steps can no longer be taken as they were planned."""
    stages = [path.stem for path in (out / PROGRESS).glob("*.pt")]
    reason = why_it_cannot_resume(record.settings, stages)
    if reason:
        raise UserError(f"{out} cannot be resumed: {reason}.{how_to_go_on(out, record)}")


def resume_command(out: Path, settings: dict[str, Any], ranks: int) -> str:
    """The command that goes on with the run in `out`."""
    program = "vqa-cl"
    if ranks > 1:
        program = f"torchrun --standalone --nproc-per-node={ranks} -m vqa_cl"
    arguments = [f"resume={out}", *(f"{key}={name}" for key, name in _own_classes(settings))]
    if settings["control"]:
        arguments.append("control=true")
    return f"{program} train {shlex.join(arguments)}"


def how_to_go_on(out: Path, record: RunRecord) -> str:
    """The end of a message: the command of a new run that starts from this one's latest weights."""
    paths = [out.absolute() / PROGRESS / f"{stage}.pt" for stage in STUDENT_STAGES]
    saved = [path for path in paths if path.is_file()]
    settings = completed(record.settings)
    if not saved:
        return ""
    if settings["model"]["network"] == "execution_engine":  # It has no stage of fine-tuning.
        return f"\nIts weights still open, as checkpoint={saved[0]}."
    has_pool = saved[0].stem == "finetune" and settings["augment"]["method"] == "kddaug"
    arguments = [
        f"dataset={record.choices['dataset']}",
        *_changed_settings(settings, Path(record.started_in)),
        *settings_for_its_answers(record.settings),
        f"model.checkpoint={saved[0]}",
        "augment=kddaug" if has_pool else "augment=originals",
        "holdout=0",  # The weights may have seen it.
        "select=last",
        f"out={out.absolute()}_continued",
    ]
    return f"\nTo go on from its weights in a new run: vqa-cl train {shlex.join(arguments)}"


def _changed_settings(settings: dict[str, Any], started_in: Path) -> list[str]:
    """Its data set's and network's settings that are not the defaults, as one types them."""
    network = settings["model"]["network"]
    of_model = asdict(ModelSettings()) | options_read([network, *NETWORKS], {})
    defaults = flattened({"dataset": asdict(DatasetSettings()), "model": of_model})
    used = flattened({"dataset": settings["dataset"], "model": settings["model"]})
    arguments = []
    if isinstance(network, str):
        arguments.append(f"model={network}")
    for key, value in used.items():
        is_left_out = key.startswith(("model.objective", "model.checkpoint", "model.glove"))
        if is_left_out or key == "model.network" or value == defaults.get(key):
            continue
        if key in PATH_KEYS and not value.startswith("["):
            value = str(started_in / value)
        arguments.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
    return arguments


def _own_classes(settings: dict[str, Any]) -> list[tuple[str, str]]:
    """The keys that name a class of the user's, with that class."""
    return [
        (key, str(value))
        for key, value in flattened(settings).items()
        if key.endswith("._target_") and not str(value).startswith("vqa_cl.")
    ]
