"""A network that matches a question's words to the labels of regions."""

from vqa_cl.models.matching.network import Matching

__all__ = ["Matching"]
