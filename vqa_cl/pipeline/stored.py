"""Makes the settings of stored runs comparable."""

from dataclasses import asdict, fields
from typing import Any

from vqa_cl.models.registry import NETWORKS
from vqa_cl.models.settings import NETWORK_KEYS
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.prepare.settings import drops_leaks
from vqa_cl.storage.migrations import upgraded_settings


def completed(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's settings from any release, in a form that can be compared.

    One that it lacks has its default here, which is the papers'. One that nothing reads is dropped.
    """
    settings = upgraded_settings(stored)
    if "model" not in settings:  # It is from a loop of the user's.
        return settings
    settings = _filled(settings, asdict(RunSettings()))
    del settings["dataset"]["by"]  # It changes what is shown, and not the run.
    dataset = settings["dataset"]
    dataset["leaks"] = (
        "drop" if drops_leaks(dataset["leaks"], dataset["layout"], dataset["shift"]) else "keep"
    )
    for key in unread_model_keys(settings):
        del settings["model"][key]
    if not settings["holdout"]:
        settings["holdout_by"] = RunSettings.holdout_by
    if not settings["augment"]["paraphrase"]["count"]:
        del settings["augment"]["paraphrase"]["filter"]
    return settings


def unread_model_keys(settings: dict[str, Any]) -> set[str]:
    """The networks' keys under `model` that neither the student nor a teacher reads."""
    augment = settings["augment"]
    teachers = augment["teacher"]["networks"] if augment["method"] == "kddaug" else []
    kinds = [NETWORKS.get(str(name)) for name in (settings["model"]["network"], *teachers)]
    return NETWORK_KEYS - {key.name for kind in kinds if kind for key in fields(kind.Settings)}


def _filled(given: Any, default: Any) -> Any:
    if not (isinstance(given, dict) and isinstance(default, dict)):
        return given
    return default | {key: _filled(value, default.get(key)) for key, value in given.items()}
