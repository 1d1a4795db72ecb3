"""Bottom-up and top-down attention (Anderson et al., 2018), as the KDDAug code builds it."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqa_cl.data.samples import Samples
from vqa_cl.models.base import ModelTask
from vqa_cl.models.batches import Batch, Grouping, Regions, SharedRegions
from vqa_cl.models.blind import BlindSettings, Calibrated, rescale
from vqa_cl.models.classifier import WITH_QUESTION, Output
from vqa_cl.models.gru import QuestionEncoder
from vqa_cl.models.layers import FC, AnswerHead, NormedLinear

PACKED_ROWS = 128  # Each new shape of a product takes time to set up, so its rows are rounded up.
NULL_LOGIT = 2.0


@dataclass
class UpDnSettings(BlindSettings):
    """UpDn's keys under `model`."""

    attention_dropout: float = 0.2
    null_region: bool = False  # Attention may go to nothing, which lets it count.


class UpDn(Calibrated):
    """The question attends to the regions, and is multiplied with what it finds."""

    name = "updn"
    Settings = UpDnSettings
    traits = replace(
        Calibrated.traits, offers=WITH_QUESTION | {"contributions"}, shares_images=True
    )

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        sizes = self.settings
        hidden = self.settings.hidden
        width = task.feature_width
        self.single_answer = bool(settings.get("single_answer"))
        self.encoder = QuestionEncoder(len(task.words), sizes.word_dim, hidden)
        self.attention_regions = FC(width, hidden)
        self.attention_question = FC(hidden, hidden)
        self.attention_dropout = nn.Dropout(sizes.attention_dropout)
        self.attention_logit = NormedLinear(hidden, 1)
        self.joint_question = FC(hidden, hidden)
        self.joint_image = FC(width, hidden)
        self.classifier = AnswerHead(hidden, len(task.answers), sizes.classifier_dropout)

    def to_plain(self) -> dict[str, Any]:
        return {"single_answer": self.single_answer}

    def calibrate(self, samples: Samples, *, softmax: bool) -> None:
        self.single_answer = softmax  # Later stages keep that loss.
        super().calibrate(samples, softmax=softmax)

    def rescale_layers(self, batch: Batch, layers: list[FC]) -> None:
        # This layer goes by all regions, whether or not `forward` leaves the padding out.
        assert batch.regions is not None
        rescale(self.attention_regions, (batch.regions.features,))
        layers.remove(self.attention_regions)
        super().rescale_layers(batch, layers)

    def forward(
        self, tokens: Tensor, regions: Regions | None, shift: Tensor | None = None
    ) -> Output:
        assert regions is not None
        question = self.encoder(tokens, shift)
        grouping = regions.grouping if isinstance(regions, SharedRegions) else None
        pooled = self._pool(self._query(question), regions, grouping)
        joint = self.joint_question(question) * self.joint_image(pooled)
        return Output(self.classifier(joint), joint, question)

    def encode(self, tokens: Tensor) -> Tensor:
        """(questions, 2, hidden): the attention query and the question's half of `joint`."""
        question = self.encoder(tokens)
        return torch.stack([self._query(question), self.joint_question(question)], dim=1)

    def answer(self, encoded: Tensor, regions: Regions | None, grouping: Grouping) -> Output:
        assert regions is not None
        query, question = encoded.unbind(dim=1)
        joint = question * self.joint_image(self._pool(query, regions, grouping))
        return Output(self.classifier(joint), joint)

    def _pool(self, query: Tensor, regions: Regions, grouping: Grouping | None) -> Tensor:
        """(samples, hidden) -> the features that each sample attends to, (samples, width)."""
        if grouping is None:
            return (self._attend(query[:, None], regions) @ regions.features)[:, 0]
        queries = query.new_zeros(len(regions.features) * grouping.width, query.shape[1])
        queries = queries.index_copy_(0, grouping.slot, query).unflatten(0, (-1, grouping.width))
        pooled = self._attend(queries, regions) @ regions.features
        return pooled.flatten(0, 1).index_select(0, grouping.slot)

    def attention(self, batch: Batch) -> Tensor:
        assert batch.regions is not None
        return self._attend(self._query(self.encoder(batch.tokens))[:, None], batch.regions)[:, 0]

    def _query(self, question: Tensor) -> Tensor:
        """The question's half of the attention logit.

        The paper's `linear(FC(v) * FC(q))` equals the dot product of `FC(v)` with this, plus a
        bias. That form needs no (regions, hidden) product for each sample.
        """
        projected = self.attention_question(question)
        return projected * self.attention_logit.weight.to(projected.dtype)

    def _attend(self, queries: Tensor, regions: Regions) -> Tensor:
        """(images, questions, hidden) -> weights, (images, questions, regions)."""
        logits = self._match(queries, regions).float() + self.attention_logit.bias
        if regions.mask is None:
            return self._softmax(logits)
        # With no region to attend to, all weights are 0.
        mask = regions.mask[:, None]
        return self._softmax(logits.masked_fill(~mask, torch.finfo(logits.dtype).min)) * mask

    def _softmax(self, logits: Tensor) -> Tensor:
        """Weights that sum to 1 pool three dogs into one dog, so the paper's UpDn cannot count.

        A null region, of features 0, takes less of the weight the more regions match.
        """
        if not self.settings.null_region:
            return logits.softmax(dim=2)
        return functional.pad(logits, (0, 1), value=NULL_LOGIT).softmax(dim=2)[..., :-1]

    def _match(self, queries: Tensor, regions: Regions) -> Tensor:
        """The dot product of each query with each region's key: (images, questions, regions)."""
        features, mask = regions
        few_questions = self.training or queries.shape[1] == 1
        may_pack = features.is_cpu and few_questions and not torch.compiler.is_compiling()
        if may_pack and mask is not None and mask.sum() < mask.numel() / 2:
            return self._match_unpadded(queries, features, mask)
        return queries @ self._keys(features).mT

    def _match_unpadded(self, queries: Tensor, features: Tensor, mask: Tensor) -> Tensor:
        """The same without keys for the padding. On a CPU that pays if it is most regions."""
        count = int(mask.sum())
        count += -count % PACKED_ROWS
        places = (~mask).flatten().argsort(stable=True)[:count]
        keys = self._keys(features.flatten(0, 1)[places])
        asked = queries.index_select(0, places // mask.shape[1])
        products = (keys[:, None] * asked).sum(2, dtype=torch.float32)
        logits = products.new_zeros(mask.numel(), queries.shape[1]).index_copy(0, places, products)
        return logits.unflatten(0, mask.shape).mT

    def _keys(self, features: Tensor) -> Tensor:
        """The region's half of the attention logit."""
        return self.attention_dropout(self.attention_regions(features))
