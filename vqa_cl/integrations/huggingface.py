"""A curriculum in the Hugging Face `Trainer`.

`Trainer` fixes the number of steps in an epoch before it starts, and derives its schedule and its
place in a checkpoint from that. The overrides here give it each epoch's real size.
"""

import math
from collections.abc import Mapping, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from transformers import Trainer, TrainerCallback

from vqa_cl.curricula.base import Curriculum
from vqa_cl.errors import UserError
from vqa_cl.integrations.sampler import CurriculumSampler
from vqa_cl.integrations.scores import Judged, judge_answers, judge_tokens
from vqa_cl.runtime.device import reseed
from vqa_cl.storage.checkpoint import read_plain, write_plain
from vqa_cl.storage.writing import whole_file

STATE_FILE = "curriculum.pt"


class CurriculumTrainer(Trainer):
    """Takes `Trainer`'s arguments and a curriculum. The other keywords are the sampler's.

    After each epoch it measures the accuracy on `eval_dataset`, for `sampler.write`.

    Example:
        CurriculumTrainer(model, args, train_dataset=train, curriculum=ECL()).train()
    """

    def __init__(
        self,
        *given: Any,
        curriculum: Curriculum,
        text: Sequence[str] | None = None,
        kinds: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
        answers: Sequence[str] = (),
        reference: Any = None,
        **named: Any,
    ) -> None:
        super().__init__(*given, **named)
        self._refuse_what_cannot_work()
        self.model_accepts_loss_kwargs = False  # So `Trainer` averages accumulated batches itself.
        self._new_sampler = partial(
            CurriculumSampler,
            size=len(self.train_dataset),  # type: ignore[arg-type]
            epochs=int(self.args.num_train_epochs),
            seed=self.args.seed,
            score=lambda: self.judge_all(self.train_dataset),
            text=text,
            kinds=kinds,
            types=types,
            answers=answers,
            reference=reference,
        )
        self._curriculum, self._last_rate = curriculum, 0.0
        self.sampler = self._new_sampler(curriculum)
        self.add_callback(_Hooks(self))

    def judge(self, outputs: Any, inputs: Mapping[str, Any], groups: Any = None) -> Judged:
        """Each sample's loss, entropy and accuracy. Override it for a loss of your own."""
        logits, labels = outputs["logits"], inputs["labels"]
        if logits.ndim == 2:
            return judge_answers(logits, labels, groups)
        if groups is not None:
            raise UserError("AnswerH groups a classifier's answers, and this model gives tokens.")
        model: Any = self.model
        generates = hasattr(model, "can_generate") and model.can_generate()
        return judge_tokens(logits, labels, shift=generates and not model.config.is_encoder_decoder)

    @torch.no_grad()
    def judge_all(self, dataset: Any) -> Judged:
        """For a whole data set, in its order."""
        model, found = self.model, []
        assert model is not None
        model.eval()
        for batch in self._get_dataloader(dataset, "Scoring", self.args.eval_batch_size):
            inputs = self._prepare_inputs(batch)
            with self.accelerator.autocast():
                found.append(self.judge(model(**inputs), inputs))
        return Judged(*(torch.cat(column).float().cpu() for column in zip(*found, strict=True)))

    def compute_loss(  # type: ignore[override]
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, **named: Any
    ) -> Any:
        outputs = model(**inputs)
        if model.training:
            self.sampler.grouped = True
            loss = self.sampler.update(self.judge(outputs, inputs, self.sampler.plan.groups).loss)
        else:
            loss = self.judge(outputs, inputs).loss.mean()
        return (loss, outputs) if return_outputs else loss

    def train(self, *given: Any, **named: Any) -> Any:
        self.sampler = self._new_sampler(self._curriculum)
        self.sampler.accumulation = self.args.gradient_accumulation_steps
        return super().train(*given, **named)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """The schedule is laid out for epochs over the whole data set."""
        whole: Any = range(self.sampler.size)
        loader = DataLoader(whole, self._train_batch_size)
        values = super().set_initial_training_values(args, loader)
        self._steps_in_whole_epoch = values[1]
        return values

    def _get_train_sampler(self, train_dataset: Any = None) -> CurriculumSampler:
        return self.sampler

    def _init_training_state(self, *given: Any) -> tuple[int, int]:
        super()._init_training_state(*given)
        if folder := given[3]:
            if not (path := Path(folder, STATE_FILE)).is_file():
                raise UserError(f"{folder} has no {STATE_FILE}, so the curriculum cannot go on.")
            self.sampler.load_state_dict(read_plain(path))
        return len(self.sampler.records), 0  # The sampler itself leaves out what was trained on.

    def _run_epoch(self, **named: Any) -> None:  # type: ignore[override]
        batches = math.ceil(len(self.sampler) / self._train_batch_size)
        if not batches:
            self.end_epoch()
            return
        steps = math.ceil(batches / self.args.gradient_accumulation_steps)
        later = self.sampler.last - len(self.sampler.records) - 1
        self.state.max_steps = self.state.global_step + steps + later * self._steps_in_whole_epoch
        super()._run_epoch(
            **named | {"steps_in_epoch": batches, "num_update_steps_per_epoch": steps}
        )

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        with whole_file(Path(output_dir, STATE_FILE)) as path:
            write_plain(self.sampler.state_dict(), path)
        super()._save_optimizer_and_scheduler(output_dir)

    def _get_learning_rate(self) -> float:
        return self._last_rate

    def begin_step(self) -> None:
        """Sets the learning rate, and a seed of the step's own, which makes a resume exact."""
        sampler, scheduler = (
            self.sampler,
            getattr(self.lr_scheduler, "scheduler", self.lr_scheduler),
        )
        if not isinstance(scheduler, LambdaLR):
            raise UserError(
                f"A {type(scheduler).__name__} cannot follow epochs of changing size. Use an "
                "lr_scheduler_type such as linear, cosine or constant_with_warmup."
            )
        rows = self._train_batch_size * self.args.gradient_accumulation_steps
        within = math.ceil(sampler.position / rows) / math.ceil(len(sampler.plan.order) / rows)
        step: Any = (len(sampler.records) + within) * self._steps_in_whole_epoch
        groups = scheduler.optimizer.param_groups
        for group, base, factor in zip(
            groups, scheduler.base_lrs, scheduler.lr_lambdas, strict=True
        ):
            group["lr"] = base * factor(step) * sampler.lr_factor()
        self._last_rate = groups[0]["lr"]
        reseed(self.args.seed, "step", self.state.global_step)

    def end_epoch(self) -> None:
        given = self.eval_dataset
        splits = given if isinstance(given, dict) else {} if given is None else {"eval": given}
        self.sampler.end_epoch(
            **{name: 100 * float(self.judge_all(s).correct.mean()) for name, s in splits.items()}
        )

    def _refuse_what_cannot_work(self) -> None:
        args, config = self.args, getattr(self.model, "config", None)
        regression = getattr(config, "problem_type", None) == "regression"
        for wrong, message in (
            (not hasattr(Trainer, "_run_epoch"), "needs the transformers of the 'trainer' extra"),
            (not isinstance(self.train_dataset, Sized), "needs a train_dataset with a length"),
            (args.max_steps > 0, "counts epochs, so leave max_steps out"),
            (args.num_train_epochs % 1, "needs a whole num_train_epochs"),
            (
                args.dataloader_drop_last,
                "trains on every chosen sample, so unset dataloader_drop_last",
            ),
            (args.auto_find_batch_size, "needs a fixed batch size, so unset auto_find_batch_size"),
            (not args.dataloader_in_order, "needs dataloader_in_order"),
            (
                args.train_sampling_strategy != "random",
                "sets the order, so leave train_sampling_strategy out",
            ),
            (
                args.label_smoothing_factor
                or self.compute_loss_func
                or (regression and type(self).judge is CurriculumTrainer.judge),
                "needs each sample's loss: override `judge` for a loss of your own",
            ),
        ):
            if wrong:
                raise UserError(f"CurriculumTrainer {message}.")


class _Hooks(TrainerCallback):
    def __init__(self, trainer: CurriculumTrainer) -> None:
        self._trainer = trainer

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._trainer.begin_step()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.epoch = self._trainer.sampler.progress * self._trainer.sampler.last

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        sampler = self._trainer.sampler
        # An epoch that a callback stopped for good stays open, so that it can be resumed.
        if sampler.position == len(sampler.plan.order) or not control.should_training_stop:
            self._trainer.end_epoch()
