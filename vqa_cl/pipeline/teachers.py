"""From the settings under `augment.teacher` to a teacher: given, trained, or the student itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vqa_cl.augment.settings import TeacherSettings
from vqa_cl.augment.teachers.base import SELF, Teacher, own_teacher
from vqa_cl.augment.teachers.two_branch import TwoBranch
from vqa_cl.curricula.none import Everything
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError, require_choice, require_number
from vqa_cl.evaluation.leaks import Seen
from vqa_cl.models.registry import NETWORKS
from vqa_cl.objectives.lmh import LMH
from vqa_cl.pipeline.pretrain import Pretraining
from vqa_cl.plugins import class_name, plugin_of
from vqa_cl.runtime.device import generator
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.training.settings import RegularizerSettings


@dataclass
class TeacherChoice:
    """The constructor refuses bad settings early. `teacher` then trains or loads the members."""

    settings: TeacherSettings
    given: Sequence[Checkpoint]
    student: Pretraining

    def __post_init__(self) -> None:
        trains = not self.given and self.settings.method != SELF
        self._new = [self._member(number) for number in range(self.settings.members * trains)]

    @property
    def seen(self) -> list[Seen]:
        seen = [s for member in self.given for s in member.seen] or [self.student.data.seen]
        return [found._replace(role="teacher") for found in seen]

    def teacher(self, student: Checkpoint) -> Teacher:
        runtime = self.student.workspace.runtime
        if self.given:
            name, members, keys = "checkpoint", self.given, [m.digest() for m in self.given]
        elif self._new:
            entries = [member.cached() for member in self._new]
            members, keys = [Checkpoint.load(e.path) for e in entries], [e.key for e in entries]
            name = class_name(self.settings.objective).lower()
            if self.settings.method == "auto":
                name = " and ".join(dict.fromkeys(member.network.name for member in members))
        else:
            return own_teacher(student, runtime)
        for member in members:
            self.student.ready(member)
        if len(members) > 1:
            return Teacher(f"{name} x {len(members)}", keys, members, runtime)
        if "smoothing" in members[0].objective:  # It has LMH's branch.
            return TwoBranch(name, keys[0], members, runtime, self.student.data.train)
        return Teacher(name, keys, members, runtime)

    def _member(self, number: int) -> Pretraining:
        """A network of the sizes under `model`, with no curriculum and no regularizer."""
        settings, student, is_auto = self.settings, self.student, self.settings.method == "auto"
        own = {key: getattr(settings, key) for key in ("epochs", "lr", "optimiser")}
        train = replace(student.stage.settings, **{k: v for k, v in own.items() if v is not None})
        if settings.epochs is not None:
            train = replace(train, steps=None, rounds=None)
        train.check("augment.teacher")
        # The paper's teacher has the student's seed. Ours must not, or it could equal the student.
        seed = int(generator(student.stage.seed, "teacher", number).integers(2**31))
        stage = replace(
            student.stage,
            label=f"teacher{number + 1}" if number else "teacher",
            objective=settings.objective,
            curriculum=plugin_of(Everything),
            settings=train,
            seed=seed if is_auto or number else student.stage.seed,
            objective_key="augment.teacher.objective",
            regularizer=RegularizerSettings(),
            network=None,
            holdout=student.stage.holdout if is_auto or train.epochs == "auto" else None,
        )
        if not (is_auto or issubclass(stage.objective_type(), LMH)):
            raise UserError(
                "augment.teacher.objective must be LMH or extend it. For any other, add "
                "augment.teacher.method=auto."
            )
        network = settings.networks[number % len(settings.networks)]
        require_choice("augment.teacher.networks", network, NETWORKS)
        changes: dict[str, Any] = {"calibrate": True} if is_auto else {}
        model = replace(student.model, network=network, **changes)
        # Members that start from different word vectors make different mistakes.
        if number < settings.members // 2:
            model = replace(model, word_vectors=None)
        member = replace(student, stage=stage, model=model, sees_images=True, evaluated=not is_auto)
        kind, questions = model.kind.traits.vocabulary, student.data.train.questions
        if type(student.vocabulary) is not kind:  # It reads otherwise, and has the same answers.
            vocabulary = kind.of(questions, student.vocabulary.answers).for_scripts_of(questions)
            if kind is Vocabulary:
                vocabulary = vocabulary.reading_whole([questions])
            member = replace(member, vocabulary=vocabulary)
        if settings.epochs == 0 and not model.kind.traits.pretrained:
            require_number("augment.teacher.epochs", settings.epochs, 1)
        if number < len(settings.networks):
            member.check(member.new_network(), [stage])
        return member
