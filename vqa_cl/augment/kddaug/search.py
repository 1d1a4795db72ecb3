"""The `paraphrase`, `pair` and `clip` stages: KDDAug's pairs before they are labelled."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from vqa_cl import console
from vqa_cl.augment.kddaug.clip import Clip, Judge
from vqa_cl.augment.kddaug.detections import confident_detections
from vqa_cl.augment.kddaug.originals import ImageIndex, distinct_questions
from vqa_cl.augment.kddaug.pairs import Block, Pairs, enough_to_balance, share_out
from vqa_cl.augment.kddaug.paraphrases import (
    NO_MODEL,
    embed_questions,
    nearest_neighbors,
    paraphrase_pairs,
    same_meaning_neighbors,
    without_changed_meaning,
)
from vqa_cl.augment.kddaug.rules import Rules
from vqa_cl.augment.kddaug.unlabelled import pair_by_nouns, pair_without_labels
from vqa_cl.augment.settings import AugmentSettings
from vqa_cl.data.nouns import TAGGERS
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.datasets.prepare import Prepared
from vqa_cl.datasets.readers.layouts import TRAIN
from vqa_cl.datasets.readers.pictures import find_pictures
from vqa_cl.errors import UserError
from vqa_cl.storage.cache import Entry
from vqa_cl.storage.migrations import without_defaults
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.runtime import reseed

PARAPHRASE_VERSION = PAIR_VERSION = CLIP_VERSION = 1
UNLABELLED_PAIRS_PER_QUESTION = 10
FEW_PAIRS = 4_000_000  # So many are listed and balanced whole. Of more, a sample is.
SAMPLED = "sampled"


def key_of_pairs(entry: Entry) -> str:
    """Release 0.1 drew other pairs where this one samples, so their targets must not be reused."""
    return entry.key + SAMPLED * (entry.path / SAMPLED).exists()


@dataclass(frozen=True)
class PairSearch:
    settings: AugmentSettings
    data: Prepared
    vocabulary: Vocabulary
    seed: int
    ledger: Ledger

    @cached_property
    def by_labels(self) -> bool:
        """Whether to pair by KDDAug's rules, rather than by the nouns of questions."""
        pairing, labels = self.settings.pairing, self.data.labels
        if pairing == "questions" or labels.names:
            return pairing != "questions"
        if pairing == "labels":
            raise UserError(f"augment.pairing=labels, but {labels.why_none}.")
        if self.data.asked.features:
            console.warn(
                f"Pairing by the nouns of questions, not by KDDAug's rules: {labels.why_none}."
            )
        return False

    def pairs(self) -> Entry:
        clip, by_labels = self.settings.clip, self.by_labels
        pictures = self._clip_pictures() if min(clip.keep, clip.trust) < 1 else None
        neighbors = self._paraphrase() if self.settings.paraphrase.count else None
        pairs = self._pair(by_labels, neighbors)
        return self._clip(pairs, pictures) if pictures else pairs

    def _paraphrase(self) -> Entry:
        settings = self.settings.paraphrase

        def build(folder: Path) -> None:
            texts = self.data.train.questions.text.names
            if settings.model == NO_MODEL:
                found = same_meaning_neighbors(texts, settings.count)
            else:
                directions = embed_questions(texts, settings.model, self.ledger.runtime)
                found = nearest_neighbors(directions, settings.count, settings.min_similarity)
                found = without_changed_meaning(texts, found) if settings.filter else found
            np.save(folder / "neighbors.npy", found)

        inputs = {
            "version": PARAPHRASE_VERSION,
            "questions": self.data.question_keys[TRAIN],
            **without_defaults({"augment": {"paraphrase": asdict(settings)}})["augment"][
                "paraphrase"
            ],
            "model": self.ledger.cache.model_key(settings.model),
            "arithmetic": [self.ledger.runtime.device.type, self.ledger.runtime.precision],
        }
        return self.ledger.entry("paraphrase", "paraphrase", inputs, build)

    def _pair(self, by_labels: bool, neighbors: Entry | None) -> Entry:
        settings, train = self.settings, self.data.train

        def build(folder: Path) -> None:
            console.say("Pairing training questions with training images")
            rng, tagger = reseed(self.seed, "pair"), TAGGERS[settings.tagger]
            originals = distinct_questions(train, self.vocabulary, tagger)
            limit = settings.max_pairs or UNLABELLED_PAIRS_PER_QUESTION * len(train.questions)
            rules, listed = None, list[Block]()
            if by_labels and self.data.labels.names:
                found = confident_detections(train, self.data.labels.names, settings.min_confidence)
                rules = Rules(originals, found, self.vocabulary, settings.min_color_count)
                if settings.balance:  # The rules find few pairs for open questions.
                    index = ImageIndex({at: [d.name for d in ds] for at, ds in found.items()})
                    others = [q for q in originals if q.answer_type == "other"]
                    listed += pair_by_nouns(others, index, limit // 3, rng)
            else:
                listed += pair_without_labels(originals, tagger, limit, rng)
            if neighbors:
                listed += paraphrase_pairs(originals, np.load(neighbors.path / "neighbors.npy"))
            pairs = self._chosen(
                lambda: chain(rules.all_pairs() if rules else (), listed), rng, folder
            )
            pairs.save(folder)

        inputs = {
            "version": PAIR_VERSION,
            "questions": self.data.question_keys[TRAIN],
            "features": self.data.feature_keys[TRAIN],
            "answers": self.vocabulary.answers_key,
            "paraphrases": neighbors and neighbors.key,
            "tagger": settings.tagger,
            "max_pairs": settings.max_pairs,
            "seed": self.seed if settings.max_pairs or not by_labels else None,
        }
        if settings.balance:
            inputs |= {"balanced": True, "seed": self.seed}
        if train.questions.kind is not train.questions.answer_type:
            inputs["kinds"] = "from the answers"
        if by_labels:
            inputs["labels"] = self.data.labels.key
            inputs["thresholds"] = [settings.min_confidence, settings.min_color_count]
        return self.ledger.entry("pair", "pair", inputs, build)

    def _chosen(
        self, blocks: Callable[[], Iterable[Block]], rng: np.random.Generator, folder: Path
    ) -> Pairs:
        """Under a cap, memory follows the cap and not the number of candidates."""
        types, most = self.data.train.questions.question_type.names, self.settings.max_pairs

        def quotas(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
            assert most
            if not self.settings.balance:
                return share_out(sizes, most, rng)
            if sizes.sum() <= FEW_PAIRS:
                return sizes
            (folder / SAMPLED).touch()
            return enough_to_balance(sizes, most)

        pairs = (
            Pairs.drawn(blocks, types, quotas, rng) if most else Pairs.from_blocks(blocks(), types)
        )
        return pairs.balanced(most, rng) if self.settings.balance else pairs

    def _clip_pictures(self) -> list[Path]:
        folder = self.settings.clip.images or self.data.found.images
        if folder is None:
            raise UserError(
                "CLIP looks at the training pictures. Set augment.clip.images to their folder "
                "(COCO's train2014 and val2014, from cocodataset.org)."
            )
        return find_pictures(folder, self.data.train.questions.image.names)

    def _clip(self, paired: Entry, paths: list[Path]) -> Entry:
        settings, train = self.settings, self.data.train
        seen_by = {
            "version": CLIP_VERSION,
            "pictures": self.ledger.cache.fingerprint(paths),
            "model": self.ledger.cache.model_key(settings.clip.model),
            "device": self.ledger.runtime.device.type,
        }

        def build(folder: Path) -> None:
            clip, name = Clip(settings.clip.model, self.ledger.runtime), "pictures.npy"
            embedded = self.ledger.cache.entry(
                "clip_pictures",
                seen_by,
                lambda to: np.save(to / name, clip.pictures(paths).numpy()),
            )
            vectors = torch.from_numpy(np.load(embedded.path / name))
            by_row = vectors.new_zeros(train.rows.max() + 1, vectors.shape[1])
            by_row[train.rows] = vectors
            pairs, tagger = Pairs.load(paired.path), TAGGERS[settings.tagger]
            judge = Judge(pairs, train.questions, self.vocabulary, tagger, by_row, clip.texts)
            judge.apply(settings.clip).save(folder)

        shares = {"keep": settings.clip.keep, "trust": settings.clip.trust}
        return self.ledger.entry(
            "clip", "clip", {**seen_by, **shares, "pairs": key_of_pairs(paired)}, build
        )
