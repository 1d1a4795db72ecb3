"""`vqa-cl predict`: answer one question."""

from functools import partial

from vqa_cl.cli.commands import PredictConfig
from vqa_cl.cli.eval import dataset_for, model_for
from vqa_cl.cli.jobs import Job
from vqa_cl.errors import UserError
from vqa_cl.formats.values import optional_text
from vqa_cl.models.fitting import require_labels
from vqa_cl.pipeline.answering import answer_question, find_image, find_picture, label_names
from vqa_cl.prepare.pictures import OnePicture
from vqa_cl.reporting import terminal
from vqa_cl.reporting.attention import draw_attention
from vqa_cl.runtime.device import Runtime, warn_of_idle_gpu
from vqa_cl.storage.cache import StageCache


def work(job: Job[PredictConfig]) -> None:
    """Print the model's best answers, and draw its attention if that was asked for."""
    config = job.settings
    checkpoint = model_for(job)
    if not checkpoint:
        raise UserError(
            "Give checkpoint=FILE_OR_RUN_DIR image=FILE_OR_ID question=TEXT, or model=vlm in place "
            "of the checkpoint."
        )
    typed = optional_text(config.question, "question", "The command line")
    question = checkpoint.vocabulary.typed_input(typed, config.program)
    if not checkpoint.network.traits.written:
        checkpoint.vocabulary.warn_of_unread(question)
    runtime = Runtime.for_evaluation(config.device, config.precision)
    warn_of_idle_gpu(config.device)
    image = picture = None
    dataset = dataset_for(job, checkpoint)
    cache = StageCache(config.cache)
    if checkpoint.network.traits.features:
        if not config.image:
            raise UserError("Give image=FILE_OR_ID: a picture, or an image of the data set.")
        image, picture = find_image(config.image, dataset, cache, runtime)
    require_labels(checkpoint.network, partial(label_names, dataset, cache))
    pixels = OnePicture(partial(find_picture, config.image, dataset, cache), cache)
    answer = answer_question(checkpoint, question, image, runtime, pixels)
    if config.attention and answer.attention is None:
        raise UserError("This model has no attention to draw.")
    rows = (
        [text, "" if score is None else f"{score:.3f}"]
        for text, score in answer.ranked[: config.top]
    )
    terminal.show_table(["answer", "score"], rows, 1)
    if config.attention and image and answer.attention is not None:
        draw_attention(config.attention, image, answer.attention, picture)
        terminal.show_closing([config.attention])
