"""Makes the settings of stored runs comparable."""

from dataclasses import asdict
from typing import Any

from vqa_cl.models.registry import options_read
from vqa_cl.models.settings import ModelSettings, own_values
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.prepare.settings import BY_ANSWERS, drops_leaks
from vqa_cl.storage.migrations import upgraded_settings


def completed(stored: dict[str, Any]) -> dict[str, Any]:
    """A run's settings from any release, in a form that can be compared.

    One that it lacks has its default here, which is the papers'. One that nothing reads is dropped.
    """
    settings = upgraded_settings(stored)
    if "model" not in settings:  # It is from a loop of the user's.
        return settings
    settings = _filled(settings, asdict(RunSettings()))

    dataset = settings["dataset"]
    del dataset["by"]  # It changes what is shown, and not the run.
    if dataset["share"] == 1:
        dataset["share_by"] = BY_ANSWERS
    drops = drops_leaks(dataset["leaks"], dataset["layout"], dataset["shift"])
    dataset["leaks"] = "drop" if drops else "keep"

    model = settings["model"]
    augment = settings["augment"]
    del model["options"]  # They stand beside the other keys under `model`.
    teachers = augment["teacher"]["networks"] if augment["method"] == "kddaug" else []
    read = options_read([model["network"], *teachers, settings["judge"]["network"]], model)
    settings["model"] = own_values(ModelSettings, model) | read

    if not settings["holdout"]:
        settings["holdout_by"] = RunSettings.holdout_by
    if not augment["paraphrase"]["count"]:
        del augment["paraphrase"]["filter"]
    return settings


def _filled(given: Any, default: Any) -> Any:
    if not (isinstance(given, dict) and isinstance(default, dict)):
        return given
    return default | {key: _filled(value, default.get(key)) for key, value in given.items()}
