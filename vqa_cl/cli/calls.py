"""The commands as Python functions. Overrides are those of the command line, as strings."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from vqa_cl.cli import report as report_command
from vqa_cl.cli.commands import start
from vqa_cl.cli.overrides import is_sweep
from vqa_cl.errors import UserError
from vqa_cl.storage.run_folder import RESULTS_FILE


def train(*overrides: str, out: Path | str) -> dict[str, Any]:
    """Train one run into `out`, or finish it, and return its results.json."""
    if is_sweep(overrides) or any(typed.startswith("resume=") for typed in overrides):
        raise UserError(
            "Use `sweep` for several runs. To resume, repeat the call with the same out."
        )
    with _as_a_guest():
        start("train", [*overrides, f"out={out}"])
    return _results(Path(out).expanduser() / RESULTS_FILE)


def sweep(*overrides: str, out: Path | str) -> list[dict[str, Any]]:
    """Train a run for each combination of values, and return every results.json under `out`."""
    with _as_a_guest():
        start("train", ["-m", *overrides, f"out={out}"])
    return [_results(path) for path in sorted(Path(out).expanduser().rglob(RESULTS_FILE))]


def evaluate(*overrides: str, out: Path | str) -> dict[str, Any]:
    """Score a checkpoint or a predictions file into `out`, and return its results.json."""
    with _as_a_guest():
        start("eval", [*overrides, f"out={out}"])
    return _results(Path(out).expanduser() / RESULTS_FILE)


def report(
    folder: Path | str, *more: Path | str, out: Path | str | None = None, pictures: bool = False
) -> Path:
    """Compare the runs under the folders, and return the path of the HTML page."""
    with _as_a_guest():
        folders = [Path(name).expanduser() for name in (folder, *more)]
        into = Path(out).expanduser() if out else None
        return report_command.report(folders, into, pictures=pictures)


def _results(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


@contextmanager
def _as_a_guest() -> Iterator[None]:
    """Puts back what a run changes. Torch, for one, sets environment variables when first used."""
    environment = dict(os.environ)
    tf32 = torch.backends.cudnn.allow_tf32
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.backends.cudnn.allow_tf32 = tf32
        if torch.cuda.is_initialized():
            torch.cuda.set_device(gpu)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update({k: v for k, v in environment.items() if os.environ.get(k) != v})
