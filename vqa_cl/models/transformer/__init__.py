"""A pretrained text encoder that attends over regions and their boxes."""

from vqa_cl.models.transformer.network import Transformer, TransformerSettings

__all__ = ["Transformer", "TransformerSettings"]
