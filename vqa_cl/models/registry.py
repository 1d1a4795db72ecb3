"""Networks by name, and the settings that choose one."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from vqa_cl.compat import Architecture
from vqa_cl.errors import require_choice
from vqa_cl.models.base import ModelTask, Network, own_values
from vqa_cl.models.blind.network import Blind
from vqa_cl.models.engine.network import EngineSettings, ExecutionEngine
from vqa_cl.models.matching.network import Matching
from vqa_cl.models.own.adapter import Adapter
from vqa_cl.models.own.contract import Model
from vqa_cl.models.transformer.network import Transformer, TransformerSettings
from vqa_cl.models.updn.network import UpDn, UpDnSettings
from vqa_cl.plugins import Plugin, find_class

NETWORKS: dict[str, type[Network]] = {
    kind.name: kind for kind in (UpDn, Blind, Matching, ExecutionEngine, Transformer)
}


@dataclass
class NetworkSettings(UpDnSettings, EngineSettings):
    """The settings of all networks, which share the section `model`. Each takes its own."""

    def __post_init__(self) -> None:
        UpDnSettings.__post_init__(self)
        EngineSettings.__post_init__(self)


@dataclass
class ModelSettings(NetworkSettings, TransformerSettings):
    network: Any = "updn"  # A name, or the `_target_` and settings of a class of the user's.
    objective: Plugin = field(default_factory=dict)
    calibrate: bool = False  # UpDn and the blind model start from scales that suit the data.
    null_region: bool = False  # UpDn may attend to nothing, which lets it count.
    synonyms: bool = False  # For the matching network, "man" and the like name a person.
    glove: Path | None = None
    word_vectors: str | None = None  # A text encoder to start them from, where there is no GloVe.
    checkpoint: Path | None = None  # Fine-tune this in place of pretraining.

    def __post_init__(self) -> None:
        NetworkSettings.__post_init__(self)
        TransformerSettings.__post_init__(self)
        if self.plugin:
            find_class("model.network", self.plugin, Model)
        else:
            require_choice("model.network", str(self.network), NETWORKS)

    @property
    def plugin(self) -> Plugin:
        """Empty unless the network is the user's."""
        return self.network if isinstance(self.network, dict) else {}

    @property
    def kind(self) -> type[Network]:
        return Adapter if self.plugin else NETWORKS[self.network]

    def build(self, task: ModelTask) -> Network:
        return self.kind(task, **vars(self))

    def key(self, task: ModelTask) -> dict[str, Any]:
        """What a trained network is cached under: format 1's record, and its own settings."""
        counts = {"words": len(task.words), "answers": len(task.answers)}
        key = own_values(Architecture, vars(self) | vars(task) | counts)
        key |= own_values(self.kind.Settings, vars(self))
        key.pop("init", None)  # Format 1 leaves it out, and only the uncached engine has it.
        amendments = ("calibrate", "null_region", "synonyms")
        return key | {name: True for name in amendments if getattr(self, name)}


def restore_network(
    sizes: Architecture, stored: dict[str, Any], task: ModelTask, named: Plugin
) -> Network:
    """A file chooses only among our own networks. A user's class must be `named` again."""
    if sizes.network != Adapter.name:
        require_choice("The checkpoint's network", sizes.network, NETWORKS)
    kind = NETWORKS.get(sizes.network, Adapter)
    return kind.restored(task, asdict(sizes) | stored, named)


def build_network(architecture: Architecture) -> Network:
    """A new network from format 1's record alone."""
    require_choice("model.network", architecture.network, NETWORKS)
    return NETWORKS[architecture.network](architecture)
