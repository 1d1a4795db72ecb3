"""Chooses a part of the training set: for `vqa-cl select`, and for `dataset.share_by`."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.choosing.rules import as_ranks, means_by
from vqa_cl.errors import UserError, plural
from vqa_cl.pipeline.candidates import Candidates, read_candidates, with_leaks
from vqa_cl.pipeline.ranking import method_for, order_by
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.prepare.subset import Subset
from vqa_cl.runtime.device import generator
from vqa_cl.runtime.ranks import Ranks
from vqa_cl.storage.workspace import Workspace


@dataclass(frozen=True)
class Selection:
    """Which records were chosen. The arrays have an entry for each question."""

    candidates: Candidates
    score: NDArray[np.float64]  # The share of the records that rank no higher than its own.
    chosen: NDArray[np.bool_]
    about: dict[str, Any]  # The method, the share, the judge and its cost.

    @property
    def places(self) -> NDArray[np.int32]:
        """The number of each question's record in the file."""
        written = self.candidates.questions.as_written
        assert written
        return written.place

    def as_subset(self) -> Subset:
        """The choice, as a run takes it."""
        questions = self.candidates.questions
        rows = questions.training_rows[self.chosen[questions.training_rows]]
        records = {str(questions.ids[row]): int(self.places[row]) for row in rows.tolist()}
        origin = self.candidates.data.origin
        return Subset(records, origin, self.about, self.candidates.unusable_images)


def select(
    candidates: Candidates, method: str, keep: float, settings: RunSettings, workspace: Workspace
) -> Selection:
    """Choose whole records. `keep` is a share of them, or above 1 a count."""
    written = candidates.questions.as_written
    assert written
    record_of = np.unique(written.place, return_inverse=True)[1]
    size = int(record_of.max()) + 1
    if keep > size:
        raise UserError(f"keep={keep} is more than the {plural(size, 'training record')}.")
    wanted = int(keep) if keep > 1 else math.ceil(Fraction(str(keep)) * size)
    share = wanted / size if keep > 1 else float(keep)

    about: dict[str, Any] = {"method": method, "share": share}
    if method == "random":
        order = generator(settings.seed, "select", 0).permutation(size)
    else:
        judge = candidates.judge(settings, workspace)
        ranks = np.ones(len(record_of))
        ranks[candidates.sound] = as_ranks(order_by(method, judge, share))
        order = np.argsort(means_by(record_of, ranks), kind="stable")
        about |= {"method": method_for(method, judge), "judge": judge.describe()}
        about |= vars(judge.cost)

    is_barred = np.bincount(record_of, _barred(candidates, settings)) > 0
    order = order[np.argsort(is_barred[order], kind="stable")]
    chosen = np.zeros(size, bool)
    chosen[order[:wanted]] = True
    chosen &= ~is_barred
    if not chosen.any():
        raise UserError("No record can be chosen: each has a row that leaks or lacks its picture.")
    if chosen.sum() < wanted:
        console.warn(f"Only {chosen.sum():,} of the {wanted:,} records asked for can be chosen.")
        about["share"] = float(chosen.mean())
    return Selection(candidates, 1 - as_ranks(order)[record_of], chosen[record_of], about)


def subset_for(settings: RunSettings, workspace: Workspace) -> Subset | None:
    """The rows that a run trains on, if the settings ask for chosen ones."""
    dataset = settings.dataset
    if dataset.subset:
        return Subset.load(dataset.subset)
    if not dataset.chooses_share:
        return None
    # The first rank does this alone, and the others find it in the cache.
    runtime = replace(workspace.runtime, ranks=Ranks())
    alone = Workspace(workspace.cache, runtime, stages=workspace.stages)
    # Label noise is drawn once leaks are gone, and the judge must get the run's own wrong answers.
    asked = dataset if dataset.label_noise else with_leaks(dataset)
    candidates = read_candidates(settings, asked, alone, judged=dataset.share_by != "random")
    return select(candidates, dataset.share_by, dataset.share, settings, alone).as_subset()


def _barred(candidates: Candidates, settings: RunSettings) -> NDArray[np.bool_]:
    """The rows that are never chosen: those that leak, or whose picture cannot be used."""
    size = len(candidates.questions)
    barred = np.ones(size, bool)
    barred[candidates.sound] = False
    if barred.any():
        name, reason = next(iter(candidates.faults.values()))
        console.warn(
            f"Never chosen: {plural(int(barred.sum()), 'row')} whose picture cannot be used, such "
            f"as {name}: {reason}. `vqa-cl audit` lists them."
        )
    leaking = np.any([np.zeros(size, bool), *candidates.leaks.values()], axis=0)
    if not (settings.dataset.drops_leaks and leaking.any()):
        return barred
    splits = " and ".join(name for name, rows in candidates.leaks.items() if rows.any())
    if (barred | leaking).all():  # As in training, where nothing would be left.
        console.warn(f"LEAK: every row asks what {splits} asks, so the chosen rows do too.")
    else:
        console.warn(
            f"Never chosen: {leaking.sum():,} of {size:,} rows, which ask what {splits} asks "
            "about the same picture.",
            "leaks_left_out",
        )
        barred |= leaking
    return barred
