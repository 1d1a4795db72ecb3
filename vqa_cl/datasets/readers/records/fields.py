"""What a table's columns mean: the known names, and the user's under `dataset.columns`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from itertools import islice, product, repeat
from pathlib import Path
from typing import Any

from vqa_cl.datasets.readers.records.containers import open_table
from vqa_cl.datasets.readers.records.embedded import is_picture
from vqa_cl.datasets.readers.records.table import KEY, VALUE, squashed
from vqa_cl.errors import UserError, some


@dataclass
class Columns:
    """The files' own name for each field. A dot reaches into a nested one."""

    image: str | None = None
    question: str | None = None
    answer: str | None = None
    question_id: str | None = None
    prediction: str | None = None
    question_type: str | None = None
    answer_type: str | None = None
    program: str | None = None
    split: str | None = None

    @property
    def named(self) -> dict[str, str]:
        return {field: name for field, name in asdict(self).items() if name}


# Each field's names in ranks. The first rank that a table has counts; two names of it are a tie.
KNOWN: dict[str, tuple[str, ...]] = {
    "question_id": ("question_id", "qid,ques_id,qa_id", KEY),
    "image": (
        "image",
        "image_id",
        "img,img_id,image_name,img_name,image_path,img_path,image_file,image_filename,file_name",
    ),
    "question": ("question", "sent,question_text,question_str,query"),
    "answer": ("answer", "answers", "direct_answers,gt_answer,gt_answers,ground_truth,gt"),
    "prediction": (
        "prediction",
        "predictions,pred,preds,predicted,predicted_answer,pred_answer,model_answer,"
        "model_prediction,generated_answer,direct_answer,filtered_resps",
    ),
    "question_type": ("question_type",),
    "answer_type": ("answer_type",),
    "program": ("program",),
    "split": ("split", "set_name,phrase_type"),
    "majority": ("multiple_choice_answer",),
    "row": ("doc_id",),  # lmms-eval's place of a question in its data set.
    "prompt": ("input,prompt",),
}
# Names that may mean something else. They count only if no name above is there, even nested.
VAGUE: dict[str, tuple[str, ...]] = {
    "question_id": ("id", "index"),
    "question": ("text,prompt",),
    "answer": ("label,labels,target,multiple_choice_answer", VALUE),
    "prediction": ("answer", f"text,response,output,model_output,generated_text,{VALUE}"),
}
_ALSO = {"image": "imageid", "answer": "answers"}  # Joined files may change between these.
_NOT_NESTED = ("label", "labels", "answer", "answers")  # Their keys are answers.
_MEANINGS = {
    squashed(name): field
    for ranks in (VAGUE, dict(reversed(KNOWN.items())))
    for field, names in ranks.items()
    for name in ",".join(names).split(",")
}


def meanings(names: Iterable[str], named: Mapping[str, str]) -> set[str]:
    """The fields that these names could stand for."""
    own = {squashed(name): field for field, name in named.items()}
    return {own.get(key) or _MEANINGS.get(key, "") for key in map(squashed, names)} - {""}


def is_filled(value: object) -> bool:
    if isinstance(value, dict) and "answer" in value:
        return is_filled(value["answer"])
    if isinstance(value, list | dict):
        return any(map(is_filled, value.values() if isinstance(value, dict) else value))
    if isinstance(value, str):
        return value.strip() not in ("", "[]")
    return value is not None and value == value  # NaN is how pandas writes an empty cell.


class Fields:
    """A table read by meaning. `taken` records which column stood for each field asked for."""

    def __init__(self, paths: Sequence[Path], holds: str, columns: Columns | None = None) -> None:
        self.named = columns.named if columns else {}
        self.table = open_table(paths, holds, lambda names: len(meanings(names, self.named)))
        self.taken: dict[str, str] = {}
        if not len(self.table):
            raise UserError(f"{self.table.path} holds no {holds}.")

    @cached_property
    def nested(self) -> list[str]:
        outer = (name for name in self.table.names if squashed(name) not in _NOT_NESTED)
        return [inner for name in outer for inner in self.table.nested_names(name)]

    @cached_property
    def pictures(self) -> str | None:
        """The column of the pictures themselves, if there is one."""
        wanted = [self.named.get("image", ""), *KNOWN["image"], "picture,photo,image_bytes"]
        names = (name for rank in wanted for name in self._among(self.table.names, rank))
        return next((name for name in names if any(map(is_picture, self.head(name)))), None)

    def head(self, name: str) -> Iterator[Any]:
        """The first cells, which tell what kind of column it is."""
        return islice(self.table.cells(name), 100)

    def spelled(self, name: str) -> str | None:
        """`name` as the table spells it, if it has it."""
        found = [own for own in self.table.names if squashed(own) == squashed(name)]
        if not found and (outer := "." in name and self.spelled(name.rpartition(".")[0])):
            found = [
                own for own in self.table.nested_names(outer) if squashed(own) == squashed(name)
            ]
        return next(iter(found), None)

    def find(self, field: str, *, vague: bool = True, first: str = "") -> str | None:
        """The column for `field`, noted in `taken`. `first` goes before the known names."""
        if name := self.candidate(field, vague=vague, first=first):
            self.taken[field] = name
        return name

    def candidate(
        self, field: str, *, vague: bool = True, first: str = "", but: str = ""
    ) -> str | None:
        name = self.spelled(self.named[field]) if field in self.named else None
        ranks = [(first, *KNOWN[field]), VAGUE.get(field, ()) if vague else ()]
        return name or self._known(field, ranks, but)

    def require(self, field: str) -> str:
        if not (name := self.find(field)):
            raise self.lacks(field)
        return name

    def lacks(self, field: str) -> UserError:
        wanted = f"called {self.named[field]}" if field in self.named else f"for the {field}"
        return UserError(
            f"{self.table.path} has no field {wanted}. It has {self.listed}. "
            f"Name the right one with dataset.columns.{field}=NAME."
        )

    def tie(self, field: str, names: Sequence[str]) -> UserError:
        return UserError(
            f"In {self.table.path}, {' and '.join(names)} could each be the {field}. It has "
            f"{self.listed}. Choose with dataset.columns.{field}=NAME."
        )

    @property
    def listed(self) -> str:
        return some([f"{name:.40}" for name in (*self.table.names, *self.nested)], 30)

    def cells(self, field: str) -> Iterator[Any]:
        """Those of a field that was found, and None for each row of one that was not."""
        if not (name := self.taken.get(field)):
            return repeat(None, len(self.table))
        other = field not in self.named and field == squashed(name) and _ALSO.get(field)
        if other := other and self.spelled(other):
            pairs = zip(self.table.cells(name), self.table.cells(other), strict=True)
            return (second if first is None else first for first, second in pairs)
        return self.table.cells(name)

    def places(self) -> Iterator[str]:
        return map(self.table.place, range(len(self.table)))

    def _known(self, field: str, ranks: Sequence[Sequence[str]], but: str) -> str | None:
        """An empty column gives way to a filled one, unless that has a vague name."""
        others = {squashed(but), *(squashed(n) for key, n in self.named.items() if key != field)}
        empty = None
        for group in ranks:
            for names, rank in product((self.table.names, self.nested), group):
                found = [name for name in self._among(names, rank) if squashed(name) not in others]
                found = [name for name in found if not self._is_decoy(field, name)]
                filled = [name for name in found if any(map(is_filled, self.table.cells(name)))]
                if filled and all(map(partial(self.are_equal, filled[0]), filled[1:])):
                    return filled[0]
                if filled and field in vars(Columns()):
                    raise self.tie(field, filled)
                empty = empty or next(iter(found), None)
            if empty:
                break
        return empty

    def _is_decoy(self, field: str, name: str) -> bool:
        """lmms-eval's `submission` holds the guess, and its `target` may be a field's name."""
        if field == "answer" and name == "target":
            return all(cell in ("answer", "answers") for cell in self.head(name))
        if field == "answer":
            return name.startswith("submission.")
        return field == "image" and name == self.pictures

    @staticmethod
    def _among(names: Sequence[str], rank: str) -> list[str]:
        wanted = {*map(squashed, rank.split(","))}
        return [name for name in names if squashed(name).rpartition(".")[2] in wanted - {""}]

    def are_equal(self, first: str, second: str) -> bool:
        pairs = zip(self.table.cells(first), self.table.cells(second), strict=True)
        return all(str(one) == str(other) for one, other in pairs)


def describe(path: Path, taken: Mapping[str, str]) -> str:
    return f"{path.name}: " + ", ".join(f"{field} from {name}" for field, name in taken.items())
