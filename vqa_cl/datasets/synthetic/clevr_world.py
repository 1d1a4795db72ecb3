"""The world behind `dataset=clevr_world`: small scenes, and questions as long as CLEVR's."""

import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from vqa_cl.data.image_keys import image_name
from vqa_cl.data.programs import ATTRIBUTES
from vqa_cl.data.questions import Record
from vqa_cl.datasets.synthetic.executor import Scene
from vqa_cl.datasets.synthetic.long_questions import LongAsker
from vqa_cl.datasets.synthetic.scenes import random_scene
from vqa_cl.errors import require_number

MOST_OBJECTS = 10  # As in CLEVR, whose answers count no further.


@dataclass
class ClevrWorldSettings:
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
    rng, each = random.Random(f"{settings.seed} {split}"), settings.questions_per_image
    given: dict[str, Counter[str]] = defaultdict(Counter)
    for image in range(settings.train_images if split == "train" else settings.eval_images):
        scene, name = _scene_of(settings, split, rng), image_name(split, image)
        asker = LongAsker(scene, rng)
        yield (
            {"image_index": image, "image_filename": name, **scene},
            [
                Record(image * each + number, name, text, [answer], program=program)
                for number, (program, text, answer) in enumerate(
                    asker.balanced(given) for _ in range(each)
                )
            ],
        )


def _scene_of(settings: ClevrWorldSettings, split: str, rng: random.Random) -> Scene:
    """Which objects a scene has decides its split, wherever they stand."""
    while True:
        scene = random_scene(rng, settings.grid, (settings.min_objects, settings.max_objects))
        things = sorted([thing[name] for name in ATTRIBUTES] for thing in scene["objects"])
        if (zlib.crc32(repr(things).encode()) % 8 == 0) == (split == "val"):
            return scene
