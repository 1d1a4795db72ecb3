"""Brings what the releases c201947, 41edcd2 and f427cb7 stored to today's form.

A new setting needs nothing here, as long as its default in the dataclass changes no result.
"""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

from vqa_cl.data.asking import BRIEFLY
from vqa_cl.data.conventions import AUTO, BY_VOTES, Conventions
from vqa_cl.data.questions import Record
from vqa_cl.data.text import answer_class, trim_answer, without_spreadsheet_zero
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.files import flattened
from vqa_cl.formats.benchmarks.layouts import SplitFiles
from vqa_cl.formats.tables.opening import kind_of
from vqa_cl.formats.tables.questions import Reading
from vqa_cl.formats.tables.several_answers import MORE_ANSWERS
from vqa_cl.formats.tables.table import squashed
from vqa_cl.plugins import TARGET, Plugin, plugin_of
from vqa_cl.storage.cache import key_of

# Every network had these keys, with these defaults.
_FORMER_SIZES = {
    "word_dim": 300,
    "hidden": 1024,
    "attention_dropout": 0.2,
    "classifier_dropout": 0.5,
    "module_dim": 128,
    "projection_dim": 512,
}
_RUBI = "vqa_cl.objectives.rubi.RUBi"
_ECL = "vqa_cl.curricula.ecl.ECL"
_HARDEX = "vqa_cl.curricula.hardex.HardExamples"
_CSS = "vqa_cl.objectives.css."
_RANDOM = "vqa_cl.curricula.random.RandomSubset"
_EVEN_HARDEX: dict[str, Any] = {"tau": None, "tau_decay": 0.8, "schedule": "even"}
_BENCHMARK_KEYS = (  # Those of f427cb7.
    "name known_by fields headers splits split_values unscored metric answers separator "
    "image_path skips_text_only official"
)
_POOL_OPTIONS = ("balance", "mask_targets")
# These settings under `augment` are now fixed at these values.
_THRESHOLDS = {"min_confidence": 0.8, "min_color_count": 20, "paraphrase.min_similarity": 0.95}
# The only fields that c201947 read.
_PLAIN_NAMES = {"image", "imageid", "question", "answer", "answers", "questionid", "program"}
_PLAIN_NAMES |= {"questiontype", "answertype"}


def upgraded_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Says in today's settings what a stored run did, as far as they can."""
    settings = deepcopy(stored)
    if "dataset" in settings:
        settings["dataset"] = upgraded_dataset(settings["dataset"])
    if "model" not in settings:
        return settings
    augment = settings["augment"]
    settings["dataset"].setdefault("leaks", AUTO if settings.get("amended") else "keep")
    options = _former_options(augment)
    for name in ("as_stored", *_POOL_OPTIONS, *_THRESHOLDS):
        augment.pop(name, None)
    augment["paraphrase"].pop("min_similarity", None)
    if options:  # No run that can be typed today has the same settings.
        augment["pool"] = " and ".join(options)
    if "samples_per_pass" in settings["model"]:  # f427cb7 had no budget for pictures.
        settings["model"].setdefault("max_pixels", None)
    settings["model"].pop("plain_by_default", None)
    if "amended" in settings:
        amended = settings.pop("amended")
        settings["model"]["whole_questions"] = amended
        augment["check_teacher"] = amended
    if not _is_before_recipes(stored):
        return settings
    augment["check_teacher"] = False
    augment["paraphrase"].setdefault("filter", False)
    settings["holdout_by"] = "images"
    settings["curriculum"] = _upgraded_curriculum(settings["curriculum"], augment)
    for section in ("model", "train", "finetune"):
        own = settings[section].get("curriculum")
        if own:
            settings[section]["curriculum"] = _upgraded_curriculum(own, augment)
        objective = settings[section].get("objective", {})
        if objective.get(TARGET) == _RUBI:
            objective["loss"] = "sigmoid"
    return settings


def upgraded_dataset(stored: dict[str, Any]) -> dict[str, Any]:
    """Before f427cb7, `extractor.stage` was timm's own index. For a ResNet it still is."""
    dataset = deepcopy(stored)
    is_earlier = dataset.pop("as_stored", "benchmark" not in dataset)
    extractor = dataset.get("extractor")
    if is_earlier and extractor and "resnet" not in extractor["backbone"]:
        extractor["index"] = extractor["stage"]
    return dataset


def upgrade_checkpoint(document: dict[str, Any]) -> None:
    """A model=vlm of f427cb7 keeps its pictures' size and its prompt. In place."""
    sizes = document["architecture"]
    if sizes["network"] == "vlm" and "max_pixels" not in sizes:
        sizes["max_pixels"] = None
        document["vocabulary"] = {"prompt": BRIEFLY}


def _is_before_recipes(settings: dict[str, Any]) -> bool:
    """Whether c201947 or 41edcd2 stored them."""
    return "amended" not in settings and "check_teacher" not in settings["augment"]


def _former_options(augment: dict[str, Any]) -> list[str]:
    """Those that shaped a run's pool, and are gone."""
    if augment["method"] != "kddaug":
        return []
    options = [*(augment.get("as_stored") or filter(augment.get, _POOL_OPTIONS))]
    stored = flattened(augment)
    for name, fixed in _THRESHOLDS.items():
        if stored.get(name, fixed) != fixed:
            options.append(f"{name}={stored[name]}")
    return options


def _is_former_vlm(settings: dict[str, Any]) -> bool:
    """In f427cb7, it was taught the normal forms of answers, under a sum over their tokens."""
    model = settings.get("model", {})
    return model.get("network") == "vlm" and "max_pixels" not in model


def _has_former_pool(settings: dict[str, Any]) -> bool:
    """Before f427cb7, KDDAug found other nouns, and two of its rules differed."""
    if "model" not in settings or settings["augment"]["method"] != "kddaug":
        return False
    return _is_before_recipes(settings) or settings["augment"].get("as_stored") is not None


def _has_former_reference(settings: dict[str, Any], stages: Sequence[str]) -> bool:
    """In f427cb7, `paced` and `reducible` trained two networks like the student, on halves."""
    if "judge" in settings or not {"train", "refit"} & {*stages}:
        return False
    is_last = settings["augment"]["method"] == "none"
    curriculum = settings["curriculum"] if is_last else settings["train"].get("curriculum", {})
    by_reference = curriculum.get("difficulty", "reference") == "reference"
    return "reference_epochs" in curriculum and by_reference and curriculum.get("order") != "random"


def why_it_cannot_resume(settings: dict[str, Any], stages: Sequence[str]) -> str:
    """For a stopped run that has saved these `stages`. Empty if its settings tell of no reason.

    Whether its files are still read in the same way is checked when a stage goes on.
    """
    options = _former_options(settings["augment"])
    if options:
        return f"it set augment.{options[0]}, which no longer exists"
    if _is_former_vlm(settings) and stages:
        return "model=vlm is now taught each row as it was written, under a mean over its tokens"
    if _has_former_reference(settings, stages):
        return "its curriculum ranked by two reference models, and now ranks by the judge"
    if _has_former_pool(settings) and "finetune" in stages:
        return "it was fine-tuning on a pool that KDDAug now makes by other rules"
    return ""


def settings_for_its_answers(settings: dict[str, Any]) -> list[str]:
    """What a new run needs to find the answers that a stored one learnt.

    Before f427cb7 options were not read, so a letter was the answer itself.
    """
    dataset = settings["dataset"]
    is_earlier = dataset.get("as_stored", "benchmark" not in dataset)
    return ["dataset.columns.options=none"] if is_earlier and dataset["root"] else []


def _upgraded_curriculum(curriculum: Plugin, augment: dict[str, Any]) -> Plugin:
    """HardEx drew in proportion, in even cycles. The ECL of c201947 had no warm-up."""
    if curriculum.get(TARGET) == _HARDEX:
        return _EVEN_HARDEX | curriculum
    if curriculum.get(TARGET) == _RANDOM:
        return {"lr_factors": None, "sets_decay": False} | curriculum
    warm_epochs = 0 if augment["method"] == "none" else None
    added = {"within_kind": False, "difficulty": "loss", "warm_epochs": warm_epochs}
    return added | curriculum if curriculum.get(TARGET) == _ECL else curriculum


def as_it_began(curriculum: Any, stored: Plugin) -> Any:
    """A user's HardEx under the defaults of 41edcd2, if its saved sampler began with those."""
    is_even = stored[TARGET] == _HARDEX and stored.get("schedule", "even") == "even"
    if not is_even or plugin_of(type(curriculum))[TARGET] != _HARDEX:
        return curriculum
    given, named = curriculum._arguments
    former = {"shrink": 0.85, "min_share": 0.2, **_EVEN_HARDEX}
    typed = signature(type(curriculum).__init__).bind(curriculum, *given, **named).arguments
    began = {key: value for key, value in former.items() if stored.get(key, value) == value}
    return replace(curriculum, **{key: v for key, v in began.items() if key not in typed})


def upgrade_results(document: dict[str, Any]) -> None:
    """Brings a training run's results.json to today's form, in place."""
    document.setdefault("last_epoch", document["epochs"][-1]["metrics"])
    document["warnings"] = [
        {"kind": "other", "message": given} if isinstance(given, str) else given
        for given in document["warnings"]
    ]
    settings = document["settings"]
    if _has_former_pool(settings):  # The report sets such runs apart from today's.
        settings["augment"]["rules"] = "earlier"
    if "judge" not in settings and any("reference" in epoch for epoch in document["epochs"]):
        settings["judge"] = {"network": "model", "folds": 2}
    for stage in ("train", "finetune"):
        default = settings.get("model", {}).get("objective", {}) if stage == "train" else {}
        objective = default | settings.get(stage, {}).get("objective", {})
        size = settings[stage].get("batch_size") if "model" in settings else None
        records = [epoch for epoch in document["epochs"] if epoch["stage"] == stage]
        add_costs(records, size, 2 if objective.get(TARGET, "").startswith(_CSS) else 1)
    data = document["data"]
    data["code"] = {"model.network": data["sources"].get("network")} | data.get("code", {})
    upgrade_record(data)
    copied = document.get("control_of")
    if copied:
        copied["settings"] = _upgraded_curriculum(
            copied["settings"], document["settings"]["augment"]
        )


def upgrade_record(data: dict[str, Any]) -> None:
    """In place. A refit of f427cb7 recorded its pictures again, and c201947 hashed bytecode."""
    data.get("pictures", {}).pop("rejoined", None)
    data["sources"].pop("network", None)


def add_costs(
    epochs: Sequence[dict[str, Any]],
    batch_size: int | None,
    per_batch: int,
    done: int | None = None,
) -> None:
    """Those releases counted no steps or scored samples. `done` is for an unfinished epoch."""
    for epoch in epochs:
        samples = epoch["trained_on"] + epoch.get("replayed", 0) if done is None else done
        epoch.setdefault("steps", batch_size and math.ceil(samples / batch_size) * per_batch)
        epoch.setdefault("scored", None)


def former_inputs(inputs: dict[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """What those releases hashed into the progress file of a pretraining with today's `inputs`."""
    sizes = {name: options.get(name, value) for name, value in _FORMER_SIZES.items()}
    sizes |= inputs["task"]
    newer = ("init", "calibrate", "null_region", "synonyms")
    sizes |= {name: value for name, value in inputs["network"].items() if name not in newer}
    unused = {"warmup": 0, "decay": "none", "weight_decay": None, "dropout": True}
    unused |= {"steps": None, "rounds": None, "evaluations": 10, "per_image": 1}
    settings = {k: v for k, v in inputs["settings"].items() if v != unused.get(k, {})}
    objective = dict(inputs["objective"])
    if objective[TARGET] == _RUBI:
        objective.pop("loss", None)
    kept = ("questions", "features", "vocabulary", "labels", "glove", "code", "regularizer", "seed")
    former = {name: inputs[name] for name in kept}
    former |= {
        name: inputs[name] for name in ("select", "files", "column", "judge") if inputs.get(name)
    }
    return former | {
        "version": 1,
        "architecture": sizes,
        "objective": objective,
        "settings": settings,
    }


def upgrade_progress(state: dict[str, Any]) -> None:
    """Their hold-out had another `balanced` score, which today's cannot be compared with."""
    best = state.get("best")
    state["best"] = best if best and "robust" in best["scores"] else None


def cannot_be_checked(document: dict[str, Any], code: str | None, vocabulary: Vocabulary) -> bool:
    """Whether a progress file hashed the user's classes by bytecode, and fits in all else."""
    fits = (document["words"], document["answers"]) == (vocabulary.words, vocabulary.answers)
    return bool(code) and "code" not in document["progress"] and fits


def unlisted_report_files(page: Path, title: str, names: Sequence[str]) -> list[str]:
    """Those releases listed no report's files, but wrote them all within a minute of its page."""
    if not (page.is_file() and f"<title>{title}</title>".encode() in page.read_bytes()):
        return []
    paths = {name: page.parent / name for name in names}
    last = page.stat().st_mtime
    return [
        n for n, path in paths.items() if path.is_file() and 0 <= last - path.stat().st_mtime < 60
    ]


def former_keys(files: SplitFiles, inputs: Mapping[str, object]) -> list[str]:
    """The keys that the releases gave to a user's questions. Stored runs are known by them."""
    kind = kind_of(files.paths[0])
    columns = dict(files.naming.columns if files.naming else {})
    first = {
        **inputs,
        "reader": {"csv": "read_csv", "jsonl": "read_json_lines"}.get(kind, "read_vqa"),
    }
    second = first | {"reading": 4, "kind": kind, "columns": columns, "part": files.part}
    named = files.naming and files.naming.benchmark
    benchmark = {key: getattr(named, key) for key in _BENCHMARK_KEYS.split()} if named else None
    third = {**second, "reading": 5, "reader": inputs["reader"], "benchmark": benchmark}
    third |= {"train_split": None, "as_stored": False}
    return [key_of(first), key_of(second), key_of(third)]


def first_to_read_alike(reading: Reading) -> int | None:
    """A place in `former_keys`: that of the first release to make these questions of the files."""
    if any(MORE_ANSWERS in file.taken for file in reading.files):
        return None
    fields = reading.files[0]
    records = reading.records
    if not records:
        return 2
    kind = kind_of(fields.table.path)
    ids = [record.id for record in records]
    taken = [{f: squashed(n) for f, n in file.taken.items()} for file in reading.files]
    if kind in ("csv", "jsonl") and taken[0].get("question_id", "questionid") != "questionid":
        if ids != sorted(ids, key=lambda key: (isinstance(key, str), key)):
            return 2  # These rows were numbered, and so kept their order.
        del taken[0]["question_id"]
    metric = reading.conventions.metric
    if not (records[0].answers or reading.scores) and fields.benchmark.metric == AUTO:
        metric = "vqa"  # Options were read only beside an answer.
        taken[0].pop("options", None)
    if metric not in BY_VOTES or fields.naming.benchmark:
        return 2
    names = {name for file in taken for name in file.values()}
    if len(taken) == 2:
        plain = names <= (_PLAIN_NAMES - {"answer"}) | {"multiplechoiceanswer"}
    else:  # c201947 took a text for one answer.
        cells = (c.strip() for c in fields.cells("answer") if isinstance(c, str) and c.strip())
        texts = [r.answers[0].strip() for r in records if len(r.answers) == 1]
        plain = kind in ("csv", "jsonl") and names <= _PLAIN_NAMES and {*cells} <= {*texts}
    simple = not (fields.named or reading.scores) and metric not in BY_VOTES[1:]
    return 0 if plain and simple and are_as_at_first(records, reading.conventions) else 1


def are_as_at_first(records: Sequence[Record], rules: Conventions) -> bool:
    """Whether they read as in c201947, which dropped leading zeros of ids and signs of answers."""
    several = {a for record in records for a in (*record.answers, "") if len(record.answers) > 1}
    single = {
        without_spreadsheet_zero(a.strip()) for r in records for a in (*r.answers, r.majority)
    }
    return not any(isinstance(r.id, str) and r.id.isdecimal() for r in records) and (
        rules.official
        or all(
            rules.written(answer) == trim_answer(without_spreadsheet_zero(answer))
            and rules.answer_class(answer) == answer_class(answer)
            for answer in several | single
        )
    )
