"""KDDAug's teacher: an LMH model that is given as a checkpoint, or trained like the student."""

from dataclasses import replace

from vqa_cl.augment.settings import TeacherSettings
from vqa_cl.curricula.none import Everything
from vqa_cl.errors import UserError
from vqa_cl.models.updn.network import UpDn
from vqa_cl.objectives.lmh import LMH
from vqa_cl.plugins import plugin_of
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.optimiser import RegularizerSettings
from vqa_cl.training.pretrain import Pretraining


def choose_teacher(
    settings: TeacherSettings, given: Checkpoint | None, student: Pretraining
) -> Checkpoint | Pretraining:
    """A new one is an UpDn of the sizes under `model`, with no curriculum and no regularizer."""
    if given:
        if "smoothing" not in given.objective:
            raise UserError(
                f"augment.teacher.checkpoint={settings.checkpoint} has no LMH branch, which a "
                "teacher needs and fine-tuning drops. Train one with model=css or model=lmh "
                "and augment=none curriculum=none."
            )
        return given
    train = student.stage.settings
    stage = replace(
        student.stage,
        label="teacher",
        objective=settings.objective,
        curriculum=plugin_of(Everything),
        settings=train if settings.epochs is None else replace(train, epochs=settings.epochs),
        regularizer=RegularizerSettings(),
    )
    teacher = replace(student, stage=stage, model=replace(student.model, network=UpDn.name))
    if not isinstance(teacher.check("augment.teacher.objective"), LMH):
        raise UserError("augment.teacher.objective must be LMH or extend it.")
    return teacher
