"""Refuses image features other than those that a network was trained on."""

from collections.abc import Callable

from vqa_cl.data.store import LabelNames
from vqa_cl.errors import UserError
from vqa_cl.models.base import Network


def require_features(network: Network, width: int, grid: Callable[[], int]) -> None:
    """Refuse features of another width, or maps of another size."""
    remedy = "Use features from the same extractor."
    trained = network.task
    if network.traits.features and width != trained.feature_width:
        raise UserError(
            f"The checkpoint was trained on features of width {trained.feature_width}, and "
            f"this data set's have width {width}. {remedy}"
        )
    side = grid() if network.traits.grid else trained.grid
    if side != trained.grid:
        raise UserError(
            f"The checkpoint was trained on feature maps of {trained.grid} x {trained.grid}, "
            f"and this data set's are {side} x {side}. {remedy} With scene files, the fullest "
            "scene sets the size, so add the training scenes: dataset.features=[FILE,FILE]."
        )


def require_labels(network: Network, find: Callable[[], LabelNames | None]) -> None:
    """Refuse regions whose labels are not those that the network has learnt."""
    if not network.traits.label_names:
        return
    found = find()
    if not found or tuple(found.objects) != network.traits.label_names:
        raise UserError(
            "The checkpoint was trained on regions with labels, and these have other labels or "
            "none. Use the same detector's features and lists (dataset.labels)."
        )
