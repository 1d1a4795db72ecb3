"""KDDAug's paraphrases: a sample's image and target under a question that means nearly the same."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import console
from vqa_cl.augment.kddaug.originals import Original
from vqa_cl.augment.kddaug.pairs import Block
from vqa_cl.data.columns import Column
from vqa_cl.hub import load_pretrained
from vqa_cl.runtime.device import Runtime

TEXTS_PER_BATCH = 256
SEARCH_BLOCK = 4096
NO_NEIGHBOR = -1
NO_MODEL = "none"
_SCENE = re.compile(
    r"\b(?:in|on) (?:the|this|that) (?:photo|photograph|picture|image|scene|shot)\b"
)
_SEEN = re.compile(
    r"\b(?:can|do) you see\b|\bcan be seen\b|\b(?:visible|shown|pictured|seen|here)$"
)
_FILLERS = frozenset(
    ["the", "a", "an", "any", "this", "that", "these", "those", "there", "is", "are", "'s"]
)
_SAME = {"photo": "picture", "image": "picture", "type": "kind", "sort": "kind", "colour": "color"}


@torch.no_grad()
def embed_questions(texts: Sequence[str], name: str, runtime: Runtime) -> Tensor:
    """(texts, width): the direction of the mean last hidden state, without special tokens."""
    key = "augment.paraphrase.model"
    tokenizer = load_pretrained("AutoTokenizer", name, key, "augment.paraphrase.count=0")
    model = load_pretrained("AutoModel", name, key, "augment.paraphrase.count=0")
    model.to(runtime.device).eval()
    means = torch.empty(len(texts), model.config.hidden_size, device=runtime.device)
    by_length = torch.tensor([len(text) for text in texts]).argsort(stable=True)
    with console.progress("Embedding questions", len(texts), "questions") as advance:
        for rows in by_length.split(TEXTS_PER_BATCH):
            inputs = tokenizer(
                [texts[row] for row in rows.tolist()],
                padding=True,
                truncation=True,
                return_special_tokens_mask=True,
                return_tensors="pt",
            ).to(runtime.device)
            is_word = 1 - inputs.pop("special_tokens_mask")
            with runtime.autocast():
                states = model(**inputs).last_hidden_state
            means[rows] = (states.float() * is_word[..., None]).sum(dim=1)
            advance(len(rows))
    return torch.nn.functional.normalize(means)


def nearest_neighbors(directions: Tensor, count: int, min_similarity: float) -> NDArray[np.int64]:
    """(rows, count): each row's most similar other rows, then -1. Only one block is ever held."""
    found = []
    with console.progress("Finding paraphrases", len(directions), "questions") as advance:
        for start in range(0, len(directions), SEARCH_BLOCK):
            queries = directions[start : start + SEARCH_BLOCK]
            best = queries.new_full((len(queries), count), -torch.inf)
            rows = torch.full_like(best, NO_NEIGHBOR, dtype=torch.int64)
            for first in range(0, len(directions), SEARCH_BLOCK):
                block = queries @ directions[first : first + SEARCH_BLOCK].T
                if first == start:
                    block.fill_diagonal_(-torch.inf)
                values, places = block.topk(min(count, block.shape[1]))
                best, chosen = torch.cat([best, values], dim=1).topk(count)
                rows = torch.cat([rows, first + places], dim=1).gather(1, chosen)
            found.append(rows.masked_fill(best <= min_similarity, NO_NEIGHBOR))
            advance(len(queries))
    return torch.cat(found).cpu().numpy()


def without_changed_meaning(texts: Sequence[str], near: NDArray[np.int64]) -> NDArray[np.int64]:
    """Strike out the neighbours whose content words differ from the question's."""
    meanings = Column.of(map(content_of, texts)).codes
    return np.where(meanings[near] == meanings[:, None], near, NO_NEIGHBOR)


def same_meaning_neighbors(texts: Sequence[str], count: int) -> NDArray[np.int64]:
    """(texts, count): for each, the next few that have its content words, then -1."""
    groups: dict[str, list[int]] = {}
    for row, text in enumerate(texts):
        groups.setdefault(content_of(text), []).append(row)
    near = np.full((len(texts), count), NO_NEIGHBOR)
    for rows in groups.values():
        for step in range(min(count, len(rows) - 1)):
            near[rows, step] = np.roll(rows, -1 - step)
    return near


def paraphrase_pairs(
    originals: Sequence[Original], neighbors: NDArray[np.int64]
) -> Iterator[Block]:
    """Ask each training sample's image the questions that are near its own.

    A question is asked of an image once, for the first training sample that leads to it.
    """
    offers: dict[int, list[tuple[int, int]]] = {}
    for question, near in zip(originals, neighbors.tolist(), strict=True):
        for neighbor in near:
            if neighbor != NO_NEIGHBOR:
                offers.setdefault(neighbor, []).extend(
                    zip(question.rows, question.images, strict=True)
                )
    for neighbor, offered in sorted(offers.items()):
        question = originals[neighbor]
        rows, images = np.array(sorted(offered)).T
        images, firsts = np.unique(images, return_index=True)
        new = question.is_new(images)
        yield Block(
            "paraphrase",
            question.text,
            question.question_type,
            images[new],
            source=rows[firsts][new],
        )


def content_of(text: str) -> str:
    """Reduce a question to the words that carry its meaning.

    `text` is in lower case. "how many dogs are in the photo" gives "how many dogs".

    The order of the words stays, and so do singular and plural.
    """
    words = _SEEN.sub("", _SCENE.sub("", text).strip()).split()
    if not words:
        return text
    # "is this an orange" and "is this orange" ask different things, as do "is there a dog" and
    # "is this a dog". So what follows "is" or "are" counts, but for "the" against "this".
    opening = words[:1]
    if words[0] in ("is", "are") and len(words) > 2:
        opening.append("there" if words[1] == "there" else "the")
        if _is_a(words):
            opening.append("a")
    return " ".join([*opening, *(_SAME.get(w, w) for w in words[1:] if w not in _FILLERS)])


def _is_a(words: list[str]) -> bool:
    """Whether it asks what something is, as "is this a cat" does."""
    return words[1] != "there" and not {"a", "an"}.isdisjoint(words[2:])
