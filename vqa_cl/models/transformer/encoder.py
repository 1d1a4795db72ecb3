"""A Hugging Face text encoder with its tokenizer, which a checkpoint can hold whole."""

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from vqa_cl.errors import UserError, import_extra
from vqa_cl.hub import load_pretrained

KEY = "model.encoder"


class TextEncoder(nn.Module):
    def __init__(self, name: str, max_tokens: int, stored: Mapping[str, str] | None = None) -> None:
        """`stored` is what `to_plain` gave. With it nothing is downloaded."""
        super().__init__()
        transformers = import_extra("transformers", "transformers", "model=transformer")
        if stored:
            self.network = _from_config(transformers, json.loads(stored["config"]))
            described = stored["tokenizer"]
        else:
            self.network = load_pretrained("AutoModel", name, KEY, "model=updn").float().train()
            tokenizer = load_pretrained("AutoTokenizer", name, KEY, "model=updn")
            if (
                self.network.config.is_encoder_decoder
                or self.network.main_input_name != "input_ids"
            ):
                raise UserError(f"{KEY}={name} is not a text encoder alone, as BERT is.")
            if not hasattr(tokenizer, "backend_tokenizer"):
                raise UserError(f"{KEY}={name} has no tokenizer that a checkpoint can hold.")
            described = tokenizer.backend_tokenizer.to_str()
        self._stored = {"config": self.network.config.to_json_string(False), "tokenizer": described}
        self.width: int = self.network.config.hidden_size
        self.tokenizer = import_module("tokenizers").Tokenizer.from_str(described)
        self.tokenizer.enable_truncation(max_tokens)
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
