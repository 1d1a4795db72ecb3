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
    own = {key: getattr(settings, key) for key in ("epochs", "lr", "optimiser")}
    train = replace(student.stage.settings, **{k: v for k, v in own.items() if v is not None})
    train.check("augment.teacher")
    stage = replace(
        student.stage,
        label="teacher",
        objective=settings.objective,
        curriculum=plugin_of(Everything),
        settings=train,
        objective_key="augment.teacher.objective",
        regularizer=RegularizerSettings(),
        holdout=None,
    )
    if not issubclass(stage.objective_type(), LMH):
        raise UserError("augment.teacher.objective must be LMH or extend it.")
    updn = replace(student.model, network=UpDn.name)
    teacher = replace(student, stage=stage, model=updn, sees_images=True)
    teacher.check(teacher.new_network(), [stage])
    return teacher
