"""A pretrained model that writes its answers."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from copy import deepcopy
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vqa_cl import console
from vqa_cl.curricula.base import Scores, Statistic
from vqa_cl.data.samples import Samples
from vqa_cl.data.vocabulary import OpenVocabulary
from vqa_cl.errors import UserError
from vqa_cl.files import digest
from vqa_cl.models.base import Feed, ModelTask, Network, hash_of
from vqa_cl.models.vlm import loading
from vqa_cl.models.vlm.chat import NO_TOKEN, chat_for
from vqa_cl.models.vlm.pictures import StoredPictures, content_key
from vqa_cl.models.vlm.settings import ADAPTER_CONFIG, ADAPTER_WEIGHTS, VLMSettings
from vqa_cl.plugins import TARGET, Plugin
from vqa_cl.runtime.device import Runtime

Rows = NDArray[np.int64]
VERSION, ANSWERS_FILE = 1, "answers.json"
BATCHES_IN_BLOCK = 4  # Answers are cached in such blocks, so that a stopped pass goes on.
BASE, ASKING = "base", "asking"  # Beside the weights: hashes of the base model and of the prompt.


class Asked(NamedTuple):
    """A batch, before the processor."""

    paths: list[Path]
    questions: list[str]
    answers: list[str]  # Empty where there is none.
    feed: "Questioning"


class Questioning(Feed):
    def __init__(self, samples: Samples, runtime: Runtime, answers: Sequence[str]) -> None:
        super().__init__(samples, runtime)
        texts = samples.written or samples.text
        assert samples.pixels is not None and texts is not None
        self.pixels, self.questions, self._answers = samples.pixels, texts, [*answers, ""]

    def gather(
        self,
        order: Rows,
        slices: Sequence[slice],
        groups: Rows | None = None,
        softmax: bool = False,
    ) -> Iterator[Asked]:
        if groups is not None:
            raise UserError(
                "The curriculum groups a fixed list of answers, and this model has none."
            )
        return (self.asked(order[rows]) for rows in slices)

    def asked(self, rows: Rows) -> Asked:
        answers = [self._answers[at] for at in self.samples.targets[rows].top]
        paths = self.pixels.paths(self.samples.image[rows])
        return Asked(paths, self.questions[rows].tolist(), answers, self)


class VLM(Network):
    """Its loss is minus the log of the answer's probability. It saves only what it trains."""

    name, Settings, vocabulary_type = "vlm", VLMSettings, OpenVocabulary
    sees_images, reads_written, skips_parameters, is_pretrained = False, True, True, True
    exported = ADAPTER_CONFIG, ADAPTER_WEIGHTS

    def __init__(
        self, task: ModelTask, frozen: bool = False, is_new: bool = True, **settings: Any
    ) -> None:
        super().__init__(task, **settings)
        own = self.settings
        self.model, processor = loading.load(own, not (frozen or own.lora_rank), is_new)
        name = str(Path(own.name).absolute()) if Path(own.name).is_dir() else own.name
        revision = getattr(self.model.config, "_commit_hash", None) or own.revision
        self.settings = replace(own, name=name, revision=revision)
        self.samples_per_pass, self.chat = (
            own.samples_per_pass,
            chat_for(self.model, processor, own),
        )
        self.pretrained_on = name, loading.known_training_sets(name)
        self._base = loading.fingerprint(self.model)
        self._sight = _hash(self._base, self.model.config, processor, own.processor)
        reading = processor.chat_template, processor.tokenizer.get_vocab(), self.chat.prompt
        writing = getattr(self.model, "generation_config", None), own.max_new_tokens
        self._asking = _hash(self._sight, *reading, *writing, own.lora_alpha)
        self._lora = None if frozen else loading.make_trainable(self.model, own)

    def feed(self, samples: Samples, runtime: Runtime) -> Questioning:
        spelled = [self.task.spellings.get(answer, answer) for answer in self.task.answers]
        return Questioning(samples, runtime, spelled)

    def try_out(self, samples: Samples) -> None:
        assert samples.pixels is not None
        samples.pixels.paths(np.unique(samples.image))

    def losses(self, batch: Asked) -> Tensor:
        return _losses(*self._logits(batch))

    @torch.no_grad()
    def score(self, feed: Questioning, statistic: Statistic | None = None) -> Scores:
        """The statistic is a mean over the answer's tokens."""

        def scored(rows: Rows) -> list[tuple[float, float]]:
            logits, wanted = self._logits(feed.asked(rows))
            values = statistic(logits) if statistic else logits.new_zeros(len(logits))
            means = _sums(values, wanted) / (wanted != NO_TOKEN).sum(dim=1).clamp_min(1)
            return [*zip(_losses(logits, wanted).tolist(), means.tolist(), strict=True)]

        found = self._each(feed, "Scoring", lambda block: [x for b in block for x in scored(b)])
        return Scores(*np.array(found, np.float32).T.copy())

    @torch.no_grad()
    def predict(self, feed: Questioning, label: str) -> list[str]:
        weights = hash_of(self.state_dict().values())
        arithmetic = f"{feed.runtime.device.type} {feed.runtime.precision} {self.model.dtype}"

        def cached(block: list[Rows]) -> list[str]:
            batches = [*map(feed.asked, block)]
            asked = [[b.questions, [*map(content_key, b.paths)]] for b in batches]
            inputs = [VERSION, weights, arithmetic, digest(json.dumps(asked))]

            def build(folder: Path) -> None:
                said = [answer for batch in batches for answer in self._generate(batch)]
                (folder / ANSWERS_FILE).write_text(json.dumps(said), encoding="utf-8")

            entry = feed.pixels.cache.entry("answers", {"of": inputs}, build)
            return json.loads((entry.path / ANSWERS_FILE).read_bytes())

        return self._each(feed, label, cached)

    def _each(self, feed: Questioning, label: str, run: Callable[[list[Rows]], Any]) -> list[Any]:
        """`run`'s value for every sample. It gets blocks of batches, the shortest first."""
        self.eval()
        used, places = np.unique(feed.questions.codes, return_inverse=True)
        lengths = np.array([self.chat.length_of(feed.questions.names[at]) for at in used])[places]
        ranks, size = feed.runtime.ranks, 2 * self.settings.samples_per_pass

        def share(rows: Rows) -> list[NDArray[np.object_]]:
            ordered = np.argsort(lengths[rows], kind="stable")
            alike = groupby(ordered, lambda at: self.chat.can_pad or lengths[rows[at]])
            runs = (rows[[*group]] for _, group in alike)
            batches = [run[at : at + size] for run in runs for at in range(0, len(run), size)]
            found, done = np.empty(len(rows), object), 0
            for at in range(0, len(batches), BATCHES_IN_BLOCK):
                for value in run(block := batches[at : at + BATCHES_IN_BLOCK]):
                    found[ordered[done]], done = value, done + 1
                advance(sum(map(len, block)) * ranks.count)
            return [found]

        with console.progress(label, len(lengths), "samples") as advance, feed.runtime.autocast():
            return ranks.shared(np.arange(len(lengths)), share)[0].tolist()

    def _generate(self, batch: Asked) -> list[str]:
        inputs = self.chat.prompts(batch.feed.pixels.opened(batch.paths), batch.questions)
        options = {"do_sample": False, "max_new_tokens": self.settings.max_new_tokens}
        with self._seeing(batch):
            tokens = self.model.generate(**self._placed(inputs), **options, num_beams=1)
        return self.chat.decode(tokens, inputs)

    def _logits(self, batch: Asked) -> tuple[Tensor, Tensor]:
        """(answer tokens, vocabulary) in float32, and `Lesson.wanted`. No other logits are made."""
        pictures = batch.feed.pixels.opened(batch.paths)
        inputs, wanted = self.chat.lesson(pictures, batch.questions, batch.answers)
        wanted, head, made = wanted.to(self.model.device), loading.head_of(self.model), []
        with self._seeing(batch), ExitStack() as hooks:
            for hook in (
                head.register_forward_pre_hook(lambda _, x: x[0][wanted != NO_TOKEN][None]),
                head.register_forward_hook(lambda *call: made.append(call[-1])),
            ):
                hooks.enter_context(hook)
            outputs = self.model(**self._placed(inputs), use_cache=False)
        return outputs.get("logits", made[0])[0].float(), wanted

    def _seeing(self, batch: Asked) -> AbstractContextManager[None]:
        if self.settings.train_vision:
            return nullcontext()
        pixels = batch.feed.pixels
        stored = StoredPictures(
            self.model, self._sight, lambda path: self.chat.prompts(pixels.opened([path]), ["?"])
        )
        return stored.standing_in(batch.paths, pixels.cache)

    def _placed(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        def placed(value: Tensor) -> Tensor:
            return value.to(
                self.model.device, self.model.dtype if value.is_floating_point() else None
            )

        return {name: placed(v) if isinstance(v, Tensor) else v for name, v in inputs.items()}

    @property
    def _trained(self) -> dict[str, Tensor]:
        return {name: p.detach() for name, p in self.model.named_parameters() if p.requires_grad}

    def state_dict(self, *given: Any, **named: Any) -> Any:
        hashes = {BASE: self._base, ASKING: self._asking}
        return self._trained | {name: torch.tensor([*key.encode()]) for name, key in hashes.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any], *given: Any, **named: Any) -> Any:
        if bytes(state_dict[BASE].tolist()).decode() != self._base:
            raise UserError(
                f"{self.settings.name} has other weights than the model that this was trained from."
            )
        for name, weight in self._trained.items():
            weight.copy_(state_dict[name])

    def __deepcopy__(self, memo: dict[int, Any]) -> "VLM":
        """A copy shares the frozen weights."""
        memo |= {id(p): p for p in self.parameters() if not p.requires_grad}
        memo[id(self.chat)], made = self.chat, object.__new__(VLM)
        vars(made).update(deepcopy(vars(self), memo))
        return made

    def exports(self) -> dict[str, Callable[[Path], object]]:
        base = self.settings.name, self.settings.revision
        return loading.adapter_files(self._lora, self._trained, *base) if self._lora else {}

    @classmethod
    def restored(cls, task: ModelTask, stored: dict[str, Any], named: Plugin) -> Network:
        """`named` has the settings that the user typed, such as another prompt."""
        if TARGET in named:
            return super().restored(task, stored, named)
        for key in ("lora_rank", "train_vision"):  # They decide which weights it holds.
            if named.get(key, stored[key]) != stored[key]:
                raise UserError(f"The checkpoint needs model.{key}={str(stored[key]).lower()}.")
        return cls(task, is_new=False, **_merged(stored, named))


def _hash(*parts: Any) -> str:
    return digest(json.dumps(parts, sort_keys=True, default=lambda part: part.to_json_string()))


def _merged(stored: Any, typed: Any) -> Any:
    if not (isinstance(stored, dict) and isinstance(typed, dict)):
        return typed
    return stored | {key: _merged(stored.get(key), value) for key, value in typed.items()}


def _losses(logits: Tensor, wanted: Tensor) -> Tensor:
    each = functional.cross_entropy(logits, wanted[wanted != NO_TOKEN], reduction="none")
    return _sums(each, wanted)


def _sums(values: Tensor, wanted: Tensor) -> Tensor:
    """From a value for each answer token to one for each sample."""
    return values.new_zeros(wanted.shape).masked_scatter(wanted != NO_TOKEN, values).sum(dim=1)
