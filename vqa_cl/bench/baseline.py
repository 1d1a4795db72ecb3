"""The networks computed the plain way, in float32: the benchmark's baseline and the tests' oracle.

It does the official code's work. For UpDn that is all 14 GRU steps, an attention product for
every region and sample, and in training a gradient for the features. The execution engine takes
one sample at a time through its modules.
"""

import torch
from torch import Tensor

from vqa_cl.curricula.ecl import softmax_entropy
from vqa_cl.data.programs import MODULES, to_nodes
from vqa_cl.models.base import Network
from vqa_cl.models.batches import Batch, Regions
from vqa_cl.models.criteria import bce
from vqa_cl.models.engine.network import ExecutionEngine
from vqa_cl.models.updn import UpDn
from vqa_cl.training.optimiser import OPTIMISERS
from vqa_cl.training.settings import TrainSettings


def plain_logits(
    network: UpDn, tokens: Tensor, features: Tensor, mask: Tensor | None = None
) -> Tensor:
    """(samples, length) and (samples, regions, width) -> (samples, answers)."""
    states, _ = network.encoder.gru(network.encoder.embedding(tokens))
    question = states[:, -1]
    product = network.attention_regions(features) * network.attention_question(question)[:, None]
    logits = network.attention_logit(network.attention_dropout(product))
    attention = (logits if mask is None else logits.where(mask[..., None], -torch.inf)).softmax(
        dim=1
    )
    pooled = (attention * features).sum(dim=1)
    return network.classifier(network.joint_question(question) * network.joint_image(pooled))


def plain_engine_logits(network: ExecutionEngine, programs: Tensor, features: Tensor) -> Tensor:
    """(samples, length) and (samples, width, rows, columns) -> (samples, answers)."""
    results = []
    for program, stem in zip(programs.tolist(), network.stem(features).split(1), strict=True):
        values: list[Tensor] = []
        for module, inputs in to_nodes(" ".join(MODULES[m] for m in program if m < len(MODULES))):
            values.append(network.blocks[module](*([values[at] for at in inputs] or [stem])))
        results.append(values[-1])
    pooled = torch.max_pool2d(network.projection(torch.cat(results)).relu(), 2)
    return network.output(network.dropout(network.hidden(pooled.flatten(1)).relu()))


class PlainTrainer:
    """Trains a network step by step, as the official code does."""

    def __init__(self, network: Network, settings: TrainSettings) -> None:
        self.network = network.to(memory_format=torch.contiguous_format)
        self.settings = settings
        kinds = OPTIMISERS | {"adam": torch.optim.Adam}
        self.optimiser = kinds[settings.optimiser](network.parameters(), lr=settings.lr)

    def laid_out(self, batch: Batch) -> Batch:
        """The batch as `step` takes it: feature maps have their channels first."""
        if not (isinstance(self.network, ExecutionEngine) and batch.regions):
            return batch
        return batch._replace(regions=Regions(self.network.maps(batch.regions).contiguous()))

    def step(self, batch: Batch) -> float:
        """One optimiser step. Returns the batch's mean loss."""
        assert batch.regions is not None
        network = self.network.train()
        features = batch.regions.features
        if isinstance(network, ExecutionEngine):
            logits = plain_engine_logits(network, batch.tokens, features)
        else:
            assert isinstance(network, UpDn)
            features = features.detach().requires_grad_()
            logits = plain_logits(network, batch.tokens, features, batch.regions.mask)
        loss = batch.criterion(logits, batch.targets).mean()
        self.optimiser.zero_grad()
        loss.backward()
        if self.settings.max_grad_norm is not None:
            torch.nn.utils.clip_grad_norm_(network.parameters(), self.settings.max_grad_norm)
        self.optimiser.step()
        return loss.item()


@torch.no_grad()
def plain_scores(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each sample's loss and prediction entropy."""
    assert isinstance(network, UpDn) and batch.regions is not None
    logits = plain_logits(network.eval(), batch.tokens, batch.regions.features)
    return bce(logits, batch.targets).cpu(), softmax_entropy(logits).cpu()
