"""`vqa-cl eval`"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vqa_cl.commands.job import Job
from vqa_cl.commands.launch import launch
from vqa_cl.commands.saved_model import TrainedConfig, dataset_for
from vqa_cl.errors import UserError
from vqa_cl.pipeline.evaluate import evaluate_checkpoint
from vqa_cl.pipeline.opening import open_checkpoint
from vqa_cl.pipeline.scoring import evaluate_file
from vqa_cl.plugins import TARGET
from vqa_cl.reporting import terminal
from vqa_cl.storage.run_folder import RunFolder


@dataclass
class EvalConfig(TrainedConfig):
    split: str | None = None
    predictions: Path | None = None
    annotations: Path | None = None
    subset: bool = False  # Score only the questions that have a prediction.


def evaluate(job: Job[EvalConfig]) -> None:
    config, folder = job.settings, RunFolder(job.out, "eval")
    if config.checkpoint and not (config.predictions or config.annotations):
        checkpoint = open_checkpoint(config.checkpoint, config.official, config.model.network)
        splits = [config.split.lower()] if config.split else None
        dataset = dataset_for(job, checkpoint)
        if dataset.reader and TARGET not in config.dataset.reader:
            raise UserError(
                "The checkpoint's data was read by a class of the user's, and a file alone never "
                "makes vqa-cl import code. If you trust that class, add "
                f"dataset.reader._target_={dataset.reader.get(TARGET)}."
            )
        results = evaluate_checkpoint(checkpoint, dataset, config, splits)
    elif config.predictions and not config.checkpoint:
        how = config.dataset.naming, config.dataset.metric, config.split, config.subset
        results = evaluate_file(config.predictions, config.annotations, *how)
    else:
        raise UserError(
            "Give either checkpoint=FILE_OR_RUN_DIR, or predictions=FILE with annotations=FILE."
        )
    folder.write_results(results, {"choices": job.choices, "settings": job.plain})
    terminal.show_question_types(results)
    terminal.show_accuracy(results)
    terminal.show_closing(folder.written)


def main(arguments: Sequence[str]) -> None:
    launch("eval", EvalConfig, evaluate, arguments)
