"""Pairing for features without detector labels: this project's own extension of KDDAug."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from vqa_cl.augment.kddaug.originals import ImageIndex, Images, Original
from vqa_cl.augment.kddaug.pairs import Block, share_out
from vqa_cl.data.nouns import IGNORED, Tagger

DENIALS = ("no", "0")
NOUN_SETS_KEPT = 4096


def mentioned_objects(originals: Sequence[Original], tagger: Tagger) -> dict[int, set[str]]:
    """The nouns of each image's own questions and answers, unless the answer denies them."""
    named = sorted({a for q in originals if q.answer_type == "other" for a in q.majority})
    answer_nouns = {
        answer: {noun.singular for noun in nouns} - IGNORED
        for answer, nouns in zip(named, tagger(named), strict=True)
    }
    objects: dict[int, set[str]] = defaultdict(set)
    for question in originals:
        for image, answer in zip(question.images, question.majority, strict=True):
            if answer not in DENIALS:
                objects[image].update(question.names, answer_nouns.get(answer, ()))
    return objects


def pair_without_labels(
    originals: Sequence[Original], tagger: Tagger, limit: int, rng: np.random.Generator
) -> Iterator[Block]:
    return pair_by_nouns(originals, ImageIndex(mentioned_objects(originals, tagger)), limit, rng)


def pair_by_nouns(
    originals: Sequence[Original], index: ImageIndex, limit: int, rng: np.random.Generator
) -> Iterator[Block]:
    """Each question on images that hold its nouns, with `limit` shared evenly among questions.

    There can be billions of candidates, so they are counted first and then drawn.
    """
    holding = lru_cache(NOUN_SETS_KEPT)(index.holding)  # Many questions have the same nouns.

    def candidates(question: Original) -> tuple[Images, Images]:
        """The images with its nouns, and the places among them of those that it was asked of."""
        images = holding(tuple(sorted(set(question.names))))
        return images, question.places_in(images)

    sizes = np.array(
        [len(every) - len(asked) for every, asked in map(candidates, originals)], np.int64
    )
    for question, size, quota in zip(originals, sizes, share_out(sizes, limit, rng), strict=True):
        if quota:
            (images, asked), places = (
                candidates(question),
                np.sort(rng.choice(size, quota, replace=False)),
            )
            places += (asked - np.arange(len(asked))).searchsorted(places, side="right")
            yield Block(_kind(question), question.text, question.question_type, images[places])


def _kind(question: Original) -> str:
    if question.answer_type in ("yes/no", "number"):
        return question.answer_type
    return "color" if "color" in question.question_type.split() else "other"
