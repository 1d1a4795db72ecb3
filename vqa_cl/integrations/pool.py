"""The samples of a user's own loop, as a curriculum sees them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import signature
from statistics import mode
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl.curricula.base import Curriculum, Scores, Statistic
from vqa_cl.curricula.ecl import ECL, ENTROPIES
from vqa_cl.data.columns import Column
from vqa_cl.data.image_keys import image_key
from vqa_cl.data.questions import Record
from vqa_cl.data.text import derive_question_type, question_words
from vqa_cl.errors import UserError
from vqa_cl.integrations.answers import listed
from vqa_cl.runtime.ranks import Ranks


class OwnPool:
    """A `Pool` with only the columns and functions that the user gave the sampler."""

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
        self._size = size
        self._score = score
        self._embed = embed
        self.scores = score is not None
        self.embeds = embed is not None
        self.text = self._column("text", text)
        self.kind = self._column("kinds", kinds)
        self.unasked = 0  # Samples that were scored only because `score` takes no `rows`.
        self._types = self._column("types", types)

    @cached_property
    def question_type(self) -> NDArray[np.int32] | None:
        """Each sample's type: from `types`, or else VQA's type for its first words."""
        if self._types:
            return self._types.codes
        if not self.text:
            return None
        words = (" ".join(question_words(text)) for text in self.text.names)
        return Column.of(map(derive_question_type, words)).codes[self.text.codes]

    def __len__(self) -> int:
        return self._size

    def about(self, records: Sequence[Record] | None) -> dict[str, Column | None]:
        """The columns that describe a sample in its history."""
        if records is None:
            return {"question": self.text, "kind": self.kind}
        answers = (r.majority or mode(listed(r.answers) or [""]) for r in records)
        return {
            "question_id": self._column("records['train']", [str(r.id) for r in records]),
            "image": Column.of(image_key(str(record.image)) for record in records),
            "question": Column.of(record.question for record in records),
            "answer": Column.of(answers),
            "kind": self.kind,
        }

    def score(
        self,
        curriculum: Curriculum,
        statistic: Statistic | None = None,
        rows: NDArray[np.int64] | None = None,
    ) -> Scores:
        """Call the user's `score`. Its uncertainty stands in for either of ECL's entropies."""
        name = type(curriculum).__name__
        if self._score is None:
            raise UserError(f"{name} ranks the samples, so give the sampler `score=`.")
        if statistic is not None and statistic not in ENTROPIES.values():
            raise UserError(
                f"{name} asks for a statistic of the logits, which `score` cannot give."
            )
        score = self._score
        wanted = np.arange(self._size) if rows is None else rows
        needs_both = statistic and not (isinstance(curriculum, ECL) and curriculum.q == 0)

        def checked(found: Any, size: int) -> list[NDArray[np.float32]]:
            if not isinstance(found, tuple):
                if needs_both:
                    raise UserError(f"{name} needs `score` to return (losses, uncertainties).")
                found = found, np.zeros(np.shape(found))
            return [self.values("score", values, 1, size) for values in found[:2]]

        with torch.no_grad():
            if "rows" in signature(score).parameters:
                ranks = Ranks.of_group()
                return Scores(*ranks.shared(wanted, lambda r: checked(score(rows=r), len(r))))
            self.unasked += self._size - len(wanted)
            return Scores(*(values[wanted] for values in checked(score(), self._size)))

    def embed(self, width: int) -> NDArray[np.float32]:
        """The user's features, projected at random to `width` columns."""
        assert self._embed is not None
        with torch.no_grad():
            features = self.values("embed", self._embed(), 2)
        shape = features.shape[1], width
        return features @ np.random.default_rng(0).standard_normal(shape, np.float32)

    def values(
        self, source: str, given: Any, dimensions: int, size: int | None = None
    ) -> NDArray[np.float32]:
        """Check what the user's `source` gave, and return it as a float32 array."""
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
