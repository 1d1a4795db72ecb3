"""Checks that each name which the user gave, as a setting or in a benchmark file, exists."""

from collections.abc import Collection

from vqa_cl import console
from vqa_cl.errors import UserError
from vqa_cl.evaluation.breakdown import FILE
from vqa_cl.formats.benchmarks.declared import Benchmark, Columns
from vqa_cl.formats.tables.fields import NONE, Fields

Absent = dict[str, str]  # From a name, as messages put it, to the field that it stands for.
SETTING = "dataset.columns."


def absent_names(fields: Fields) -> Absent:
    """The user's names that this table lacks. Another file may still have them."""
    absent = {}
    for field, name in fields.naming.columns.items():
        if name.lower() != NONE and not fields.table.spelled(name):
            absent[f"{SETTING}{field}={name}"] = field
    benchmark = fields.naming.benchmark
    if benchmark and not benchmark.several_layouts:
        absent |= _absent_columns(fields, benchmark)
        absent |= _absent_split_values(fields, benchmark)
    return absent


def _absent_columns(fields: Fields, benchmark: Benchmark) -> Absent:
    wanted = [
        ("fields", field, names)
        for field, names in benchmark.fields.items()
        if field not in fields.naming.columns
    ]
    wanted += [("unscored", "", [name]) for name in benchmark.unscored]
    if benchmark.spare_id:
        wanted.append(("spare_id", "", [benchmark.spare_id]))
    derived = {FILE, *vars(Columns())}
    for name, category in benchmark.categories.items():
        if derived.isdisjoint(category["column"]):
            wanted.append(("categories", "", category["column"]))
        derived.add(name)
    nested = {name.rpartition(".")[2] for name in fields.names}
    absent = {}
    for key, field, names in wanted:
        is_nested = key == "unscored" and names[0] in nested
        if not (is_nested or any(map(fields.table.spelled, names))):
            column = " or ".join(names)
            absent[f"the column {column}, which {benchmark.name} names under {key}"] = field
    return absent


def _absent_split_values(fields: Fields, benchmark: Benchmark) -> Absent:
    if not benchmark.split_values or fields.naming.columns.get("split", "").lower() == NONE:
        return {}
    columns = fields.candidates("split")
    held = {str(cell).strip().lower() for name in columns for cell in fields.table.cells(name)}
    return {
        f"the value {value}, which {benchmark.name} names under split_values": "split"
        for value in benchmark.split_values
        if value.lower() not in held
    }


def in_none(files: Collection[Absent]) -> Absent:
    """The names that each of the files lacks."""
    first, *others = files
    return {name: field for name, field in first.items() if all(name in other for other in others)}


def require_names(
    files: Collection[Absent], unit: str, listed: str, inherited: Collection[str] = ()
) -> None:
    """Refuse a name that the user gave and that all of the files lack.

    The message calls each of the files a `unit`, and shows the `listed` columns. A setting for one
    of the `inherited` fields comes from a checkpoint, and so is not refused.
    """
    for name, field in in_none(files).items():
        if field not in inherited or not name.startswith(SETTING):
            columns = "" if name.endswith("split_values") else f" There are the columns {listed}."
            raise UserError(f"No {unit} has {name}.{columns} Mend that name.")
        if field != "split":
            console.warn(f"No {unit} has {name}, as the checkpoint's data had.")
