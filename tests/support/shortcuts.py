"""Work of other libraries that a thousand commands in one process need not repeat.

None of vqa-cl's own code is replaced. A test that starts a process runs it without these.
"""

import os
import pickle
from types import SimpleNamespace

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

_made = {}


def once(key, make):
    """A new copy of what `make` gave for the key. Unpickling is much faster than `deepcopy`."""
    if key not in _made:
        _made[key] = pickle.dumps(make())
    return pickle.loads(_made[key])


def compose_once(patch):
    """Each text is parsed once, each settings class read once, and the same files merged once."""
    load, structured = OmegaConf.load, OmegaConf.structured
    merge = ConfigLoaderImpl._compose_config_from_defaults_list

    def load_once(file):
        if not hasattr(file, "read"):
            return load(file)
        text = file.read()
        file.seek(0)
        return once(text, lambda: load(file))

    def structured_once(kind, *more, **named):
        is_ours = isinstance(kind, type) and kind.__module__.startswith("vqa_cl.")
        if more or named or not is_ours:
            return structured(kind, *more, **named)
        return once(kind, lambda: structured(kind))

    def merge_once(loader, defaults, repo):
        files = [repo.load_config(default.config_path) for default in defaults]
        places = [(default.config_path, default.package, default.primary) for default in defaults]
        contents = [OmegaConf.to_container(file.config) for file in files]
        return once(repr((places, contents)), lambda: merge(loader, defaults, repo))

    patch.setattr(OmegaConf, "load", staticmethod(load_once))
    patch.setattr(OmegaConf, "structured", staticmethod(structured_once))
    patch.setattr(ConfigLoaderImpl, "_compose_config_from_defaults_list", merge_once)
    # Hydra copies its whole store for each job, and then each entry again as it reads it.
    patch.setattr(ConfigStore, "__deepcopy__", lambda store, _: store, raising=False)


def take_shortcuts(patch):
    compose_once(patch)
    patch.setattr(os, "fsync", lambda _: None)
    # Torch notes the stack at each seeding, for each kind of device that has not started.
    for device in ("cuda", "xpu"):
        patch.setattr(f"torch.{device}.traceback", SimpleNamespace(format_stack=list))
