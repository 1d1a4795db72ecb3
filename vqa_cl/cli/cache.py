"""`vqa-cl cache`"""

from collections.abc import Sequence
from dataclasses import dataclass

from omegaconf import MISSING
from rich.filesize import decimal

from vqa_cl import console
from vqa_cl.cli.launch import Job, launch
from vqa_cl.errors import require_choice
from vqa_cl.pipeline.settings import Environment
from vqa_cl.reporting import terminal
from vqa_cl.storage.cache import StageCache


@dataclass
class CacheConfig(Environment):
    clear: str | None = None  # A stage, or `all`.
    out: str = MISSING  # Accepted as everywhere; nothing is written.


def show_or_clear(job: Job[CacheConfig]) -> None:
    cache, clear = StageCache(job.settings.cache), job.settings.clear
    if clear is not None:
        require_choice("clear", clear, ["all", *cache.contents()])
        for stage in cache.contents() if clear == "all" else [clear]:
            cache.clear(stage)
    contents = cache.contents()
    rows = [
        [stage, f"{count:,}", decimal(size)]
        for stage, (count, size) in contents.items()
        if count or size
    ]
    if rows:
        terminal.show_table(["stage", "entries", "size"], rows, 1)
    console.say(f"{cache.root} holds {decimal(sum(size for _, size in contents.values()))}.")


def main(arguments: Sequence[str]) -> None:
    launch("cache", CacheConfig, show_or_clear, arguments)
