"""easy-VQA (Victor Zhou): `<split>/questions.json` beside `<split>/images/`."""

from importlib.util import find_spec
from pathlib import Path

from vqa_cl.data.questions import Questions, Record
from vqa_cl.datasets.readers import values
from vqa_cl.errors import UserError, missing_extra
from vqa_cl.files import parse_json, read_text


def installed_root() -> Path:
    package = find_spec("easy_vqa")
    if package is None or package.origin is None:
        raise missing_extra("easy-vqa", "dataset=easy_vqa without dataset.root")
    return Path(package.origin).parent / "data"


def read_easy_vqa(path: Path) -> Questions:
    """Image ids restart in each split, so an image is named with its folder."""
    rows = parse_json(read_text(path), str(path))
    if not isinstance(rows, list) or not all(isinstance(r, list) and len(r) == 3 for r in rows):
        raise UserError(f"{path} should be a list of [question, answer, image id] rows.")
    records = []
    for number, (question, answer, image) in enumerate(rows):
        where = f"{path}, entry {number + 1}"
        image = f"{path.parent.name}/images/{values.text_value(image, 'image id', where)}"
        text, answers = values.question_text(question, where), values.answer_list(answer, where)
        records.append(Record(number, image, text, answers))
    return Questions.from_records(records, path)
