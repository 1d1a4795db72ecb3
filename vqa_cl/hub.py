"""Loading and running pretrained models."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from vqa_cl.errors import UserError, import_extra


def load_pretrained(loader: str, name: str, key: str, to_go_without: str) -> Any:
    """`transformers.<loader>.from_pretrained(name)`, never with downloaded code."""
    transformers = import_extra("transformers", "transformers", f"{key} (unless {to_go_without})")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # On a GPU, a model would otherwise download kernels from the hub and run them.
    plain = {"use_kernels": False} if "Model" in loader else {}
    try:
        return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, **plain)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load {key}={name}: {str(error).splitlines()[0]} Name a model on "
            f"huggingface.co or a folder that holds one, or set {to_go_without}."
        ) from error


@contextmanager
def without_tf32() -> Iterator[None]:
    """For outputs that are cached, and so must not depend on whether training turned TF32 on."""
    before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before
