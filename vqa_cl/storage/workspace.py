"""What the stages of a run share: the cache, the device, and where progress is kept."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vqa_cl import console
from vqa_cl.runtime.device import Runtime
from vqa_cl.runtime.forecast import Forecast
from vqa_cl.runtime.settings import SAVE_MINUTES
from vqa_cl.storage.cache import Entry, StageCache
from vqa_cl.storage.record import Record
from vqa_cl.storage.trackers import Trackers


@dataclass(frozen=True)
class Workspace:
    """Takes a run's stages from the cache or builds them, and notes how long each took."""

    cache: StageCache
    runtime: Runtime
    progress: Path | None = None  # The folder of each stage's progress file.
    save_seconds: float = 60 * SAVE_MINUTES  # Between saves within an epoch.
    trackers: Trackers = field(default_factory=Trackers)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)  # As in results.json.
    read: Record = field(default_factory=dict)  # Filled once the inputs have been opened.
    forecast: Forecast = field(default_factory=Forecast)

    def progress_file(self, stage: str) -> Path | None:
        """Where the stage saves its progress, if the run keeps any."""
        return self.progress / f"{stage}.pt" if self.progress else None

    def record(self, stage: str, started: float, *, cached: bool = False) -> None:
        """Note that a stage has ended, which began at `started` on `time.perf_counter`."""
        self.stages[stage] = {"seconds": time.perf_counter() - started, "cached": cached}

    def entry(
        self,
        stage: str,
        kind: str,
        inputs: Mapping[str, object],
        build: Callable[[Path], None],
        *,
        joint: bool = False,
    ) -> Entry:
        """The result of `stage`, from the cache's folder `kind`.

        A `joint` stage runs a network. Every rank calls its `build`, but only the first may write.
        """
        started = time.perf_counter()
        ranks = self.runtime.ranks
        if not joint:
            entry = self.cache.entry(kind, inputs, build)
        elif ranks.first:
            inputs = {**inputs, "arithmetic": self.runtime.arithmetic}
            entry = self.cache.entry(kind, inputs, lambda to: build(ranks.from_first(to)))
            ranks.from_first(entry)
        else:  # The first rank sends a folder if the entry must be built, and then the entry.
            news = ranks.from_first(object())
            while isinstance(news, Path):
                build(news)
                news = ranks.from_first(object())
            assert isinstance(news, Entry)
            entry = news
        self.record(stage, started, cached=entry.cached)
        if entry.cached:
            console.say(f"{stage}: from the cache")
            console.log(f"{stage}: {entry.path}")
        return entry
