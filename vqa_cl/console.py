"""Everything the terminal shows: rich progress on a terminal, plain lines anywhere else."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from vqa_cl.errors import Caution

SECONDS_BETWEEN_PLAIN_LINES = 30

# Markup and emoji codes are off because paths and questions are printed as they were typed.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_collectors: list[list[str]] = []


class Warned(str):
    kind: str  # What a program can tell it by, in results.json.


def say(message: str, style: str | None = None) -> None:
    stdout.print(message, style=style, soft_wrap=not stdout.is_terminal)


def warn(message: str, kind: str = "other") -> None:
    warning = Warned(message)
    warning.kind = kind
    for collector in _collectors:
        collector.append(warning)
    stderr.print(f"Warning: {message}", style="yellow")


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """A list that receives every warning given inside the block."""
    _collectors.append([])
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()


@contextmanager
def relayed_cautions() -> Iterator[None]:
    """Pass the Python warnings of the block on to `warn`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Caution)
        yield
    for warning in caught:
        warn(str(warning.message))


@contextmanager
def progress(label: str, total: float, unit: str) -> Iterator[Callable[[float], None]]:
    """Show rate and time left. Call the yielded function with each amount done."""
    start = printed = time.monotonic()
    done = 0.0
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeRemainingColumn(),
        console=stdout,
        transient=True,
    )
    task = bar.add_task(label, total=total, rate="")

    def advance(amount: float) -> None:
        nonlocal done, printed
        done += amount
        now = time.monotonic()
        rate = done / max(now - start, 1e-9)
        if stdout.is_interactive:
            bar.update(task, completed=done, rate=f"{rate:,.0f} {unit}/s")
        elif done and now - printed >= SECONDS_BETWEEN_PLAIN_LINES:
            printed = now
            left = timedelta(seconds=round(max(total - done, 0) / rate))
            say(f"{label}: {done:,.0f} of {total:,.0f} {unit}, {rate:,.0f}/s, {left} left")

    if stdout.is_interactive:
        with bar:
            yield advance
    else:
        yield advance
