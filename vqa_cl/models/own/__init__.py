"""A network that the user brings."""

from vqa_cl.models.own.adapter import Adapter
from vqa_cl.models.own.contract import Inputs, Model

__all__ = ["Adapter", "Inputs", "Model"]
