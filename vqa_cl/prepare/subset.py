"""A chosen part of a training set: as `vqa-cl select` stores it, and as a run takes it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError
from vqa_cl.files import read_versioned

FORMAT = 1
SCORES_FILE = "scores.parquet"
SELECTION_FILE = "selection.json"
COLUMNS = ("question_id", "record", "score", "chosen")  # Of SCORES_FILE.


@dataclass(frozen=True)
class Subset:
    """The chosen records of a training set."""

    records: dict[str, int]  # By question id: the place of its record in the file.
    origin: str  # See `Prepared.origin`.
    about: dict[str, Any]  # How it was chosen, for results.json.
    unusable: list[str]  # Images of rows that were left out, for which no features can be made.
    name: str = "The subset"  # For messages.

    @classmethod
    def load(cls, folder: Path) -> "Subset":
        """Read what `vqa-cl select` wrote there."""
        document, columns = _read(folder)
        rows = zip(columns["question_id"], columns["record"], columns["chosen"], strict=True)
        records = {str(key): place for key, place, is_chosen in rows if is_chosen}
        name = f"dataset.subset={folder}"
        return cls(records, document["origin"], document["choice"], document["unusable"], name)

    def rows_in(self, train: Questions, origin: str) -> NDArray[np.int64]:
        """The rows of the chosen records. Refuses another training set than its own."""
        if origin != self.origin:
            raise UserError(
                f"{self.name} was made from other data: the training files differ from those that "
                "`vqa-cl select` read, or dataset.shift does. Run it again on these."
            )
        assert train.as_written
        places = train.as_written.place
        found = {
            str(key): place
            for key, place in zip(train.ids, places.tolist(), strict=True)
            if str(key) in self.records
        }
        if not found or any(self.records[key] != place for key, place in found.items()):
            raise UserError(
                f"{self.name} has other question ids than this training set. Give `vqa-cl select` "
                "and `vqa-cl train` the same settings under dataset."
            )
        if len(found) < len(self.records):
            console.warn(
                f"This run has only {len(found):,} of the {len(self.records):,} chosen rows. The "
                "others are left out of its training set."
            )
        return np.flatnonzero(np.isin(places, [*found.values()]))


def ranks_in(folder: Path | str) -> NDArray[np.float32]:
    """A difficulty for each training record, in the file's order, from `vqa-cl select`'s folder.

    The records that it would choose first have the lowest.

    Example:
        CurriculumTrainer(model, args, curriculum=Chosen(), reference=ranks_in("outputs/fifth"))
    """
    document, columns = _read(Path(folder).expanduser())
    ranks = 1 - np.array(columns["score"], np.float32)
    places, firsts = np.unique(columns["record"], return_index=True)
    if document["records"] is None:  # Its file holds other splits too.
        return ranks[firsts]
    every = np.ones(document["records"], np.float32)  # A record that was not read comes last.
    every[places] = ranks[firsts]
    return every


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    from vqa_cl.formats.tables.parquet import Parquet  # PyArrow is slow to import.

    for name in (SELECTION_FILE, SCORES_FILE):
        if not (folder / name).is_file():
            raise UserError(f"{folder} has no {name}. Name the `out` of `vqa-cl select`.")
    document = read_versioned(folder / SELECTION_FILE, FORMAT)
    table = Parquet(folder / SCORES_FILE)
    missing = [name for name in COLUMNS if name not in table.names]
    if missing:
        raise UserError(f"{table.path} has no column {missing[0]}. Run `vqa-cl select` again.")
    return document, {name: list(table.column(name)) for name in COLUMNS}
