"""`vqa-cl eval`: score a model, or a file of predictions."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from vqa_cl.cli.commands import EvalConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.errors import UserError
from vqa_cl.models.settings import own_values
from vqa_cl.models.vlm.settings import VLMSettings
from vqa_cl.pipeline.evaluate import evaluate_checkpoint, evaluate_file
from vqa_cl.plugins import TARGET
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.reporting import terminal
from vqa_cl.storage.checkpoint import Checkpoint, open_checkpoint
from vqa_cl.storage.migrations import upgraded_dataset
from vqa_cl.storage.run_folder import RunFolder


def model_for(job: Job[Any]) -> Checkpoint | None:
    """Open the job's checkpoint, or the pretrained model that it names. None if it has neither."""
    config = job.settings
    keys = {key.split(".")[1] for key in job.overridden if key.startswith("model.")}
    own = own_values(VLMSettings, vars(config.model))
    network = config.model.network
    if config.checkpoint:
        typed = {key: value for key, value in own.items() if key in keys}
        named = network if network and isinstance(network, dict) else typed
        return open_checkpoint(config.checkpoint, config.official, named)
    if network and isinstance(network, str):
        return Checkpoint.as_published(network, own)
    return None


def dataset_for(job: Job[Any], checkpoint: Checkpoint) -> DatasetSettings:
    """The checkpoint's data set, or the one that `dataset=` names, with typed settings on top.

    Pictures go through the checkpoint's extractor or detector in either case.
    """
    typed = job.settings.dataset.to_plain()
    trained = upgraded_dataset(checkpoint.dataset) if checkpoint.dataset else {}
    chosen = typed if "dataset" in job.choices or not trained else trained
    merged = chosen | {"extractor": dict(trained.get("extractor", typed["extractor"]))}
    merged |= {key: trained[key] for key in ("detector", "detector_size") if key in trained}
    merged["reader"] = dict(chosen.get("reader", {})) | typed.get("reader", {})
    merged["by"] = typed["by"]
    merged["columns"] = dict(chosen.get("columns", {}))
    keys = [key.split(".")[1:] for key in job.overridden if key.startswith("dataset.")]
    if ["features"] in keys or ["images"] in keys:
        merged |= {"features": None, "images": None}
    for *parents, name in (key for key in keys if key[0] != "reader"):
        _section(merged, parents)[name] = _section(typed, parents)[name]
    if ["extractor", "stage"] in keys:
        merged["extractor"]["index"] = None
    if merged["features"] and ["detector"] not in keys:
        merged["detector"] = None
    return DatasetSettings.from_plain(merged)


def _section(settings: dict[str, Any], path: Sequence[str]) -> dict[str, Any]:
    return reduce(dict.__getitem__, path, settings)


def work(job: Job[EvalConfig]) -> None:
    """Score what the job names, write the results and print them."""
    config = job.settings
    folder = RunFolder(job.out, "eval")
    checkpoint = None if config.predictions or config.annotations else model_for(job)
    if checkpoint:
        splits = [config.split.lower()] if config.split else None
        dataset = dataset_for(job, checkpoint)
        if dataset.reader and TARGET not in config.dataset.reader:
            raise UserError(
                "The checkpoint's data was read by a class of the user's, and a file alone never "
                "makes vqa-cl import code. If you trust that class, add "
                f"dataset.reader._target_={dataset.reader.get(TARGET)}."
            )
        typed = config.dataset.naming.columns
        inherited = [field for field in dataset.naming.columns if field not in typed]
        results = evaluate_checkpoint(checkpoint, dataset, config, splits, inherited)
    elif config.predictions and not (config.checkpoint or isinstance(config.model.network, str)):
        how = config.dataset.naming, config.dataset.metric, config.split, config.subset
        results = evaluate_file(config.predictions, config.annotations, *how, config.dataset.by)
    else:
        raise UserError(
            "Give either checkpoint=FILE_OR_RUN_DIR, or predictions=FILE with annotations=FILE, "
            "or model=vlm with model.name=NAME."
        )
    folder.write_results(results, {"choices": job.choices, "settings": job.plain})
    terminal.show_question_types(results)
    terminal.show_accuracy(results)
    terminal.show_closing(folder.written)
