"""What a run tells the user in advance: its stages, and the work that its time will go to."""

from vqa_cl import console
from vqa_cl.augment.base import PoolSource
from vqa_cl.errors import plural
from vqa_cl.pipeline.parts import stages_of
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import Setup
from vqa_cl.plugins import class_name
from vqa_cl.training.stage import NO_CURRICULUM

ANSWERING_COST = 1 / 3  # Of answering a question, beside training on it.


def announce_stages(settings: RunSettings) -> None:
    """Say which stages the settings ask for."""
    trainings = {}
    for stage in stages_of(settings):
        trainings[stage.name] = stage.name
        if stage.curriculum != NO_CURRICULUM:
            trainings[stage.name] += f" with {class_name(stage.curriculum)}"
    stages = ["prepare"]
    if not settings.model.checkpoint:
        stages.append(trainings["train"])
    if "finetune" in trainings:
        teachers = settings.augment.new_teachers
        if teachers:
            stages.append(f"train {plural(teachers, 'teacher')}")
        stages += ["augment", trainings["finetune"]]
    console.say(f"Stages: {', '.join(stages)}, evaluate")


def plan_work(setup: Setup, source: PoolSource | None) -> dict[str, float]:
    """By stage, about how many samples it will train on."""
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
    return work
