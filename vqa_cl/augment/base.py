"""What fine-tuning takes from any kind of augmentation."""

from typing import Any, Protocol

from vqa_cl.data.samples import Samples
from vqa_cl.evaluation.leaks import Seen


class PoolSource(Protocol):
    """Building one does all that can fail on bad input; `pool` does the rest."""

    summary: dict[str, Any]  # `augment` in results.json; `pool` adds to it.
    seen: list[Seen]

    def pool(self) -> Samples: ...
