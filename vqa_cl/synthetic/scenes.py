"""The world behind `dataset=clevr_demo`: objects on a grid, and programs that run on them."""

import operator
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.image_keys import image_name
from vqa_cl.data.programs import (
    ATTRIBUTES,
    CATEGORIES,
    RELATIONS,
    last_step,
    split_module,
    to_nodes,
)
from vqa_cl.data.questions import Record
from vqa_cl.errors import require_number

Scene = Mapping[str, Any]  # `objects` and `relationships`, as in CLEVR's scene files.
_PLAIN: dict[str, Callable[..., Any]] = {
    "count": len,
    "exist": bool,
    "union": operator.or_,
    "intersect": operator.and_,
    "greater_than": operator.gt,
    "less_than": operator.lt,
}
SPLITS = ("train", "val")
GRID = 4
FEATURE_WIDTH = 32
OBJECTS = (3, 6)
# How often each category is drawn.
CATEGORY_WEIGHTS = (0.24, 0.13, 0.09, 0.45, 0.09)
TRIES_FOR_BALANCE = 8
TRIES_IN_CATEGORY = 20
PLACES = {"behind": "behind", "front": "in front of", "left": "left of", "right": "right of"}
COMPARISONS = {
    "equal_integer": "Are there as many {} as {}?",
    "greater_than": "Are there more {} than {}?",
    "less_than": "Are there fewer {} than {}?",
}


class IllPosed(ValueError):
    """The program speaks of "the" object where there is none, or several."""


def answer(program: str, scene: Scene) -> str:
    """Run a program on a scene, and give its answer as text."""
    value = evaluate(program, scene)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


def evaluate(program: str, scene: Scene) -> Any:
    """The value of a program or of a branch: a set of objects, an object, or an answer."""
    values: list[Any] = []
    for module, inputs in to_nodes(program):
        values.append(_apply(module, [values[source] for source in inputs], scene))
    return values[-1]


def _apply(module: str, inputs: list[Any], scene: Scene) -> Any:
    objects = scene["objects"]
    function, literal = split_module(module)
    verb, _, attribute = function.partition("_")
    match verb, inputs:
        case "scene", []:
            return set(range(len(objects)))
        case "filter", [members]:
            return {member for member in members if objects[member][attribute] == literal}
        case "unique", [members]:
            if len(members) != 1:
                raise IllPosed(f"{len(members)} objects fit where one must")
            return min(members)
        case "relate", [anchor]:
            return set(scene["relationships"][literal][anchor])
        case "same", [anchor]:
            value = objects[anchor][attribute]
            return {at for at, other in enumerate(objects) if other[attribute] == value} - {anchor}
        case "query", [member]:
            return objects[member][attribute]
        case "equal", [first, second]:
            return first == second
    return _PLAIN[function](*inputs)


@dataclass
class SceneSettings:
    """The settings under `dataset.scenes`."""

    seed: int = 0
    train_images: int = 2000
    eval_images: int = 400
    questions_per_image: int = 10
    noise: float = 0.3  # The deviation of feature noise; each attribute's signal has 0.5.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = 0 if name in ("seed", "noise") else 1
            require_number(f"dataset.scenes.{name}", value, least)


class Phrase(NamedTuple):
    """A question or a part of one, as a program and in words."""

    program: str
    text: str


def generate(
    settings: SceneSettings, split: str
) -> Iterator[tuple[NDArray[np.float32], list[Record]]]:
    """Each scene's features, (width, rows, columns), and its questions."""
    shared = np.random.default_rng(settings.seed)
    codes = {v: shared.normal(0, 0.5, FEATURE_WIDTH) for vs in ATTRIBUTES.values() for v in vs}
    noise = np.random.default_rng([settings.seed, 1 + SPLITS.index(split)])
    rng = random.Random(f"{settings.seed} {split}")
    given: dict[str, Counter[str]] = defaultdict(Counter)
    for image in range(settings.train_images if split == "train" else settings.eval_images):
        scene = random_scene(rng, GRID, OBJECTS)
        records = []
        features = noise.normal(0, settings.noise, (FEATURE_WIDTH, GRID, GRID))
        for thing in scene["objects"]:
            features[:, thing["row"], thing["column"]] += sum(codes[thing[a]] for a in ATTRIBUTES)
        for number in range(settings.questions_per_image):
            (program, text), result = _Asker(scene, rng).balanced(given)
            key = image * settings.questions_per_image + number
            name = image_name(split, image)
            records.append(Record(key, name, text, [result], program=program))
        yield features.astype(np.float32), records


def random_scene(rng: random.Random, grid: int, counts: tuple[int, int]) -> Scene:
    """Draw objects on a square grid. `counts` is the least and the most objects."""
    places = [divmod(cell, grid) for cell in rng.sample(range(grid**2), rng.randint(*counts))]
    objects = [
        {"row": row, "column": column, **{a: rng.choice(vs) for a, vs in ATTRIBUTES.items()}}
        for row, column in places
    ]
    directions = {"behind": (0, -1), "front": (0, 1), "left": (1, -1), "right": (1, 1)}
    relationships = {
        name: [
            [at for at, other in enumerate(places) if (other[axis] - place[axis]) * sign > 0]
            for place in places
        ]
        for name, (axis, sign) in directions.items()
    }
    return {"objects": objects, "relationships": relationships}


class _Asker:
    """Draws questions about one scene. A draw that does not fit it raises IllPosed."""

    def __init__(self, scene: Scene, rng: random.Random) -> None:
        self.scene = scene
        self.rng = rng

    def balanced(self, given: dict[str, Counter[str]]) -> tuple[Phrase, str]:
        """Draw a question and its answer.

        Draws again if the answer is the commonest so far for its last step, as CLEVR does.
        """
        for _ in range(TRIES_FOR_BALANCE):
            question = self._well_posed()
            result = answer(question.program, self.scene)
            counts = given[last_step(question.program)]
            if counts[result] < max(counts.values(), default=0):
                break
        counts[result] += 1
        return question, result

    def _well_posed(self) -> Phrase:
        """Draw a question that fits the scene. This ends, since any scene allows counting."""
        while True:
            (modules,) = self.rng.choices(list(CATEGORIES.values()), CATEGORY_WEIGHTS)
            for _ in range(TRIES_IN_CATEGORY):
                with suppress(IllPosed):
                    return self._question(self.rng.choice(modules))

    def _question(self, last: str) -> Phrase:
        if last in ("count", "exist"):
            things = self._combined() if self.rng.random() < 0.25 else self._things()
            wording = "How many {} are there?" if last == "count" else "Are there any {}?"
            return Phrase(f"{last} {things.program}", wording.format(things.text))
        if last in COMPARISONS:
            first, second = self._things(), self._things()
            program = f"{last} count {first.program} count {second.program}"
            return Phrase(program, COMPARISONS[last].format(first.text, second.text))
        verb, _, attribute = last.partition("_")
        first = self._thing(attribute)
        if verb == "query":
            return Phrase(f"{last} {first.program}", f"What {attribute} is {first.text}?")
        second = self._thing(attribute)
        if evaluate(first.program, self.scene) == evaluate(second.program, self.scene):
            raise IllPosed("an object is compared with itself")
        program = f"{last} query_{attribute} {first.program} query_{attribute} {second.program}"
        return Phrase(program, f"Is {first.text} the same {attribute} as {second.text}?")

    def _combined(self) -> Phrase:
        if self.rng.random() < 0.5:
            first, second = self._things(), self._things()
            return Phrase(
                f"union {first.program} {second.program}", f"{first.text} or {second.text}"
            )
        first, second = self._related(), self._related()
        program = f"intersect {first.program} {second.program}"
        return Phrase(program, f"things {first.text} and {second.text}")

    def _things(self) -> Phrase:
        values = {name: self.rng.choice(values) for name, values in ATTRIBUTES.items()}
        return self._filtered(self._source(), values, "s")

    def _thing(self, unsaid: str = "", source: Phrase | None = None) -> Phrase:
        """One object, described without the attribute that the question asks for."""
        source = source or self._source(unsaid)
        members = sorted(evaluate(source.program, self.scene))
        if not members:
            raise IllPosed("there is no object to describe")
        thing = self.scene["objects"][self.rng.choice(members)]
        described = self._filtered(source, {a: thing[a] for a in ATTRIBUTES if a != unsaid}, "")
        program = f"unique {described.program}"
        evaluate(program, self.scene)  # Raises IllPosed unless exactly one object fits.
        return Phrase(program, f"the {described.text}")

    def _source(self, unsaid: str = "") -> Phrase:
        chance = self.rng.random()
        if chance < 0.6:
            return Phrase("scene", "")
        if chance < 0.85:
            return self._related()
        attribute = self.rng.choice([name for name in ATTRIBUTES if name != unsaid])
        anchor = self._thing(attribute, Phrase("scene", ""))
        return Phrase(
            f"same_{attribute} {anchor.program}", f"of the same {attribute} as {anchor.text}"
        )

    def _related(self) -> Phrase:
        relation = self.rng.choice(RELATIONS)
        anchor = self._thing(source=Phrase("scene", ""))
        return Phrase(f"relate[{relation}] {anchor.program}", f"{PLACES[relation]} {anchor.text}")

    def _filtered(self, source: Phrase, values: dict[str, str], ending: str) -> Phrase:
        """`source` under one or two of `values`."""
        chosen = self.rng.sample(list(values), self.rng.randint(1, 2))
        names = [name for name in values if name in chosen]
        filters = [f"filter_{name}[{values[name]}]" for name in reversed(names)]
        words = [values[name] for name in names]
        if "shape" not in names:
            words.append("thing")
        text = f"{' '.join(words)}{ending} {source.text}"
        return Phrase(" ".join([*filters, source.program]), text.strip())
