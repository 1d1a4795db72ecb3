"""Times the reading of a generated file with the layout and size of LLaVA's mix of 665,000 chats.

python scripts/many_chats.py FOLDER

The file is written to FOLDER/train.json, unless it is there.
"""

import json
import random
import resource
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from vqa_cl.data.open_vocabulary import OpenVocabulary
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache


class Part(NamedTuple):
    chats: int
    turns: int  # On average, as are the two below.
    question_words: int
    reply_words: int
    has_picture: bool = True


# Short answers, regions and captions, long replies, and text alone.
PARTS = (
    Part(310_000, 6, 12, 1),
    Part(157_000, 6, 14, 5),
    Part(157_000, 2, 12, 90),
    Part(41_000, 6, 35, 130, has_picture=False),
)


def write_chats(path: Path) -> None:
    rng = random.Random(0)
    letters = "etaoinshrdlucm"
    words = ["".join(rng.choices(letters, k=rng.randint(2, 7))) for _ in range(20_000)]

    def text(about: int) -> str:
        return " ".join(rng.choices(words, k=rng.randint(1, 2 * about - 1))).capitalize()

    def chat(number: int, part: Part) -> dict[str, Any]:
        turns = []
        for _ in range(rng.randint(1, 2 * part.turns - 1)):
            reply = text(part.reply_words) + ("." if part.reply_words > 1 else "")
            turns.append({"from": "human", "value": f"{text(part.question_words)}?"})
            turns.append({"from": "gpt", "value": reply})
        if not part.has_picture:
            return {"id": f"text_{number}", "conversations": turns}
        turns[0]["value"] = f"<image>\n{turns[0]['value']}"
        image = f"coco/train2017/{rng.randrange(350_000):012d}.jpg"
        return {"id": f"{number:012d}", "image": image, "conversations": turns}

    parts = [part for part in PARTS for _ in range(part.chats)]
    with path.open("w", encoding="utf-8") as file:
        for number, part in enumerate(parts):
            file.write(",\n" if number else "[\n")
            file.write(json.dumps(chat(number, part), indent=2))
        file.write("\n]\n")


def main(folder: Path) -> None:
    path = folder / "train.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_chats(path)
    cache = StageCache(folder / f"cache_{time.time_ns()}")
    started = time.perf_counter()
    data = prepare_questions(DatasetSettings(root=folder), cache, reader=OpenVocabulary)
    chats = len(data.train.questions.training_rows)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    size = path.stat().st_size / 1e9
    print(f"{chats:,} chats in {size:.2f} GB: read in {seconds:.0f} s, with at most {peak:.1f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
