"""Turns what people type into Hydra's override grammar: paths, questions, choices and classes."""

import os
import re
from collections.abc import Sequence

from hydra.core.override_parser.types import Quote, QuotedString

# Under -m, a comma in one of these separates values, unless a file has that very name.
INPUT_KEYS = frozenset(
    {
        "annotations",
        "augment.clip.images",
        "augment.clip.model",
        "augment.file",
        "augment.paraphrase.model",
        "augment.teacher.checkpoint",
        "checkpoint",
        "curriculum.tree",
        "dataset.benchmark",
        "dataset.detector",
        "dataset.features",
        "dataset.images",
        "dataset.labels",
        "dataset.root",
        "dataset.extractor.backbone",
        "image",
        "model.checkpoint",
        "model.encoder",
        "model.glove",
        "model.word_vectors",
        "official.answers",
        "official.dictionary",
        "official.teacher_questions",
        "official.train_questions",
        "predictions",
        "split",
    }
)
SINGLE_KEYS = frozenset({"attention", "cache", "out", "program", "question", "resume"})
# Sections that hold a class's `_target_` and arguments, but are a name or empty by default.
OPEN_SECTIONS = ("model.network", "dataset.reader", "augment.method", "augment.teacher.network")
STAGE_CHOICES = tuple(
    f"{stage}.{group}" for stage in ("train", "finetune") for group in ("objective", "curriculum")
)
REQUEUES = 20
_QUOTED = re.compile(r"""'[^']*'(,'[^']*')*|"[^"]*"(,"[^"]*")*""")


def quote_paths(arguments: Sequence[str]) -> list[str]:
    return [_quote_override(argument, is_sweep(arguments)) for argument in arguments]


def with_requeueing(arguments: Sequence[str]) -> list[str]:
    """By its own default, submitit gives up on a job at its first time limit."""
    key = "hydra.launcher.max_num_timeout"
    on_slurm = "hydra/launcher=submitit_slurm" in arguments
    typed = any(argument.lstrip("+").startswith(f"{key}=") for argument in arguments)
    return [*arguments, *[f"{key}={REQUEUES}"] * (on_slurm and not typed)]


def is_sweep(arguments: Sequence[str]) -> bool:
    return any(a in ("-m", "--multirun") or a.startswith("experiment=") for a in arguments)


def _quote_override(argument: str, sweeping: bool) -> str:
    key, _, value = argument.partition("=")
    name = key.lstrip("+")
    if key == "augment.teacher":  # A choice, which Hydra spells with a slash.
        return f"augment/teacher={value}"
    if name in ("metric", "dataset.metric"):
        return f"dataset.metric={value.lower().replace('normalized', 'normalised')}"
    if name == "benchmark":
        key, name, argument = "dataset.benchmark", "dataset.benchmark", f"dataset.benchmark={value}"
    if name.startswith("dataset.columns.") and value not in ("", "null") and value[0] not in "'\"":
        return f"{key}={','.join(map(_quote, value.split(',') if sweeping else [value]))}"
    if key.endswith(".optimiser"):  # People write AdamW and SGD.
        return f"{key}={value.lower()}"
    if key in STAGE_CHOICES and not value.startswith("{"):
        return f"{key.partition('.')[2]}@{key}={value}"
    if name.startswith(tuple(f"{section}." for section in (*OPEN_SECTIONS, *STAGE_CHOICES))):
        key, argument = f"++{name}", f"++{name}={value}"  # Hydra adds the key if it is new.
        if _is_path(value):
            return f"{key}={_quote(value)}"
    if name not in INPUT_KEYS | SINGLE_KEYS or value in ("", "null") or _QUOTED.fullmatch(value):
        return argument
    whole = value.startswith("[") or os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111
    several = sweeping and name in INPUT_KEYS and not whole
    return f"{key}={','.join(map(_quote, value.split(',') if several else [value]))}"


def _is_path(value: str) -> bool:
    return "/" in value and os.path.exists(os.path.expanduser(value))  # noqa: PTH110, PTH111


def _quote(path: str) -> str:
    text = os.path.expanduser(path).replace("${", "\\${")  # noqa: PTH111
    return QuotedString(text, Quote.single).with_quotes()
