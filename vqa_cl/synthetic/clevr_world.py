"""The world behind `dataset=clevr_world`: small scenes, and questions as long as CLEVR's."""

import operator
import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from vqa_cl.data.image_keys import image_name
from vqa_cl.data.programs import ATTRIBUTES, CATEGORIES, RELATIONS
from vqa_cl.data.questions import Record
from vqa_cl.errors import require_number
from vqa_cl.synthetic.scenes import COMPARISONS, PLACES, IllPosed, Scene, random_scene

MOST_OBJECTS = 10  # As in CLEVR, whose answers count no further.
# How often each category is drawn, as in CLEVR.
CLEVR_WEIGHTS = (0.24, 0.13, 0.09, 0.36, 0.18)
CHANCE_OF_FILTER = 0.5
TRIES_FOR_BALANCE = 8
TRIES_FOR_KIND = 40
_TESTS = {"equal_integer": operator.eq, "greater_than": operator.gt, "less_than": operator.lt}


@dataclass
class ClevrWorldSettings:
    """The settings under `dataset.clevr_world`."""

    seed: int = 0
    train_images: int = 24_000
    eval_images: int = 500
    questions_per_image: int = 10
    grid: int = 2  # Objects stand on a square of this many places along a side.
    min_objects: int = 3
    max_objects: int = 4

    def __post_init__(self) -> None:
        places = min(self.grid**2, MOST_OBJECTS)
        limits = {
            "seed": (0,),
            "grid": (2, MOST_OBJECTS),
            "min_objects": (2, places),
            "max_objects": (self.min_objects, places),
        }
        for name, value in vars(self).items():
            require_number(f"dataset.clevr_world.{name}", value, *limits.get(name, (1,)))


def generate(settings: ClevrWorldSettings, split: str) -> Iterator[tuple[Scene, list[Record]]]:
    """Each scene as CLEVR's files have it, and its questions. No scene of val is one of train."""
    rng = random.Random(f"{settings.seed} {split}")
    each = settings.questions_per_image
    given: dict[str, Counter[str]] = defaultdict(Counter)
    for image in range(settings.train_images if split == "train" else settings.eval_images):
        scene = _scene_of(settings, split, rng)
        name = image_name(split, image)
        asker = LongAsker(scene, rng)
        records = []
        for number in range(each):
            program, text, answer = asker.balanced(given)
            records.append(Record(image * each + number, name, text, [answer], program=program))
        yield {"image_index": image, "image_filename": name, **scene}, records


def _scene_of(settings: ClevrWorldSettings, split: str, rng: random.Random) -> Scene:
    """Draw a scene for a split. Its objects decide its split, wherever they stand."""
    while True:
        scene = random_scene(rng, settings.grid, (settings.min_objects, settings.max_objects))
        things = sorted([thing[name] for name in ATTRIBUTES] for thing in scene["objects"])
        if (zlib.crc32(repr(things).encode()) % 8 == 0) == (split == "val"):
            return scene


class Phrase(NamedTuple):
    """A part of a question, as a program and in words."""

    program: str
    text: str
    members: frozenset[int]  # The objects that it stands for.


class Asked(NamedTuple):
    """A whole question, with its program and its answer."""

    program: str
    text: str
    answer: str


class LongAsker:
    """Draws long questions about one scene. A draw that does not fit it raises IllPosed."""

    def __init__(self, scene: Scene, rng: random.Random) -> None:
        self.scene = scene
        self.objects = scene["objects"]
        self.rng = rng
        self.everything = Phrase("scene", "", frozenset(range(len(self.objects))))

    def balanced(self, given: dict[str, Counter[str]]) -> Asked:
        """Draw a question, and again while its answer is the commonest so far for its kind."""
        while True:
            kind, draw = self._kind()
            counts = given[kind]
            found = []
            for _ in range(TRIES_FOR_KIND):
                with suppress(IllPosed):
                    found.append(draw())
                    rare = counts[found[-1].answer] < max(counts.values(), default=0)
                    if rare or len(found) == TRIES_FOR_BALANCE:
                        break
            if found:
                counts[found[-1].answer] += 1
                return found[-1]

    def _kind(self) -> tuple[str, Callable[[], Asked]]:
        rng = self.rng
        last = rng.choice(rng.choices(list(CATEGORIES.values()), CLEVR_WEIGHTS)[0])
        if last in COMPARISONS or last.startswith("equal_"):
            hops = rng.randint(0, 1), rng.randint(0, 1)
            return f"{last} {hops}", lambda: self._comparison(last, hops)
        ways = ["0", "1", "2", "3", "same", "same"]
        if last != "exist":
            ways.append("and")
        if last == "count":
            ways += ["or", "or"]
        way = rng.choice(ways)
        return f"{last} {way}", lambda: self._single(last, way)

    def _comparison(self, last: str, hops: tuple[int, int]) -> Asked:
        if last in COMPARISONS:
            first, second = (self._things(self._chain(count)) for count in hops)
            step = "count"
            text = COMPARISONS[last].format(first.text, second.text)
            holds = _TESTS[last](len(first.members), len(second.members))
        else:
            attribute = last.removeprefix("equal_")
            first, second = (self._thing(self._chain(count), attribute) for count in hops)
            step = f"query_{attribute}"
            text = f"Is {first.text} the same {attribute} as {second.text}?"
            holds = self._value(first, attribute) == self._value(second, attribute)
        if first.program == second.program or (step != "count" and first.members == second.members):
            raise IllPosed("something is compared with itself")
        return Asked(f"{last} {step} {first.program} {step} {second.program}", text, _said(holds))

    def _single(self, last: str, way: str) -> Asked:
        asked = last.removeprefix("query_")
        if way == "or":
            first, second = self._side_of_union(), self._side_of_union()
            program = f"count union {first.program} {second.program}"
            text = f"How many objects are {first.text} or {second.text}?"
            return Asked(program, text, str(len(first.members | second.members)))
        if way == "and":
            first, second = self._chain(1), self._chain(1)
            program = f"intersect {first.program} {second.program}"
            text = f"{first.text} and {second.text}"
            source = Phrase(program, text, first.members & second.members)
        else:
            source = self._alike(asked) if way == "same" else self._chain(int(way))
        if asked in ATTRIBUTES:
            thing = self._thing(source, asked)
            text = f"What {asked} is {thing.text}?"
            return Asked(f"{last} {thing.program}", text, self._value(thing, asked))
        program, text, members = self._things(source)
        if last == "count":
            return Asked(f"count {program}", f"How many {text} are there?", str(len(members)))
        return Asked(f"exist {program}", f"Are there any {text}?", _said(bool(members)))

    def _side_of_union(self) -> Phrase:
        hops = 1 if self.rng.random() < 0.3 else 0
        return self._things(self._chain(hops))

    def _value(self, thing: Phrase, attribute: str) -> str:
        return self.objects[min(thing.members)][attribute]

    def _chain(self, hops: int) -> Phrase:
        """What lies in some direction from an object, which is found in the same way."""
        if not hops:
            return self.everything
        anchor = self._thing(self._chain(hops - 1))
        sides = {r: self.scene["relationships"][r][min(anchor.members)] for r in RELATIONS}
        relation = self.rng.choice([name for name in RELATIONS if sides[name]])
        text = f"{PLACES[relation]} {anchor.text}"
        return Phrase(f"relate[{relation}] {anchor.program}", text, frozenset(sides[relation]))

    def _alike(self, unsaid: str) -> Phrase:
        attribute = self.rng.choice([name for name in ATTRIBUTES if name != unsaid])
        anchor = self._thing(self.everything, attribute)
        alike = self._having({attribute: self._value(anchor, attribute)})
        text = f"of the same {attribute} as {anchor.text}"
        return Phrase(f"same_{attribute} {anchor.program}", text, alike - anchor.members)

    def _things(self, source: Phrase) -> Phrase:
        """A phrase for several objects of `source`.

        Mostly described like an object that is in the scene, though perhaps not in `source`.
        """
        values = self.rng.choice(self.objects)
        if self.rng.random() < 0.2:
            values = {name: self.rng.choice(values) for name, values in ATTRIBUTES.items()}
        return self._described(source, self._some(values), "s")

    def _thing(self, source: Phrase, unsaid: str = "") -> Phrase:
        """One object, described without the attribute that the question asks for.

        As in CLEVR, the description must not fit it alone if `source` is left out.
        """
        for _ in range(TRIES_FOR_BALANCE if source.members else 0):
            values = self._some(self.objects[self.rng.choice(sorted(source.members))], unsaid)
            fitting = self._having(values)
            needless = source is not self.everything and len(fitting) == 1
            if len(fitting & source.members) == 1 and not needless:
                program, text, members = self._described(source, values, "")
                return Phrase(f"unique {program}", f"the {text}", members)
        raise IllPosed("no description fits one object")

    def _some(self, values: dict[str, str], unsaid: str = "") -> dict[str, str]:
        names = (name for name in ATTRIBUTES if name != unsaid)
        return {name: values[name] for name in names if self.rng.random() < CHANCE_OF_FILTER}

    def _having(self, values: dict[str, str]) -> frozenset[int]:
        wanted = values.items()
        return frozenset(at for at, thing in enumerate(self.objects) if wanted <= thing.items())

    def _described(self, source: Phrase, values: dict[str, str], ending: str) -> Phrase:
        filters = [f"filter_{name}[{value}]" for name, value in reversed(values.items())]
        words = list(values.values())
        if "shape" not in values:
            words.append("thing")
        text = f"{' '.join(words)}{ending} {source.text}".strip()
        members = source.members & self._having(values)
        return Phrase(" ".join([*filters, source.program]), text, members)


def _said(holds: bool) -> str:
    return "yes" if holds else "no"
