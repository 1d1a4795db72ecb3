"""Runs a frozen picture encoder once for each picture.

The model is called as usual. Only its picture step is replaced, by one that gives stored outputs.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

VERSION, FILE_NAME = 1, "outputs.pt"
Outputs = dict[str, Any]


def picture_step(model: Any) -> tuple[nn.Module, str]:
    """A module and its method: all that the model computes from pictures alone."""
    name = "get_image_features"
    for part in reversed([part for part in model.modules() if hasattr(part, name)]):
        if not any("input_ids" in key for key in signature(getattr(part, name)).parameters):
            return part, name
    return model.get_encoder("image"), "forward"


def content_key(path: Path) -> str:
    return _hashed(path, (stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(2**18)
def _hashed(path: Path, *state: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


class _Encoded(Exception):
    """Ends a pass once its picture step has run."""


class StoredPictures:
    """`key` stands for the encoder's weights and the processor's settings."""

    def __init__(self, model: Any, key: object, inputs_for: Callable[[Path], Any]) -> None:
        self._model, self._key, self._inputs_for = model, key, inputs_for

    @contextmanager
    def standing_in(self, paths: Sequence[Path], cache: Any) -> Iterator[None]:
        """Within it, the model takes these pictures' outputs from the stage cache."""
        found = {path: self._outputs(path, cache) for path in dict.fromkeys(paths)}
        each = [found[path] for path in paths]
        outputs = import_module("transformers.modeling_outputs").BaseModelOutputWithPooling()
        for name in each[0]:
            outputs[name] = _joined([one[name] for one in each])
        with self._replaced(lambda step, *given, **named: outputs):
            yield

    def _outputs(self, path: Path, cache: Any) -> Outputs:
        device = self._model.device
        inputs = {"version": VERSION, "model": self._key, "picture": content_key(path)}
        inputs["arithmetic"] = f"{device.type} {self._model.dtype}"
        if not cache.has_room_for("encoded", inputs):
            return self._encode(path)
        entry = cache.entry(
            "encoded", inputs, lambda to: torch.save(self._encode(path), to / FILE_NAME)
        )
        return torch.load(entry.path / FILE_NAME, device, weights_only=True)

    @torch.no_grad()
    def _encode(self, path: Path) -> Outputs:
        """Alone and without autocast, so that it is the same whichever batch asks first."""
        model, found, is_training = self._model, {}, self._model.training
        unread = {"hidden_states", "attentions"}
        if picture_step(model)[1] != "forward":
            unread.add("last_hidden_state")

        def record(step: Callable[..., Any], *given: Any, **named: Any) -> None:
            outputs = step(*given, **named)
            kept = (name for name in outputs if not isinstance(outputs[name], dict))
            found.update({name: outputs[name] for name in kept if name not in unread})
            raise _Encoded

        inputs = self._inputs_for(path).to(model.device, dtype=model.dtype)
        exact = torch.autocast(model.device.type, enabled=False)
        with self._replaced(record), exact, suppress(_Encoded):
            model.eval().generate(**inputs, max_new_tokens=1)
        model.train(is_training)
        return found

    @contextmanager
    def _replaced(self, instead: Callable[..., Any]) -> Iterator[None]:
        part, method = picture_step(self._model)
        step = getattr(part, method)
        vars(part)[method] = wraps(step)(lambda *given, **named: instead(step, *given, **named))
        try:
            yield
        finally:
            del vars(part)[method]


def _joined(each: Sequence[Any]) -> Any:
    """Several pictures' values, as the encoder would have given them for one batch."""
    if isinstance(each[0], Tensor):
        return torch.cat([*each])
    if len(each[0]) == 1 and isinstance(each[0][0], Tensor):  # It has an entry for each picture.
        return [one[0] for one in each]
    return [_joined(layer) for layer in zip(*each, strict=True)]
