"""What a run tells the user in advance: its stages, and the work that its time will go to."""

from vqa_cl import console
from vqa_cl.augment.base import PoolSource
from vqa_cl.errors import plural
from vqa_cl.models.registry import network_named
from vqa_cl.pipeline.parts import both_stages
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import Setup
from vqa_cl.plugins import class_name
from vqa_cl.runtime.forecast import Forecast
from vqa_cl.training.stage import NO_CURRICULUM, Stage

ANSWERING_COST = 1 / 3  # Of answering a question, beside training on it.


def announce_stages(settings: RunSettings) -> None:
    """Say which stages the settings ask for."""
    train, finetune = both_stages(settings)
    augment = settings.augment
    stages = ["prepare"]
    if settings.dataset.chooses_share:
        stages.append("select")
    if not settings.model.checkpoint:
        if train.lacks_length and settings.holdout_share:
            stages.append("find the length")
        if train.asks_judge:
            stages.append("judge")
        stages.append(_with_curriculum(train))
    if augment.new_teachers:
        stages.append(plural(augment.new_teachers, "teacher"))
    if augment.method != "none":
        stages += ["augment", _with_curriculum(finetune)]
    if settings.holdout_share == "auto":
        stages.append("refit (for a small set)")
    console.say(f"Stages: {', '.join(stages)}, evaluate")


def plan_work(forecast: Forecast, setup: Setup, source: PoolSource | None) -> None:
    """Tell the forecast about how many samples each stage will train on."""
    size = len(setup.material.data.train.questions)
    work: dict[str, float] = {"train": setup.train.planned_samples(size)}
    if source:
        pool = source.summary["pool"]
        for teacher in setup.teachers:
            work[teacher.stage.label] = teacher.stage.planned_samples(size)
        work["augment"] = ANSWERING_COST * pool * len(setup.teachers or setup.given.teachers)
        work["finetune"] = setup.finetune.planned_samples(pool)
    if setup.refits:
        work["refit"] = work["finetune" if source else "train"]
    forecast.planned = work

    traits = [network_named(teacher.model.network).traits for teacher in setup.teachers]
    traits += [teacher.network.traits for teacher in setup.given.teachers]
    if any(one.pretrained for one in traits):  # The student's speed says nothing of such a model.
        forecast.apart = "the teacher's time"


def _with_curriculum(stage: Stage) -> str:
    if stage.curriculum == NO_CURRICULUM:
        return stage.name
    return f"{stage.name} with {class_name(stage.curriculum)}"
