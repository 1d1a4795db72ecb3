"""What a run is made of, going by its settings."""

from dataclasses import replace
from typing import Any

from vqa_cl.curricula.none import Everything
from vqa_cl.objectives.plain import Plain
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.plugins import TARGET, Plugin, overlaid, plugin_of
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.prepare.splits import is_small
from vqa_cl.runtime.device import Runtime
from vqa_cl.training.stage import Stage


def is_refitted(settings: RunSettings, data: Prepared) -> bool:
    """Whether the set is so small that the saved model should learn from its hold-out too."""
    return settings.holdout == "auto" and bool(data.whole and is_small(data.whole.questions))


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
        found |= {stage.objective_key: stage.objective, stage.curriculum_key: stage.curriculum}
    return {key: p for key, p in found.items() if isinstance(p, dict) and TARGET in p}


def runtime_of(settings: RunSettings) -> Runtime:
    chosen = Runtime.for_training(settings).joined()
    return replace(
        chosen,
        resident_share=settings.resident_share,
        deterministic=settings.deterministic,
    )


def stages_of(settings: RunSettings, *, unused: bool = False) -> list[Stage]:
    """`train`, and `finetune` if there is augmentation or `unused` asks for it."""
    objectives = {"train": settings.model.objective, "finetune": plugin_of(Plain)}
    names, stages = ["train"] if settings.augment.method == "none" else list(objectives), []
    for name in objectives if unused else names:
        own, is_last = getattr(settings, name), name == names[-1]
        curriculum = settings.curriculum if is_last else plugin_of(Everything)
        stage = Stage(
            name=name,
            label=name,
            objective=overlaid(objectives[name], own.objective),
            curriculum=overlaid(curriculum, own.curriculum),
            settings=own,
            regularizer=settings.regularizer,
            seed=settings.seed,
            objective_key=f"{name if own.objective or name != 'train' else 'model'}.objective",
            curriculum_key="curriculum" if is_last else f"{name}.curriculum",
            network=settings.model.plugin,
        )
        stages.append(stage)
    return stages
