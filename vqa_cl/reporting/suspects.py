"""What `vqa-cl audit` found, as two tables and a page. Users' text stays text in each."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from html import escape
from pathlib import Path

from vqa_cl.choosing.repeats import CONTRADICTION, DUPLICATE
from vqa_cl.data.asking import lettered
from vqa_cl.errors import plural, printable
from vqa_cl.formats.pictures import find_pictures
from vqa_cl.pipeline.audit import LEAK, UNREADABLE, Audit
from vqa_cl.prepare.pictures import Pictures, thumbnail
from vqa_cl.reporting.formats import html_table, inert, page_start
from vqa_cl.reporting.tables import Row, Table

SUSPECTS_FILE = "suspects.csv"
PROBLEMS_FILE = "problems.csv"
PAGE = "audit.html"
ABOUT = ("question_id", "image", "question", "answer")
KINDS = {
    CONTRADICTION: "Rows that contradict each other",
    DUPLICATE: "Duplicates of an earlier row",
    LEAK: "Rows that an evaluation split asks too",
    UNREADABLE: "Rows whose picture is missing or unreadable",
}
PICTURE_SIDE = 320
MOST_PICTURES = 4  # Of one row.
MOST_LISTED = 30  # Of each kind of problem, on the page.
MOST_CHARACTERS = 600  # Of a text on the page.
_STYLE = """
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr)); gap: 1rem; }
article { border: 1px solid #e2e5ec; border-radius: 6px; padding: 0.7rem; overflow-wrap: anywhere; }
article img { display: block; max-height: 14rem; margin: 0 auto 0.4rem; }
article small { color: #4a5366; }
h3 { font-size: 1rem; margin: 0.3rem 0; white-space: pre-line; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 0.6rem; margin: 0; }
dt { color: #4a5366; }
dd { margin: 0; white-space: pre-line; }
section { overflow-x: auto; }
"""


class Findings:
    """Writes an audit's files."""

    def __init__(self, found: Audit) -> None:
        self._found = found
        self._questions = found.candidates.questions
        assert self._questions.as_written
        self._written = self._questions.as_written

    def write_suspects(self, path: Path) -> None:
        """Every row, most suspect first."""
        found = self._found
        rows = (
            [*self._about(row), found.suggested[row], f"{found.score[row]:.6f}"]
            for row in found.order.tolist()
        )
        _write_csv(path, [*ABOUT, "suggested", "score"], rows)

    def write_problems(self, path: Path) -> None:
        """A line for each problem of each row."""
        rows = ([kind, *self._about(row), detail] for kind, row, detail in self._found.problems)
        _write_csv(path, ["problem", *ABOUT, "detail"], rows)

    def summary(self) -> list[str]:
        """A sentence on the judge, and one for each kind of problem."""
        found = self._found
        counts = Counter(kind for kind, _ in {problem[:2] for problem in found.problems})
        judged = plural(len(found.candidates.sound), "row")
        lines = [f"The judge was {found.judge}. It rated {judged}."]
        return lines + [f"{title}: {counts[kind]:,}." for kind, title in KINDS.items()]

    def trust(self) -> str:
        """How far the list can be trusted."""
        trust = self._found.trust
        if trust is None:
            return "No error was planted, so it is not known how far the list can be trusted."
        firsts = [f"{count:,} of the first {size:,}" for size, count in trust.among_first.items()]
        return (
            f"In a copy of {trust.rows:,} rows, {trust.planted:,} got the answer of another "
            f"question of their type. Those were {', '.join(firsts)} suspects, where chance gives "
            f"{trust.planted / trust.rows:.0%}. Half of them were among the first "
            f"{trust.half_within:,}, and the AUROC was {trust.auroc:.3f}. If your data has fewer "
            "errors, fewer of its suspects are wrong, and real errors can be harder to find. So "
            "look at a row before you change it."
        )

    def page(self, shown: int) -> str:
        """One page, with the pictures of the first suspects inside it."""
        found = self._found
        first = found.order[: min(shown, len(found.candidates.sound))].tolist()
        parts = [
            page_start("vqa-cl audit", _STYLE),
            f"<p>{'<br>'.join(map(_text, self.summary()))}</p>",
            f"<h2>How far the list can be trusted</h2><p>{escape(self.trust())}</p>",
            f"<h2>The first {plural(len(first), 'suspect')}</h2>",
            f"<p>A higher score is a greater surprise. {SUSPECTS_FILE} has all rows.</p><main>",
            *(self._card(number, row) for number, row in enumerate(first, start=1)),
            "</main>",
        ]
        for table in self._problem_tables():
            parts.append(f"<h2>{table.title}</h2><p>{table.explanation}</p>")
            parts.append(f"<section>{html_table(table)}</section>")
        return "\n".join([*parts, "</body></html>", ""])

    def _card(self, number: int, row: int) -> str:
        found = self._found
        key, image, question, answer = self._about(row)
        pictures = []
        for name in self._written.pictures_of(row)[:MOST_PICTURES]:
            if name in self._files and name not in found.candidates.faults:
                jpeg = thumbnail(self._files[name], PICTURE_SIDE)
                pictures.append(f'<img alt="" src="data:image/jpeg;base64,{jpeg}">')
        asked = f"{question}\n{lettered(self._written.options_of(row))}".strip()
        heading = f"{number}. Question {key}, score {found.score[row]:.2f}"
        return (
            f"<article>{''.join(pictures)}<small>{_text(heading)}<br>{_text(image)}</small>"
            f"<h3>{_text(asked)}</h3><dl><dt>Given</dt><dd>{_text(answer)}</dd>"
            f"<dt>Suggested</dt><dd>{_text(found.suggested[row])}</dd></dl></article>"
        )

    def _problem_tables(self) -> Iterator[Table]:
        for kind, title in KINDS.items():
            problems = [problem for problem in self._found.problems if problem.kind == kind]
            rows: list[Row] = []
            for _, row, detail in problems[:MOST_LISTED]:
                cells = map(_short, [*self._about(row), detail])
                rows.append(dict(zip((*ABOUT, "detail"), cells, strict=True)))
            if rows:
                explanation = f"{len(rows):,} of the {len(problems):,} in {PROBLEMS_FILE}."
                yield Table(title, explanation, rows)

    def _about(self, row: int) -> list[str]:
        """The cells under ABOUT."""
        written = self._written
        images = " ".join(self._names.get(key, key) for key in written.pictures_of(row))
        return [str(self._questions.ids[row]), images, written.question[row], written.reply[row]]

    @cached_property
    def _files(self) -> dict[str, Path]:
        """By key, the file of each picture that has one."""
        pictures = self._found.candidates.data.train.pictures
        if not isinstance(pictures, Pictures):
            return {}
        missing = {key for key, fault in self._found.candidates.faults.items() if fault.name == key}
        keys = [key for key in pictures.shown if key not in missing]
        return dict(zip(keys, find_pictures(pictures.opened, keys), strict=True))

    @cached_property
    def _names(self) -> dict[str, str]:
        """By key, a picture's path within dataset.images. Any other goes by its key."""
        folder = self._found.candidates.data.found.images
        files = {key: path for key, path in self._files.items() if path.suffix != ".picture"}
        return {key: path.relative_to(folder or "").as_posix() for key, path in files.items()}


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    # Without the byte order mark, Excel does not read it as UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def _cell(text: str) -> str:
    """A negative number is no formula, and stays as it is."""
    return text if re.fullmatch(r"-\d+(\.\d+)?", text) else inert(text)


def _short(text: str) -> str:
    cut = f"{text[:MOST_CHARACTERS]}..." if len(text) > MOST_CHARACTERS else text
    return printable(cut)


def _text(text: str) -> str:
    return escape(_short(text))
