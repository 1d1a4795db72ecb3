"""`tries`: a sweep's job first chooses its settings on the hold-out."""

import shlex
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from omegaconf import OmegaConf

from vqa_cl import console
from vqa_cl.cli.jobs import Job, folder_name, typed_settings
from vqa_cl.curricula.none import Everything
from vqa_cl.errors import UserError
from vqa_cl.evaluation.results import RESULTS_FORMAT, holdout_merit
from vqa_cl.files import read_versioned
from vqa_cl.plugins import plugin_of
from vqa_cl.storage.run_folder import RESULTS_FILE

PLAIN = "none"


def tuned(job: Job[Any], run: Callable[[Job[Any]], None]) -> Job[Any]:
    """The job with the best of plain training's tries, and then the best of its own curriculum's.

    So every curriculum is compared with plain training at the settings that suit the latter.
    """
    tries = job.settings.tries
    name = job.choices["curriculum"]
    if not job.swept:
        raise UserError("Each of the tries needs a folder of its own, so add -m.")
    if not job.settings.holdout_share:
        raise UserError("The tries are judged on a hold-out, so add holdout=0.1.")
    plain = replace(
        job,
        plain=job.plain | {"curriculum": plugin_of(Everything)},
        choices=job.choices | {"curriculum": PLAIN},
    )
    job = _with(job, _best(plain, tries.get(PLAIN), run))
    return job if name == PLAIN else _with(job, _best(job, tries.get(name), run))


def _best(job: Job[Any], tries: list[str] | None, run: Callable[[Job[Any]], None]) -> str:
    merits = {}
    for one in tries or ():
        trial = _with(job, f"{one} {job.settings.tries_with} control=false")
        run(trial)  # If it is finished, this checks that it read the same inputs.
        merit = holdout_merit(read_versioned(trial.out / RESULTS_FILE, RESULTS_FORMAT))
        if merit is None:
            raise UserError(f"{trial.out} has no hold-out score to choose by. Add holdout=0.1.")
        merits[one] = merit
    if not merits:
        return ""
    best = max(merits, key=merits.__getitem__)
    console.say(f"Of the tries for {job.choices['curriculum']}, the hold-out chooses '{best}'")
    return best


def _with(job: Job[Any], overrides: str) -> Job[Any]:
    changes = OmegaConf.from_dotlist(shlex.split(overrides))
    settings, plain = typed_settings(type(job.settings), job.plain, changes)
    out = job.out.with_name(folder_name(job.choices, plain))
    return replace(job, settings=settings, plain=plain, out=out)
