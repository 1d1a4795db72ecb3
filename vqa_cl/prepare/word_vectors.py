"""The vectors that a run's words start from: GloVe's, or a text encoder's."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.vocabulary import distinct_words
from vqa_cl.errors import UserError
from vqa_cl.formats import glove
from vqa_cl.hub import load_pretrained
from vqa_cl.models.base import Network
from vqa_cl.prepare.prepared import Prepared
from vqa_cl.storage.cache import StageCache

GLOVE_VERSION = 1
EMBEDDING = "encoder.embedding.weight"
Vectors = dict[str, NDArray[np.float32]]
ENCODER_KEYS = ("model.word_vectors", "model.word_vectors=null")  # For messages.
WORDS_PER_BATCH = 256
DEVIATION = 0.4  # About the standard deviation of GloVe's vectors.


class Glove:
    """The GloVe vectors of a run's words. Without `model.glove` it knows no word."""

    def __init__(self, source: Path | None, width: int) -> None:
        self._width = width
        self.path = glove.find_glove(source, width) if source else None
        self.key: str | None = None  # The file's fingerprint.
        self.vectors: Vectors = {}  # Of the questions' words.

    def look_up(self, words: Collection[str]) -> Vectors:
        """Read the vectors of those words that the file has."""
        return glove.read_glove(self.path, words, self._width) if self.path else {}

    def load(self, data: Prepared, cache: StageCache) -> None:
        """Fill `vectors` for the words of all the data's questions, through the cache."""
        path = self.path
        if not path:
            return

        def build(folder: Path) -> None:
            console.say(f"Reading {path.name}")
            words = distinct_words(split.questions for split in data.splits.values())
            found = self.look_up(words)
            if not found:
                raise UserError(f"{path} has none of the questions' words. {glove.EXPECTED_GLOVE}")
            np.savez(folder / "vectors.npz", words=list(found), vectors=list(found.values()))

        self.key = cache.fingerprint([path])
        inputs = {
            "version": GLOVE_VERSION,
            "file": self.key,
            "width": self._width,
            "questions": data.question_keys,
        }
        with np.load(cache.entry("glove", inputs, build).path / "vectors.npz") as stored:
            self.vectors = dict(zip(stored["words"].tolist(), stored["vectors"], strict=True))

    @torch.no_grad()
    def initialise(self, network: Network, words: list[str]) -> None:
        """Copy the vectors into a network's word embedding, if it has our GRU encoder."""
        if not self.vectors:
            return
        layer = dict(network.named_parameters()).get(EMBEDDING)
        if layer is not None:
            unknown = np.zeros(self._width, dtype=np.float32)
            rows = np.stack([self.vectors.get(word, unknown) for word in words])
            layer[:-1] = torch.from_numpy(rows)


@torch.no_grad()
def start_from_encoder(network: Network, words: list[str], name: str) -> None:
    """`model.word_vectors`: each word starts from what a text encoder makes of it alone.

    The encoder's leading principal components fill as many columns as they can.
    """
    layer = dict(network.named_parameters()).get(EMBEDDING)
    if layer is None:
        return
    source = (name, *ENCODER_KEYS)
    tokenizer, encoder = (load_pretrained(kind, *source) for kind in ("AutoTokenizer", "AutoModel"))
    means = []
    for start in range(0, len(words), WORDS_PER_BATCH):
        batch = words[start : start + WORDS_PER_BATCH]
        inputs = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
        states = encoder(**inputs).last_hidden_state
        mask = inputs["attention_mask"][..., None]
        means.append((states.float() * mask).sum(dim=1) / mask.sum(dim=1))
    vectors = torch.cat(means) - torch.cat(means).mean(dim=0)
    vectors = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[: layer.shape[1]].T
    layer[:-1, : vectors.shape[1]] = vectors * (DEVIATION / vectors.std())
