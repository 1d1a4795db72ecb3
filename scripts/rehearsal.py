"""A rehearsal at the size of VQA v2 on generated files, with each step's time and memory.

    python scripts/rehearsal.py EMPTY_FOLDER [SCALE ...] [--width 2048]

It needs Linux and about 15 GB of disk, or 75 GB at width 2048. The model is small, so it shows
how the data handling scales; `vqa-cl bench` times the full-size networks.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.questions import Record
from vqa_cl.data.store import ImageRegions, Labels
from vqa_cl.formats.benchmarks.layouts import write_vqa
from vqa_cl.formats.features.labels import LABEL_FILES
from vqa_cl.formats.features.regions import format_row
from vqa_cl.synthetic.world import COLORS

SPLITS = {"train2014": (82_783, 443_757), "val2014": (40_504, 214_354)}  # Images and questions.
POOL = 4_000_000
REGIONS = 36
WIDTH = 16
OBJECTS = 1600
TSV_BYTES = 5e9
NAMES = [f"zu{''.join(chr(97 + int(digit)) for digit in str(n))}o" for n in range(OBJECTS)]
FILLERS = ("here", "there", "now", "really", "still", "too", "again", "also", "nearby", "outside")
SMALL = (
    "model=lmh model.hidden=32 model.word_dim=16 augment.teacher=lmh augment.paraphrase.count=0 "
    "train.epochs=1 finetune.epochs=1 augment.top_k=64"
)


def image(key: int, width: int, rng: np.random.Generator) -> ImageRegions:
    objects = (OBJECTS * rng.random(REGIONS) ** 3).astype(np.int32)
    confidence = np.where(np.arange(REGIONS) < 8, 0.9, 0.3).astype(np.float32)
    colours = rng.integers(len(COLORS), size=REGIONS, dtype=np.int32)
    labels = Labels(objects, confidence, colours, confidence)
    features = rng.random((REGIONS, width), np.float32)
    boxes = np.zeros((REGIONS, 4), np.float32)
    return ImageRegions(str(key), (640, 480), features, boxes, labels)


def questions(
    seen: ImageRegions, ids: NDArray[np.int64], rng: np.random.Generator
) -> Iterator[Record]:
    assert seen.labels
    sure = seen.labels.objects[:8].tolist()
    for key in ids.tolist():
        noun = NAMES[sure[key % 8]]
        other = NAMES[sure[(key + 1) % 8]]
        opening, rest, answer = (
            ("is the", f"{noun} near the {other}", ("yes", "no")[rng.integers(2)]),
            ("how many", f"{noun} are", str(sure.count(sure[key % 8]))),
            ("what color is the", noun, COLORS[seen.labels.attributes[key % 8]]),
            ("what", f"is on the {noun}", other),
        )[rng.integers(4)]
        # KDDAug pairs every wording of the other kinds with every image that fits. With a perfect
        # detector, varied wordings would give it billions of candidates.
        fillers = rng.choice(FILLERS, 2 if opening == "is the" else 0)
        text = " ".join([opening, rest, *fillers])
        kind = {"is the": "yes/no", "how many": "number"}.get(opening, "other")
        yield Record(key, seen.key, text, [answer] * 10, answer, opening, kind)


def write_data(folder: Path, scale: float, width: int = WIDTH) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number, (split, (images, asked)) in enumerate(SPLITS.items()):
        first = number * 10**6
        records = list[Record]()
        ids = np.array_split(first + np.arange(int(asked * scale)), int(images * scale))
        with (folder / f"{split}_obj36.tsv").open("wb") as file:
            for key, own in enumerate(ids, start=first):
                seen = image(key, width, rng)
                file.write(format_row(seen))
                records += questions(seen, own, rng)
        names = f"v2_OpenEnded_mscoco_{split}_questions.json", f"v2_mscoco_{split}_annotations.json"
        write_vqa(records, folder / names[0], folder / names[1], "Generated for a rehearsal.")
    for name, labels in zip(LABEL_FILES, (NAMES, COLORS), strict=True):
        (folder / name).write_text("\n".join(labels), encoding="utf-8")


def measure(title: str, folder: Path, arguments: str, until: str = "") -> None:
    """Run vqa-cl to its end, or until a file appears. Memory leaves out mapped files."""
    started = time.perf_counter()
    peak = 0
    command = [sys.executable, "-m", "vqa_cl", *arguments.split()]
    with (folder / "log.txt").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    while process.poll() is None and not (until and (folder / until).exists()):
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{title} failed; see {folder / 'log.txt'}")
    process.kill()
    print(
        f"{title}: {time.perf_counter() - started:.0f} s, {peak * 1024 / 1e9:.2f} GB private",
        flush=True,
    )


def rehearse(folder: Path, scale: float, width: int = WIDTH) -> None:
    write_data(folder / "data", scale, width)
    train = f"train dataset=vqa_v2 dataset.root=data dataset.features=data {SMALL}"
    train += f" augment.max_pairs={int(POOL * scale)}"
    measure(f"Scale {scale}, whole run", folder, f"{train} out=first")
    results = json.loads((folder / "first/results.json").read_bytes())
    stages = ", ".join(f"{name} {s['seconds']:.0f} s" for name, s in results["stages"].items())
    print(f"  pool {results['augment']['pool']:,}; {stages}")
    again = f"{train} train.lr=0.001 save_minutes=0 out=second"
    measure("  second start, to its first step", folder, again, "second/progress/train.pt")


def import_large_tsv(folder: Path) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    key = 0
    with (folder / "features.tsv").open("wb") as file:
        while file.tell() < TSV_BYTES:
            key += 1
            file.write(format_row(image(key, 2048, rng)))
    (folder / "train.csv").write_text("image,question,answer\n1,Is it?,no\n", encoding="utf-8")
    prepare = "prepare dataset=custom dataset.root=. dataset.features=features.tsv"
    measure(f"Importing {TSV_BYTES / 1e9:.0f} GB of TSV", folder, prepare)
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("scales", nargs="*", default=["0.1", "1"])
    parser.add_argument("--width", type=int, default=WIDTH)
    given = parser.parse_args()
    for share in given.scales:
        rehearse(given.folder / share, float(share), given.width)
    if given.width == WIDTH:  # A wide run has imported a larger file already.
        import_large_tsv(given.folder / "tsv")
