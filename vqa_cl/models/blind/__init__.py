"""The question-only baseline."""

from vqa_cl.models.blind.network import Blind, BlindSettings

__all__ = ["Blind", "BlindSettings"]
