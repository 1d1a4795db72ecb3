"""Three questions, and the files that hold them."""

import csv
import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
from PIL import Image

from vqa_cl.formats.benchmarks.layouts import LAYOUTS
from vqa_cl.formats.tables.fields import Fields
from vqa_cl.formats.tables.questions import read_questions, read_truth
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache

IDS, IMAGES = [31, 12, 47], [3, 1, 4]
TEXTS = ["Is the gate shut?", "What is the roof made of?", "How many geese, roughly?"]
PEOPLE = [["no"] * 10, ["slate"] * 2 + ["tile"] * 8, ["7"] * 3 + ["6"] * 7]
GUESSES = ["no", "slate", "7"]
VQA = (100 + 60 + 90) / 3
ROWS = [
    {"question_id": key, "image_id": image, "question": text, "answers": people}
    for key, image, text, people in zip(IDS, IMAGES, TEXTS, PEOPLE, strict=True)
]
RESULTS = [{"question_id": key, "answer": said} for key, said in zip(IDS, GUESSES, strict=True)]


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (["Results"], [], list(content[0]), *(row.values() for row in content)):
            book.active.append([str(cell) if isinstance(cell, list) else cell for cell in row])
        book.create_sheet("Notes").append(["Nothing here"])
        book.save(path)
    elif path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, content[0], delimiter=",\t"[path.suffix == ".tsv"])
            writer.writeheader()
            writer.writerows(content)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(json.dumps(content).encode()))
    elif path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in content))
    else:
        path.write_text(json.dumps(content, indent=1))
    return path


def shaped(make):
    return [make(row, said) for row, said in zip(ROWS, GUESSES, strict=True)]


def single(*answers):
    return [
        {"question_id": n, "image": n, "question": f"What is on sign {n}?", "answer": answer}
        for n, answer in enumerate(answers)
    ]


def picture(colour):
    stream = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(stream, "PNG")
    return stream.getvalue()


def splits_in(root, **settings):
    """The questions of each split."""
    cache = StageCache(root.parent / "cache")
    data = prepare_questions(DatasetSettings(root=root, leaks="keep", **settings), cache)
    return {name: split.questions for name, split in data.splits.items()}


def questions_in(path):
    return read_questions([path]).questions


def truth_in(path):
    return read_truth(Fields([path], "annotations")).questions


def other_splits(root):
    return [name for name in LAYOUTS["custom"].names(root) if name != "train"]
