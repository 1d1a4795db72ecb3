"""The keys that earlier releases gave to a user's questions.

Stopped runs and finished sweeps are known by them. So a split keeps its key for as long as it
reads as it did.
"""

from collections.abc import Mapping, Sequence

from vqa_cl.data.conventions import BY_VOTES, Conventions
from vqa_cl.data.questions import Record
from vqa_cl.data.text import answer_class, trim_answer, without_spreadsheet_zero
from vqa_cl.datasets.readers.layouts import SplitFiles
from vqa_cl.datasets.readers.records.containers import kind_of
from vqa_cl.datasets.readers.records.questions import Reading
from vqa_cl.datasets.readers.records.table import squashed
from vqa_cl.storage.cache import key_of

# The only names that the first release read.
_PLAIN_NAMES = {"image", "imageid", "question", "answer", "answers", "questionid", "program"}
_PLAIN_NAMES |= {"questiontype", "answertype"}


def former_keys(files: SplitFiles, inputs: Mapping[str, object]) -> list[str]:
    """That of the first release, and that of the second."""
    kind, columns = kind_of(files.paths[0]), dict(files.naming.columns if files.naming else {})
    first = {
        **inputs,
        "reader": {"csv": "read_csv", "jsonl": "read_json_lines"}.get(kind, "read_vqa"),
    }
    second = first | {"reading": 4, "kind": kind, "columns": columns, "part": files.part}
    return [key_of(first), key_of(second)]


def first_to_read_alike(reading: Reading) -> int | None:
    """A place in `former_keys`, or None if no earlier release read the files so."""
    fields, records = reading.files[0], reading.records
    kind, ids = kind_of(fields.table.path), [record.id for record in records]
    taken = [{f: squashed(n) for f, n in file.taken.items()} for file in reading.files]
    if kind in ("csv", "jsonl") and taken[0].get("question_id", "questionid") != "questionid":
        if ids != sorted(ids, key=lambda key: (isinstance(key, str), key)):
            return None  # These rows were numbered, and so kept their order.
        del taken[0]["question_id"]
    metric = reading.conventions.metric
    if (metric not in BY_VOTES and not fields.naming.as_stored) or fields.naming.benchmark:
        return None
    names = {name for file in taken for name in file.values()}
    if len(taken) == 2:
        plain = names <= (_PLAIN_NAMES - {"answer"}) | {"multiplechoiceanswer"}
    else:  # The first release took a text for one answer.
        cells = (c.strip() for c in fields.cells("answer") if isinstance(c, str) and c.strip())
        texts = [r.answers[0].strip() for r in records if len(r.answers) == 1]
        plain = kind in ("csv", "jsonl") and names <= _PLAIN_NAMES and {*cells} <= {*texts}
    simple = not (fields.named or reading.scores) and metric not in BY_VOTES[1:]
    return 0 if plain and simple and are_as_at_first(records, reading.conventions) else 1


def are_as_at_first(records: Sequence[Record], rules: Conventions) -> bool:
    """The first release took zeros from ids and from "5.00", and signs from any data's answers."""
    several = {a for record in records for a in (*record.answers, "") if len(record.answers) > 1}
    single = {
        without_spreadsheet_zero(a.strip()) for r in records for a in (*r.answers, r.majority)
    }
    return not any(isinstance(r.id, str) and r.id.isdecimal() for r in records) and (
        rules.official
        or all(
            rules.written(answer) == trim_answer(without_spreadsheet_zero(answer))
            and rules.answer_class(answer) == answer_class(answer)
            for answer in several | single
        )
    )
