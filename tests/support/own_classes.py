"""Classes as a user would write them. The tests name them by `_target_`."""

import numpy as np
import torch
from torch import nn

from vqa_cl.api import Augmentation, Curriculum, Model, Objective, Output, Plan

SEEN = {}  # What the classes below were given last.


class Net(Model):
    def __init__(self, task, width=8, dropout=0.2):
        super().__init__()
        self.words = nn.EmbeddingBag(len(task.words) + 1, width)
        self.regions = nn.Linear(task.feature_width + 4, width)
        self.frozen = nn.Linear(width, width).requires_grad_(False)
        self.unused = nn.Linear(1, 1)
        self.last_dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, len(task.answers))

    def hidden(self, inputs):
        device = inputs.tokens.device
        lengths = torch.stack([torch.full([1], len(t) / 30, device=device) for t in inputs.text])
        regions = self.regions(torch.cat([inputs.features, inputs.boxes], dim=2)).relu().mean(dim=1)
        question = self.frozen(self.words(inputs.tokens)) + lengths
        return question * regions, question

    def forward(self, inputs):
        return self.output(self.last_dropout(self.hidden(inputs)[0]))


class Open(Net):
    def forward(self, inputs):
        joint, question = self.hidden(inputs)
        return Output(self.output(joint), joint, question)


class Misshapen(Net):
    def forward(self, inputs):
        return super().forward(inputs)[:, :3]


class Normalised(Net):
    def __init__(self, task, limited="words"):
        super().__init__(task)
        self.norm, self.max_lr = nn.BatchNorm1d(len(task.answers)), {limited: 0}

    def forward(self, inputs):
        return self.norm(super().forward(inputs))


class Spy(Model):
    def __init__(self, task, reads):
        super().__init__()
        self.reads, self.bias = reads, nn.Parameter(torch.zeros(len(task.answers)))

    def forward(self, inputs):
        for row, text in enumerate(inputs.text):
            SEEN[text] = {name: getattr(inputs, name)[row] for name in self.reads}
        return self.bias.expand(len(inputs.text), -1)


class Pixels(Model):
    picture_side, single_answer = 4, True

    def __init__(self, task):
        super().__init__()
        self.output = nn.LazyLinear(len(task.answers))

    def forward(self, inputs):
        return self.output(inputs.pixels.mean(dim=(2, 3)))


class Scaled(Objective):
    def __init__(self, task, factor=1.0):
        super().__init__()
        self.factor, SEEN["task"] = factor, task

    def losses(self, network, batch):
        SEEN["batch"] = batch
        logits = network(batch.tokens, batch.regions).logits
        yield self.factor * batch.criterion(logits, batch.targets)


class ReadsJoint(Scaled):
    def losses(self, network, batch):
        yield network(batch.tokens, batch.regions).joint.sum(dim=1)


class Mean(Scaled):
    def losses(self, network, batch):
        yield next(super().losses(network, batch)).mean()


class Returns(Objective):
    def losses(self, network, batch):
        return batch.criterion(network(batch.tokens, batch.regions).logits, batch.targets)


class Weighted(Curriculum):
    def __init__(self, weight=1.0, lacking=0):
        self.weight, self.lacking = weight, lacking

    def plan(self, epoch):
        size = len(epoch.pool)
        return Plan(epoch.rng.permutation(size), weights=np.full(size - self.lacking, self.weight))


class WithReplacement(Curriculum):
    def __init__(self, times):
        self.times = times

    def plan(self, epoch):
        size = len(epoch.pool)
        return Plan(epoch.rng.integers(size, size=round(self.times * size)))


class Changed(Augmentation):
    def __init__(self, **changes):
        self.changes = changes

    def augment(self, train, rng):
        return (record._replace(**self.changes) for record in train)
