"""Tells the user how long a run will take, from the speed of its steps so far."""

import time
from dataclasses import dataclass, field

from vqa_cl import console

MEASURED_SECONDS = 5  # A stage runs for so long before its speed counts.
TOLERANCE = 0.25  # An estimate is given again only if it has moved by this share.


@dataclass
class Forecast:
    """Work is counted in training samples, which are all taken to cost the same."""

    planned: dict[str, float] = field(default_factory=dict)  # The stages to come, in their order.
    silent: bool = False  # For work that is no stage of the plan.
    apart: str = ""  # What the estimate cannot count, in words.
    _run_began: float = field(default_factory=time.monotonic)
    _first_step: float | None = None  # The clock starts after it, since planning can take long.
    _stage_samples: float = 0  # Those of a stage that has not given its estimate yet.
    _done: float = 0
    _told: float = 0  # The seconds of the latest estimate.

    def begin(self, stage: str, samples: float) -> None:
        """A stage starts to train. Those before it in the plan are done, or were cached."""
        names = list(self.planned)
        if stage in names:
            self.planned = {name: self.planned[name] for name in names[names.index(stage) + 1 :]}
        self._first_step = None
        self._stage_samples = samples
        self._done = 0

    def advance(self, samples: int) -> None:
        """Count a step, and say the estimate once there is one."""
        now = time.monotonic()
        if self._first_step is None:
            self._first_step = now
            self._stage_samples -= samples
            return
        self._done += samples
        measured = now - self._first_step
        if self.silent or self._stage_samples <= 0 or measured < MEASURED_SECONDS:
            return
        samples_left = self._stage_samples - self._done + sum(self.planned.values())
        left = max(samples_left, 0) * measured / self._done
        whole = now - self._run_began + left
        self._stage_samples = 0
        if abs(whole - self._told) > TOLERANCE * self._told:
            self._told = whole
            estimate = f"Estimate: about {_in_words(whole)} in all, {_in_words(left)} to go"
            console.say(f"{estimate}, without {self.apart}" if self.apart else estimate)


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
