"""Runs Hydra on a list of arguments.

`hydra.main` reads `sys.argv`, and passes errors on only under an environment variable. Neither
belongs to us when another program calls `vqa_cl.api`, so this uses the classes below it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from vqa_cl.errors import UserError

_MAY_SET_THE_MODE = ("experiment=", "preset=", "recipe=", "hydra", "+")


def _by_recipe(papers: object, ours: object, *, _root_: DictConfig) -> object:
    """`${by_recipe:PAPERS,OURS}` in a file under conf/."""
    return ours if _root_.get("amended") else papers


OmegaConf.register_new_resolver("by_recipe", _by_recipe, replace=True)


def run_hydra(command: str, arguments: Sequence[str], task: Callable[[DictConfig], None]) -> None:
    """Compose `conf/<command>.yaml`, and call `task` for each job or show what a flag asks for."""
    parser = get_args_parser()
    parser.prog = f"vqa-cl {command}"
    flags = parser.parse_intermixed_args(arguments)
    name, overrides = flags.config_name or command, flags.overrides
    # Asking for the mode composes everything once more, so it is skipped where nothing sets it.
    own_files = flags.config_dir or flags.config_path or flags.config_name
    may_sweep = own_files or any(typed.startswith(_MAY_SET_THE_MODE) for typed in overrides)
    with _own_hydra(command, flags.config_path, flags.config_dir) as hydra:
        if flags.help or flags.hydra_help:
            (hydra.app_help if flags.help else hydra.hydra_help)(name, parser, flags)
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
