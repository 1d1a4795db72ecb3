"""The execution engine of Johnson et al. (2017): a network assembled from a program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.data.programs import arity
from vqa_cl.data.vocabulary import ProgramVocabulary
from vqa_cl.errors import require_choice
from vqa_cl.models.base import ModelTask
from vqa_cl.models.batches import Grouping, Regions
from vqa_cl.models.classifier import Classifier, Output
from vqa_cl.models.engine.by_level import Weights, levels_of, run_levels
from vqa_cl.models.engine.by_module import Graph, graph_of, in_few_calls
from vqa_cl.models.settings import require_sizes

TYPICAL_NODES = 12
SMALL_MAP = 2048  # Cells times channels.


@dataclass
class EngineSettings:
    """The execution engine's keys under `model`."""

    module_dim: int = 128
    projection_dim: int = 512
    hidden: int = 1024
    classifier_dropout: float = 0.0
    init: str = "default"  # Or `uniform` or `identity`.

    def __post_init__(self) -> None:
        require_sizes(self)
        require_choice("model.init", self.init, ("default", "uniform", "identity"))


class Block(nn.Module):
    """A module: a residual block, after a projection of the two inputs if it has two."""

    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        self.projection = nn.Conv2d(2 * width, width, 1) if inputs == 2 else None
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, *inputs: Tensor) -> Tensor:
        maps = inputs[0]
        if self.projection:
            maps = self.projection(torch.cat(inputs, dim=1)).relu_()
        return self.second(self.first(maps).relu_()).add_(maps).relu_()


class ExecutionEngine(Classifier):
    """Runs a module for each step of the question's program, on the image's feature map."""

    name = "execution_engine"
    Settings = EngineSettings
    traits = replace(
        Classifier.traits,
        vocabulary=ProgramVocabulary,
        grid=True,
        skips_parameters=True,
        why_no_glove="The execution engine reads no words, so leave model.glove out.",
        why_no_augmentation=(
            "The execution engine needs questions with programs. Augmented ones have none, so it "
            "needs augment=none."
        ),
    )
    single_answer = tokens_on_host = True
    eval_batch_size = None

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        sizes = self.settings
        width = sizes.module_dim
        projected = sizes.projection_dim
        self.stem = nn.Sequential(
            nn.Conv2d(task.feature_width, width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(inplace=True),
        )
        self.arities = [*map(arity, task.words)]
        # Torch allows no dot in the name of a layer.
        self.blocks = nn.ModuleDict(
            {quote(m, "[]/").replace(".", "%2E"): Block(width, arity(m)) for m in task.words}
        )
        self.projection = nn.Conv2d(width, projected, 1)
        self.hidden = nn.Linear(projected * (task.grid // 2) ** 2, sizes.hidden)
        self.dropout = nn.Dropout(sizes.classifier_dropout)
        self.output = nn.Linear(sizes.hidden, len(task.answers))
        self.to(memory_format=torch.channels_last)
        if sizes.init == "uniform":
            self.initialise_uniformly()
        elif sizes.init == "identity":
            self.initialise_as_identity()

    @property
    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks.values() if isinstance(block, Block)]

    @property
    def values_per_sample(self) -> int:
        sizes = self.settings
        maps = TYPICAL_NODES
        if self.runs_by_level(self.output.weight.device):
            maps *= 5  # Three maps for each node, and a level's patches and weights.
        return self.task.grid**2 * (maps * sizes.module_dim + sizes.projection_dim)

    def initialise_uniformly(self) -> None:
        """Glorot's uniform weights, and zero biases."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    @torch.no_grad()
    def initialise_as_identity(self) -> None:
        """The stem and the one-input modules start by passing each cell on as it is.

        The classifier then sees the scene from the first step, however long the program.
        """
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
                nn.init.zeros_(layer.bias)
                wide = layer.weight.shape[2:] == (3, 3)  # Only its centre gets weights.
                nn.init.kaiming_normal_(layer.weight.zero_()[..., 1, 1] if wide else layer.weight)
        for layer in self.stem:
            if isinstance(layer, nn.Conv2d) and layer.in_channels <= layer.out_channels:
                nn.init.dirac_(layer.weight)
        for block in self._blocks:
            nn.init.zeros_(block.second.weight)

    def compile(self, *given: Any, **named: Any) -> None:
        """Each batch has a graph of its own, so there is nothing to compile once."""

    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        return self._execute(tokens, regions, range(len(tokens)))

    def answer(self, encoded: Tensor, regions: Regions | None, grouping: Grouping) -> Output:
        return self._execute(encoded, regions, grouping.image.tolist())

    def maps(self, regions: Regions) -> Tensor:
        """(images, cells, width) -> (images, width, rows, columns), channels last, not copied."""
        return regions.features.unflatten(1, (self.task.grid, -1)).permute(0, 3, 1, 2)

    def classify(self, maps: Tensor) -> Output:
        """From each program's last map to its logits."""
        # The maximum and ReLU commute, and there are fewer values after the maximum.
        pooled = functional.max_pool2d(self.projection(maps), 2).relu()
        joint = self.hidden(pooled.flatten(1)).relu_()
        return Output(self.output(self.dropout(joint)), joint)

    def _execute(self, programs: Tensor, regions: Regions | None, images: Sequence[int]) -> Output:
        assert regions is not None
        graph = graph_of(programs.tolist(), images, len(regions.features), self.arities)
        run = self._by_level if self.runs_by_level(regions.features.device) else self._by_module
        return self.classify(run(regions, graph))

    def runs_by_level(self, device: torch.device) -> bool:
        """Both ways give the same result. On a CPU, large maps are faster module by module."""
        return device.type != "cpu" or self.task.grid**2 * self.settings.module_dim <= SMALL_MAP

    def _by_level(self, regions: Regions, graph: Graph) -> Tensor:
        blocks = self._blocks
        stems = self.stem(self.maps(regions))
        layers = [[b.first for b in blocks], [b.second for b in blocks]]
        projections = [b.projection for b in blocks if b.projection]
        if projections:
            layers.append(projections)
        joins = np.cumsum(np.equal(self.arities, 2)) - 1
        weights = [Weights.of(layer, stems.dtype) for layer in layers]
        found = run_levels(stems.permute(0, 2, 3, 1), levels_of(graph), joins, weights)
        return found.permute(0, 3, 1, 2)

    def _by_module(self, regions: Regions, graph: Graph) -> Tensor:
        blocks = self._blocks
        # Each node's map, as (rows, columns, width), so that stacks have their channels last.
        values = dict(enumerate(self.stem(self.maps(regions)).movedim(1, 3)))

        def stacked(nodes: Sequence[int]) -> Tensor:
            return torch.stack([values[node] for node in nodes]).movedim(3, 1)

        for call in in_few_calls(graph):
            inputs = [stacked(nodes) for nodes in zip(*call.inputs, strict=True)]
            found = blocks[call.module](*inputs)
            values.update(zip(call.nodes, found.movedim(1, 3), strict=True))
        return stacked(graph.results)
