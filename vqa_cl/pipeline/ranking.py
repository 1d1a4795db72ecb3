"""Puts a judge's questions in the order of one of the methods of `vqa-cl select`."""

import math
from itertools import count

from vqa_cl.choosing import rules
from vqa_cl.choosing.rules import Rows
from vqa_cl.errors import UserError
from vqa_cl.models.base import Assessment
from vqa_cl.pipeline.judge import Judge
from vqa_cl.runtime.device import generator


def method_for(method: str, judge: Judge) -> str:
    """What `auto` stands for. `gaps` trains several networks, so it needs a judge that learns."""
    if method == "auto":
        return "gaps" if judge.learns else "clusters"
    if method == "gaps" and not judge.learns:
        raise UserError(
            f"The method gaps needs a judge that learns, and this is {judge.describe()}. Add "
            "judge.epochs=1, or choose another method."
        )
    return method


def order_by(method: str, judge: Judge, share: float) -> Rows:
    """All questions, those to keep first, if that `share` is to be kept."""
    method = method_for(method, judge)
    rng = generator(judge.stage.seed, "select", 0)
    verdicts = judge.verdicts
    if method == "learnable":
        return rules.learnable(verdicts, rng)
    if method == "balanced":
        return rules.balanced(verdicts, judge.questions, rng)
    if method == "clusters":
        return rules.clusters(verdicts, rng)

    wanted = math.ceil(share * len(verdicts.loss))
    rounds = count(1)

    def learn(chosen: Rows) -> Assessment:
        return judge.after_learning(chosen, f"gaps{next(rounds)}")

    def grow() -> dict[str, Rows]:
        return {"order": rules.gaps(verdicts, wanted, learn, rng)}

    return judge.remembered("gaps", {"wanted": wanted}, grow)["order"]
