"""Questions as rows of `image`, `question` and `answer`: CSV and JSON Lines."""

from pathlib import Path
from typing import Any

from vqa_cl.data.questions import Questions
from vqa_cl.datasets.readers.records.questions import read_questions
from vqa_cl.datasets.readers.records.sheets import HEADER_SEARCH_LINES as HEADER_SEARCH_LINES
from vqa_cl.datasets.readers.records.sheets import SEPARATORS as SEPARATORS

Row = tuple[dict[str, Any], str]  # A released name: values by column, and their place.


def read_csv(path: Path, with_programs: bool = False) -> Questions:
    return read_questions([path], programs=with_programs).questions


def read_json_lines(path: Path, with_programs: bool = False) -> Questions:
    return read_questions([path], programs=with_programs).questions
