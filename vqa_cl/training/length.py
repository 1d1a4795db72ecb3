"""`epochs=auto`: a stage's length, from the size of its data and the hold-out's curve.

The stage trains at its full rate for as long as the hold-out's score rises. That is three quarters
of it. In the last quarter, `decay=late` lowers the rate to 0.
"""

import math
from collections.abc import Sequence

LEAST_STEPS, LEAST_EPOCHS, MOST_EPOCHS = 500, 7, 90  # At the full rate.
TINY_SET_EPOCHS = 24  # A set of a few batches does not need LEAST_STEPS.
LEAST_RISE = 0.5  # In points.


def least_epochs(samples: int, batch_size: int) -> int:
    """A network learns the priors first, so its curve says little before this many epochs."""
    steps = math.ceil(samples / batch_size)
    return min(max(math.ceil(LEAST_STEPS / steps), LEAST_EPOCHS), TINY_SET_EPOCHS)


def planned_epochs(curve: Sequence[float], least: int) -> int:
    """The stage's length, given the hold-out's score after each epoch so far."""
    steady = least
    while steady < MOST_EPOCHS and steady <= len(curve) and _still_rises(curve[:steady]):
        steady += 1
    return steady + math.ceil(steady / 3)


def _still_rises(curve: Sequence[float]) -> bool:
    """Whether the last quarter of the curve, and at least two epochs, beat all before."""
    recent = max(len(curve) // 4, 2)
    return max(curve[-recent:]) >= max(curve[:-recent]) + LEAST_RISE
