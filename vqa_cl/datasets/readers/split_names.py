"""Which splits a run trains on and scores, when the user names none."""

import re
from collections.abc import Sequence
from pathlib import Path

from vqa_cl.errors import UserError

TRAIN = "train"


def training_split(names: Sequence[str]) -> str:
    """`train`, or else the only split whose name starts so, or else the only one with that word."""
    alike = [name for name in names if name.lower().startswith(TRAIN)]
    alike = alike or [name for name in names if TRAIN in re.split(r"[^a-z]", name.lower())]
    return alike[0] if len(alike) == 1 else TRAIN


def evaluation_splits(
    names: Sequence[str], trained_on: str, usual: Sequence[str] | None
) -> list[str]:
    """Each usual one, or else those whose names start so. With no usual ones, all the others."""
    others = [name for name in names if name.lower() not in (TRAIN, trained_on.lower())]
    if usual is None:
        return others
    alike = {start: [name for name in others if name.startswith(start)] for start in usual}
    return [
        name for start in usual for name in ([start] if start in names else alike[start] or [start])
    ]


def require_one(first: Path, second: Path, split: str) -> None:
    if first != second:
        raise UserError(
            f"Both {first.name} and {second.name} in {second.parent} could be split '{split}'. "
            "Move one of them away."
        )
