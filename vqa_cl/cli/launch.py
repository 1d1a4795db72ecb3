"""Hands a command line to Hydra, and gives each job its settings as typed objects.

`hydra.main` reads `sys.argv` and hides errors. That will not do when another program calls
`vqa_cl.api`, so this uses the classes below it.
"""

import json
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.conf import HydraConf
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from vqa_cl import console
from vqa_cl.cli.overrides import (
    STAGE_CHOICES,
    is_sweep,
    name_own_classes,
    quote_paths,
    refuse_unknown_keys,
    settle_augment,
    settle_curriculum,
    with_requeueing,
)
from vqa_cl.errors import UserError, import_extra, nearest
from vqa_cl.files import digest
from vqa_cl.prepare.settings import GENERATORS
from vqa_cl.runtime.process import is_out_of_memory, place_under_torchrun
from vqa_cl.storage.trackers import TRACKERS

# Where and how a run is kept. None of these changes a result.
HOUSEKEEPING = (
    "out",
    "cache",
    "resume",
    "control",
    "resident_share",
    "save_minutes",
    *TRACKERS,
    "tries",
    "tries_with",
)
S = TypeVar("S")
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
    "train.batch_size, finetune.batch_size, augment.top_k or augment.max_pairs. For "
    "model=vlm, lower model.tokens_per_pass or model.max_pixels, or set model.checkpointing=true."
)
_MAY_SET_THE_MODE = re.compile(r"experiment=|\+*hydra|\+[\w/]+[=@]")


@dataclass(frozen=True)
class Job(Generic[S]):
    settings: S
    out: Path  # Under -m, this job's folder within the sweep's.
    choices: dict[str, str]  # Such as {"model": "updn"}.
    overridden: list[str]  # The keys on the command line.
    plain: dict[str, Any]  # The settings as JSON holds them.
    swept: bool = False
    typed: Sequence[str] = ()  # The command line's settings, as KEY=VALUE.


def folder_name(choices: dict[str, str], plain: dict[str, Any]) -> str:
    """The same settings give the same name, wherever they stand in whichever sweep."""
    parts = [choices[group] for group in ("dataset", "model", "curriculum") if group in choices]
    numbers = plain.get("curriculum", {}) | plain
    parts += [
        f"{key}{numbers[key]}" for key in ("p", "q", "seed") if numbers.get(key, "auto") != "auto"
    ]
    deciding = {key: value for key, value in plain.items() if key not in HOUSEKEEPING}
    if "dataset" in plain:
        deciding["dataset"] = {key: v for key, v in plain["dataset"].items() if key != "by"}
    parts.append(digest(json.dumps(deciding, sort_keys=True))[:8])
    return re.sub(r"[^\w.]+", "-", "_".join(parts))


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
    if place_under_torchrun()[1] > 1 and (command != "train" or is_sweep(arguments)):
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


def typed_settings(
    schema: type[S], plain: dict[str, Any], *changes: Any
) -> tuple[S, dict[str, Any]]:
    """Stored settings under `schema`, with any changes: as objects, and as JSON holds them."""
    config = OmegaConf.merge(OmegaConf.structured(schema), _literal(plain), *changes)
    assert isinstance(config, DictConfig)
    settings: Any = OmegaConf.to_object(config)
    return settings, to_plain(config)


def _literal(value: Any) -> Any:
    """With `${` escaped, since the stored values are resolved already."""
    if isinstance(value, dict):
        return {key: _literal(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_literal(inner) for inner in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _job(config: DictConfig, state: HydraConf) -> Job[Any]:
    refuse_unknown_keys(config)
    keys = (override.partition("=")[0] for override in state.overrides.task)
    typed = [key.lstrip("+~").rpartition("@")[2] for key in keys]
    choices = {key: name for key, name in state.runtime.choices.items() if name}
    settle_augment(config, choices, typed)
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
        typed=[*state.overrides.task],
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


def _by_recipe(papers: object, ours: object, *, _root_: DictConfig) -> object:
    """`${by_recipe:PAPERS,OURS}` in a file under conf/."""
    return ours if _root_.get("amended") else papers


def _by_lora(adapted: object, in_full: object, *, _root_: DictConfig) -> object:
    return adapted if _root_.model.lora_rank else in_full


def _warmup_for(steps: int | None) -> float:
    """150 steps, within 5% to 25% of the stage. After far fewer, UpDn's attention can stall."""
    return round(min(max(150 / steps, 0.05), 0.25), 4) if steps else 0.05


OmegaConf.register_new_resolver("by_recipe", _by_recipe, replace=True)
OmegaConf.register_new_resolver("by_lora", _by_lora, replace=True)
OmegaConf.register_new_resolver("warmup_for", _warmup_for, replace=True)


def run_hydra(command: str, arguments: Sequence[str], task: Callable[[DictConfig], None]) -> None:
    """Compose `conf/<command>.yaml`, and call `task` for each job or show what a flag asks for."""
    parser = get_args_parser()
    parser.prog = f"vqa-cl {command}"
    flags = parser.parse_intermixed_args(arguments)
    name, overrides = flags.config_name or command, flags.overrides
    # Asking for the mode composes everything once more, so it is skipped where nothing sets it.
    own_files = flags.config_dir or flags.config_path or flags.config_name
    may_sweep = own_files or any(map(_MAY_SET_THE_MODE.match, overrides))
    with _own_hydra(command, flags.config_path, flags.config_dir) as hydra:
        if flags.help:  # Hydra would take seconds to list its groups, which our help leaves out.
            vars(hydra)["format_config_groups"] = lambda _: ""
            hydra.app_help(name, parser, flags)
        elif flags.hydra_help:
            hydra.hydra_help(name, parser, flags)
        elif flags.cfg:
            hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, overrides)
        elif flags.shell_completion:
            hydra.shell_completion(name, overrides)
        elif flags.multirun or (may_sweep and hydra.get_mode(name, overrides) == RunMode.MULTIRUN):
            hydra.multirun(name, task, [*overrides, "hydra.mode=MULTIRUN"])
        else:
            hydra.run(name, task, overrides)


@contextmanager
def _own_hydra(command: str, instead: str | None, besides: str | None) -> Iterator[Hydra]:
    """Hydra allows one instance, so that of a program that calls us is put aside meanwhile."""
    search_path = create_config_search_path(instead or "pkg://vqa_cl.conf")
    if besides:
        if not (folder := Path(besides).expanduser().absolute()).is_dir():
            raise UserError(f"--config-dir {besides} is not a folder.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    theirs, base = GlobalHydra.instance().hydra, version.VersionBase.instance().version_base
    GlobalHydra.instance().clear()
    version.setbase("1.3")
    try:
        yield Hydra.create_main_hydra2(command, search_path)
    finally:
        GlobalHydra.instance().hydra, version.VersionBase.instance().version_base = theirs, base
