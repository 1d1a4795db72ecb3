"""The record of what a run read. The cache, a resume, a sweep and the report all go by it."""

from collections.abc import Mapping
from typing import Any

# By part, a hash of each input's contents. The first three parts go by split, and the others by
# the setting that names the input.
PARTS = ("questions", "features", "pictures", "code", "sources", "files", "hub")
Record = dict[str, dict[str, Any]]
RECORD_FILE = "read.json"  # Beside a run's progress files.
_BY_SPLIT = PARTS[:3]


def changes(then: Mapping[str, Any], now: Record) -> list[str]:
    """The inputs that differ, in words. A part that `then` did not record cannot tell."""
    found = []
    for part in (part for part in PARTS if part in then):
        names = [*then[part], *now[part]] if part in _BY_SPLIT else [*then[part]]
        for name in dict.fromkeys(names):
            if then[part].get(name) != now[part].get(name):
                found.append(_in_words(part, name))
    return found


def _in_words(part: str, name: str) -> str:
    if part in (*_BY_SPLIT, "code"):
        return f"the {part} of {name}"
    return f"its {name}" if part == "sources" else f"what {name} names"


def named_inputs(record: Mapping[str, Any]) -> dict[str, str]:
    """By setting, the hash of the file, folder or published model that it names."""
    return {**record.get("files", {}), **record.get("hub", {})}
