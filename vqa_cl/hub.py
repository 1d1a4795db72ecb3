"""Loading and running pretrained models."""

from typing import Any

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
