"""The report's tables, before they take any format."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import takewhile
from statistics import fmean, harmonic_mean, stdev
from typing import Any, NamedTuple

import yaml

from vqa_cl.reporting.comparisons import Comparison, compare, compare_shares
from vqa_cl.reporting.groups import DATA, Group, chosen, collect, differing, frozen, heading, label
from vqa_cl.reporting.runs import HM, NONE

PUBLISHED = "published (not ours)"
PUBLISHED_BEFORE = "published baseline (not ours)"
VQA_SETS = {"vqacp_v2": "test", "vqa_v2": "val"}


class Spread(NamedTuple):
    """A figure's mean and standard deviation over seeds. One seed has no deviation."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        """Summarise one value for each seed."""
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)


Cell = str | int | float | Spread | None
Row = dict[str, Cell]


class Table(NamedTuple):
    """A titled table whose rows map column names to cells."""

    title: str
    explanation: str
    rows: list[Row]

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have a value in any row."""
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) is not None for row in self.rows)]

    def is_numeric(self, column: str) -> bool:
        """Whether the column holds only numbers, and so is aligned to the right."""
        return not any(isinstance(row.get(column), str) for row in self.rows)

    def texts(self) -> list[list[str]]:
        """The rows with every cell as text."""
        columns = self.columns
        return [[shown(row.get(column)) for column in columns] for row in self.rows]

    def widths(self) -> dict[str, int]:
        """Each column's width in characters, with a gap. A heading may wrap between its words."""
        cells = zip(self.columns, *self.texts(), strict=True)
        return {name: 2 + max(map(len, (*name.split(), *texts))) for name, *texts in cells}

    def parts(self, width: int) -> list["Table"]:
        """Cut it into tables about `width` characters wide, which repeat the rows' names."""
        columns = self.columns
        sizes = self.widths()
        names = [*takewhile(lambda name: not self.is_numeric(name), columns[:-1])]
        room = max(width - sum(sizes[name] for name in names), width // 2)
        parts: list[list[str]] = [[]]
        for name in columns[len(names) :]:
            if parts[-1] and sum(sizes[one] for one in (*parts[-1], name)) > room:
                parts.append([])
            parts[-1].append(name)
        tables = []
        for part in parts:
            rows = [{name: row.get(name) for name in (*names, *part)} for row in self.rows]
            tables.append(self._replace(rows=rows))
        return tables


def shown(cell: Cell) -> str:
    """A cell as text, with numbers rounded to two decimals."""
    if isinstance(cell, Spread):
        if cell.deviation is None:
            return shown(cell.mean)
        return f"{shown(cell.mean)} ± {cell.deviation:.2f}"
    if isinstance(cell, float):
        return f"{cell:.2f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return cell or ""


def build_tables(groups: Sequence[Group]) -> list[Table]:
    """The report's main tables, without those that have no rows."""
    keys = differing(groups)
    tables = [
        Table(
            "Did the curriculum help?",
            "A run's last epoch minus the other's, in points, paired by seed, with a 95% "
            "interval. HM is the harmonic mean of a split with changed priors and one without. "
            "An interval over images says nothing of how much the "
            "result varies with the seed. No interval is corrected for the number of comparisons. "
            "Where the two differ in cost, the table says by how much.",
            [_comparison_row(found, keys) for found in _made(compare(groups))],
        ),
        Table(
            "Did the choice of rows help?",
            "A chosen share's last epoch minus that of a random share of its size, and minus that "
            "of all rows, paired by seed, with a 95% interval. The seconds that choosing took come "
            "on top of training's.",
            [_choice_of_rows(found, keys) for found in _made(compare_shares(groups))],
        ),
        Table(
            "Chosen on the hold-out",
            "Of each curriculum's settings, those whose last epoch has the best hold-out score on "
            "the seeds that all ran. The evaluation splits play no part in the choice.",
            list(_choice_rows(groups, keys)),
        ),
        Table(
            "Accuracy and cost",
            "In percent, as mean ± standard deviation over seeds. Best-on-split picks the epoch on "
            "the very split that it reports, so it flatters. The costs are those of the last "
            "stage; samples scored and seconds include any judge, and no evaluation. "
            "Corrupted is the share of the samples trained on that had a wrong answer. The prior "
            "is each question type's commonest training answer and the inverted prior its "
            "second; the ceiling is the most that the answer vocabulary allows. Where questions "
            "are also in training, the saved model's score on the unseen ones is given too.",
            list(_accuracy_rows(groups, keys)),
        ),
        Table(
            "Harmonic mean",
            "Of VQA-CP v2 test and VQA v2 val, from two separately trained models of one seed.",
            list(_harmonic_rows(groups, keys)),
        ),
        Table(
            "Accuracy by kind of question",
            "Of the last epoch. POPE also has the F1, precision, recall and share of yes.",
            list(_kind_rows(groups, keys)),
        ),
    ]
    return [table for table in tables if table.rows]


def sweep_table(groups: Sequence[Group]) -> Table:
    """A row for each group, with the saved model's accuracy on each split."""
    keys = differing(groups)
    rows = []
    for group in groups:
        row = head(group, keys) | {"seeds": len(group.runs)}
        for split in group.splits_and_mean:
            row[f"{split}, %"] = _over_seeds(group, "metrics", split)
        rows.append(row)
    return Table(
        "Accuracy of the saved models",
        "In percent, as mean ± standard deviation over seeds.",
        rows,
    )


def question_type_table(groups: Sequence[Group]) -> Table:
    """Accuracy with a row for each question type and a column for each group."""
    keys = differing(groups)
    rows: dict[tuple[str, str], Row] = {}
    for group in groups:
        for split, types in group.first.results.get("question_types", {}).items():
            for name, found in types.items():
                row = rows.setdefault((split, name), {"split": split, "question type": name})
                row.setdefault("questions", found["questions"])
                seeds = (run.results["question_types"][split][name] for run in group.runs.values())
                row[f"{label(group, keys)}, %"] = fmean(seed["all"] for seed in seeds)
    return Table(
        "Accuracy by question type",
        "Of the saved model, as the mean over seeds.",
        list(rows.values()),
    )


def example_table(groups: Sequence[Group]) -> Table:
    """Example questions that each curriculum kept and left out."""
    keys = differing(groups)
    rows: list[Row] = []
    for group in groups:
        selective = [epoch for epoch in group.first.epochs if "selection" in epoch]
        if group.first.is_random or not selective:
            continue
        epoch = selective[0]
        for verdict, examples in epoch["selection"]["examples"].items():
            start = head(group, keys)
            start |= {"epoch": epoch["epoch"], "sample": verdict.replace("_", " ")}
            for example in examples:
                row = start | {name: text or None for name, text in example.items()}
                # A user's own loop may have given no text, or only questions that repeat.
                if any(example.values()) and row not in rows:
                    rows.append(row)
    return Table(
        "What the curricula chose",
        "Questions as the model reads them, with their top target, from the first epoch that "
        "left any out, for the lowest seed.",
        rows,
    )


def head(group: Group, keys: Sequence[str]) -> Row:
    """The first cells of a group's row: its values of the settings in `keys`."""
    settings = group.settings
    return {heading(key): str(settings[key]) if key in settings else None for key in keys}


def _made(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """Those that could be made. A note says what the others lack."""
    return [found for found in comparisons if found.difference is not None]


def _comparison_row(found: Comparison, keys: Sequence[str]) -> Row:
    interval = found.interval
    return {
        **head(found.group, keys),
        "against": found.against,
        "split": found.split,
        "difference": found.difference,
        "low": interval.low if interval else None,
        "high": interval.high if interval else None,
        "interval over": found.covers if interval else None,
        "cost": found.unequal or None,
        "verdict": found.verdict,
    }


def _choice_of_rows(found: Comparison, keys: Sequence[str]) -> Row:
    seconds = fmean(found.group.values(lambda run: run.subset["seconds"]))
    return _comparison_row(found, keys) | {"seconds to choose": seconds}


def _over_seeds(group: Group, section: str, split: str, kind: str = "all") -> Spread | None:
    values: list[Any] = [run.value(section, split, kind) for run in group.runs.values()]
    return None if None in values else Spread.of(values)


def _baseline(group: Group, split: str, name: str) -> float | None:
    """A baseline's accuracy, from the first seed that recorded it. All seeds have the same."""
    for run in group.runs.values():
        value = run.value("baselines", split, name)
        if value is not None:
            return value
    return None


def _blind(group: Group, groups: Sequence[Group], split: str) -> Spread | None:
    """A blind model's score on the same questions, before any fine-tuning."""
    if group.setup.get("model.network") == "blind":  # It would stand beside itself.
        return None
    asked = group.first.results["data"]["questions"].get
    for other in groups:
        theirs = other.first.results["data"]["questions"].get
        same = all(asked(name) == theirs(name) for name in group.splits)
        if (
            same
            and other.setup.get("model.network") == "blind"
            and other.setup["dataset.share"] == group.setup.get("dataset.share")
        ):
            found = _over_seeds(other, "before_finetune", split)
            if found:
                return found
            if other.first.is_plain:
                return _over_seeds(other, "metrics", split)
    return None


def _accuracy_rows(groups: Sequence[Group], keys: Sequence[str]) -> Iterator[Row]:
    for group in groups:
        for split in group.splits_and_mean:
            selected = any(
                run.results.get("selected") or run.results.get("refitted")
                for run in group.runs.values()
            )
            best = None if split == HM else _over_seeds(group, "best_on_test", split)
            yield head(group, keys) | {
                "split": split,
                "seeds": len(group.runs),
                "before fine-tuning": _over_seeds(group, "before_finetune", split),
                "last epoch": _over_seeds(group, "last_epoch", split),
                "saved model": _over_seeds(group, "metrics", split) if selected else None,
                "unseen questions": _over_seeds(group, "unseen", split),
                "best-on-split": best,
                "prior": _baseline(group, split, "prior"),
                "inverted prior": _baseline(group, split, "inverted_prior"),
                "blind": _blind(group, groups, split),
                "ceiling": _baseline(group, split, "vocabulary_ceiling"),
                "hold-out": group.holdout,
                **{what: _whole(group.cost(what)) for what in ("steps", "samples", "scored")},
                "seconds": group.cost("seconds"),
                "corrupted, %": group.corrupted,
                PUBLISHED_BEFORE: None if split == HM else published(group, split, before=True),
                PUBLISHED: None if split == HM else published(group, split),
            }


def _whole(value: float | None) -> int | None:
    return None if value is None else round(value)


def _choice_rows(groups: Sequence[Group], keys: Sequence[str]) -> Iterator[Row]:
    for peers in collect(groups, lambda group: (frozen(group.setup), group.family)):
        if peers[0].first.results.get("control_of"):
            continue
        best = chosen(peers)
        if best:
            scores = {f"{s}, %": _over_seeds(best, "last_epoch", s) for s in best.splits_and_mean}
            yield head(best, keys) | {"tries": len(peers), "hold-out": best.holdout} | scores


def _kind_rows(groups: Sequence[Group], keys: Sequence[str]) -> Iterator[Row]:
    for group in groups:
        for split, metrics in group.first.results["metrics"].items():
            kinds = [kind for kind in metrics if kind not in ("all", "questions")]
            by_kind = {kind: _over_seeds(group, "last_epoch", split, kind) for kind in kinds}
            if by_kind:
                row = head(group, keys) | {"split": split}
                taken = {*row, "table", "note"}  # The CSV adds the last two.
                for kind, spread in by_kind.items():
                    row[f"{kind} (type)" if kind in taken else kind] = spread
                yield row


def harmonic_pairs(groups: Sequence[Group]) -> Iterator[tuple[Group, Group]]:
    """The pairs of groups that ran one method on VQA-CP v2 and on VQA v2, with a shared seed."""
    candidates = [g for g in groups if VQA_SETS.get(g.setup["dataset"]) in g.splits]
    for alike in collect(candidates, _method):
        shifted = [group for group in alike if group.setup["dataset"] == "vqacp_v2"]
        usual = [group for group in alike if group.setup["dataset"] == "vqa_v2"]
        if len(shifted) == len(usual) == 1 and shifted[0].runs.keys() & usual[0].runs.keys():
            yield shifted[0], usual[0]


def _harmonic_rows(groups: Sequence[Group], keys: Sequence[str]) -> Iterator[Row]:
    for shifted, usual in harmonic_pairs(groups):
        pairs = [
            (run, usual.runs[seed]) for seed, run in shifted.runs.items() if seed in usual.runs
        ]
        row = head(shifted, [key for key in keys if key not in ("dataset", DATA)])
        row["seeds"] = len(pairs)
        for column, section in (("before fine-tuning", "before_finetune"), (HM, "last_epoch")):
            sides = [(a.results[section], b.results[section]) for a, b in pairs]
            means = [
                harmonic_mean([a["test"]["all"], b["val"]["all"]]) for a, b in sides if a and b
            ]
            row[column] = Spread.of(means) if means else None
        yield row | {
            PUBLISHED_BEFORE: published(shifted, HM, before=True),
            PUBLISHED: published(shifted, HM),
        }


def _method(group: Group) -> Hashable:
    """The settings that identify a method, without those that depend on the data set."""
    teacher = [key for key in group.setup if key.startswith("augment.teacher.")]
    files = ("model.checkpoint", "augment.file", "dataset.labels")
    return frozen(group.settings, "dataset", "dataset.layout", DATA, *teacher, *files)


def published(group: Group, split: str, *, before: bool = False) -> float | None:
    """The papers' accuracy for the group's settings, if they give one.

    `split` may be HM. `before` asks for the figure before fine-tuning.
    """
    setup = group.setup
    dataset = group.setup["dataset"]
    tables = _published_tables()
    if not group.first.is_as_in_the_papers or (before and setup["augment"] == NONE):
        return None
    if dataset in VQA_SETS and split in (VQA_SETS[dataset], HM):
        row = tables["ecl"].get(setup["model"], {}).get(_ecl_row(group, before))
        if not row:
            return None
        columns = [*VQA_SETS, HM]
        return row[columns.index(HM if split == HM else dataset)]
    if (dataset, split, setup["model"]) == ("clevr", "val", "execution_engine"):
        row = tables["low_data"].get(group.name, {}).get(setup["regularizer"], ())
        return dict(zip(tables["shares"], row, strict=False)).get(setup["dataset.share"])
    return None


def _ecl_row(group: Group, before: bool) -> str | None:
    setup = group.setup
    name = group.name
    pace = _published_tables()["pace"]
    if setup["dataset.share"] != 1 or setup["regularizer"] != NONE:
        return None
    if before or setup["augment"] == NONE:
        return "baseline" if before or name == NONE else None
    keys = ("curriculum.p", "curriculum.q") if name == "ecl" else ("curriculum.p",)
    return name if all(group.curriculum.get(key, pace) == pace for key in keys) else None


@cache
def _published_tables() -> dict[str, Any]:
    return yaml.safe_load((files("vqa_cl.conf") / "published.yaml").read_text(encoding="utf-8"))
