"""The settings that every command has."""

import re
from dataclasses import dataclass
from typing import Any

from vqa_cl.errors import require_choice

# Features stay on a GPU while all of them take no more than this share of its free memory.
RESIDENT_SHARE = 0.7
SAVE_MINUTES = 10.0
NUMBERED_GPU = re.compile(r"cuda:(\d{1,4})")


@dataclass
class Environment:
    """Where a command computes, and where it caches."""

    device: str = "auto"
    precision: str = "auto"
    cache: str = "outputs/cache"

    def __post_init__(self) -> None:
        kind = "cuda" if NUMBERED_GPU.fullmatch(self.device.lower()) else self.device.lower()
        require_choice("device", kind, ("auto", "cpu", "cuda", "mps"))
        require_choice("precision", self.precision, ("auto", "fp32", "bf16"))


@dataclass
class Acceleration(Environment):
    """The further settings of the commands that train."""

    compile: Any = "auto"  # `true` passes the network to torch.compile. `auto` does not.
    cuda_graphs: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("compile", str(self.compile).lower(), ("auto", "true", "false"))
        self.compile = {"true": True, "false": False}.get(str(self.compile).lower(), "auto")
