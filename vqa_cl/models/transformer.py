"""A pretrained text encoder whose tokens attend to each other and to the regions."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from vqa_cl.errors import UserError, import_extra, require_number
from vqa_cl.hub import load_pretrained
from vqa_cl.models.base import ModelTask, Network
from vqa_cl.models.classifier import Output
from vqa_cl.models.own import Adapter, Inputs, Model
from vqa_cl.models.settings import require_sizes
from vqa_cl.plugins import Plugin

ENCODER_KEY = "model.encoder"
DROPOUT = 0.1
# The papers' learning rates suit a GRU, and are too high for attention layers.
MAX_LR = 1e-3


@dataclass
class TransformerSettings:
    """The transformer's keys under `model`."""

    hidden: int = 1024
    classifier_dropout: float = 0.5
    encoder: str = "google-bert/bert-base-uncased"  # On huggingface.co, or a folder.
    encoder_lr: float = 5e-5  # The encoder learns at the stage's rate, but at no more than this.
    layers: int = 2
    heads: int = 8
    max_tokens: int = 512

    def __post_init__(self) -> None:
        require_sizes(self)
        require_number("model.encoder_lr", self.encoder_lr, 0)


class TextEncoder(nn.Module):
    """A pretrained encoder with its tokenizer, both of which a checkpoint can hold."""

    def __init__(self, name: str, max_tokens: int, stored: Mapping[str, str] | None = None) -> None:
        """`stored` is what `to_plain` gave. With it nothing is downloaded."""
        super().__init__()
        transformers = import_extra("transformers", "transformers", "model=transformer")
        if stored:
            self.network = _from_config(transformers, json.loads(stored["config"]))
            described = stored["tokenizer"]
        else:
            self.network = (
                load_pretrained("AutoModel", name, ENCODER_KEY, "model=updn").float().train()
            )
            tokenizer = load_pretrained("AutoTokenizer", name, ENCODER_KEY, "model=updn")
            if (
                self.network.config.is_encoder_decoder
                or self.network.main_input_name != "input_ids"
            ):
                raise UserError(f"{ENCODER_KEY}={name} is not a text encoder alone, as BERT is.")
            if not hasattr(tokenizer, "backend_tokenizer"):
                raise UserError(
                    f"{ENCODER_KEY}={name} has no tokenizer that a checkpoint can hold."
                )
            described = tokenizer.backend_tokenizer.to_str()
        self._stored = {"config": self.network.config.to_json_string(False), "tokenizer": described}
        self.width: int = self.network.config.hidden_size
        self.tokenizer = import_module("tokenizers").Tokenizer.from_str(described)
        # RoBERTa and its relatives keep two positions for themselves.
        positions = getattr(self.network.config, "max_position_embeddings", max_tokens + 2)
        self.tokenizer.enable_truncation(min(max_tokens, positions - 2))
        self.tokenizer.enable_padding(pad_id=getattr(self.network.config, "pad_token_id", 0) or 0)

    def to_plain(self) -> dict[str, str]:
        return self._stored

    def forward(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """The states, (texts, tokens, width), and a mask that is false on padding."""
        encoded = [(one.ids, one.attention_mask) for one in self.tokenizer.encode_batch(texts)]
        device = next(self.network.parameters()).device
        both = torch.tensor(encoded)
        both = both.pin_memory() if device.type == "cuda" else both
        ids, mask = both.to(device, non_blocking=True).unbind(dim=1)
        return self.network(input_ids=ids, attention_mask=mask).last_hidden_state, mask.bool()


def _from_config(transformers: Any, stored: dict[str, Any]) -> Any:
    """Only the model type's own settings are passed on: others can name code to download."""
    known = transformers.AutoConfig.for_model(stored["model_type"]).to_dict()
    settings = {
        key: value
        for key, value in stored.items()
        if key in known and not (key.startswith("_") or key.endswith(("_config", "implementation")))
    }
    config = transformers.AutoConfig.for_model(**settings)
    return transformers.AutoModel.from_config(config, trust_remote_code=False).float()


class RegionTransformer(Model):
    """Layers in which the question's tokens attend to each other and to the regions."""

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
    """`model=transformer`. It is written as a user's `Model` is, and wrapped in the same way."""

    name = "transformer"
    Settings = TransformerSettings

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
        return {"stored_encoder": self.model.encoder.to_plain()}
