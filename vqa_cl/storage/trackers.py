"""Curves for TensorBoard, Weights & Biases and MLflow. Each stage is one run of the tracker's."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqa_cl.errors import UserError, import_extra
from vqa_cl.files import flattened

Log = Callable[[Mapping[str, float], int], object]  # Takes figures, and their epoch.
PROJECT = "vqa-cl"


@dataclass(frozen=True)
class Trackers:
    """`names` are those to log to. W&B and MLflow read their own environment variables."""

    names: Sequence[str] = ()
    out: Path = Path()
    settings: Mapping[str, Any] = field(default_factory=dict)

    @contextmanager
    def curves(self, stage: str) -> Iterator[Callable[[Mapping[str, Any]], None]]:
        """A function that logs an epoch. After a resume, it gets the earlier epochs again."""
        with ExitStack() as stack:
            logs = [stack.enter_context(TRACKERS[name](self, stage)) for name in self.names]

            def log(record: Mapping[str, Any]) -> None:
                for one in logs:
                    one(_figures(record), record["epoch"])

            yield log


def _figures(record: Mapping[str, Any]) -> dict[str, float]:
    found = {name: record.get(name) for name in ("loss", "trained_on", "steps", "corrupted")}
    parts = {"curriculum": record["curriculum"], "holdout": record.get("holdout", {})}
    for part, values in (parts | record["metrics"]).items():
        found |= {f"{part}/{name}": v for name, v in values.items() if name != "questions"}
    return {name: value for name, value in found.items() if isinstance(value, int | float)}


@contextmanager
def _tensorboard(trackers: Trackers, stage: str) -> Iterator[Log]:
    from torch.utils.tensorboard import SummaryWriter

    def log(figures: Mapping[str, float], epoch: int) -> None:
        for name, value in figures.items():
            writer.add_scalar(name, value, epoch)
        writer.flush()

    with SummaryWriter(str(trackers.out / "tensorboard" / stage), purge_step=1) as writer:
        yield log


@contextmanager
def _wandb(trackers: Trackers, stage: str) -> Iterator[Log]:
    wandb = import_extra("wandb", "wandb", "wandb=true")
    out = trackers.out
    try:
        run = wandb.init(
            project=wandb.setup().settings.project or PROJECT,
            name=f"{out.name}/{stage}",
            group=out.name,
            job_type=stage,
            config=trackers.settings,
            dir=out,
            reinit="create_new",
        )
    except wandb.errors.Error as error:
        raise UserError(f"Weights & Biases did not start: {error}") from error
    with run:
        yield lambda figures, epoch: run.log(dict(figures), step=epoch)


@contextmanager
def _mlflow(trackers: Trackers, stage: str) -> Iterator[Log]:
    mlflow = import_extra("mlflow", "mlflow", "mlflow=true")
    with ExitStack() as stack:
        try:
            name = f"{trackers.out.name}/{stage}"
            stack.enter_context(mlflow.start_run(run_name=name, nested=bool(mlflow.active_run())))
            mlflow.log_params(flattened(trackers.settings))
        except mlflow.MlflowException as error:
            raise UserError(f"MLflow did not start: {error}") from error
        # It allows few signs in a name, and the names of splits and types are the user's.
        yield lambda figures, epoch: mlflow.log_metrics(
            {re.sub(r"[^\w /-]", "_", name): value for name, value in figures.items()}, epoch
        )


TRACKERS = {"tensorboard": _tensorboard, "wandb": _wandb, "mlflow": _mlflow}
