"""What a reader of the report should know before trusting a figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vqa_cl.errors import some
from vqa_cl.reporting.groups import Group
from vqa_cl.reporting.tables import VQA_SETS, harmonic_pairs, published

_STATED = (
    "dataset",
    "dataset.share",
    "recipe",
    "model",
    "augment",
    "regularizer",
    "train.epochs",
    "finetune.epochs",
    "curriculum.p",
    "curriculum.q",
    "precision",
)


def cautions(groups: Sequence[Group]) -> Iterator[str]:
    runs = [run for group in groups for run in group.runs.values()]
    shared = {key: value for group in groups for key, value in group.settings.items()}
    same = [
        key
        for key in _STATED
        if key in shared and all(g.settings.get(key, shared[key]) == shared[key] for g in groups)
    ]
    yield f"Shared settings: {' '.join(f'{key}={shared[key]}' for key in same)}."
    if generated := {run.setup["dataset"] for run in runs if run.results["data"]["generated"]}:
        yield (
            f"The data of {' and '.join(sorted(generated))} is generated: its results say nothing "
            "about the papers' data sets."
        )
    if len(names := {run.setup["dataset"] for run in runs}) > 1:
        yield f"These runs are on different data sets: {', '.join(sorted(names))}."
    if names >= VQA_SETS.keys() and not any(harmonic_pairs(groups)):
        yield "No harmonic mean: it needs a run on each VQA set with equal settings and seed."
    if any(published(group, split) for group in groups for split in group.splits):
        yield "Published figures are the papers' own, for their settings and features."
    if names & VQA_SETS.keys():
        yield "KDDAug's code, which the ECL paper builds on, reports the best-on-test epoch."
    devices = {run.results["runtime"]["device"].replace(" 1 threads", " 1 thread") for run in runs}
    if len(devices) > 1:
        yield f"The seconds are from different hardware: {'; '.join(sorted(devices))}."
    versions = defaultdict(set)
    for settings in (group.settings for group in groups):
        for column in (name for name in settings if name.endswith(".code")):
            versions[column, settings.get(column.removesuffix(".code"))].add(settings[column])
    for (column, owner), hashes in versions.items():
        if len(hashes) > 1:
            differs = "may differ" if "unknown" in hashes else "differs"
            yield (
                f"The code of {owner or column} {differs} between these runs. Column `{column}` "
                "tells its versions apart; they are not averaged."
            )
    warned: dict[object, list[tuple[str, str]]] = {}
    for run in runs:
        for kind, message in dict.fromkeys(run.warnings):
            # Findings differ in their figures from run to run, so they are gathered by kind.
            warned.setdefault(message if kind == "other" else kind, []).append(
                (run.folder.name, message)
            )
    for key, found in warned.items():
        folders, message = list(dict.fromkeys(name for name, _ in found)), found[0][1]
        how = "" if key == message else f" of {key}, for example"
        count = sum(any(key in warning for warning in run.warnings) for run in runs)
        yield f"{count} of {len(runs)} runs ({some(folders, 1)}) warned{how}: {message}"
