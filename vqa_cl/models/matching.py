"""UpDn's attention, plus what attention loses: which objects the question names, and how many.

Without region labels no word matches, and the rest of the network works as it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from vqa_cl.models.base import ModelTask
from vqa_cl.models.batches import Regions
from vqa_cl.models.classifier import WITH_QUESTION, Classifier, Output
from vqa_cl.models.gru import QuestionEncoder
from vqa_cl.models.settings import require_sizes

NO_MATCH = -1
_IRREGULAR = {"person": "people", "man": "men", "woman": "women", "child": "children"}
_PEOPLE = (
    *("man", "men", "woman", "women", "boy", "boys", "girl", "girls", "child", "children", "kid"),
    *("kids", "guy", "guys", "lady", "ladies", "baby", "human", "humans", "player", "players"),
    *("skier", "skiers", "surfer", "surfers", "he", "she"),
)
COUNTS = 12  # From 0 to 11 or more.
WORD_DROPOUT = 0.15
NAME_LOGIT = 4
COUNT_GAIN = 3  # Gives the counts about the size of the normalised features beside them.


@dataclass
class MatchingSettings:
    """The matching network's keys under `model`."""

    word_dim: int = 300
    hidden: int = 1024
    classifier_dropout: float = 0.5
    synonyms: bool = False  # "man", "girl" and the like name a person.

    def __post_init__(self) -> None:
        require_sizes(self)


class Matching(Classifier):
    """Attends to the regions, and counts those that the question names."""

    name = "matching"
    Settings = MatchingSettings
    traits = replace(Classifier.traits, offers=WITH_QUESTION, labels=True)
    single_answer = True
    # Lookup tables: which words name which labels, and positions among the answers.
    names: Tensor  # (labels + 1, words + 1)
    label_answers: Tensor
    word_answers: Tensor
    is_label: Tensor

    def __init__(self, task: ModelTask, **settings: Any) -> None:
        super().__init__(task, **settings)
        sizes = self.settings
        hidden = self.settings.hidden
        self.labels: list[str] = list(settings.get("labels", task.labels))
        self.traits = replace(self.traits, label_names=tuple(self.labels))
        self.encoder = QuestionEncoder(len(task.words), sizes.word_dim, hidden)
        nn.init.normal_(self.encoder.embedding.weight[:-1], std=0.3)
        self.bag = nn.Linear(sizes.word_dim, hidden)
        self.regions = nn.Linear(task.feature_width + 1, hidden)
        self.queries = nn.Linear(hidden, 2 * hidden + 2)
        self.counts = nn.Linear(2 * COUNTS + 1, hidden)
        self.image = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.LayerNorm(hidden))
        self.question = nn.Sequential(nn.Linear(hidden, hidden), nn.LayerNorm(hidden))
        self.hidden = nn.Linear(3 * hidden, 2 * hidden)
        self.dropout = nn.Dropout(sizes.classifier_dropout)
        self.output = nn.Linear(2 * hidden, len(task.answers))
        self.pointers = nn.Linear(2 * hidden, 2)

        words = positions(self.labels, task.words, words_for if sizes.synonyms else forms)
        index = {answer: at for at, answer in enumerate(task.answers)}
        names = torch.zeros(len(words), len(task.words) + 2, dtype=torch.bool)
        names = names.scatter_(1, words + 1, True)[:, 1:]
        tables = {
            "names": names,
            "label_answers": positions(self.labels, task.answers),
            "word_answers": torch.tensor([*(index.get(word, -1) for word in task.words), -1]),
            "is_label": names.any(dim=0),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def to_plain(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def forward(self, tokens: Tensor, regions: Regions | None) -> Output:
        assert regions is not None and self._extras is not None
        features, mask = regions
        present = features.new_ones(features.shape[:2], dtype=torch.bool) if mask is None else mask
        labels = torch.full_like(present, NO_MATCH, dtype=torch.long)
        if self.labels:
            labels = self._extras.labels().where(present, labels)
        # (samples, regions): whether a word of the question is the region's label.
        named = self.names[labels[..., None], tokens[:, None]].any(dim=2)
        names_a_label = self.is_label[tokens].any(dim=1, keepdim=True)
        question = self._read(tokens)
        image = self._look(question, features, present, named, names_a_label)
        asked = self.question(question)
        joint = asked * image
        hidden = self.dropout(self.hidden(torch.cat([joint, asked, image], dim=1)).relu())
        # An answer may name an object in the image, or be a word of the question.
        seen, said = self.pointers(hidden).float().split(1, dim=1)
        logits = self.output(hidden).float()
        logits = logits + seen * self._marked(self.label_answers[labels].flatten(1))
        return Output(logits + said * self._marked(self.word_answers[tokens]), joint, question)

    def _look(
        self, question: Tensor, features: Tensor, present: Tensor, named: Tensor, names_one: Tensor
    ) -> Tensor:
        """(samples, hidden): the attended region, the whole scene, and two counts of regions."""
        keys = self.regions(torch.cat([features, named[..., None]], dim=2)).relu()
        # Two queries: one chooses the region to attend to, and one the regions to count.
        queries, by_name = self.queries(question).split([2 * keys.shape[2], 2], dim=1)
        fits = (keys @ queries.unflatten(1, (2, -1)).mT).float()
        to_attend, to_count = (fits + NAME_LOGIT * named[..., None] * by_name[:, None]).unbind(2)
        attention = to_attend.masked_fill(~present, -torch.inf).softmax(dim=1)
        evenly = present / present.sum(dim=1, keepdim=True).sqrt()
        pooled = torch.stack([attention, evenly], dim=1).to(keys.dtype) @ keys
        # Before training, a named region counts nearly 1 and any other nearly 0.
        counted = ((to_count + NAME_LOGIT * (named.float() - 0.5)).sigmoid() * present).sum(dim=1)
        counts = [_spread(named.sum(dim=1)) * names_one, _spread(counted), names_one]
        return self.image(pooled.flatten(1)) + COUNT_GAIN * self.counts(torch.cat(counts, dim=1))

    def _read(self, tokens: Tensor) -> Tensor:
        padding = self.encoder.padding
        if self.training:  # Unknown words are padding too, so this prepares it for them.
            tokens = tokens.masked_fill(
                torch.rand_like(tokens, dtype=torch.float) < WORD_DROPOUT, padding
            )
        words = (tokens != padding).sum(dim=1, keepdim=True).clamp_min(1)
        return self.encoder(tokens) + self.bag(
            self.encoder.embedding(tokens).sum(dim=1) / words.sqrt()
        )

    def _marked(self, answers: Tensor) -> Tensor:
        """(samples, any) answer numbers or -1 -> (samples, answers), with 1 at those numbers."""
        marks = torch.zeros(len(answers), 1 + len(self.task.answers), device=answers.device)
        return marks.scatter_(1, answers + 1, 1)[:, 1:]


def _spread(counts: Tensor) -> Tensor:
    """(samples,) -> (samples, COUNTS): a count of 2.3 is 0.7 at place 2 and 0.3 at place 3."""
    places = torch.arange(COUNTS, device=counts.device)
    return (1 - (counts.clamp_max(COUNTS - 1)[:, None] - places).abs()).clamp_min(0).float()


def forms(label: str) -> list[str]:
    """The label's last word, and the ways in which its plural might be spelled."""
    word = label.split()[-1] if label.split() else ""
    ies = f"{word.removesuffix('y')}ies"
    ves = f"{word.removesuffix('e').removesuffix('f')}ves"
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
