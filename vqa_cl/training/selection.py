"""What a curriculum chose in an epoch, in a form small enough for results.json."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl.curricula.base import Plan
from vqa_cl.data.questions import Column
from vqa_cl.data.samples import Samples

KEPT, LEFT_OUT = "kept", "left_out"
POINTS, EXAMPLES = 300, 3


def describe_selection(plan: Plan, pool: Samples, answers: Sequence[str]) -> dict[str, Any]:
    """For each verdict, its count by kind of question and a few questions; and some scores."""
    names = [KEPT, *plan.reasons, LEFT_OUT]
    verdicts = np.full(len(pool), len(names) - 1)
    for code, mask in enumerate(plan.reasons.values(), start=1):
        verdicts[mask] = code
    verdicts[plan.order] = 0
    kinds = pool.kind or Column(np.zeros(len(pool), np.int32), ["all"])
    counts, examples = {}, {}
    for code, name in enumerate(names):
        if len(rows := np.flatnonzero(verdicts == code)):
            found = np.bincount(kinds.codes[rows]).tolist()
            counts[name] = {kind: n for kind, n in zip(kinds.names, found, strict=False) if n}
            examples[name] = [_example(pool, answers, row) for row in _spread(rows, EXAMPLES)]
    described: dict[str, Any] = {"counts": counts, "examples": examples}
    if plan.scores:
        rows = _spread(np.arange(len(pool)), POINTS)
        scores = {name: [float(f"{v:.4g}") for v in s[rows]] for name, s in plan.scores.items()}
        described["points"] = {"verdict": [names[code] for code in verdicts[rows]], **scores}
        described["thresholds"] = {name: float(value) for name, value in plan.thresholds.items()}
    return described


def _spread(rows: NDArray[np.int64], most: int) -> NDArray[np.int64]:
    """The middle row of each of `most` equal parts."""
    count = min(most, len(rows))
    return rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)]


def _example(pool: Samples, answers: Sequence[str], row: int) -> dict[str, str]:
    targets = pool.targets
    top = targets.answers[row, targets.scores[row].argmax()]
    return {
        "question": pool.text[row] if pool.text else "",
        "answer": answers[top] if targets.scores[row].any() else "",
        "image": pool.store.keys[pool.image[row]] if pool.store else "",
    }
