"""KDDAug's two uses of CLIP: which pairs to keep, and which initial answers to trust."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import console
from vqa_cl.augment.kddaug.pairs import KINDS, Pairs
from vqa_cl.augment.settings import ClipSettings
from vqa_cl.data.columns import NO_ANSWER, Column
from vqa_cl.data.nouns import Noun, Tagger, meaningful_nouns, opening_length
from vqa_cl.data.questions import Questions
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.formats.pictures import open_picture
from vqa_cl.hub import load_pretrained
from vqa_cl.runtime.device import Runtime, without_tf32

BATCH_SIZE = 256
PAIRS_PER_BLOCK = 2**14


class Clip:
    """Embeds pictures and texts as unit vectors."""

    def __init__(self, name: str, runtime: Runtime) -> None:
        source = (name, "augment.clip.model", "augment.clip.keep=1 augment.clip.trust=1")
        self._model = load_pretrained("CLIPModel", *source).to(runtime.device).eval()
        self._processor = load_pretrained("CLIPProcessor", *source)
        self._device = runtime.device

    def pictures(self, paths: Sequence[Path]) -> Tensor:
        """Embed picture files: (pictures, width)."""

        def embed(batch: Sequence[Path]) -> Tensor:
            inputs = self._processor(images=[*map(open_picture, batch)], return_tensors="pt")
            pooled = self._model.vision_model(**inputs.to(self._device)).pooler_output
            return self._model.visual_projection(pooled)

        return self._in_batches(embed, paths, "pictures")

    def texts(self, texts: Sequence[str]) -> Tensor:
        """Embed texts: (texts, width)."""

        def embed(batch: Sequence[str]) -> Tensor:
            inputs = self._processor(text=batch, padding=True, truncation=True, return_tensors="pt")
            pooled = self._model.text_model(**inputs.to(self._device)).pooler_output
            return self._model.text_projection(pooled)

        return self._in_batches(embed, texts, "texts")

    @torch.no_grad()
    def _in_batches(
        self, embed: Callable[[Any], Tensor], items: Sequence[Any], unit: str
    ) -> Tensor:
        vectors = torch.empty(len(items), self._model.config.projection_dim)
        with console.progress("CLIP", len(items), unit) as advance, without_tf32():
            for start in range(0, len(items), BATCH_SIZE):
                batch = items[start : start + BATCH_SIZE]
                vectors[start : start + BATCH_SIZE] = embed(batch)
                advance(len(batch))
        return torch.nn.functional.normalize(vectors)


def restate(kind: str, text: str, question_type: str, nouns: Sequence[Noun], answer: str) -> str:
    """Turn a question and its answer into a statement, such as "red bus" or "2 dogs are there"."""
    words = text.split()
    opening = opening_length(text, question_type)
    if kind == "paraphrase" or not nouns:
        return " ".join([answer, *words[opening:]])
    at = nouns[0].position
    after = at + 1 if kind == "other" else at
    return " ".join([*words[opening:at], answer, *words[after:]])


def top_share(scores: NDArray[np.float32], share: float) -> NDArray[np.bool_]:
    """A mask of the highest `share` of the scores; of equal ones, the earlier."""
    mask = np.zeros(len(scores), dtype=bool)
    mask[np.argsort(-scores, kind="stable")[: math.ceil(Fraction(str(share)) * len(scores))]] = True
    return mask


@dataclass
class Judge:
    """Uses CLIP to drop pairs, and initial answers, that do not fit their picture.

    `pictures` has a unit vector for each row of the store that `pairs` uses.
    """

    pairs: Pairs
    train: Questions
    vocabulary: Vocabulary
    tagger: Tagger
    pictures: Tensor
    embed: Callable[[Sequence[str]], Tensor]

    def __post_init__(self) -> None:
        types = np.zeros(len(self.pairs.texts), dtype=np.int32)
        types[self.pairs.question] = self.pairs.question_type
        self._types = [self.train.question_type.names[code] for code in types]
        tagged = zip(self.tagger(self.pairs.texts), self.pairs.texts, self._types, strict=True)
        self._nouns = [meaningful_nouns(*question) for question in tagged]

    def apply(self, settings: ClipSettings) -> Pairs:
        """Distrust first and filter second, each over all pairs, as the official recipe does."""
        pairs = self.pairs
        if settings.trust < 1:
            trusted = self.trusted(settings.trust)
            initial, source = (
                np.where(trusted, c, NO_ANSWER) for c in (pairs.initial, pairs.source)
            )
            pairs = replace(pairs, initial=initial, source=source)
        if settings.keep < 1:
            pairs = pairs.select(np.flatnonzero(top_share(self.relevance(), settings.keep)))
        return pairs

    def relevance(self) -> NDArray[np.float32]:
        """Each pair's mean similarity of its picture to "a photo of a NOUN"; 0 with no noun."""
        prompts = Column.of(f"a photo of a {n.singular}" for nouns in self._nouns for n in nouns)
        counts = torch.tensor([len(nouns) for nouns in self._nouns], dtype=torch.int64)
        codes = torch.from_numpy(prompts.codes)
        vectors = self.embed(prompts.names)
        starts = (counts.cumsum(dim=0) - counts).int()
        means = torch.nn.functional.embedding_bag(codes, vectors, starts, mode="mean")
        return self._similarity(self.pairs.image, means, self.pairs.question)

    def trusted(self, share: float) -> NDArray[np.bool_]:
        """For each kind, the `share` of initial answers whose statement best fits the picture."""
        pairs = self.pairs
        trusted = np.zeros(len(self.pairs), dtype=bool)
        answers = [*self.vocabulary.answers, *self.train.majority.names]
        copied = len(self.vocabulary.answers) + self.train.majority.codes[pairs.source]
        answer = np.where(pairs.source == NO_ANSWER, pairs.initial, copied)
        for code, kind in enumerate(KINDS):
            rows = np.flatnonzero((pairs.kind == code) & pairs.has_initial)
            cases = pairs.question[rows].astype(np.int64) * len(answers) + answer[rows]
            distinct, places = np.unique(cases, return_inverse=True)
            statements = [
                restate(kind, pairs.texts[q], self._types[q], self._nouns[q], answers[a])
                for q, a in zip(*np.divmod(distinct, len(answers)), strict=True)
            ]
            scores = self._similarity(pairs.image[rows], self.embed(statements), places)
            trusted[rows] = top_share(scores, share)
        return trusted

    def _similarity(
        self, images: NDArray[np.int64], vectors: Tensor, places: NDArray[Any]
    ) -> NDArray[np.float32]:
        scores = np.empty(len(images), dtype=np.float32)
        for start in range(0, len(images), PAIRS_PER_BLOCK):
            rows = slice(start, start + PAIRS_PER_BLOCK)
            scores[rows] = (self.pictures[images[rows]] * vectors[places[rows]]).sum(dim=1).numpy()
        return scores
