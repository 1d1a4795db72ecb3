"""The generated world behind `dataset=demo`: scenes, a detector's view of them, and questions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vqa_cl.data.questions import Record
from vqa_cl.data.store import ImageRegions, Labels
from vqa_cl.data.text import derive_answer_type, derive_question_type
from vqa_cl.errors import require_number

OBJECTS = (
    "ball",
    "bird",
    "boat",
    "book",
    "car",
    "cat",
    "chair",
    "cup",
    "dog",
    "hat",
    "lamp",
    "toy",
)
COLORS = ("black", "blue", "brown", "green", "pink", "red", "white", "yellow")
COUNTS = ("1", "2", "3", "4")
SPLITS = ("train", "val", "test")

KINDS_PER_SCENE = 3
REGIONS = 12
FEATURE_WIDTH = 64
IMAGE_SIZE = (640, 480)
DETECTOR_ERROR = 0.03  # For each region: of a low confidence, a wrong name and a wrong colour.
PEOPLE = 10
HUMAN_ERROR = 0.08

_PLACES = ("", " here", " in the picture", " in this picture", " in the photo", " in this photo")
_WORDINGS = {
    "exists": ("Is there a {noun}", "Are there any {noun}s", "Can you see a {noun}"),
    "has color": ("Is the {noun} {color}",),
    "count": (
        "How many {noun}s are there",
        "How many {noun}s are visible",
        "How many {noun}s are shown",
        "How many {noun}s can you see",
        "How many {noun}s do you see",
        "How many {noun}s can be seen",
    ),
    "color": (
        "What color is the {noun}",
        "What color are the {noun}s",
        "What color is this {noun}",
        "What color is that {noun}",
        "What is the color of the {noun}",
        "What is the color of this {noun}",
    ),
    "neighbor": ("What stands beside the {noun}", "What appears next to the {noun}"),
}
# Training and `val` prefer these answers, and `test` prefers all the others.
_PREFERRED = frozenset({"yes", *COUNTS[:2], *COLORS[::2], *OBJECTS[::2]})


@dataclass
class WorldSettings:
    """The settings under `dataset.world`."""

    seed: int = 0
    train_images: int = 3000
    eval_images: int = 1000  # For each of `val` and `test`.
    questions_per_image: int = 4
    skew: float = 4.0  # How many times likelier a preferred answer is.
    noise: float = 1.0  # The deviation of feature noise; each signal has deviation 1.

    def __post_init__(self) -> None:
        require_number("dataset.world.seed", self.seed, 0)
        require_number("dataset.world.train_images", self.train_images, 1)
        require_number("dataset.world.eval_images", self.eval_images, 1)
        require_number("dataset.world.questions_per_image", self.questions_per_image, 1, 1000)
        require_number("dataset.world.skew", self.skew, 1, 100)
        require_number("dataset.world.noise", self.noise, 0, 100)


class Group(NamedTuple):
    """The objects of one kind in a scene, which share a colour."""

    kind: int
    color: int
    size: int


class World:
    """Generates the images and questions of `dataset=demo`.

    Scenes are unbiased. As in VQA-CP, a split is biased by which questions it asks.
    """

    def __init__(self, settings: WorldSettings) -> None:
        self._settings = settings
        self._rng = rng = np.random.default_rng(settings.seed)
        self._kinds = rng.normal(size=(len(OBJECTS), FEATURE_WIDTH))
        self._colors = rng.normal(size=(len(COLORS), FEATURE_WIDTH))
        self._crowd = rng.normal(size=FEATURE_WIDTH)
        self._next_image = 1

    def generate(self, split: str) -> Iterator[tuple[ImageRegions, list[Record]]]:
        """Each image of a split, as a detector sees it, with its questions."""
        settings = self._settings
        rng = self._rng
        for _ in range(settings.train_images if split == "train" else settings.eval_images):
            image = self._next_image
            self._next_image += 1
            scene = [
                Group(kind, int(rng.integers(len(COLORS))), 1 + int(rng.integers(len(COUNTS))))
                for kind in rng.choice(len(OBJECTS), KINDS_PER_SCENE, replace=False)
            ]
            numbers = range(settings.questions_per_image)
            questions = [self._record(scene, split, image, number) for number in numbers]
            yield self._detect(str(image), scene), questions

    def _detect(self, key: str, scene: list[Group]) -> ImageRegions:
        """One region for each object, and clutter for the rest.

        A region's features hold its kind, its colour and, as a real receptive field takes in
        its surroundings, a trace of how many of its kind there are.
        """
        rng = self._rng
        kind, color, count = np.array([g for g in scene for _ in range(g.size)]).T
        objects = rng.permutation(REGIONS)[: len(kind)]
        features = rng.normal(scale=self._settings.noise, size=(REGIONS, FEATURE_WIDTH))
        features[objects] += self._kinds[kind] + self._colors[color]
        features[objects] += self._crowd * count[:, None] / len(COUNTS)
        names, colors = (rng.integers(len(all_), size=REGIONS) for all_ in (OBJECTS, COLORS))
        confidence = rng.uniform(0.1, 0.7, REGIONS)
        sure, named, colored = rng.random((3, len(kind))) >= DETECTOR_ERROR
        confidence[objects[sure]] = rng.uniform(0.82, 1.0, sure.sum())
        names[objects[named]] = kind[named]
        colors[objects[colored]] = color[colored]
        corners = np.sort(rng.random((REGIONS, 2, 2)), axis=1) * IMAGE_SIZE
        certainty = confidence.astype(np.float32)
        return ImageRegions(
            key=key,
            size=IMAGE_SIZE,
            features=features.astype(np.float32),
            boxes=corners.reshape(REGIONS, 4).astype(np.float32),
            labels=Labels(names.astype(np.int32), certainty, colors.astype(np.int32), certainty),
        )

    def _record(self, scene: list[Group], split: str, image: int, number: int) -> Record:
        rng = self._rng
        while True:
            question, answer, options = self._ask(scene)
            preferred = (answer in _PREFERRED) != (split == "test")
            if preferred or rng.random() < 1 / self._settings.skew:
                break
        slips = rng.random(PEOPLE) < HUMAN_ERROR
        return Record(
            id=image * 1000 + number,
            image=str(image),
            question=question,
            answers=[self._pick(options) if slip else answer for slip in slips],
            majority=answer,
            question_type=derive_question_type(question),
            answer_type=derive_answer_type(answer),
        )

    def _ask(self, scene: list[Group]) -> tuple[str, str, tuple[str, ...]]:
        """A question, its true answer, and the answers that a careless person might give."""
        rng = self._rng
        subject, neighbor = (scene[at] for at in rng.permutation(len(scene))[:2])
        noun = OBJECTS[subject.kind]
        color = COLORS[subject.color]
        topic = self._pick(tuple(_WORDINGS))
        truthful = rng.random() < 0.5
        answer, options = {
            "count": (str(subject.size), COUNTS),
            "color": (color, COLORS),
            "neighbor": (OBJECTS[neighbor.kind], OBJECTS),
        }.get(topic, ("yes" if truthful else "no", ("yes", "no")))
        if topic == "exists" and not truthful:
            present = {OBJECTS[group.kind] for group in scene}
            noun = self._pick(tuple(name for name in OBJECTS if name not in present))
        if topic == "has color" and not truthful:
            color = self._pick(tuple(name for name in COLORS if name != color))
        wording = self._pick(_WORDINGS[topic]).format(noun=noun, color=color)
        return f"{wording}{self._pick(_PLACES)}?", answer, options

    def _pick(self, options: tuple[str, ...]) -> str:
        return options[self._rng.integers(len(options))]
