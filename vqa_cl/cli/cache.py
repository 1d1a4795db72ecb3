"""`vqa-cl cache`: show or clear the cache."""

from rich.filesize import decimal

from vqa_cl import console
from vqa_cl.cli.commands import CacheConfig
from vqa_cl.cli.jobs import Job
from vqa_cl.errors import require_choice
from vqa_cl.reporting import terminal
from vqa_cl.storage.cache import StageCache


def work(job: Job[CacheConfig]) -> None:
    """Clear the stages that the job names, and list what is left."""
    cache = StageCache(job.settings.cache)
    clear = job.settings.clear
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
