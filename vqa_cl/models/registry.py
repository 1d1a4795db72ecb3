"""Networks by name, and the settings that choose one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqa_cl.compat import Architecture
from vqa_cl.errors import require_choice
from vqa_cl.models.base import ModelTask, Network, own_values
from vqa_cl.models.blind.network import Blind
from vqa_cl.models.engine.network import EngineSettings, ExecutionEngine
from vqa_cl.models.updn.network import UpDn, UpDnSettings
from vqa_cl.plugins import Plugin

NETWORKS: dict[str, type[Network]] = {kind.name: kind for kind in (UpDn, Blind, ExecutionEngine)}


@dataclass
class NetworkSettings(UpDnSettings, EngineSettings):
    """The settings of all networks, which share the section `model`. Each takes its own."""

    def __post_init__(self) -> None:
        UpDnSettings.__post_init__(self)
        EngineSettings.__post_init__(self)


@dataclass
class ModelSettings(NetworkSettings):
    network: str = "updn"
    objective: Plugin = field(default_factory=dict)
    glove: Path | None = None
    checkpoint: Path | None = None  # Fine-tune this in place of pretraining.

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("model.network", self.network, NETWORKS)

    @property
    def kind(self) -> type[Network]:
        return NETWORKS[self.network]

    def build(self, task: ModelTask) -> Network:
        return self.kind(task, **vars(self))

    def key(self, task: ModelTask) -> dict[str, Any]:
        """What a trained network is cached under."""
        counts = {"words": len(task.words), "answers": len(task.answers)}
        return own_values(Architecture, vars(self) | vars(task) | counts)


def build_network(architecture: Architecture) -> Network:
    require_choice("model.network", architecture.network, NETWORKS)
    return NETWORKS[architecture.network](architecture)
