"""How `vqa-cl select` and `vqa-cl audit` begin."""

from typing import Any

from vqa_cl.cli.commands import JudgingConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.errors import UserError
from vqa_cl.pipeline.parts import check_parts, runtime_of
from vqa_cl.runtime.device import warn_of_idle_gpu
from vqa_cl.storage.cache import StageCache
from vqa_cl.storage.run_folder import RunFolder
from vqa_cl.storage.workspace import Workspace


def folder_for(job: Job[Any], command: str) -> RunFolder:
    """The folder to write to. Among the user's tables, a new one could be taken for a split."""
    root = job.settings.dataset.root
    if root and job.out.resolve() in (root.resolve(), (root / "data").resolve()):
        raise UserError(f"out={job.out} is the folder of your data. Name another.")
    return RunFolder(job.out, command, None)


def workspace_for(config: JudgingConfig) -> Workspace:
    """Check the settings, and choose the device."""
    check_parts(config)
    workspace = Workspace(StageCache(config.cache), runtime_of(config))
    warn_of_idle_gpu(config.device)
    return workspace
