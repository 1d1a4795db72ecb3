"""From a batch with labels, as a Trainer's collator makes it, to generated answers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from vqa_cl.errors import UserError
from vqa_cl.integrations.scores import IGNORED_LABEL, places_of

MOST_SPECIAL = 4


def labels_the_prompt(batch: Mapping[str, Any]) -> bool:
    """Whether the labels leave out only padding and picture tokens, and not the questions.

    Those are the same few tokens in every sample, whereas questions differ.
    """
    ids = batch.get("input_ids")
    labels = batch["labels"]
    if ids is None or ids.shape != labels.shape:
        return False
    masked = places_of(labels == IGNORED_LABEL, packed_positions(batch))
    each = [{*row[mask].tolist()} for row, mask in zip(ids.expand_as(masked), masked, strict=True)]
    return len(each) > 1 and len(set().union(*each)) == max(map(len, each)) <= MOST_SPECIAL


def packed_positions(batch: Mapping[str, Any]) -> Tensor | None:
    """(length,): each token's place in its sample, if the batch is one row without padding."""
    labels = batch["labels"]
    positions = batch.get("position_ids")
    if positions is None or len(labels) > 1 or "attention_mask" in batch:
        return None
    return positions.flatten()[: labels.shape[-1]]


def generated(
    model: Any,
    tokenizer: Any,
    batch: Mapping[str, Any],
    continues: bool,
    options: Mapping[str, Any],
) -> tuple[list[str], list[str]]:
    """Generate a batch's answers, and return them and the labels' answers as text.

    `continues` is true for a decoder-only model, whose output starts with its prompt.
    """
    if packed_positions(batch) is not None:
        raise UserError("generate= needs a collator that pads, and this one packs its batches.")
    labels = batch["labels"]
    inputs = {k: v for k, v in batch.items() if k != "labels"}
    if continues:
        inputs = _prompts(inputs, labels)
    inputs = {name: value for name, value in inputs.items() if not name.startswith("decoder_")}
    tokens = model.generate(**inputs, **{"do_sample": False, "max_new_tokens": 16, **options})
    said = tokens[:, inputs["input_ids"].shape[1] :] if continues else tokens
    wanted = [row[row != IGNORED_LABEL] for row in labels]
    ours = tokenizer.batch_decode(said, skip_special_tokens=True)
    theirs = tokenizer.batch_decode(wanted, skip_special_tokens=True)
    return [text.strip() for text in ours], [text.strip() for text in theirs]


def _prompts(inputs: dict[str, Any], labels: Tensor) -> dict[str, Any]:
    """Each row up to its first label, padded on the left."""
    lengths = (labels == IGNORED_LABEL).cumprod(dim=1).sum(dim=1, keepdim=True)
    width = int(lengths.max())
    places = torch.arange(width, device=labels.device) - (width - lengths)
    inputs = {"attention_mask": torch.ones_like(labels), **inputs}
    inputs.pop("position_ids", None)
    for name, value in inputs.items():
        if isinstance(value, Tensor) and value.shape == labels.shape:
            inputs[name] = value.gather(1, places.clamp_min(0)) * (places >= 0)
    return inputs
