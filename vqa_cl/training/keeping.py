"""Scores a stage's models on the hold-out, and loads the one that the hold-out chooses."""

from vqa_cl import console
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.progress import Progress
from vqa_cl.training import wording
from vqa_cl.training.selection import Candidate, Holdout, Scores, State, blended, candidate
from vqa_cl.training.stage import Stage


def judge(epoch: int, holdout: Holdout | None, progress: Progress, runtime: Runtime) -> Scores:
    """The network's scores on the hold-out. If they are the best so far, its weights are noted."""
    if not holdout:
        return {}
    scores = _scores(holdout, progress, runtime)
    if holdout.select != "last" and holdout.beats(scores, progress.best):
        progress.best = _as_it_is(epoch, scores, progress)
    return scores


def load_chosen(
    stage: Stage, progress: Progress, before: Candidate | None, runtime: Runtime
) -> tuple[list[str], list[State] | None]:
    """Give the network the weights that the hold-out chooses. `before` is where fine-tuning began.

    Returns the outcome in words, and the last epoch's weights if others were chosen.
    """
    holdout = stage.holdout
    records = progress.records
    if not records:
        return [], None
    if not (holdout and progress.best):
        return wording.scores(records[-1]), None
    last = _as_it_is(len(records), records[-1]["holdout"], progress)

    blends = []  # Only the one that is kept needs its weights, so none has them here.
    if before:
        for share in holdout.blends:
            _load(blended(before, last, share), progress)
            scores = _scores(holdout, progress, runtime)
            console.log(f"{stage.label}, blend {share}  {wording.holdout_scores(scores)}")
            blends.append({"epoch": last["epoch"], "blend": share, "scores": scores})

    kept = holdout.choose(progress.best, last, before, blends)
    for record in records:
        record["selected"] = record["epoch"] == kept["epoch"]
    if before and "blend" in kept:
        kept["states"] = blended(before, last, kept["blend"])
        records[-1]["blend"] = kept["blend"]
    _load(kept["states"], progress)
    is_last = kept["epoch"] == last["epoch"] and "blend" not in kept
    return wording.choice(stage, kept), None if is_last else last["states"]


def _scores(holdout: Holdout, progress: Progress, runtime: Runtime) -> Scores:
    predictions = progress.checkpoint.predict({"hold-out": holdout.split}, runtime)
    return holdout.scores(predictions["hold-out"])


def _as_it_is(epoch: int, scores: Scores, progress: Progress) -> Candidate:
    return candidate(epoch, scores, progress.checkpoint.network, progress.objective)


def _load(states: list[State], progress: Progress) -> None:
    network_state, objective_state = states
    progress.checkpoint.network.load_state_dict(network_state)
    progress.objective.load_state_dict(objective_state)
