"""From the settings under `augment.teacher` to a teacher: given, trained, or the student itself."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vqa_cl.augment.settings import TeacherSettings
from vqa_cl.augment.teachers.base import Teacher, own_teacher
from vqa_cl.augment.teachers.two_branch import TwoBranch
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.models.registry import NETWORKS
from vqa_cl.models.settings import ModelSettings
from vqa_cl.objectives.lmh import LMH
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.pretrain import cached, train_new
from vqa_cl.plugins import class_name
from vqa_cl.runtime.device import generator
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.settings import RegularizerSettings
from vqa_cl.training.stage import NO_CURRICULUM, Stage


class NewTeacher(NamedTuple):
    """A member of the teacher that the run will train: the arguments of `train_new`."""

    stage: Stage
    model: ModelSettings
    material: Material


def plan_teachers(
    settings: TeacherSettings, student: Stage, model: ModelSettings, material: Material
) -> list[NewTeacher]:
    """The members to train, each like the student. Bad settings are refused now."""
    members = []
    for number in range(settings.members):
        stage = _member_stage(settings, number, student)
        member_model = _member_model(settings, number, model)
        traits = NETWORKS[member_model.network].traits
        member_material = _member_material(material, traits.vocabulary)
        if settings.epochs == 0 and not traits.pretrained:
            require_number("augment.teacher.epochs", settings.epochs, 1)
        if number < len(settings.networks):  # Later members repeat these networks.
            member_material.check(member_material.new_network(member_model), [stage])
        members.append(NewTeacher(stage, member_model, member_material))
    return members


def make_teacher(
    settings: TeacherSettings,
    given: Sequence[Checkpoint],
    new: Sequence[NewTeacher],
    material: Material,
    workspace: Workspace,
    student: Checkpoint,
) -> Teacher:
    """The `given` checkpoints, or else the `new` members once trained, or else the student."""
    runtime = workspace.runtime
    if given:
        name = "checkpoint"
        members = list(given)
        keys = [member.digest() for member in given]
    elif new:
        trained = [cached(train_new, *member, workspace) for member in new]
        members = [Checkpoint.load(one.path) for one in trained]
        keys = [one.key for one in trained]
        name = class_name(settings.objective).lower()
        if settings.method == "auto":
            name = " and ".join(dict.fromkeys(member.network.name for member in members))
    else:
        return own_teacher(student, runtime)
    for member in members:
        material.ready(member, runtime)
    if len(members) > 1:
        return Teacher(f"{name} x {len(members)}", keys, members, runtime)
    if "smoothing" in members[0].objective:  # It has LMH's branch.
        return TwoBranch(name, keys[0], members, runtime, material.data.train)
    return Teacher(name, keys, members, runtime)


def _member_stage(settings: TeacherSettings, number: int, student: Stage) -> Stage:
    """The student's schedule but for what the teacher sets, with no curriculum or regularizer."""
    schedule = student.settings
    if settings.epochs is not None:
        schedule = replace(schedule, epochs=settings.epochs, steps=None, rounds=None)
    if settings.lr is not None:
        schedule = replace(schedule, lr=settings.lr)
    if settings.optimiser is not None:
        schedule = replace(schedule, optimiser=settings.optimiser)
    schedule.check("augment.teacher")

    is_papers = settings.method != "auto"
    # The paper's teacher has the student's seed. Ours must not, or it could equal the student.
    seed = student.seed
    if number or not is_papers:
        seed = int(generator(student.seed, "teacher", number).integers(2**31))
    stage = Stage(
        name="train",
        label=f"teacher{number + 1}" if number else "teacher",
        objective=settings.objective,
        curriculum=NO_CURRICULUM,
        settings=schedule,
        regularizer=RegularizerSettings(),
        seed=seed,
        objective_key="augment.teacher.objective",
        holdout=None if is_papers and schedule.epochs != "auto" else student.holdout,
        evaluated=is_papers,
    )
    if is_papers and not issubclass(stage.objective_type(), LMH):
        raise UserError(
            "augment.teacher.objective must be LMH or extend it. For any other, add "
            "augment.teacher.method=auto."
        )
    return stage


def _member_model(settings: TeacherSettings, number: int, student: ModelSettings) -> ModelSettings:
    """One of the teacher's networks, with the sizes under `model`."""
    network = settings.networks[number % len(settings.networks)]
    require_choice("augment.teacher.networks", network, NETWORKS)
    model = replace(student, network=network)
    if settings.method == "auto":
        model = replace(model, options=model.options | {"calibrate": True})
    if number < settings.members // 2:  # Members that start differently make different mistakes.
        model = replace(model, word_vectors=None)
    return model


def _member_material(material: Material, reader: type[Vocabulary]) -> Material:
    """A teacher sees the images. It may read in another way, but has the student's answers."""
    vocabulary = material.vocabulary
    if type(vocabulary) is not reader:
        questions = material.data.train.questions
        vocabulary = reader.of(questions, vocabulary.answers).for_scripts_of(questions)
        if reader is Vocabulary:
            vocabulary = vocabulary.reading_whole([questions])
    return replace(material, vocabulary=vocabulary, sees_images=True)
