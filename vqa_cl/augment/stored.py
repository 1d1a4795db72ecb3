"""How a pool's sparse targets are kept in the cache."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.targets import Targets

MUCH_MASS = 0.05
MUCH_UNKNOWN_MASS = 0.01
# top_k=auto keeps AUTO_MASS of the targets' mass, within the two limits below it.
AUTO_MASS = 0.99
LEAST_TOP_K = 64
MOST_BYTES = 2**32


def enough_targets(sample: NDArray[np.float32], pairs: int) -> int:
    """Choose `top_k` for `auto`. `sample` has all targets of some pairs, largest first."""
    kept = sample.sum(axis=0, dtype=np.float64).cumsum()
    needed = 1 + int(kept.searchsorted(AUTO_MASS * kept[-1]))
    return max(min(needed, MOST_BYTES // (8 * pairs)), LEAST_TOP_K)


def save_targets(
    folder: Path,
    given: Targets,
    answers: tuple[Sequence[str], Sequence[str]],
    summary: Mapping[str, object],
) -> None:
    """Store targets under the model's answers, with a summary of what that loses.

    `answers` is the list that `given` refers to, and then the model's list.
    """
    targets = given.renamed(*answers)
    before, after = (float(t.scores.sum(dtype=np.float64)) for t in (given, targets))
    summary = {**summary, "mass_on_unknown_answers": 1 - after / before if before else 0.0}
    np.save(folder / "answers.npy", targets.answers)
    np.save(folder / "scores.npy", targets.scores)
    (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")


def load_targets(folder: Path) -> tuple[Targets, dict[str, Any]]:
    """Open stored targets as a memory map with their summary, and warn if much was lost."""
    summary = json.loads((folder / "summary.json").read_bytes())
    answers, scores = (np.load(folder / f"{name}.npy", "c") for name in ("answers", "scores"))
    dropped = summary["mass_dropped"]
    message = (
        f"Keeping each pair's top {answers.shape[1]} targets drops {dropped:.2%} of their mass"
    )
    if dropped > MUCH_MASS:
        console.warn(
            f"{message}. Raise augment.top_k, or set it to null to keep all.", "mass_dropped"
        )
    else:
        console.log(message)
    unknown = summary["mass_on_unknown_answers"]
    if unknown > MUCH_UNKNOWN_MASS:
        console.warn(
            f"{unknown:.1%} of the target mass is on answers that the model cannot give, and is "
            "left out. Was the teacher or the pool made for another data set?"
        )
    return Targets(answers, scores), summary


def describe_kinds(counts: Mapping[str, int]) -> str:
    """The count of each kind of pair, for a message."""
    return ", ".join(f"{kind} {count:,}" for kind, count in counts.items())
