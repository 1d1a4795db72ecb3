"""The training set as KDDAug looks at it: distinct questions, and each image's objects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.nouns import Noun, Tagger, meaningful_nouns
from vqa_cl.data.samples import Split
from vqa_cl.data.store import LabelNames
from vqa_cl.data.targets import soft_targets
from vqa_cl.data.vocabulary import Vocabulary

Images = NDArray[np.int64]  # Sorted rows of the feature store.
COMMON_SHARE = 0.005


@dataclass(frozen=True)
class Original:
    """A distinct training question. Its types are those of its first sample."""

    text: str
    question_type: str
    nouns: list[Noun]
    rows: list[int]  # Its samples in the training split.
    images: list[int]  # One for each sample.
    answers: list[frozenset[str]]  # For each sample, its answers that are in the vocabulary.
    majority: list[str]
    answer_types: list[str]
    first_answers: Sequence[str] = ()  # For each sample, the first listed of its `answers`, or "".

    @property
    def answer_type(self) -> str:
        return self.answer_types[0]

    @property
    def names(self) -> list[str]:
        """Its nouns, in the singular."""
        return [noun.singular for noun in self.nouns]

    def is_new(self, images: Images) -> NDArray[np.bool_]:
        """A mask of the images that the question was not asked of in the training set."""
        return ~np.isin(images, self.images) if len(self.images) > 1 else images != self.images[0]

    def places_in(self, images: Images) -> NDArray[np.int64]:
        """The positions in `images` of the question's own images, found by bisection."""
        own = np.array(sorted(set(self.images)))
        places = images.searchsorted(own)
        return places[places != images.searchsorted(own, side="right")]


def distinct_questions(train: Split, vocabulary: Vocabulary, tagger: Tagger) -> list[Original]:
    """Group the training samples by question text, in the order of their first question id."""
    questions = train.questions
    targets = soft_targets(questions, vocabulary.answer_index)
    given = np.where(targets.scores > 0, targets.answers, -1)
    images = train.rows[questions.image.codes]
    by_text = np.argsort(questions.text.codes, kind="stable")
    groups = np.split(by_text, np.bincount(questions.text.codes).cumsum()[:-1])
    texts = questions.text.names
    names = [*vocabulary.answers, ""]
    first = given[np.arange(len(given)), (given >= 0).argmax(axis=1)]
    return [
        Original(
            text=text,
            question_type=questions.question_type[rows[0]],
            nouns=meaningful_nouns(nouns, text, questions.question_type[rows[0]]),
            rows=rows.tolist(),
            images=images[rows].tolist(),
            answers=[
                frozenset(vocabulary.answers[answer] for answer in answers if answer >= 0)
                for answers in given[rows].tolist()
            ],
            majority=[questions.majority[row] for row in rows],
            answer_types=[questions.kind[row] for row in rows],
            first_answers=[names[answer] for answer in first[rows].tolist()],
        )
        for text, nouns, rows in zip(texts, tagger(texts), groups, strict=True)
    ]


class ImageIndex:
    """Finds the images that hold some objects."""

    def __init__(self, objects: Mapping[int, Iterable[str]]) -> None:
        holders: dict[str, list[int]] = {}
        for image in sorted(objects):
            for name in set(objects[image]):
                holders.setdefault(name, []).append(image)
        self._holders = {name: np.array(rows, dtype=np.int64) for name, rows in holders.items()}
        # A mark for each image is quicker than a search, and worth its memory for common objects.
        every = np.arange(max(objects, default=0) + 1)
        self._marks = {
            name: np.isin(every, rows)
            for name, rows in self._holders.items()
            if len(rows) > COMMON_SHARE * len(every)
        }

    def holding(self, names: Sequence[str]) -> Images:
        """The images that hold all of `names`; none if there are no names."""
        if not names or any(name not in self._holders for name in names):
            return np.empty(0, dtype=np.int64)
        rarest, *others = sorted(set(names), key=lambda name: len(self._holders[name]))
        return reduce(self._also_holding, others, self._holders[rarest])

    def _also_holding(self, few: Images, name: str) -> Images:
        if name in self._marks:
            return few.compress(self._marks[name].take(few))
        many = self._holders[name]
        return few[many.take(many.searchsorted(few), mode="clip") == few]


class Detection(NamedTuple):
    """An object that the detector found in an image."""

    name: str
    attribute: str  # Empty if the region has none.


Detections = dict[int, list[Detection]]  # By row of the store, in the order of the regions.


def confident_detections(train: Split, names: LabelNames, min_confidence: float) -> Detections:
    """Each training image's detected objects with a confidence above `min_confidence`."""
    assert train.store is not None and train.store.labels is not None
    labels = train.store.labels
    offsets = train.store.offsets
    objects, attributes = names
    confident = (labels.objects >= 0) & (labels.object_confidence > min_confidence)
    detections = {}
    for image in np.unique(train.rows).tolist():
        regions = offsets[image] + np.flatnonzero(confident[offsets[image] : offsets[image + 1]])
        found = zip(labels.objects[regions], labels.attributes[regions], strict=True)
        detections[image] = [
            Detection(objects[name], attributes[attribute] if attribute >= 0 else "")
            for name, attribute in found
        ]
    return detections
