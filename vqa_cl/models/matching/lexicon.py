"""Which words name which labels, from their spelling alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

NO_MATCH = -1
_IRREGULAR = {"person": "people", "man": "men", "woman": "women", "child": "children"}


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


def positions(labels: Sequence[str], among: Sequence[str]) -> Tensor:
    """(labels + 1, forms): where each form of each label is in `among`. The last row is none."""
    index = {name: at for at, name in enumerate(among)}
    rows = [[index.get(form, NO_MATCH) for form in (label, *forms(label))] for label in labels]
    return torch.tensor([*rows, [NO_MATCH] * (1 + len(forms("")))])
