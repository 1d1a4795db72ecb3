"""A user's loop under Accelerate, and the Trainer, on as many processes as were started."""

import torch
from accelerate import Accelerator
from tiny_models import trainer
from torch.utils.data import DataLoader, TensorDataset

from vqa_cl import api


def own_loop(out, processes, curriculum):
    torch.manual_seed(0)
    inputs, labels, scored = torch.randn(50, 3), torch.randint(4, (50,)), []
    model, accelerator = torch.nn.Linear(3, 4), Accelerator(cpu=True)

    def score(rows):
        scored.extend(rows)
        return api.judge_answers(model(inputs[rows]), labels[rows])

    sampler = api.CurriculumSampler(curriculum, 50, 4, score=score)
    loader = DataLoader(TensorDataset(inputs, labels), 8 // processes, sampler=sampler)
    optimiser = torch.optim.SGD(model.parameters(), 0.1)
    shared, optimiser, loader = accelerator.prepare(model, optimiser, loader)
    for _ in sampler.epochs():
        for batch, wanted in loader:
            optimiser.zero_grad()
            accelerator.backward(sampler.update(sampler.losses(shared(batch), wanted)))
            optimiser.step()
        sampler.end_epoch(test=50)
    sampler.write(out, model="linear", dataset="random")
    return sampler.state_dict()["history"]["chosen"], model.state_dict(), len(scored)


def in_trainer(out, processes):
    size = {"per_device_train_batch_size": 4 // processes, "max_steps": 15, "optim": "sgd"}
    run = trainer(out, api.ECL(p=0.3), "decoder", dropout=0, **size)
    run.eval_dataset, scored, judge_rows = None, [], run.judge_rows
    run.judge_rows = lambda data, rows: scored.extend(rows) or judge_rows(data, rows)
    run.train()
    return run.sampler.state_dict()["history"]["chosen"], run.model.state_dict(), len(scored)


def every_loop(out, processes):
    return {
        "ecl": own_loop(out / "ecl", processes, api.ECL(p=0.3)),
        "weighted": own_loop(out / "weighted", processes, api.SuperLoss()),
        "trainer": in_trainer(out, processes),
    }


def gap(*runs):
    ours, theirs = (run.model.parameters() for run in runs)
    return max((a - b).abs().max().item() for a, b in zip(ours, theirs, strict=True))


def finished(out, curriculum, start=None, **settings):
    run = trainer(out, curriculum, "decoder", num_train_epochs=2, **settings)
    run.train(resume_from_checkpoint=start)
    return run


def on_two_processes(out):
    found = every_loop(out, 2)
    found["stock"] = gap(finished(out, api.Everything()), finished(out, None))
    whole = finished(out, api.ECL(p=0.4), save_strategy="steps", save_steps=2)
    torch.distributed.barrier()
    found["resumed"] = gap(whole, finished(out, api.ECL(p=0.4), str(out / "checkpoint-2")))
    if torch.distributed.get_rank() == 0:
        torch.save(found, out / "found.pt")
