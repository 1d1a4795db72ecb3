"""Pairing for features without detector labels: this project's own extension of KDDAug."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from vqa_cl.augment.kddaug.originals import ImageIndex, Images, Original
from vqa_cl.augment.kddaug.pairs import Block, share_out
from vqa_cl.data.nouns import IGNORED, Tagger

DENIALS = ("no", "0")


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
    alike: dict[frozenset[str], list[int]] = defaultdict(list)  # The questions with these nouns.
    for number, question in enumerate(originals):
        alike[frozenset(question.names)].append(number)

    def candidates() -> Iterator[tuple[int, Images]]:
        for names, numbers in alike.items():
            yield from product(numbers, [index.holding([*names])])

    # By question: the places among its candidates of the images that it was asked of.
    sizes, asked = np.zeros(len(originals), np.int64), dict[int, Images]()
    for number, images in candidates():
        asked[number] = originals[number].places_in(images)
        sizes[number] = len(images) - len(asked[number])
    quotas = share_out(sizes, limit, rng)
    drawn = {
        number: np.sort(rng.choice(sizes[number], quotas[number], replace=False))
        for number in np.flatnonzero(quotas).tolist()
    }
    for number, images in candidates():
        if (places := drawn.get(number)) is not None:
            skipped = asked[number] - np.arange(len(asked[number]))
            drawn[number] = images[places + skipped.searchsorted(places, side="right")]
    for number, images in drawn.items():
        question = originals[number]
        yield Block(kind_of(question), question.text, question.question_type, images)


def kind_of(question: Original) -> str:
    if question.answer_type in ("yes/no", "number"):
        return question.answer_type
    return "color" if "color" in question.question_type.split() else "other"
