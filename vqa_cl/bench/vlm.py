"""`model=vlm` beside a plain transformers loop. Ours starts with no picture encoded."""

import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vqa_cl import console
from vqa_cl.bench.plain_vlm import plain_answers, plain_loss
from vqa_cl.bench.settings import VLMWorkload
from vqa_cl.curricula.base import Plan
from vqa_cl.data.samples import Samples
from vqa_cl.data.vocabulary import OpenVocabulary
from vqa_cl.errors import UserError
from vqa_cl.models.base import ModelTask
from vqa_cl.models.vlm.network import VLM
from vqa_cl.objectives.plain import Plain
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.cache import StageCache
from vqa_cl.training.settings import TrainSettings
from vqa_cl.training.steps import Trainer

TRAINING = TrainSettings(batch_size=16, lr=2e-4, max_grad_norm=1, optimiser="adamw")


def run_vlm_job(
    name: str, workload: VLMWorkload, settings: dict[str, Any], runtime: Runtime
) -> dict[str, Any]:
    if not workload.root:
        raise UserError(f"{name} needs questions on pictures: set vlm.root and vlm.images.")
    console.say(f"Timing {name}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        trains = name == "vlm_lora"
        samples, vocabulary = _samples(workload, StageCache(folder), trains)
        task = ModelTask(vocabulary.answers, [], spellings=vocabulary.spellings)
        network = VLM(task, frozen=not trains, **settings).to(runtime.device)
        feed, rows = network.feed(samples, runtime), np.arange(len(samples))
        paths, questions, answers, _ = feed.asked(rows)
        model, processor = network.model, network.chat.processor
        prompts = [*map(network.chat.asked, questions)]
        plain_answers(
            model, processor, paths[:1], prompts[:1], 1
        )  # Neither side pays for the first call.

        def plain_epoch() -> None:
            trained = [p for p in network.train().parameters() if p.requires_grad]
            optimiser = torch.optim.AdamW(trained, TRAINING.lr)
            for row, sample in enumerate(zip(paths, prompts, answers, strict=True), start=1):
                plain_loss(model, processor, *sample).backward()
                if row % TRAINING.batch_size == 0 or row == len(rows):
                    optimiser.step()
                    optimiser.zero_grad()

        if trains:
            ours = _timed(
                lambda: Trainer(network, Plain(), feed, TRAINING).train_on(Plan(rows), name)
            )
        else:
            ours = _timed(lambda: network.predict(feed, name))
        most = network.settings.max_new_tokens
        with runtime.autocast():
            plain = _timed(
                plain_epoch
                if trains
                else lambda: plain_answers(model, processor, paths, prompts, most)
            )
    found = {
        "samples_per_second": {"baseline": len(rows) / plain[0], "ours": len(rows) / ours[0]},
        "speedup": plain[0] / ours[0],
        "questions": len(rows),
        "pictures": len({*paths}),
    }
    return found if trains else found | {"same_answers": int((np.array(ours[1]) == plain[1]).sum())}


def _samples(
    workload: VLMWorkload, cache: StageCache, trains: bool
) -> tuple[Samples, OpenVocabulary]:
    dataset = DatasetSettings(root=workload.root, images=workload.images)
    data = prepare_questions(dataset, cache, with_train=trains)
    split = data.train if trains else next(iter(data.evaluation.values()))
    vocabulary = OpenVocabulary([], sorted(split.questions.majority.names))
    samples = split.samples(vocabulary)
    return samples[np.argsort(samples.image, kind="stable")[: workload.questions]], vocabulary


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    started, found = time.perf_counter(), run()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started, found
