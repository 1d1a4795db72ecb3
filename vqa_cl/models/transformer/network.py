"""The question's tokens attend to each other and to the regions, and their mean answers."""

from dataclasses import asdict, dataclass
from typing import Any

from torch import Tensor, nn

from vqa_cl.errors import UserError, require_number
from vqa_cl.models.base import ModelTask, Network, Output
from vqa_cl.models.layers import require_sizes
from vqa_cl.models.own import Inputs
from vqa_cl.models.own.adapter import Adapter
from vqa_cl.models.own.contract import Model
from vqa_cl.models.transformer.encoder import TextEncoder
from vqa_cl.plugins import Plugin

DROPOUT = 0.1
# The papers' learning rates suit a GRU, and are too high for attention layers.
MAX_LR = 1e-3


@dataclass
class TransformerSettings:
    hidden: int = 1024
    classifier_dropout: float = 0.5
    encoder: str = "google-bert/bert-base-uncased"  # On huggingface.co, or a folder.
    encoder_lr: float = 5e-5  # The encoder learns at the stage's rate, but at no more than this.
    layers: int = 2
    heads: int = 8
    max_tokens: int = 64

    def __post_init__(self) -> None:
        require_sizes(self, "hidden", "classifier_dropout", "layers", "heads", "max_tokens")
        require_number("model.encoder_lr", self.encoder_lr, 0)


class RegionTransformer(Model):
    def __init__(self, task: ModelTask, sizes: TransformerSettings, encoder: TextEncoder) -> None:
        super().__init__()
        hidden = sizes.hidden
        if hidden % sizes.heads:
            raise UserError(
                f"model.hidden={hidden} must be a multiple of model.heads={sizes.heads}."
            )
        self.encoder = encoder
        self.words = nn.Sequential(nn.Linear(encoder.width, hidden), nn.LayerNorm(hidden))
        self.regions = nn.Sequential(nn.Linear(task.feature_width, hidden), nn.LayerNorm(hidden))
        self.boxes = nn.Linear(4, hidden)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(
                hidden, sizes.heads, 4 * hidden, DROPOUT, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(sizes.layers)
        )
        self.norm = nn.LayerNorm(hidden)
        self.widen = nn.Sequential(nn.Linear(hidden, 2 * hidden), nn.GELU())
        self.last_dropout = nn.Dropout(sizes.classifier_dropout)
        self.output = nn.Linear(2 * hidden, len(task.answers))
        attending = dict.fromkeys(("words", "regions", "layers"), MAX_LR)
        self.max_lr = attending | {"encoder": sizes.encoder_lr}

    def forward(self, inputs: Inputs) -> Output:
        states, is_token = self.encoder(inputs.text)
        words = self.words(states)
        regions = self.regions(inputs.features) + self.boxes(inputs.boxes)
        question = _mean(words, is_token)
        for layer in self.layers:
            words = layer(
                words, regions, tgt_key_padding_mask=~is_token, memory_key_padding_mask=~inputs.mask
            )
        joint = self.norm(_mean(words, is_token))
        return Output(self.output(self.last_dropout(self.widen(joint))), joint, question)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


class Transformer(Adapter):
    name, Settings = "transformer", TransformerSettings

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        self._stored = settings.get("stored_encoder")
        super().__init__(task, **settings)

    def new_model(self) -> Model:
        encoder = TextEncoder(self.settings.encoder, self.settings.max_tokens, self._stored)
        return RegionTransformer(self.task, self.settings, encoder)

    @classmethod
    def restored(cls, task: ModelTask, stored: dict[str, Any], named: Plugin) -> Network:
        if not stored["stored_encoder"]:  # A file must not be able to start a download.
            raise ValueError("it lacks its text encoder")
        return super(Adapter, cls).restored(task, stored, named)

    def to_plain(self) -> dict[str, Any]:
        assert isinstance(self.model, RegionTransformer)
        return asdict(self.settings) | {"stored_encoder": self.model.encoder.to_plain()}
