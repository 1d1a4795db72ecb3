"""`vqa-cl train`"""

import json
import os
from collections.abc import Sequence
from dataclasses import fields, replace

from vqa_cl import console, signals
from vqa_cl.commands.finishing import TrainConfig, finish
from vqa_cl.commands.job import Job
from vqa_cl.commands.launch import as_user_errors, launch
from vqa_cl.commands.resume import resume_command, resumed_job
from vqa_cl.errors import some
from vqa_cl.files import digest
from vqa_cl.models.registry import NetworkSettings
from vqa_cl.models.transformer.network import TransformerSettings
from vqa_cl.models.updn.network import UpDnSettings
from vqa_cl.storage import run_record
from vqa_cl.storage.writing import WriteError
from vqa_cl.training.devices import is_out_of_memory


def train(job: Job[TrainConfig]) -> None:
    config = job.settings
    runtime = config.runtime()
    console.stdout.quiet = console.stderr.quiet = not runtime.ranks.first
    job = replace(job, out=runtime.ranks.from_first(job.out))
    if config.augment.method == "none" and any(k.startswith("finetune.") for k in job.overridden):
        console.warn("With augment=none there is no fine-tuning: train.* counts, not finetune.*.")
    _warn_of_unread_sizes(config, job.overridden)
    try:
        with signals.stop_at_once():
            finish(job, runtime)
    except (KeyboardInterrupt, WriteError, RuntimeError) as error:
        passing = not isinstance(error, RuntimeError) or is_out_of_memory(error)
        if passing and (job.out / run_record.FILE_NAME).exists():
            command = resume_command(job.out, job.plain, runtime.ranks.count)
            console.stderr.print(f"To go on with this run: {command}")
        raise
    runtime.ranks.disconnect_at_exit()


def _warn_of_unread_sizes(config: TrainConfig, typed: Sequence[str]) -> None:
    """All networks' settings are under `model`, and each network reads only its own."""
    readers = [config.model.kind.Settings, *[UpDnSettings] * (config.augment.method == "kddaug")]
    every, read = (
        {f"model.{size.name}" for kind in kinds for size in fields(kind)}
        for kinds in ((NetworkSettings, TransformerSettings), readers)
    )
    if unread := sorted((every - read) & {*typed}):
        hint = " Its own settings are +model.network.NAME=VALUE." * bool(config.model.plugin)
        console.warn(f"This network does not read {some(unread)}.{hint}")


def main(arguments: Sequence[str]) -> None:
    keys = {argument.partition("=")[0] for argument in arguments}
    if "resume" in keys:
        with as_user_errors("train"), resumed_job(TrainConfig, arguments) as job:
            train(job)
        return
    if "out" not in keys and (slurm_job := os.environ.get("SLURM_JOB_ID")):
        # A requeued job keeps its id, and so finds its folder.
        out = f"out=outputs/slurm_{slurm_job}_{digest(json.dumps(arguments))[:8]}"
        arguments = [*arguments, out]
    launch("train", TrainConfig, train, arguments)
