"""What a reader of the report should know before trusting a figure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from vqa_cl.errors import some
from vqa_cl.files import flattened
from vqa_cl.reporting.comparisons import Comparison, compare, compare_shares
from vqa_cl.reporting.groups import Group, collect, frozen
from vqa_cl.reporting.runs import UNKNOWN, Run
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


def _typed(run: Run) -> dict[str, str]:
    """The settings on the run's command line."""
    typed = {}
    for argument in run.results.get("typed", ()):
        key, _, value = argument.lstrip("+").partition("=")
        typed[key] = value
    return typed


def _shared(groups: Sequence[Group]) -> dict[str, object]:
    """The main settings, and all that the user typed, where no run has another value."""
    seen: dict[str, set[object]] = defaultdict(set)
    runs = [(group, run) for group in groups for run in group.runs.values()]
    typed = [_typed(run) for _, run in runs]
    keys = [*_STATED, *(key for own in typed for key in own if key not in ("out", "cache"))]
    for (group, run), own in zip(runs, typed, strict=True):
        stored = flattened(run.results["settings"])
        for key in dict.fromkeys(keys):
            sources = (group.settings,) if key in _STATED else (stored, own)
            found = [source[key] for source in sources if key in source]
            if found:
                seen[key].add(str(found[0]))
            elif key not in _STATED:
                seen[key].add(None)
    return {key: seen[key].pop() for key in dict.fromkeys(keys) if len(seen[key]) == 1}


def _not_compared(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """One note for each reason why comparisons are missing from their table."""
    missing = [found for found in comparisons if found.difference is None]
    for alike in collect(missing, lambda found: found.covers):
        methods = (found.group.first.subset.get("method", found.group.name) for found in alike)
        curricula = some(list(dict.fromkeys(methods)))
        baselines = " or ".join(dict.fromkeys(f'"{found.against}"' for found in alike))
        splits = dict.fromkeys(found.split for found in alike)
        where = ""
        if any(split not in splits for found in alike for split in found.group.splits_and_mean):
            where = f" on {', '.join(splits)}"
        reason = alike[0].covers
        yield f"Some runs of {curricula} are not compared with {baselines}{where}: {reason}."


def cautions(groups: Sequence[Group]) -> Iterator[str]:
    """The report's notes: the shared settings, unfair comparisons, and the runs' warnings."""
    runs = [run for group in groups for run in group.runs.values()]
    shared = _shared(groups)
    if shared:
        yield f"Shared settings: {' '.join(f'{key}={value}' for key, value in shared.items())}."
    comparisons = [*compare(groups), *compare_shares(groups)]
    yield from _not_compared(comparisons)
    if any("steps" in found.unequal and found.difference is not None for found in comparisons):
        yield (
            "Some runs are compared with others that took more or fewer steps; see the column "
            "`cost`. For equal steps, set train.steps or finetune.steps."
        )
    tried = collect(groups, lambda group: (frozen(group.setup), group.family))
    if any(len(tries) > 1 and tries[0].holdout is None for tries in tried):
        yield (
            "No settings are chosen among runs without a hold-out score, since choosing on a test "
            "split flatters. Add holdout=0.1."
        )
    generated = {run.setup["dataset"] for run in runs if run.results["data"]["generated"]}
    if generated:
        yield (
            f"The data of {' and '.join(sorted(generated))} is generated: its results say nothing "
            "about the papers' data sets."
        )
    names = {run.setup["dataset"] for run in runs}
    if len(names) > 1:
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
            differs = "may differ" if UNKNOWN in hashes else "differs"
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
        folders = list(dict.fromkeys(name for name, _ in found))
        message = found[0][1]
        how = "" if key == message else f" of {key}, for example"
        count = sum(any(key in warning for warning in run.warnings) for run in runs)
        yield f"{count} of {len(runs)} runs ({some(folders, 1)}) warned{how}: {message}"
