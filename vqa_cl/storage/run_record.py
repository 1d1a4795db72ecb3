"""`run.json`: what a training run was asked to do, written before it starts."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from vqa_cl.errors import UserError
from vqa_cl.files import read_versioned
from vqa_cl.storage.run_folder import RUN_FILE, RunFolder
from vqa_cl.storage.writing import announced_lock, partial_of

FORMAT = 1
FILE_NAME, CONFIG_FILE, LOCK_FILE, PROGRESS = RUN_FILE, "config.yaml", ".lock", "progress"
LOG_FILE = "vqa-cl.log"


@dataclass(frozen=True)
class RunRecord:
    settings: dict[str, Any]
    choices: dict[str, str]
    started_in: str  # The folder that relative paths count from.
    arithmetic: str  # See `Runtime.arithmetic`.
    control_of: dict[str, Any] | None = None  # The curriculum whose sizes a control run copies.

    @classmethod
    def load(cls, folder: Path) -> "RunRecord | None":
        if not (path := folder / FILE_NAME).is_file():
            return None
        document = read_versioned(path, FORMAT)
        del document["format"]
        try:
            return cls(**document)
        except TypeError as error:
            raise UserError(f"{path} is not whole. Start the run again in a new folder.") from error

    def save(self, folder: RunFolder) -> None:
        folder.write_text(FILE_NAME, json.dumps({"format": FORMAT, **asdict(self)}, indent=1))
        folder.write_text(
            CONFIG_FILE, yaml.safe_dump(self.settings, sort_keys=False, allow_unicode=True)
        )
        folder.written.clear()


def has_progress(folder: Path) -> bool:
    return any((folder / PROGRESS).glob("*.pt"))


def clear_progress(folder: Path, stages: Iterable[str]) -> None:
    for stage in stages:
        (folder / PROGRESS / f"{stage}.pt").unlink(missing_ok=True)
        partial_of(folder / PROGRESS / f"{stage}.pt").unlink(missing_ok=True)
    with suppress(OSError):  # It holds something else.
        (folder / PROGRESS).rmdir()


@contextmanager
def occupied(folder: RunFolder) -> Iterator[None]:
    """Keep other processes out. A new run that is refused before it trains leaves nothing."""
    path = folder.path
    path.mkdir(parents=True, exist_ok=True)
    with announced_lock(path / LOCK_FILE, path):
        new = [name for name in (FILE_NAME, CONFIG_FILE, LOG_FILE) if not (path / name).exists()]
        try:
            yield
        except UserError:
            if FILE_NAME in new and not has_progress(path):
                _remove(folder, [*new, LOCK_FILE])
            raise


def _remove(folder: RunFolder, names: list[str]) -> None:
    path = folder.path.absolute()
    for name in names:
        (path / name).unlink(missing_ok=True)
    folder.take_back([])
    for made in (path / PROGRESS, path, *path.parents):
        if made == folder.existing.absolute():
            return
        with suppress(OSError):  # It holds something else.
            made.rmdir()
