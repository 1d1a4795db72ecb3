"""What CSS may pick as critical in each training sample: which words, and which regions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_cl.data.nouns import IGNORED, opening_length, tag_with_textblob
from vqa_cl.data.questions import Questions
from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.objectives.base import WordVectors


def candidate_words(questions: Questions, vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """(samples, length): the tokens that are neither padding nor question-type words."""
    starts = [
        max(vocabulary.length - len(vocabulary.words_of(questions.text[row])), 0)
        + opening_length(questions.text[row], questions.question_type[row])
        for row in range(len(questions))
    ]
    return np.arange(vocabulary.length) >= np.array(starts)[:, None]


def candidate_regions(
    train: Split, labels: Sequence[str], vectors: WordVectors, count: int
) -> NDArray[np.bool_]:
    """(samples, regions): the `count` regions of highest hint score, the earlier on a tie.

    The score is the highest similarity of the region's label to a noun of question or answer.
    """
    store, questions = train.store, train.questions
    assert store is not None and store.labels is not None
    asked, answered = (_nouns(column.names) for column in (questions.text, questions.majority))
    nouns = sorted({noun for found in (*asked, *answered) for noun in found})
    row_of = {noun: row for row, noun in enumerate(nouns)}
    # The last column is for regions without a label, whose id is -1.
    table = np.pad(similarity(nouns, labels, vectors), ((0, 0), (0, 1)), constant_values=-1)
    candidates = np.zeros((len(questions), store.max_regions), dtype=bool)
    for sample, image in enumerate(train.rows[questions.image.codes]):
        named = asked[questions.text.codes[sample]] + answered[questions.majority.codes[sample]]
        regions = store.labels.objects[store.offsets[image] : store.offsets[image + 1]]
        rows = np.array([row_of[noun] for noun in named], dtype=np.int64)
        hints = table[rows[:, None], regions].max(axis=0, initial=-1)
        candidates[sample, np.argsort(-hints, kind="stable")[:count]] = True
    return candidates


def similarity(
    nouns: Sequence[str], labels: Sequence[str], vectors: WordVectors
) -> NDArray[np.float32]:
    """(nouns, labels): the cosine of their mean word vectors, and 1 if the label has the noun.

    Without vectors only the second holds, and every other similarity is 0.
    """
    known = vectors({word for text in (*nouns, *labels) for word in text.split()})
    width = len(next(iter(known.values()), ()))

    def directions(texts: Sequence[str]) -> NDArray[np.float32]:
        sums = np.zeros((len(texts), width), dtype=np.float32)
        for row, text in zip(sums, texts, strict=True):
            row += sum(known[word] for word in text.split() if word in known)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-9)

    table = directions(nouns) @ directions(labels).T
    row_of = {noun: row for row, noun in enumerate(nouns)}
    for column, (label, singular) in enumerate(zip(labels, _nouns(labels), strict=True)):
        table[[row_of[word] for word in (*label.split(), *singular) if word in row_of], column] = 1
    return table


def _nouns(texts: Sequence[str]) -> list[list[str]]:
    tagged = tag_with_textblob(texts, wordnet=False)
    return [[noun.singular for noun in nouns if noun.singular not in IGNORED] for nouns in tagged]
