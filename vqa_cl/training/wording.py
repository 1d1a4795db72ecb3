"""What a stage says about its epochs, in the terminal and in the run's log."""

from collections.abc import Sequence

from vqa_cl import console
from vqa_cl.errors import plural
from vqa_cl.evaluation.results import admitted
from vqa_cl.storage.progress import EpochRecord
from vqa_cl.training.selection import Candidate, Scores
from vqa_cl.training.stage import Stage


def scores(record: EpochRecord) -> list[str]:
    """An epoch's loss and accuracies."""
    found = [] if record["loss"] is None else [f"loss {record['loss']:.3f}"]
    for split, metrics in record["metrics"].items():
        found.append(f"{split} {metrics['all']:.2f}")
    return found


def holdout_scores(found: Scores) -> str:
    """The two scores that a user compares."""
    return f"hold-out {found['accuracy']:.2f} (balanced {found['balanced']:.2f})"


def epoch_line(record: EpochRecord) -> str:
    """An epoch's line in the log."""
    kept = f"kept {admitted(record):,} of {record['pool']:,}"
    notes = [
        f"{name.replace('_', ' ')} {_shown(value)}" for name, value in record["curriculum"].items()
    ]
    parts = [f"{kept} ({', '.join(notes)})" if notes else kept]
    kinds = record.get("kinds", {})
    if len(kinds) > 1:
        shares = (f"{kind} {count / record['trained_on']:.0%}" for kind, count in kinds.items())
        parts.append(f"[{', '.join(shares)}]")
    if "replayed" in record:
        parts.append(f"replayed {record['replayed']:,}")
    if "admitted" in record:
        parts.append(f"{record['steps']:,} steps")
    parts += scores(record)
    if "holdout" in record:
        parts.append(holdout_scores(record["holdout"]))
    parts.append(f"{record['planning_seconds'] + record['training_seconds']:.1f} s")
    return "  ".join(parts)


def choice(stage: Stage, kept: Candidate) -> list[str]:
    """Which model the hold-out chose, and its scores."""
    unit = "round" if stage.budget else "epoch"
    which = f"{unit} {kept['epoch']}" if kept["epoch"] else "the model that it started from"
    if "blend" in kept:
        which = f"{kept['blend']:.0%} of the way to {which}"
    return [f"keeps {which}", holdout_scores(kept["scores"])]


def say_summary(
    stage: Stage, records: Sequence[EpochRecord], seconds: float, outcome: list[str]
) -> None:
    """The one line that stays in the terminal after a stage."""
    if records and all("skipped" in record for record in records):
        console.warn(f"No epoch of {stage.label} had a sample, so it left the network unchanged.")
    if stage.budget:
        length = plural(sum(record["steps"] for record in records), "step")
    else:
        length = plural(len(records), "epoch")
    console.say(", ".join([f"{stage.label}: {length} in {seconds:.0f} s", *outcome]))


def _shown(note: object) -> str:
    if isinstance(note, list):
        note = len(note)
    if isinstance(note, float):
        return f"{note:,.2f}"
    return f"{note:,}" if isinstance(note, int) else str(note)
