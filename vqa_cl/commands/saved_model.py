"""What `eval` and `predict` share: a checkpoint, and the data set that goes with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from omegaconf import MISSING

from vqa_cl.commands.job import Job
from vqa_cl.datasets.readers.official import OfficialSettings
from vqa_cl.datasets.settings import DatasetSettings
from vqa_cl.pipeline.settings import Environment
from vqa_cl.plugins import Plugin
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.migrations import with_defaults


@dataclass
class NamedModel:
    network: Plugin = field(default_factory=dict)  # Names the class of a user's network again.


@dataclass
class TrainedConfig(Environment):
    checkpoint: Path | None = None
    model: NamedModel = field(default_factory=NamedModel)
    official: OfficialSettings = field(default_factory=OfficialSettings)
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    out: str = MISSING


def dataset_for(job: Job[Any], checkpoint: Checkpoint) -> DatasetSettings:
    """The checkpoint's data set unless `dataset=` names one, under the keys that were typed.

    Pictures go through the checkpoint's extractor or detector in either case.
    """
    typed, trained = job.settings.dataset.to_plain(), dict(checkpoint.dataset)
    chosen = typed if "dataset" in job.choices or not trained else trained
    merged = chosen | {"extractor": dict(trained.get("extractor", typed["extractor"]))}
    merged |= {key: trained[key] for key in ("detector", "detector_size") if key in trained}
    merged["as_stored"] = (
        bool(trained) and with_defaults({"dataset": trained})["dataset"]["as_stored"]
    )
    merged["reader"] = dict(chosen.get("reader", {})) | typed.get("reader", {})
    merged["columns"] = dict(chosen.get("columns", {}))
    keys = [key.split(".")[1:] for key in job.overridden if key.startswith("dataset.")]
    if ["features"] in keys or ["images"] in keys:
        merged |= {"features": None, "images": None}
    complete = with_defaults({"dataset": typed})["dataset"]
    for *parents, name in (key for key in keys if key[0] != "reader"):
        _section(merged, parents)[name] = _section(complete, parents)[name]
    if merged["features"] and ["detector"] not in keys:
        merged["detector"] = None
    return DatasetSettings.from_plain(merged)


def _section(settings: dict[str, Any], path: Sequence[str]) -> dict[str, Any]:
    return reduce(dict.__getitem__, path, settings)
