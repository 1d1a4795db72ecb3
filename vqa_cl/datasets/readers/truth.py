"""The file that `vqa-cl eval annotations=` names."""

from pathlib import Path

from vqa_cl.data.conventions import Conventions
from vqa_cl.datasets.readers.clevr import clevr_records
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.fields import Columns, Fields
from vqa_cl.datasets.readers.records.predictions import Guesses
from vqa_cl.datasets.readers.records.questions import Reading, read_truth
from vqa_cl.errors import UserError


def open_truth(path: Path, columns: Columns | None = None, given: Guesses | None = None) -> Reading:
    """A pattern such as `validation-*.parquet` names several shards."""
    paths = [path]
    if not path.exists() and kind_of(path) == "parquet":
        paths = sorted(path.parent.glob(path.name)) or paths
    fields = Fields(paths, "annotations", columns)
    if _is_clevr(fields):
        if fields.spelled("question_index"):
            fields.taken["question_id"] = "question_index"
        return Reading(clevr_records(path), [fields], Conventions())
    reading = given.read_truth(fields) if given else read_truth(fields)
    if "answer" in fields.named and not fields.spelled(fields.named["answer"]):
        raise fields.lacks("answer")
    if "answer" not in fields.taken:
        raise UserError(f"{path} has no answer column to score against. {fields.lacks('answer')}")
    return reading


def _is_clevr(fields: Fields) -> bool:
    """Its programs give the question types. Its relatives' files have names of all kinds."""
    marked = any(map(fields.spelled, ("question_index", "image_index")))
    marked |= fields.table.path.name.lower().startswith(("clevr_", "clevr-"))
    plain = fields.find("answer") == "answer" and not fields.find("question_id", vague=False)
    return marked and plain and kind_of(fields.table.path) == "json"
