"""Which words name which labels, from their spelling and a list of words for people."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

NO_MATCH = -1
_IRREGULAR = {"person": "people", "man": "men", "woman": "women", "child": "children"}
_PEOPLE = (
    *("man", "men", "woman", "women", "boy", "boys", "girl", "girls", "child", "children", "kid"),
    *("kids", "guy", "guys", "lady", "ladies", "baby", "human", "humans", "player", "players"),
    *("skier", "skiers", "surfer", "surfers", "he", "she"),
)


def forms(label: str) -> list[str]:
    """The label's last word, and the ways in which its plural might be spelled."""
    word = label.split()[-1] if label.split() else ""
    ies, ves = f"{word.removesuffix('y')}ies", f"{word.removesuffix('e').removesuffix('f')}ves"
    return [
        word,
        f"{word}s",
        f"{word}es",
        ies,
        ves,
        word.removesuffix("s"),
        _IRREGULAR.get(word, word),
    ]


def words_for(label: str) -> list[str]:
    """Its `forms`, and for a person the words that questions use instead."""
    return [*forms(label), *(_PEOPLE if label == "person" else ())]


def positions(
    labels: Sequence[str], among: Sequence[str], names: Callable[[str], list[str]] = forms
) -> Tensor:
    """(labels + 1, most names): where each label's names are in `among`. The last row is none."""
    index = {name: at for at, name in enumerate(among)}
    rows = [sorted({index[n] for n in (label, *names(label)) if n in index}) for label in labels]
    width = max(map(len, rows), default=0) + 1
    return torch.tensor([row + [NO_MATCH] * (width - len(row)) for row in (*rows, [])])
