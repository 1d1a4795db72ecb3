"""From pictures, questions and answers to a model's inputs, through its own processor."""

import re
from collections.abc import Sequence
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from vqa_cl.errors import UserError
from vqa_cl.models.vlm.settings import QUESTION, VLMSettings

# Asked for "a single word or phrase", a small model repeats a word of the question.
SHORT_ANSWER = f"{QUESTION}\nGive a very brief answer."
NO_TOKEN = -1


class Lesson(NamedTuple):
    inputs: dict[str, Any]
    # (samples, length): the token that each place should predict, or NO_TOKEN.
    wanted: Tensor


class Chat:
    """For a model that continues a conversation, in the form of its chat template."""

    default_prompt = SHORT_ANSWER
    can_pad = True  # Whether padding leaves its generated answers as they are.

    def __init__(self, model: Any, processor: Any, settings: VLMSettings) -> None:
        self.processor, self._tokenizer = processor, processor.tokenizer
        self.prompt = settings.prompt or self.default_prompt
        self._tokenizer.pad_token = self._tokenizer.pad_token or self._tokenizer.eos_token
        added = self._tokenizer.added_tokens_decoder.values()
        special = [re.escape(token.content) for token in added if token.special]
        self._special = re.compile("|".join(sorted(special, key=len, reverse=True)))
        ends = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        listed = ends if isinstance(ends, list) else [ends]
        self.ends = [end for end in (*listed, self._tokenizer.eos_token_id) if end is not None]

    def text_of(self, question: str) -> str:
        return self._template(question, add_generation_prompt=True)

    def length_of(self, question: str) -> int:
        return len(self._tokens(self.asked(question)))

    def prompts(self, pictures: Sequence[Any], questions: Sequence[str], side: str = "left") -> Any:
        texts, start = [*map(self.text_of, questions)], self._tokenizer.bos_token
        self._tokenizer.padding_side = side
        return self.processor(
            text=texts,
            images=[[picture] for picture in pictures],
            padding=True,
            add_special_tokens=not (start and texts[0].startswith(start)),
            return_tensors="pt",
        )

    def lesson(
        self, pictures: Sequence[Any], questions: Sequence[str], answers: Sequence[str]
    ) -> Lesson:
        """Each prompt with its answer's tokens behind it. An empty answer teaches nothing."""
        inputs = dict(self.prompts(pictures, questions, "right"))
        shape, starts = inputs["input_ids"].shape, inputs["attention_mask"].sum(dim=1).tolist()
        replies = [*map(self._reply, questions, answers)]
        more = max(start + len(r) - 1 for start, r in zip(starts, replies, strict=True)) - shape[1]
        for name, values in inputs.items():
            if isinstance(values, Tensor) and values.shape == shape:
                filler = self._tokenizer.pad_token_id * (name == "input_ids")
                inputs[name] = functional.pad(values, (0, max(more, 0)), value=filler)
            elif isinstance(values, Tensor) and values.shape[:2] == shape:  # What each token sees.
                inputs[name] = values[
                    :, torch.arange(shape[1] + max(more, 0)).clamp_max(shape[1] - 1)
                ]
        wanted = torch.full_like(inputs["input_ids"], NO_TOKEN)
        for row, (start, reply) in enumerate(zip(starts, replies, strict=True)):
            read = slice(start, start + len(reply[:-1]))  # The last token is never an input.
            inputs["input_ids"][row, read], inputs["attention_mask"][row, read] = reply[:-1], 1
            wanted[row, start - 1 : start - 1 + len(reply)] = reply
        return Lesson(inputs, wanted)

    def decode(self, tokens: Tensor, inputs: Any) -> list[str]:
        return self._texts(tokens[:, inputs["input_ids"].shape[1] :])

    def _texts(self, tokens: Tensor) -> list[str]:
        return [t.strip() for t in self._tokenizer.batch_decode(tokens, skip_special_tokens=True)]

    def _reply(self, question: str, answer: str) -> Tensor:
        """The answer as the template writes it, up to the token that ends the turn."""
        if not answer:
            return torch.zeros(0, dtype=torch.long)
        prompt, answer = self.text_of(question), self._plain(answer)
        whole = self._template(question, answer)
        rest = (whole.removeprefix(prompt) if whole.startswith(prompt) else answer).rstrip()
        before, both = self._tokens(prompt), self._tokens(prompt + rest)
        tokens = both[len(before) :] if both[: len(before)] == before else self._tokens(rest)
        last = next((at for at, token in enumerate(tokens) if token in self.ends), None)
        return torch.tensor([*tokens, self.ends[0]] if last is None else tokens[: last + 1])

    def _template(self, question: str, *answers: str, **options: bool) -> str:
        asked = [{"type": "image"}, {"type": "text", "text": self.asked(question)}]
        turns = [{"role": "user", "content": asked}]
        turns += [{"role": "assistant", "content": [{"type": "text", "text": a}]} for a in answers]
        return self.processor.apply_chat_template(turns, tokenize=False, **options)

    def asked(self, question: str) -> str:
        return self.prompt.replace(QUESTION, self._plain(question))

    def _plain(self, text: str) -> str:
        """Without special tokens: `<image>` in a question would stand for another picture."""
        return self._special.sub(" ", text).strip()

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False)["input_ids"]


class Apart(Chat):
    """For a model such as BLIP, which reads the question and writes with a decoder of its own."""

    default_prompt, can_pad = QUESTION, False

    def __init__(self, model: Any, processor: Any, settings: VLMSettings) -> None:
        super().__init__(model, processor, settings)
        self._start = getattr(model, "decoder_start_token_id", None)
        if self._start is None:
            self._start = model.generation_config.decoder_start_token_id
        self.ends = self.ends or [self._tokenizer.sep_token_id]

    def prompts(self, pictures: Sequence[Any], questions: Sequence[str], side: str = "") -> Any:
        texts = [*map(self.asked, questions)]
        return self.processor(
            text=texts, images=[*pictures], padding=True, truncation=True, return_tensors="pt"
        )

    def lesson(
        self, pictures: Sequence[Any], questions: Sequence[str], answers: Sequence[str]
    ) -> Lesson:
        rows = [[*self._tokens(self._plain(a)), self.ends[0]] if a else [NO_TOKEN] for a in answers]
        wanted = pad_sequence([*map(torch.tensor, rows)], True, NO_TOKEN)
        read = functional.pad(wanted[:, :-1].clamp_min(0), (1, 0), value=self._start)
        return Lesson({**self.prompts(pictures, questions), "decoder_input_ids": read}, wanted)

    def decode(self, tokens: Tensor, inputs: Any) -> list[str]:
        return self._texts(tokens[:, 1:])


def chat_for(model: Any, processor: Any, settings: VLMSettings) -> Chat:
    if not hasattr(processor, "tokenizer"):
        raise UserError(f"model.name={settings.name} has no processor for pictures with text.")
    if processor.chat_template:
        return Chat(model, processor, settings)
    has_decoder = "decoder_input_ids" in signature(model.forward).parameters
    if has_decoder and not getattr(model.config, "use_decoder_only_language_model", False):
        return Apart(model, processor, settings)
    raise UserError(
        f"model.name={settings.name} has no chat template, so it is not known how to ask it a "
        "question. Name a version that was tuned for instructions."
    )
