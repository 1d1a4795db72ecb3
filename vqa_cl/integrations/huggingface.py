"""A curriculum in the Hugging Face `Trainer`. It changes the order, and leaves the rest alone.

`Trainer` fixes the number of steps in an epoch before it starts, and derives its schedule and its
place in a checkpoint from that. The overrides here give it each epoch's real size.
"""

import math
from collections.abc import Mapping, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from transformers import TrainerCallback

from vqa_cl.curricula.base import Curriculum, defines
from vqa_cl.errors import UserError
from vqa_cl.integrations.forward import OVERRIDE, scores_of, weigh_gradient
from vqa_cl.integrations.generation import packed_positions
from vqa_cl.integrations.judging import JudgingTrainer
from vqa_cl.integrations.order import TrainerSampler
from vqa_cl.integrations.scores import owners_of
from vqa_cl.storage.checkpoint import read_plain, write_plain
from vqa_cl.storage.writing import whole_file

STATE_FILE = "curriculum.pt"


class CurriculumTrainer(JudgingTrainer):
    """A `Trainer` that follows a curriculum. `text` to `reference` go to the sampler.

    After each epoch it measures the accuracy on `eval_dataset`, for `sampler.write`. It is also a
    mix-in: `class Mine(CurriculumTrainer, SFTTrainer)`.

    Example:
        CurriculumTrainer(model, args, train_dataset=train, curriculum=ECL()).train()
    """

    def __init__(
        self,
        *given: Any,
        curriculum: Curriculum,
        rounds: int | None = None,
        text: Sequence[str] | None = None,
        kinds: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
        answers: Sequence[str] = (),
        reference: Any = None,
        **named: Any,
    ) -> None:
        super().__init__(*given, **named)
        self._refuse_what_cannot_work()
        self._new_sampler = partial(
            TrainerSampler,
            curriculum,
            len(self.train_dataset),  # type: ignore[arg-type]
            self.args,
            rounds,
            score=lambda rows: self.judge_rows(self.train_dataset, rows),
            text=text,
            kinds=kinds,
            types=types,
            answers=answers,
            reference=reference,
        )
        self.sampler = self._new_sampler()
        self._random_state_in: str | None = None  # A checkpoint, until the first step after it.
        self._weighed = [[True]]
        vars(self)["compute_loss"] = partial(self._watched, self.compute_loss)
        self.add_callback(_Hooks(self))

    def compute_loss(  # type: ignore[override]
        self, model: nn.Module, inputs: Any, return_outputs: bool = False, **named: Any
    ) -> Any:
        """`Trainer`'s loss, or that of `judge` if it is overridden or answers are grouped."""
        groups = self.sampler.plan.groups if model.training else None
        if groups is None and not self.has_own_judge:
            return super().compute_loss(model, inputs, return_outputs, **named)
        size = self.sampler.next_batch if model.training else None
        outputs, judged = self.judge_batch(model, inputs, size, groups)
        loss = self.sampler.update(judged.loss) if model.training else judged.loss.mean()
        if model.training and named.get("num_items_in_batch") is not None:
            loss = loss / self.current_gradient_accumulation_steps  # `Trainer` then does not.
        return (loss, outputs) if return_outputs else loss

    def _watched(
        self, compute: Any, model: nn.Module, inputs: Any, *given: Any, **named: Any
    ) -> Any:
        """Any class's `compute_loss`, with each sample's loss noted and its weight applied."""
        if not model.training:
            return compute(model, inputs, *given, **named)
        sampler = self.sampler
        start = self.sampler.position
        whole = dict(inputs)  # `compute_loss` may take the labels out.
        with self.watching(model) as calls:
            found = compute(model, inputs, *given, **named)
        if sampler.position != start:  # It was made from the samples' losses.
            return found
        with torch.no_grad():
            head, judged = self.judge_calls(calls, whole, sampler.next_batch)
        weights = sampler.weights_for(judged.loss)
        if sampler.plan.weights is not None or defines(sampler.curriculum, "weigh"):
            positions = packed_positions(whole)
            if positions is not None:
                owners = owners_of(positions).clamp(0, len(weights) - 1)
                weights = weights[owners][None, : scores_of(head.outputs).shape[1]]
            passes = (c for c in calls if c.module is head.module and c.has_gradient)
            self._weighed = [weigh_gradient(scores_of(call.outputs), weights) for call in passes]
        return found

    def training_step(self, *given: Any, **named: Any) -> Tensor:
        """`Trainer`'s step, which is refused if the samples' weights did not take effect."""
        loss = super().training_step(*given, **named)
        if not any(self._weighed):
            raise UserError(
                "This curriculum weights the samples, and the model's loss is not made from the "
                f"logits that it returns. {OVERRIDE}"
            )
        return loss

    def train(self, *given: Any, **named: Any) -> Any:
        """Train with a new sampler, so that each call starts the curriculum afresh."""
        self.sampler = self._new_sampler()
        return super().train(*given, **named)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """Lay out the schedule for epochs over the whole data set."""
        share: Any = range(math.ceil(self.sampler.size / args.world_size))
        loader = DataLoader(share, self._train_batch_size)
        return self.sampler.last, *super().set_initial_training_values(args, loader)[1:]

    def _get_train_sampler(self, train_dataset: Any = None) -> TrainerSampler:
        return self.sampler

    def _init_training_state(self, *given: Any) -> tuple[int, int]:
        super()._init_training_state(*given)
        folder = given[3]
        if folder:
            path = Path(folder, STATE_FILE)
            if not path.is_file():
                raise UserError(f"{folder} has no {STATE_FILE}, so the curriculum cannot go on.")
            self.sampler.load_state_dict(read_plain(path))
            self._load_rng_state(folder)
        # Within an epoch, a new loader draws a number that the stopped run had drawn before.
        self._random_state_in = folder if self.sampler.has_batches_left else None
        return len(self.sampler.records), 0  # The sampler itself leaves out what was trained on.

    def _run_epoch(self, **named: Any) -> None:  # type: ignore[override]
        sampler = self.sampler
        batches = math.ceil(len(sampler) / sampler.at_once)
        steps = math.ceil(batches / self.args.gradient_accumulation_steps)
        if not sampler.steps:
            later = sampler.last - len(sampler.records) - 1
            self.state.max_steps = self.state.global_step + steps + later * sampler.whole_epoch
        if batches:
            sizes = {"steps_in_epoch": batches, "num_update_steps_per_epoch": steps}
            super()._run_epoch(**named | sizes | {"resume_from_checkpoint": None})
        elif sampler.position:  # It was saved at the epoch's last step.
            self.control = self.callback_handler.on_epoch_end(self.args, self.state, self.control)
            keys = "model", "trial", "epoch", "ignore_keys_for_eval", "start_time"
            self._maybe_log_save_evaluate(self._tr_loss, None, *(named[key] for key in keys))
        else:
            self.end_epoch()

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        if self.args.should_save:
            with whole_file(Path(output_dir, STATE_FILE)) as path:
                write_plain(self.sampler.state_dict(), path)
        super()._save_optimizer_and_scheduler(output_dir)

    def _get_learning_rate(self) -> float:
        assert self.optimizer is not None
        return float(self.optimizer.param_groups[0]["lr"])

    def begin_step(self) -> None:
        """Sets the learning rate: the schedule's at this point, times the curriculum's factor."""
        self._load_rng_state(self._random_state_in)
        self._random_state_in = None
        if self.sampler.is_plain:
            return
        scheduler = getattr(self.lr_scheduler, "scheduler", self.lr_scheduler)
        if not isinstance(scheduler, LambdaLR):
            raise UserError(
                f"A {type(scheduler).__name__} cannot follow a curriculum's epochs. Use an "
                "lr_scheduler_type such as linear, cosine or constant_with_warmup."
            )
        step: Any = self.state.global_step if self.sampler.steps else self.sampler.step_of_schedule
        groups = scheduler.optimizer.param_groups
        for group, base, factor in zip(
            groups, scheduler.base_lrs, scheduler.lr_lambdas, strict=True
        ):
            group["lr"] = base * factor(step) * self.sampler.lr_factor()

    def end_epoch(self) -> None:
        """Measure the accuracy on `eval_dataset` if it is due, and close the sampler's epoch."""
        given = self.eval_dataset if self.sampler.is_evaluated else None
        splits: Mapping[str, Any] = {}
        if isinstance(given, Mapping):
            splits = given
        elif given is not None:
            splits = {"eval": given}
        self.sampler.end_epoch(**{name: self.accuracy(name, s) for name, s in splits.items()})

    def _refuse_what_cannot_work(self) -> None:
        args = self.args
        config = getattr(self.model, "config", None)
        loaders = self.accelerator
        regression = getattr(config, "problem_type", "") == "regression"
        for wrong, message in (
            (not hasattr(JudgingTrainer, "_run_epoch"), "needs the 'trainer' extra's transformers"),
            (not isinstance(self.train_dataset, Sized), "needs a train_dataset with a length"),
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
                loaders.split_batches or loaders.dispatch_batches or not loaders.even_batches,
                "needs accelerator_config's defaults for how processes share batches",
            ),
            (
                self.get_tp_size() * self.get_cp_size() * self.get_sp_size() > 1,
                "gives each process its own samples, so it cannot split tensors or sequences",
            ),
            (
                self.has_own_judge and (args.label_smoothing_factor or self.compute_loss_func),
                "trains on your `judge`, so leave out label smoothing and compute_loss_func",
            ),
            (regression and not self.has_own_judge, "needs you to override `judge` for regression"),
        ):
            if wrong:
                raise UserError(f"CurriculumTrainer {message}.")


class _Hooks(TrainerCallback):
    def __init__(self, trainer: CurriculumTrainer) -> None:
        self._trainer = trainer

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._trainer.begin_step()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        state.epoch = self._trainer.sampler.epochs_done

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        sampler = self._trainer.sampler
        if not sampler.is_evaluated:  # Rounds can be many and short.
            control.should_log = control.should_evaluate = control.should_save = False
        # An epoch that a callback stopped for good stays open, so that it can be resumed.
        if not (sampler.has_batches_left and control.should_training_stop):
            self._trainer.end_epoch()
