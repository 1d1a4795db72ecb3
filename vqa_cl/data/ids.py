"""Question ids, and how those of two files are matched."""

from collections.abc import Collection

QuestionId = int | str


def without_zeros(key: QuestionId) -> QuestionId:
    return int(key) if isinstance(key, str) and key.isdecimal() else key


def matched(
    ours: Collection[QuestionId], theirs: Collection[QuestionId]
) -> dict[QuestionId, QuestionId]:
    """Their id for each of ours that they have.

    One side may have lost its leading zeros, as long as that makes no two ids the same.
    """
    bare = {without_zeros(key): key for key in theirs}
    if len(bare) < len(theirs) or len({*map(without_zeros, ours)}) < len(ours):
        return {key: key for key in ours if key in theirs}
    return {key: bare[found] for key in ours if (found := without_zeros(key)) in bare}
