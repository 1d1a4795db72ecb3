"""The settings of `model=vlm`."""

from dataclasses import dataclass, field
from typing import Any

from vqa_cl.errors import UserError, require_choice, require_number

QUESTION = "{question}"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter/adapter_config.json", "adapter/adapter_model.safetensors"
# A run that goes on from a checkpoint keeps its values of these, unless it sets others.
INHERITED = ("name", "revision", "prompt", "max_new_tokens", "processor", "lora_alpha")


@dataclass
class VLMSettings:
    name: str = "Qwen/Qwen3-VL-2B-Instruct"  # On huggingface.co, or a folder.
    revision: str | None = None  # A branch, tag or commit there.
    prompt: str | None = None  # With {question} in it. None suits the kind of model.
    max_new_tokens: int = 16
    processor: dict[str, Any] = field(default_factory=dict)  # Options, such as the picture's size.
    dtype: str = "auto"  # Of frozen weights: as stored if there is a GPU, and else float32.
    lora_rank: int = 16  # 0 trains the weights themselves.
    lora_alpha: float = 32
    lora_dropout: float = 0.0
    train_vision: bool = False  # Also train the picture encoder, which then runs at every step.
    samples_per_pass: int = 8  # A larger batch accumulates its gradient over several passes.
    checkpointing: bool = False  # Compute activations again, to save memory.

    def __post_init__(self) -> None:
        if self.prompt is not None and QUESTION not in self.prompt:
            raise UserError(f"model.prompt must say where the question goes, with {QUESTION}.")
        require_choice("model.dtype", self.dtype, ("auto", "float32", "bfloat16"))
        require_number("model.max_new_tokens", self.max_new_tokens, 1, whole=True)
        require_number("model.samples_per_pass", self.samples_per_pass, 1, whole=True)
        require_number("model.lora_rank", self.lora_rank, 0, 4096, whole=True)
        require_number("model.lora_alpha", self.lora_alpha, 0)
        require_number("model.lora_dropout", self.lora_dropout, 0, 1)
