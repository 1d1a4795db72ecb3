"""Loads the base model, and chooses which of its weights are trained."""

import json
from collections.abc import Callable, Mapping
from fnmatch import fnmatch
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor, nn

from vqa_cl.errors import UserError, import_extra, some
from vqa_cl.hub import load_pretrained
from vqa_cl.models.base import hash_of
from vqa_cl.models.vlm.pictures import picture_step
from vqa_cl.models.vlm.settings import ADAPTER_CONFIG, ADAPTER_WEIGHTS, VLMSettings

TRAINED_BYTES = 16  # A float32 weight, its gradient, and Adam's two moments.


def load(settings: VLMSettings, in_full: bool, trains: bool) -> tuple[Any, Any]:
    """The model and its processor. `in_full` says that its own weights are not frozen."""
    hf, _ = (import_extra(module, "vlm", "model=vlm") for module in ("transformers", "psutil"))

    def pretrained(loader: str, **options: Any) -> Any:
        source = settings.name, "model.name", "model=updn"
        return load_pretrained(loader, *source, revision=settings.revision, **options)

    config = pretrained("AutoConfig")
    if type(config) not in hf.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise UserError(
            f"model.name={settings.name} is a {config.model_type} model, which is not a "
            "vision-language model that generates text."
        )
    loader = "AutoModelForImageTextToText"
    answering = hf.MODEL_FOR_VISUAL_QUESTION_ANSWERING_MAPPING.get(type(config), None)
    if answering and answering.__name__ in (config.architectures or ()):
        loader = "AutoModelForVisualQuestionAnswering"
    dtype = _dtype(settings, config, in_full)
    with torch.device("meta"):
        size = getattr(hf, loader).from_config(config).num_parameters()
    _require_memory(settings.name, size, dtype, in_full and trains)
    processor = pretrained("AutoProcessor")
    parts = [processor, *(getattr(processor, n, None) for n in ("image_processor", "tokenizer"))]
    known = {key for part in parts for key in dir(part)}
    known |= {*getattr(getattr(parts[1], "valid_kwargs", None), "__annotations__", ())}
    if unknown := [key for key in settings.processor if key not in known]:
        raise UserError(f"The processor of {settings.name} has no option {some(unknown)}.")
    if settings.processor:
        processor = pretrained("AutoProcessor", **settings.processor)
    return pretrained(loader, dtype=dtype).requires_grad_(False), processor


def _dtype(settings: VLMSettings, config: Any, in_full: bool) -> torch.dtype:
    if in_full:  # Small steps would be lost in bfloat16.
        return torch.float32
    if settings.dtype != "auto":
        return getattr(torch, settings.dtype)
    fits = config.dtype == torch.bfloat16 and torch.cuda.is_available()
    return torch.bfloat16 if fits and torch.cuda.is_bf16_supported(False) else torch.float32


def _require_memory(name: str, size: int, dtype: torch.dtype, in_full: bool) -> None:
    import psutil

    trains_here = in_full and not torch.cuda.is_available()
    needed = size * (TRAINED_BYTES if trains_here else dtype.itemsize)
    if needed > (free := psutil.virtual_memory().available):
        halved = ", or set model.dtype=bfloat16" * (dtype == torch.float32)
        raise UserError(
            f"model.name={name} does not fit in memory: its {size / 1e9:.1f} billion weights need "
            f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. Name a smaller model"
            f"{', or set model.lora_rank above 0' if in_full else halved}."
        )


def head_of(model: Any) -> nn.Module:
    """The layer that gives the logits."""
    parts = (part for part in model.modules() if hasattr(part, "get_output_embeddings"))
    return next(filter(None, (part.get_output_embeddings() for part in parts)))


def make_trainable(model: Any, settings: VLMSettings) -> Any:
    """Adds LoRA to the linear layers and returns its configuration, or frees the weights."""
    _, method = picture_step(model)
    parts = {
        *(model if method == "forward" or settings.train_vision else model.get_decoder()).modules()
    }
    if not settings.train_vision:
        parts -= {*model.get_encoder("image").modules()}
    if settings.checkpointing:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if not settings.lora_rank:
        for part in (*parts, head_of(model)):
            for parameter in part.parameters(recurse=False):
                parameter.requires_grad_()
        return None
    peft, parts = import_extra("peft", "vlm", "LoRA"), parts - {head_of(model)}
    config = peft.LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.lora_dropout,
        target_modules=[n for n, m in model.named_modules() if m in parts and type(m) is nn.Linear],
    )
    peft.inject_adapter_in_model(config, model)
    for parameter in filter(lambda p: p.requires_grad, model.parameters()):
        parameter.data = parameter.data.float()
    return config


def adapter_files(
    config: Any, weights: Mapping[str, Tensor], name: str, revision: str | None
) -> dict[str, Callable[[Path], object]]:
    """A folder that `PeftModel.from_pretrained` reads."""
    from safetensors.torch import save_file

    plain = config.to_dict() | {"base_model_name_or_path": name, "revision": revision}
    text = json.dumps(plain, indent=1, default=sorted)
    named = {f"base_model.model.{k.replace('.default.', '.')}": v.cpu() for k, v in weights.items()}
    return {
        ADAPTER_CONFIG: lambda path: path.write_text(text, encoding="utf-8"),
        ADAPTER_WEIGHTS: lambda path: save_file(named, path),
    }


def fingerprint(model: nn.Module) -> str:
    """Of some values of every weight. It is the same in either dtype."""
    weights = (parameter.detach().flatten() for parameter in model.parameters())
    return hash_of(weight[:: len(weight) // 256 + 1].bfloat16() for weight in weights)


def known_training_sets(name: str) -> dict[str, str]:
    known = yaml.safe_load((files("vqa_cl.conf") / "pretrained_on.yaml").read_text("utf-8"))
    last = name.lower().rstrip("/").rpartition("/")[2]
    return next((sets for pattern, sets in known.items() if fnmatch(last, pattern)), {})
