"""What a run is made of, going by its settings."""

from dataclasses import replace
from typing import Any

from vqa_cl.augment.base import Augmentation
from vqa_cl.errors import UserError, require_choice
from vqa_cl.models.registry import NETWORKS, network_named
from vqa_cl.objectives.plain import Plain
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.plugins import TARGET, Plugin, find_class, overlaid, plugin_of
from vqa_cl.runtime.device import Runtime
from vqa_cl.training.stage import NO_CURRICULUM, Stage


def both_stages(settings: RunSettings) -> tuple[Stage, Stage]:
    """`train` and `finetune`, whether or not the run has the second."""
    last = "train" if settings.augment.method == "none" else "finetune"

    def stage(name: str, objective: Plugin, objective_key: str) -> Stage:
        own = getattr(settings, name)
        curriculum = settings.curriculum if name == last else NO_CURRICULUM
        return Stage(
            name=name,
            label=name,
            objective=overlaid(objective, own.objective),
            curriculum=overlaid(curriculum, own.curriculum),
            settings=own,
            regularizer=settings.regularizer,
            seed=settings.seed,
            objective_key=f"{name}.objective" if own.objective else objective_key,
            curriculum_key="curriculum" if name == last else f"{name}.curriculum",
            network=settings.model.plugin,
            judge=settings.judge,
        )

    train = stage("train", settings.model.objective, "model.objective")
    return train, stage("finetune", plugin_of(Plain), "finetune.objective")


def stages_of(settings: RunSettings) -> list[Stage]:
    """`train`, and `finetune` if there is augmentation."""
    train, finetune = both_stages(settings)
    return [train] if settings.augment.method == "none" else [train, finetune]


def check_parts(settings: RunSettings) -> None:
    """Refuse parts that do not exist or do not fit together, before any file is read."""
    traits = network_named(settings.model.network).traits
    require_choice("judge", settings.judge.network, ("auto", "model", *NETWORKS))
    method = settings.augment.method
    if method != "none" and traits.why_no_augmentation:
        raise UserError(traits.why_no_augmentation)
    # With augmentation, a teacher may read GloVe.
    if method == "none" and settings.model.glove and traits.why_no_glove:
        raise UserError(traits.why_no_glove)
    if isinstance(method, dict):
        find_class("augment.method", method, Augmentation)
    for stage in both_stages(settings):
        stage.objective_type()
        stage.new_curriculum()


def plugins_of(settings: RunSettings) -> dict[str, Plugin]:
    """Every class that the run names, by its key."""
    found: dict[str, Any] = {
        "model.network": settings.model.network,
        "dataset.reader": settings.dataset.reader,
        "augment.method": settings.augment.method,
    }
    if settings.augment.method == "kddaug":
        found["augment.teacher.objective"] = settings.augment.teacher.objective
        found["augment.teacher.network"] = settings.augment.teacher.network
    for stage in stages_of(settings):
        found[stage.objective_key] = stage.objective
        found[stage.curriculum_key] = stage.curriculum
    return {key: p for key, p in found.items() if isinstance(p, dict) and TARGET in p}


def runtime_of(settings: RunSettings) -> Runtime:
    """The device and precision to train with, connected to any other ranks."""
    runtime = Runtime.for_training(settings).joined()
    return replace(
        runtime, resident_share=settings.resident_share, deterministic=settings.deterministic
    )
