"""What a user's loop tells a curriculum about its samples, checked and in the usual form."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Scores, Statistic
from vqa_cl.curricula.ecl import ECL, ENTROPIES
from vqa_cl.data.questions import Column
from vqa_cl.errors import UserError


class OwnPool:
    program = targets = store = None

    def __init__(
        self,
        size: int,
        text: Sequence[str] | None,
        kinds: Sequence[str] | None,
        score: Callable[[], Any] | None,
        embed: Callable[[], Any] | None,
    ) -> None:
        self._size, self._score, self._embed, self.embeds = size, score, embed, embed is not None
        self.text, self.kind = self._column("text", text), self._column("kinds", kinds)

    def __len__(self) -> int:
        return self._size

    def score(self, curriculum: Curriculum, statistic: Statistic | None = None) -> Scores:
        """The user's uncertainty stands in for either of ECL's entropies."""
        name = type(curriculum).__name__
        if self._score is None:
            raise UserError(f"{name} ranks the samples, so give the sampler `score=`.")
        if statistic is not None and statistic not in ENTROPIES.values():
            raise UserError(
                f"{name} asks for a statistic of the logits, which `score` cannot give."
            )
        with torch.no_grad():
            found = self._score()
        if isinstance(found, tuple):
            return Scores(self._values("score", found[0], 1), self._values("score", found[1], 1))
        if statistic and not (isinstance(curriculum, ECL) and curriculum.q == 0):
            raise UserError(f"{name} needs `score` to return (losses, uncertainties).")
        return Scores(self._values("score", found, 1), np.zeros(self._size, np.float32))

    def embed(self, width: int) -> NDArray[np.float32]:
        assert self._embed is not None
        with torch.no_grad():
            features = self._values("embed", self._embed(), 2)
        shape = features.shape[1], width
        return features @ np.random.default_rng(0).standard_normal(shape, np.float32)

    def _values(self, source: str, given: Any, dimensions: int) -> NDArray[np.float32]:
        values = torch.as_tensor(given).detach().float().cpu().numpy()
        if values.ndim != dimensions or len(values) != self._size:
            each = "one value" if dimensions == 1 else "a row"
            raise UserError(
                f"`{source}` must give {each} for each of the {self._size:,} samples, and gave "
                f"shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise UserError(f"`{source}` gave values that are not finite.")
        return values

    def _column(self, name: str, values: Sequence[str] | None) -> Column | None:
        if values is not None and len(values) != self._size:
            raise UserError(f"`{name}` has {len(values):,} entries for {self._size:,} samples.")
        return None if values is None else Column.of(map(str, values))
