"""How a pool's sparse targets are kept in the cache."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vqa_cl import console
from vqa_cl.data.samples import Targets
from vqa_cl.errors import require_format

FORMAT = 1
MUCH_MASS, MUCH_UNKNOWN_MASS = 0.1, 0.01


def save_targets(
    folder: Path,
    given: Targets,
    answers: tuple[Sequence[str], Sequence[str]],
    summary: Mapping[str, object],
) -> None:
    """`answers` are those that `given` is over, and the model's."""
    targets = given.renamed(*answers)
    before, after = (float(t.scores.sum(dtype=np.float64)) for t in (given, targets))
    summary = {**summary, "mass_on_unknown_answers": 1 - after / before if before else 0.0}
    np.save(folder / "answers.npy", targets.answers)
    np.save(folder / "scores.npy", targets.scores)
    document = json.dumps({"format": FORMAT, "summary": summary})
    (folder / "summary.json").write_text(document, encoding="utf-8")


def load_targets(folder: Path) -> tuple[Targets, dict[str, Any]]:
    """The targets by memory map, and their summary."""
    document = json.loads((folder / "summary.json").read_bytes())
    require_format(document.get("format"), FORMAT, str(folder))
    answers, scores = (np.load(folder / f"{name}.npy", "c") for name in ("answers", "scores"))
    dropped = document["summary"]["mass_dropped"]
    message = (
        f"Keeping each pair's top {answers.shape[1]} targets drops {dropped:.2%} of their mass"
    )
    if dropped > MUCH_MASS:
        console.warn(f"{message}. Raise augment.top_k, or set it to null to keep all.")
    else:
        console.say(message)
    if (unknown := document["summary"]["mass_on_unknown_answers"]) > MUCH_UNKNOWN_MASS:
        console.warn(
            f"{unknown:.1%} of the target mass is on answers that the model cannot give, and is "
            "left out. Was the teacher or the pool made for another data set?"
        )
    return Targets(answers, scores), document["summary"]


def describe_kinds(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} {count:,}" for kind, count in counts.items())
