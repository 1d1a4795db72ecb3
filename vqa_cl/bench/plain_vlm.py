"""A vision-language model as transformers' own examples run it: one question at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from vqa_cl.formats.pictures import open_picture


def _inputs(model: Any, processor: Any, path: Path, prompt: str, *answers: str) -> Any:
    picture = open_picture(path)
    if processor.chat_template:
        asked = [{"type": "image", "image": picture}, {"type": "text", "text": prompt}]
        turns = [{"role": "user", "content": asked}]
        turns += [{"role": "assistant", "content": [{"type": "text", "text": a}]} for a in answers]
        how = {"tokenize": True, "return_dict": True, "add_generation_prompt": not answers}
        inputs = processor.apply_chat_template(turns, return_tensors="pt", **how)
    else:
        inputs = processor(images=picture, text=prompt, return_tensors="pt")
    return inputs.to(model.device, dtype=model.dtype)


@torch.no_grad()
def plain_answers(
    model: Any, processor: Any, paths: Sequence[Path], prompts: Sequence[str], most_tokens: int
) -> list[str]:
    said = []
    for path, prompt in zip(paths, prompts, strict=True):
        inputs = _inputs(model.eval(), processor, path, prompt)
        (tokens,) = model.generate(**inputs, max_new_tokens=most_tokens, do_sample=False)
        start = inputs["input_ids"].shape[1] if processor.chat_template else 1
        said.append(processor.decode(tokens[start:], skip_special_tokens=True).strip())
    return said


def plain_loss(model: Any, processor: Any, path: Path, prompt: str, answer: str) -> Any:
    """The model's own, on all tokens after the prompt."""
    inputs = _inputs(model, processor, path, prompt, answer)
    if processor.chat_template:
        labels = inputs["input_ids"].clone()
        labels[:, : _inputs(model, processor, path, prompt)["input_ids"].shape[1]] = -100
    else:
        labels = processor(text=answer, return_tensors="pt")["input_ids"].to(model.device)
    return model(**inputs, labels=labels).loss
