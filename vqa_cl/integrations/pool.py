"""The samples of a user's own loop, as a curriculum sees them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Scores, Statistic
from vqa_cl.curricula.ecl import ECL, ENTROPIES
from vqa_cl.data.questions import Column
from vqa_cl.data.text import derive_question_type, question_words
from vqa_cl.errors import UserError


class OwnPool:
    """It has only the columns that the user gave."""

    program = targets = store = corrupted = None

    def __init__(
        self,
        size: int,
        text: Sequence[str] | None,
        kinds: Sequence[str] | None,
        types: Sequence[str] | None,
        score: Callable[..., Any] | None,
        embed: Callable[[], Any] | None,
    ) -> None:
        self._size, self._score, self._embed = size, score, embed
        self.scores, self.embeds = score is not None, embed is not None
        self.text, self.kind = self._column("text", text), self._column("kinds", kinds)
        self.unasked = 0  # Samples that were scored only because `score` takes no `rows`.
        self._types = self._column("types", types)

    @cached_property
    def question_type(self) -> NDArray[np.int32] | None:
        """Without `types`, those of VQA, by a question's first words."""
        if self._types or not self.text:
            return self._types.codes if self._types else None
        words = (" ".join(question_words(text)) for text in self.text.names)
        return Column.of(map(derive_question_type, words)).codes[self.text.codes]

    def __len__(self) -> int:
        return self._size

    def score(
        self,
        curriculum: Curriculum,
        statistic: Statistic | None = None,
        rows: NDArray[np.int64] | None = None,
    ) -> Scores:
        """The user's uncertainty stands in for either of ECL's entropies."""
        name = type(curriculum).__name__
        if self._score is None:
            raise UserError(f"{name} ranks the samples, so give the sampler `score=`.")
        if statistic is not None and statistic not in ENTROPIES.values():
            raise UserError(
                f"{name} asks for a statistic of the logits, which `score` cannot give."
            )
        takes_rows = rows is not None and "rows" in signature(self._score).parameters
        with torch.no_grad():
            found = self._score(rows=rows) if takes_rows else self._score()
        if not isinstance(found, tuple):
            if statistic and not (isinstance(curriculum, ECL) and curriculum.q == 0):
                raise UserError(f"{name} needs `score` to return (losses, uncertainties).")
            found = found, np.zeros(np.shape(found))
        self.unasked += 0 if rows is None or takes_rows else self._size - len(rows)
        size = len(rows) if takes_rows and rows is not None else None
        both = (self.values("score", values, 1, size) for values in found[:2])
        return Scores(*(values if rows is None or takes_rows else values[rows] for values in both))

    def embed(self, width: int) -> NDArray[np.float32]:
        assert self._embed is not None
        with torch.no_grad():
            features = self.values("embed", self._embed(), 2)
        shape = features.shape[1], width
        return features @ np.random.default_rng(0).standard_normal(shape, np.float32)

    def values(
        self, source: str, given: Any, dimensions: int, size: int | None = None
    ) -> NDArray[np.float32]:
        values = torch.as_tensor(given).detach().float().cpu().numpy()
        if values.ndim != dimensions or len(values) != (size or self._size):
            each = "one value" if dimensions == 1 else "a row"
            raise UserError(
                f"`{source}` must give {each} for each of the {size or self._size:,} samples, and "
                f"gave shape {values.shape}."
            )
        if not np.isfinite(values).all():
            raise UserError(f"`{source}` gave values that are not finite.")
        return values

    def _column(self, name: str, values: Sequence[str] | None) -> Column | None:
        if values is not None and len(values) != self._size:
            raise UserError(f"`{name}` has {len(values):,} entries for {self._size:,} samples.")
        return None if values is None else Column.of(map(str, values))
