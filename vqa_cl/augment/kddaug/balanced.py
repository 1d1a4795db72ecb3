"""The pool of a stored run that had `augment.balance=true`, so that the run can go on."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_cl.augment.kddaug.pairs import KINDS, Block, Pairs, share_out

FEW_PAIRS = 4_000_000  # So many are listed and balanced whole. Of more, a sample is.


def balanced_pairs(
    blocks: Callable[[], Iterable[Block]],
    question_types: Sequence[str],
    limit: int | None,
    rng: np.random.Generator,
) -> Pairs:
    """Equally many yes/no, number and other pairs, and paraphrases if there are any.

    Colour pairs count as other ones, and a repeated pair counts once. A kind that is too scarce
    keeps what it has, and each of the others still gets a tenth of `limit`, or of all.
    """

    def candidates(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
        if not limit or sizes.sum() <= FEW_PAIRS:
            return sizes
        joined = np.isin(KINDS, ("color", "other"))
        whole = np.where(joined, sizes[joined].sum(), sizes).clip(min=1)
        return np.ceil(sizes * np.minimum(2 * limit / whole, 1)).astype(np.int64)

    pairs = Pairs.drawn(blocks, question_types, candidates, rng)
    cases = pairs.image * len(pairs.texts) + pairs.question
    firsts = np.sort(np.unique(cases, return_index=True)[1])
    kinds = np.where(pairs.kind == KINDS.index("color"), KINDS.index("other"), pairs.kind)[firsts]
    members = [firsts[kinds == kind] for kind in np.unique(kinds)]
    sizes = np.array([len(rows) for rows in members], np.int64)
    room = min(limit or len(firsts), len(firsts))
    level = max(min(sizes, default=0), room // 10)
    quotas = share_out(np.minimum(sizes, level), room, rng)
    drawn = [rng.choice(rows, n, replace=False) for rows, n in zip(members, quotas, strict=True)]
    return pairs.select(np.sort(np.concatenate([firsts[:0], *drawn])))
