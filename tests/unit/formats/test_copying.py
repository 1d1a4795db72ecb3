"""Records that are copied out of a user's file read back as those records, in the same format."""

import gzip
import json

import openpyxl
import pyarrow
import pytest
from pyarrow import parquet
from records import ROWS, save

from vqa_cl.formats.benchmarks.declared import Naming
from vqa_cl.formats.tables.copying import annotations_of, copy_records
from vqa_cl.formats.tables.questions import read_questions

FIELDS = list(ROWS[0])
KEYED = {str(row["question_id"]): {k: row[k] for k in FIELDS[1:]} for row in ROWS}


def copied(source, wanted=(0, 2)):
    target = source.parent / "out" / source.name
    target.parent.mkdir()
    assert copy_records(source, target, wanted, "questions", Naming()) == 3
    return target


def read(path):
    return [record._replace(place=0) for record in read_questions([path]).records]


@pytest.mark.parametrize("kind", ["json", "jsonl", "json.gz", "csv", "tsv", "parquet", "xlsx"])
def test_every_kind_of_file(tmp_path, kind):
    source = save(tmp_path / f"train.{kind}", [row | {"note": "é"} for row in ROWS])
    assert read(copied(source)) == read(source)[::2]


def by_column(rows):
    return {name: [row[name] for row in rows] for name in FIELDS}


SHAPES = {
    "under a key": lambda rows: {"info": {"v": 1}, "licences": [1, 2, 3], "questions": rows},
    "under any key": lambda rows: {"name": "mine", "items": rows},
    "keyed by id": lambda rows: {str(r["question_id"]): KEYED[str(r["question_id"])] for r in rows},
    "columns": by_column,
    "pandas": lambda rows: {n: {str(r["question_id"]): r[n] for r in rows} for n in FIELDS},
    "pandas, split": lambda rows: {
        "columns": FIELDS,
        "index": [row["image_id"] for row in rows],
        "data": [[*row.values()] for row in rows],
    },
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_json_keeps_its_shape(tmp_path, shape):
    source = save(tmp_path / "train.json", json.dumps(shape(ROWS)))
    assert json.loads(copied(source).read_bytes()) == shape(ROWS[::2])


def test_json_keeps_what_the_reader_shortens_or_cannot_encode(tmp_path):
    people = [{"answer": "no", "answer_id": 1, "answer_confidence": "yes"}]
    chat = [{"from": "human", "value": "<image>\n\ud83d?"}, {"from": "gpt", "value": "猫"}]
    rows = [{"id": n, "conversations": chat, "answers": people, "x": None} for n in range(3)]
    assert json.loads(copied(save(tmp_path / "a.json", json.dumps(rows))).read_bytes()) == rows[::2]


def test_lines_are_copied_byte_for_byte(tmp_path):
    head = "\ufeffMy questions\r\n\r\nImage;Question;Answer\r\n"
    rows = ['007;"Two\r\nlines?";1,50\r\n', "b;Why?;no\r\n;;\r\n", "c; Spaces?;  yes"]
    source = tmp_path / "train.csv.gz"
    source.write_bytes(gzip.compress("".join([head, *rows]).encode()))
    assert gzip.decompress(copied(source).read_bytes()).decode() == head + rows[0] + rows[2]


def test_parquet_keeps_its_types_and_metadata(tmp_path):
    columns = {
        "image": [{"bytes": bytes([n]), "path": None} for n in range(3)],
        "level": pyarrow.array([1, 2, 3], pyarrow.int8()),
    }
    table = pyarrow.table(columns, metadata={"huggingface": "{}"})
    parquet.write_table(table, tmp_path / "train.parquet")
    found = parquet.read_table(copied(tmp_path / "train.parquet"))
    assert found.equals(table.take([0, 2]))
    assert found.schema.metadata == table.schema.metadata


def test_a_text_in_a_workbook_does_not_become_a_formula(tmp_path):
    book = openpyxl.Workbook()
    for row in (["image", "question", "answer"], *([n, "Sum?", "=1+1"] for n in range(3))):
        book.active.append(row)
        book.active.cell(book.active.max_row, 3).data_type = "s"
    book.save(tmp_path / "train.xlsx")
    cell = openpyxl.load_workbook(copied(tmp_path / "train.xlsx")).active["C3"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


def test_annotations_are_found_by_id_and_not_by_place(tmp_path):
    path = save(tmp_path / "train_annotations.json", ROWS[::-1])
    assert annotations_of([31, 12], path, Naming()) == {2, 1}


@pytest.mark.parametrize("wanted", [(), (0,)])
def test_a_shard_of_one_record(tmp_path, wanted):
    source = save(tmp_path / "train-0-of-2.jsonl", ROWS[:1])
    assert copy_records(source, tmp_path / "out", wanted, "questions", Naming()) == 1
    assert (tmp_path / "out").read_bytes() == (source.read_bytes() if wanted else b"")
