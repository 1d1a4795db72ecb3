"""Hands a command line to Hydra, and gives each job its settings as typed objects."""

import json
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from hydra.conf import HydraConf
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vqa_cl import console
from vqa_cl.commands.composing import run_hydra
from vqa_cl.commands.job import Job, folder_name
from vqa_cl.commands.keys import name_own_classes, refuse_unknown_keys, settle_curriculum
from vqa_cl.commands.overrides import STAGE_CHOICES, is_sweep, quote_paths, with_requeueing
from vqa_cl.datasets.settings import GENERATORS
from vqa_cl.errors import UserError, import_extra, nearest
from vqa_cl.training.devices import is_out_of_memory
from vqa_cl.training.ranks import Ranks

GROUPS = (
    "dataset",
    "model",
    "augment",
    "augment.teacher",
    "curriculum",
    "regularizer",
    "preset",
    "recipe",
)
OUT_OF_MEMORY = (
    "resident_share=0 keeps the features off it, in a resumed run too. In a new run, lower "
    "train.batch_size, finetune.batch_size, augment.top_k or augment.max_pairs."
)
S = TypeVar("S")


def launch(
    command: str, schema: type[S], work: Callable[[Job[S]], None], arguments: Sequence[str]
) -> None:
    """Compose `conf/<command>.yaml` over `schema`, and call `work` once for each job."""
    _check_choices(command, arguments)
    store = ConfigStore.instance()
    store.store(name=f"{command}_schema", node=schema)
    for section, (_, settings) in GENERATORS.items():
        store.store(group="schema", name=section, node=settings)
    failures: list[Exception] = []

    def task(config: DictConfig) -> None:
        state = HydraConfig.get()
        if state.mode == RunMode.MULTIRUN:
            _work_in_sweep(command, work, config, state)
            return
        try:
            work(_job(config, state))
        except Exception as error:  # Hydra would print its own report of it.
            failures.append(error)

    with as_user_errors(command):
        run_hydra(command, quote_paths(with_requeueing(arguments)), task)
        if failures:
            raise failures[0]


def _work_in_sweep(
    command: str, work: Callable[[Job[S]], None], config: DictConfig, state: HydraConf
) -> None:
    """Hydra runs the other jobs before it passes the first failure on."""
    title = f"Job {state.job.num} ({' '.join(state.overrides.task)})"
    console.say(f"\n{title}", style="bold")
    try:
        with as_user_errors(command):
            work(_job(config, state))
    except Exception as error:
        console.say(f"Job {state.job.num} failed: {error}", style="red")
        for failure in (error, error.__cause__):  # Their frames would keep the GPU's memory.
            traceback.clear_frames(failure.__traceback__ if failure else None)
        if isinstance(error, UserError):
            raise UserError(f"{title} failed: {error} The sweep's other jobs have run.") from None
        raise


@contextmanager
def as_user_errors(command: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(f"{_explain(error)} See `vqa-cl {command} --help`.") from error
    except OSError as error:
        raise UserError(str(error)) from error
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        remedy = {"train": OUT_OF_MEMORY, "bench": "Lower batch_size or engine.batch_size."}
        raise UserError(
            f"The GPU ran out of memory. {remedy.get(command, 'Use device=cpu.')}"
        ) from error


def _check_choices(command: str, arguments: Sequence[str]) -> None:
    typed = dict(argument.partition("=")[::2] for argument in arguments)
    for group in (*GROUPS, *STAGE_CHOICES):
        if typed.get(group) in ("null", ""):
            raise UserError(f"{group} needs a name; `vqa-cl train --help` lists them.")
    if {"augment.balance", "augment.mask_targets"} & {key.lstrip("+") for key in typed}:
        raise UserError(
            "augment.balance and augment.mask_targets were replaced by augment.pool=covering and "
            "augment.teacher=auto, which the default recipe has. Leave them out."
        )
    if Ranks.of_process().count > 1 and (command != "train" or is_sweep(arguments)):
        raise UserError(
            "torchrun runs a single `vqa-cl train`. Start other commands without it, and give a "
            "sweep's jobs a GPU each with hydra/launcher=submitit_slurm."
        )
    listing = Path(typed.get("out", "")).expanduser() / "multirun.yaml"  # Hydra writes this.
    is_there = "out" in typed and is_sweep(arguments) and listing.is_file()
    if is_there and not listing.read_bytes().startswith(b"hydra:"):
        raise UserError(f"A sweep would replace {listing}. Move it away, or give another out.")
    for launcher in ("joblib", "submitit"):
        if typed.get("hydra/launcher", "").startswith(launcher):
            import_extra(f"hydra_plugins.hydra_{launcher}_launcher", launcher, "This launcher")
    # These sections are null for other data sets, and OmegaConf would crash on a key below them.
    on_demo = command in ("train", "prepare") and "experiment" not in typed
    dataset = typed.get("dataset", "demo" if on_demo else None)
    for name, (owner, _) in GENERATORS.items():
        section = f"dataset.{name}"
        if dataset != owner and any(key.lstrip("+").startswith(f"{section}.") for key in typed):
            raise UserError(f"The settings under {section} need dataset={owner}.")


def to_plain(config: DictConfig) -> dict[str, Any]:
    return json.loads(json.dumps(OmegaConf.to_container(config, resolve=True), default=str))


def _job(config: DictConfig, state: HydraConf) -> Job[Any]:
    refuse_unknown_keys(config)
    keys = (override.partition("=")[0] for override in state.overrides.task)
    typed = [key.lstrip("+~").rpartition("@")[2] for key in keys]
    choices = {key: name for key, name in state.runtime.choices.items() if name}
    settle_curriculum(config, choices, typed)
    plain, swept = to_plain(config), state.mode == RunMode.MULTIRUN
    choices = {
        key: name
        for key, name in choices.items()
        if key == "recipe" or ("." not in key and key in config)
    }
    if choices.get("recipe") == "auto" and not plain["amended"]:  # As on the papers' presets.
        choices["recipe"] = "paper"
    name_own_classes(plain, choices, typed)
    return Job(
        settings=OmegaConf.to_object(config),
        out=Path(config.out, folder_name(choices, plain)) if swept else Path(config.out),
        choices=choices,
        overridden=typed,
        plain=plain,
        swept=swept,
    )


def _explain(error: BaseException) -> str:
    if isinstance(error, MissingConfigException) and error.options:
        group, _, typed = str(error.missing_cfg_file).rpartition("/")
        options = error.options
        return f"{group}={typed} is not one of {', '.join(options)}.{nearest(typed, options)}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}' as KEY=VALUE."
    cause = error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error
    summary = str(cause).strip().splitlines()[0].rstrip(".")
    if summary.startswith("Ambiguous value"):
        return f"{summary}: add -m to run once for each value, or write a list in [brackets]."
    if not isinstance(cause, OmegaConfBaseException) or not cause.full_key:
        return f"{summary}."
    if isinstance(cause, AttributeError | KeyError) and isinstance(cause.parent_node, DictConfig):
        prefix = cause.full_key.removesuffix(str(cause.key))
        known = [f"{prefix}{key!s}" for key in cause.parent_node if key != "_target_"]
        hint = nearest(cause.full_key, known)
        if prefix == "curriculum.":
            hint += " In a sweep every curriculum needs it; sweep the others into the same out."
        return f"{cause.full_key} is not a setting here.{hint}"
    if "is not a ListConfig" in summary:
        return f"{cause.full_key} takes a list, even of one: write it in [brackets]."
    return f"{cause.full_key}: {summary}."
