"""`vqa-cl train resume=RUN_DIR`: the job that a run folder records."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf

from vqa_cl.commands.job import Job
from vqa_cl.commands.launch import to_plain
from vqa_cl.errors import UserError
from vqa_cl.storage.migrations import with_defaults
from vqa_cl.storage.run_record import FILE_NAME, RunRecord

CHANGEABLE = (
    "cache",
    "control",
    "device",
    "precision",
    "resident_share",
    "save_minutes",
    "tensorboard",
)
S = TypeVar("S")


@contextmanager
def resumed_job(schema: type[S], arguments: Sequence[str]) -> Iterator[Job[S]]:
    """The block runs in the folder that the run was started in, so relative paths hold."""
    typed = dict(argument.lstrip("+").partition("=")[::2] for argument in arguments)
    out = Path(typed.pop("resume")).expanduser().absolute()
    if (record := RunRecord.load(out)) is None:
        raise UserError(
            f"resume={out} has no {FILE_NAME}, so no run was started there. To go on with a "
            "sweep, give its command again with the same out."
        )
    for key, target in _targets(record.settings):
        if typed.pop(key, None) != target and not target.startswith("vqa_cl."):
            raise UserError(
                f"This run imports {target}, and a run folder alone never makes vqa-cl run code. "
                f"If you trust it, add {key}={target}."
            )
    if fixed := [key for key in typed if key not in CHANGEABLE]:
        raise UserError(
            f"A resumed run keeps its settings, so leave {fixed[0]} out. Only "
            f"{', '.join(CHANGEABLE)} can change."
        )
    if "cache" in typed:
        typed["cache"] = str(Path(typed["cache"]).expanduser().absolute())
    config = OmegaConf.merge(
        OmegaConf.structured(schema), _literal(with_defaults(record.settings) | typed)
    )
    assert isinstance(config, DictConfig)
    here = Path.cwd()
    os.chdir(record.started_in if Path(record.started_in).is_dir() else here)
    try:
        settings: Any = OmegaConf.to_object(config)
        yield Job(settings, out, record.choices, ["resume"], to_plain(config))
    finally:
        os.chdir(here)


def resume_command(out: Path, settings: dict[str, Any], ranks: int) -> str:
    program = f"torchrun --standalone --nproc-per-node={ranks} -m vqa_cl" if ranks > 1 else "vqa-cl"
    foreign = [f"{k}={name}" for k, name in _targets(settings) if not name.startswith("vqa_cl.")]
    arguments = [f"resume={out}", *foreign, *["control=true"] * settings["control"]]
    return f"{program} train {shlex.join(arguments)}"


def _targets(settings: dict[str, Any], above: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _targets(value, f"{above}{key}.")
        elif key == "_target_":
            yield f"{above}{key}", str(value)


def _literal(value: Any) -> Any:
    """With `${` escaped, since the stored values are resolved already."""
    if isinstance(value, dict):
        return {key: _literal(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_literal(inner) for inner in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
