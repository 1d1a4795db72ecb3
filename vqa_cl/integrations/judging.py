"""A Hugging Face `Trainer` that can tell each sample's loss, and its model's accuracy."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.data import DataLoader
from transformers import PreTrainedModel, Trainer

from vqa_cl.data.conventions import AUTO
from vqa_cl.data.questions import Record
from vqa_cl.errors import Caution, UserError, some
from vqa_cl.integrations import forward
from vqa_cl.integrations.answers import vqa_accuracy
from vqa_cl.integrations.forward import OVERRIDE, TRL_SCORES, Call
from vqa_cl.integrations.generation import generated, labels_the_prompt, packed_positions
from vqa_cl.integrations.scores import judge_answers, judge_tokens, places_of
from vqa_cl.models.tokens import Judged, token_means
from vqa_cl.runtime.ranks import Ranks
from vqa_cl.training.rounds import spread

LOOKED_AT = 32  # Samples whose labels show whether the prompts are masked.
Rows = NDArray[np.int64]


class JudgingTrainer(Trainer):
    """A `Trainer` that measures each sample's loss, entropy and accuracy.

    With `generate`, the options of `model.generate`, accuracy is that of generated answers.
    They are scored by `metric` against the split's `records`, or else against its labels.
    """

    def __init__(
        self,
        *given: Any,
        generate: Mapping[str, Any] | None = None,
        records: Mapping[str, Sequence[Record]] | None = None,
        metric: str = AUTO,
        **named: Any,
    ) -> None:
        super().__init__(*given, **named)
        if generate is not None and self.processing_class is None:
            raise UserError("generate= needs processing_class=, to turn tokens into text.")
        splits = [*self.eval_dataset] if isinstance(self.eval_dataset, Mapping) else ["eval"]
        others = sorted({*(records or ())} - {"train", *splits})
        if others:
            raise UserError(f"records has {some(others)}, and eval_dataset's splits are {splits}.")
        self._generate = generate
        self._records = records or {}
        self._metric = metric
        self.predictions: dict[str, list[str]] = {}  # The latest generated answers, by split.
        self.has_own_judge = type(self).judge is not JudgingTrainer.judge
        self._shift: bool | None = None
        self._continues = False  # Whether the labels go on from `input_ids`.

    def judge(self, outputs: Any, inputs: Mapping[str, Any], groups: Any = None) -> Judged:
        """Each sample's loss, entropy and accuracy. Override it for a loss of your own."""
        if "labels" not in inputs:
            raise UserError(f"The batch has no `labels`. {OVERRIDE}")
        logits = forward.scores_of(outputs)
        labels = inputs["labels"]
        if logits.ndim == 2 and not _is_trls(outputs):
            return judge_answers(logits, labels, groups)
        if groups is not None:
            raise UserError("AnswerH groups a classifier's answers, and this model gives tokens.")
        positions = packed_positions(inputs)
        if _is_trls(outputs):
            counted = outputs["label_mask"]
            values = (v[counted] for v in (-logits, outputs["entropy"], outputs["is_top1"]))
            return token_means(places_of(counted, positions), *values)
        if self._shift is None:
            raise UserError(
                "The model's loss does not show whether it shifts the labels, as a causal model "
                f"does. {OVERRIDE} `judge_tokens` helps with that."
            )
        whole = not (self._continues and self._prompt_is_labelled)
        return judge_tokens(logits, labels, shift=self._shift, positions=positions, whole=whole)

    def judge_all(self, dataset: Any) -> Judged:
        """Judge a whole data set, in its order. Processes share the work."""
        found = Ranks.of_group().shared(np.arange(len(dataset)), partial(self.judge_rows, dataset))
        return Judged(*map(torch.tensor, found))

    @torch.no_grad()
    def judge_rows(self, dataset: Any, rows: Rows) -> Judged:
        """Judge some rows of a data set, on this process."""
        batches = self._batches(dataset, rows)
        found = [self.judge_batch(self.model, inputs, size)[1] for inputs, size in batches]
        return Judged(*(torch.cat(column).float().cpu() for column in zip(*found, strict=True)))

    def accuracy(self, split: str, dataset: Any) -> float:
        """The model's accuracy on a data set, in percent."""
        if self._generate is None:
            return 100 * float(self.judge_all(dataset).correct.mean())
        self.judge_rows(dataset, np.arange(1))  # It shows what kind of model this is.
        if self._continues and self._prompt_is_labelled:
            raise UserError("generate= needs to know where a prompt ends: set its labels to -100.")

        alone = bool(self._shift) and not self._continues  # BLIP's `generate` reads the padding.

        def answer(rows: Rows) -> list[list[str]]:
            how = self._continues, self._generate or {}
            found = [
                generated(self.model, self.processing_class, inputs, *how)
                for inputs, _ in self._batches(dataset, rows, alone)
            ]
            return [[text for pair in found for text in pair[side]] for side in (0, 1)]

        said, wanted = Ranks.of_group().shared(np.arange(len(dataset)), answer)
        self.predictions[split] = said.tolist()
        truths = [record.answers for record in self._records.get(split, ())] or wanted.tolist()
        return 100 * float(vqa_accuracy(said.tolist(), truths, self._metric).mean())

    def watching(self, model: nn.Module) -> AbstractContextManager[list[Call]]:
        """Record the calls of the model, and of the pretrained models inside it.

        Copies of a model on several GPUs, and a compiled one, are seen only from outside.
        """
        assert self.model is not None
        inner = [self.model, *(m for m in self.model.modules() if isinstance(m, PreTrainedModel))]
        is_closed = model is not self.model and (self.args.n_gpu > 1 or self.args.torch_compile)
        return forward.watching([model] if is_closed else [model, *inner])

    def judge_batch(
        self, model: Any, inputs: Mapping[str, Any], size: int | None, groups: Any = None
    ) -> tuple[Any, Judged]:
        """Run the model on a batch of `size` samples, and return its outputs and their scores."""
        with self.watching(model) as calls, self.accelerator.autocast():
            outputs = model(**inputs)
        return outputs, self.judge_calls(calls, inputs, size, groups)[1]

    def judge_calls(
        self, calls: list[Call], inputs: Mapping[str, Any], size: int | None, groups: Any = None
    ) -> tuple[Call, Judged]:
        """Judge a recorded forward pass. Also returns the call that gave the logits."""
        if not calls:
            raise UserError("The class below CurriculumTrainer did not call the model.")
        calls = [call for call in calls if call.has_gradient] or calls
        head = forward.head_of(calls)
        outputs = calls[-1].outputs
        own = head.inputs.get("labels")  # Prompt tuning, for one, makes them longer.
        labels: Any = inputs.get("labels") if own is None else own
        if self._shift is None and _are_tokens(head, labels):
            self._shift = forward.shifts_labels(head, labels)
            self._continues = bool(self._shift) and _holds_labels(inputs)
        if not self.has_own_judge:
            outputs = head.outputs
            inputs = dict(inputs) if own is None else {**inputs, "labels": own}
        judged = self.judge(outputs, inputs, groups)
        if size is None or len(judged.loss) == size:
            return head, judged
        if len(judged.loss) != size + 1 or judged.loss[-1]:  # Padding may pass for one more.
            raise UserError(
                f"A batch of {size} samples gave {len(judged.loss)} losses. A collator that packs "
                "them into one row must give position_ids, and the data set must not be packed."
            )
        return head, Judged(*(column[:size] for column in judged))

    @cached_property
    def _prompt_is_labelled(self) -> bool:
        rows = spread(np.arange(len(self.train_dataset)), LOOKED_AT)  # type: ignore[arg-type]
        with self._same_random_state():
            (batch,) = self._loader(self.train_dataset, [rows.tolist()])
        is_labelled = labels_the_prompt(batch)
        if is_labelled:
            warnings.warn(
                "The labels seem to cover the prompts too, so accuracy is the share of tokens that "
                "are right. For that of whole answers, set the prompts' labels to -100.",
                Caution,
                stacklevel=2,
            )
        return is_labelled

    def _batches(self, dataset: Any, rows: Rows, alone: bool = False) -> Iterator[tuple[Any, int]]:
        """The rows' batches on the device, with their sizes. It puts the model in eval mode."""
        assert self.model is not None
        step = 1 if alone else self.args.per_device_eval_batch_size
        parts = [rows[at : at + step].tolist() for at in range(0, len(rows), step)]
        self.model.eval()
        with self._same_random_state():
            for batch, part in zip(self._loader(dataset, parts), parts, strict=True):
                yield self._prepare_inputs(batch), len(part)

    def _loader(self, dataset: Any, batches: list[list[int]]) -> DataLoader[Any]:
        stock = self._get_dataloader(dataset, "Scoring", 1)  # It knows which columns to drop.
        how = {"collate_fn": stock.collate_fn, "num_workers": stock.num_workers}
        return DataLoader(stock.dataset, batch_sampler=batches, **how)  # type: ignore[arg-type]

    def _same_random_state(self) -> AbstractContextManager[None]:
        """Scoring leaves dropout's draws as they would have been."""
        device = self.args.device
        return torch.random.fork_rng([device] if device.type == "cuda" else [])


def _is_trls(outputs: Any) -> bool:
    return isinstance(outputs, Mapping) and TRL_SCORES in outputs and "label_mask" in outputs


def _are_tokens(head: Call, labels: Any) -> bool:
    """Whether the call gave logits for each place of a sequence of labels."""
    whole = isinstance(labels, torch.Tensor) and labels.ndim == 2 and not labels.is_floating_point()
    return whole and forward.scores_of(head.outputs).ndim == 3


def _holds_labels(inputs: Mapping[str, Any]) -> bool:
    """Whether `input_ids` has the labels' tokens in their places, as for a decoder-only model."""
    ids = inputs.get("input_ids")
    labels = inputs["labels"]
    return (
        ids is not None and ids.shape == labels.shape and bool((ids == labels)[labels >= 0].all())
    )
