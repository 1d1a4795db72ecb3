"""Hands a command line to Hydra, which calls the command's work once for each job.

`hydra.main` reads `sys.argv` and hides errors. That will not do when another program calls
`vqa_cl.api`, so this uses the classes below it.
"""

import re
import traceback
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import yaml
from hydra import version
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.conf import HydraConf
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict
from omegaconf.errors import OmegaConfBaseException

from vqa_cl import console
from vqa_cl.cli.jobs import Job, job_of, schema_of
from vqa_cl.cli.keys import explain
from vqa_cl.cli.layers import LayerLoader
from vqa_cl.cli.overrides import STAGE_CHOICES, is_sweep, quote_paths, with_requeueing
from vqa_cl.errors import UserError, import_extra, printable, require_choice
from vqa_cl.prepare.settings import GENERATORS
from vqa_cl.runtime.process import is_out_of_memory, place_under_torchrun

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


def launch(
    command: str,
    schema: type[S],
    work: Callable[[Job[S]], None],
    arguments: Sequence[str],
    after_sweep: Callable[[Path], None] = lambda _: None,
) -> None:
    """Compose `conf/<command>.yaml` over `schema`, and call `work` once for each job.

    `after_sweep` gets a sweep's folder once its jobs have run, even if some were refused.
    """
    _check_choices(command, arguments)
    store = ConfigStore.instance()
    store.store(name=f"{command}_schema", node=schema_of(schema))
    for section, (_, settings) in GENERATORS.items():
        store.store(group="schema", name=section, node=settings)
    failures: list[Exception] = []

    def task(config: DictConfig) -> None:
        state = HydraConfig.get()
        if state.mode == RunMode.MULTIRUN:
            _work_in_sweep(command, work, config, state)
            return
        try:
            work(job_of(config, state))
        except Exception as error:  # Hydra would print its own report of it.
            failures.append(error)

    with as_user_errors(command):
        _run_hydra(command, quote_paths(with_requeueing(arguments)), task, after_sweep)
        if failures:
            raise failures[0]


@contextmanager
def as_user_errors(command: str) -> Iterator[None]:
    """Turns the errors of Hydra, of the file system and of a full GPU into one message."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(f"{explain(error)} See `vqa-cl {command} --help`.") from error
    except OSError as error:
        raise UserError(str(error)) from error
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        remedy = {"train": OUT_OF_MEMORY, "bench": "Lower batch_size or engine.batch_size."}
        raise UserError(
            f"The GPU ran out of memory. {remedy.get(command, 'Use device=cpu.')}"
        ) from error


def _run_hydra(
    command: str,
    arguments: Sequence[str],
    task: Callable[[DictConfig], None],
    after_sweep: Callable[[Path], None],
) -> None:
    """Call `task` for each job, or show what a flag asks for."""
    parser = get_args_parser()
    parser.prog = f"vqa-cl {command}"
    flags = parser.parse_intermixed_args(arguments)
    name = flags.config_name or command
    overrides = flags.overrides
    with _own_hydra(command, flags.config_path, flags.config_dir) as hydra:
        if flags.help:  # Hydra would take seconds to list its groups, which our help leaves out.
            vars(hydra)["format_config_groups"] = lambda _: ""
            hydra.app_help(name, parser, flags)
        elif flags.hydra_help:
            hydra.hydra_help(name, parser, flags)
        elif flags.cfg == "job":
            _print_jobs(hydra, name, flags)
        elif flags.cfg:
            hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)
        elif flags.info:
            hydra.show_info(flags.info, name, overrides)
        elif flags.shell_completion:
            hydra.shell_completion(name, overrides)
        elif _sweeps(hydra, name, flags):
            _run_sweep(hydra, name, overrides, task, after_sweep)
        else:
            hydra.run(name, task, overrides)


def _run_sweep(
    hydra: Hydra,
    name: str,
    overrides: list[str],
    task: Callable[[DictConfig], None],
    after_sweep: Callable[[Path], None],
) -> None:
    refusal = None
    try:
        hydra.multirun(name, task, [*overrides, "hydra.mode=MULTIRUN"])
    except UserError as error:
        refusal = error
    loader = hydra.config_loader
    assert isinstance(loader, LayerLoader) and loader.sweep is not None
    after_sweep(Path(loader.sweep.out))
    if refusal:
        raise refusal


def _sweeps(hydra: Hydra, name: str, flags: Namespace) -> bool:
    """Asking Hydra composes everything once more, so it is skipped where nothing sets the mode."""
    if flags.multirun:
        return True
    own_files = flags.config_dir or flags.config_path or flags.config_name
    if not (own_files or any(map(_MAY_SET_THE_MODE.match, flags.overrides))):
        return False
    return hydra.get_mode(name, flags.overrides) == RunMode.MULTIRUN


def _print_jobs(hydra: Hydra, name: str, flags: Namespace) -> None:
    """`--cfg job`: the settings that the command would run with, in a YAML document a job."""
    loader = hydra.config_loader
    assert isinstance(loader, LayerLoader)
    jobs = [flags.overrides]
    if _sweeps(hydra, name, flags):
        sweep = loader.load_configuration(name, flags.overrides, RunMode.MULTIRUN).hydra.sweeper
        lists = [f"{key}={values}" for key, values in (sweep.get("params") or {}).items()]
        (jobs,) = BasicSweeper.split_arguments(loader.parse(lists + flags.overrides), None)
    for number, overrides in enumerate(jobs):
        config = loader.load_configuration(name, overrides, RunMode.RUN)
        with open_dict(config):
            state = config.pop("hydra")
        job = job_of(config, state)
        shown: Any = job.plain
        for key in flags.package.split(".") if flags.package else []:
            require_choice("--package", key, shown if isinstance(shown, dict) else ())
            shown = shown[key]
        choices = " ".join(f"{group}={option}" for group, option in job.choices.items())
        text = yaml.safe_dump(shown, sort_keys=False, allow_unicode=True, explicit_start=number > 0)
        print(printable(f"{text}# Chosen: {choices}" if choices else text))


def _work_in_sweep(
    command: str, work: Callable[[Job[S]], None], config: DictConfig, state: HydraConf
) -> None:
    """Hydra runs the other jobs before it passes the first failure on."""
    title = f"Job {state.job.num} ({' '.join(state.overrides.task)})"
    console.say(f"\n{title}", style="bold")
    try:
        with as_user_errors(command):
            work(job_of(config, state))
    except Exception as error:
        console.say(f"Job {state.job.num} failed: {error}", style="red")
        for failure in (error, error.__cause__):  # Their frames would keep the GPU's memory.
            traceback.clear_frames(failure.__traceback__ if failure else None)
        if isinstance(error, UserError):
            raise UserError(f"{title} failed: {error} The sweep's other jobs have run.") from None
        raise


def _check_choices(command: str, arguments: Sequence[str]) -> None:
    """Refuses what Hydra would crash on, or would word badly."""
    typed = dict(argument.partition("=")[::2] for argument in arguments if "=" in argument)
    for group in (*GROUPS, *STAGE_CHOICES):
        if typed.get(group) in ("null", ""):
            raise UserError(f"{group} needs a name; `vqa-cl train --help` lists them.")
    _, processes = place_under_torchrun()
    if processes > 1 and (command != "train" or is_sweep(arguments)):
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
    on_demo = command in ("train", "select", "audit", "prepare") and "experiment" not in typed
    dataset = typed.get("dataset", "demo" if on_demo else None)
    for name, (owner, _) in GENERATORS.items():
        section = f"dataset.{name}"
        if dataset != owner and any(key.lstrip("+").startswith(f"{section}.") for key in typed):
            raise UserError(f"The settings under {section} need dataset={owner}.")


@contextmanager
def _own_hydra(command: str, instead: str | None, besides: str | None) -> Iterator[Hydra]:
    """Hydra allows one instance, so that of a program that calls us is put aside meanwhile."""
    search_path = create_config_search_path(instead or "pkg://vqa_cl.conf")
    if besides:
        folder = Path(besides).expanduser().absolute()
        if not folder.is_dir():
            raise UserError(f"--config-dir {besides} is not a folder.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    their_hydra = GlobalHydra.instance().hydra
    their_base = version.VersionBase.instance().version_base
    version.setbase("1.3")
    try:
        hydra = Hydra(command, LayerLoader(search_path))
        GlobalHydra.instance().hydra = hydra
        yield hydra
    finally:
        GlobalHydra.instance().hydra = their_hydra
        version.VersionBase.instance().version_base = their_base
