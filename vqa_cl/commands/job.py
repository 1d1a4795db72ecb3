"""One job of a command: its settings, and the name of its folder in a sweep."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from vqa_cl.files import digest
from vqa_cl.storage.migrations import without_defaults

# Where and how a run is kept. None of these changes a result.
HOUSEKEEPING = (
    "out",
    "cache",
    "resume",
    "control",
    "resident_share",
    "save_minutes",
    "tensorboard",
)
S = TypeVar("S")


@dataclass(frozen=True)
class Job(Generic[S]):
    settings: S
    out: Path  # Under -m, this job's folder within the sweep's.
    choices: dict[str, str]  # Such as {"model": "updn"}.
    overridden: list[str]  # The keys on the command line.
    plain: dict[str, Any]  # The settings as JSON holds them.
    swept: bool = False


def deciding(plain: dict[str, Any]) -> dict[str, Any]:
    """The settings that decide a result, in a form that is the same for every release."""
    return {key: value for key, value in without_defaults(plain).items() if key not in HOUSEKEEPING}


def folder_name(choices: dict[str, str], plain: dict[str, Any]) -> str:
    """The same settings give the same name, wherever they stand in whichever sweep."""
    parts = [choices[group] for group in ("dataset", "model", "curriculum") if group in choices]
    numbers = plain.get("curriculum", {}) | plain
    parts += [
        f"{key}{numbers[key]}" for key in ("p", "q", "seed") if numbers.get(key, "auto") != "auto"
    ]
    parts.append(digest(json.dumps(deciding(plain), sort_keys=True))[:8])
    return re.sub(r"[^\w.]+", "-", "_".join(parts))
