"""Passes over many samples without gradients: scoring, labelling and predicting."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqa_cl import console
from vqa_cl.curricula.base import Scores, Statistic
from vqa_cl.data.samples import Split
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.errors import UserError
from vqa_cl.evaluation.predictions import Predictions
from vqa_cl.models.base import Grouping, Network, Output
from vqa_cl.models.layers import fixed_weights
from vqa_cl.objectives.criteria import criterion_of
from vqa_cl.training.feed import Feed
from vqa_cl.training.ranks import Ranks
from vqa_cl.training.runtime import Runtime

# Samples and feature values per chunk, about: small enough for a CPU's cache, and large enough
# to keep a GPU busy.
CHUNK_SAMPLES = {"cpu": 1024, "cuda": 4096}
CHUNK_VALUES = {"cpu": 2**22, "cuda": 2**27}
CHUNK_ACTIVATIONS = {"cpu": 2**26, "cuda": 2**29}
MAX_GROUP = 256  # Samples of one image that share its projection.
T = TypeVar("T")


class _Chunk(NamedTuple):
    samples: Tensor
    questions: Tensor  # Rows of the encoded questions.
    images: NDArray[np.int64]
    grouping: Grouping


@torch.no_grad()
def infer(
    network: Network, feed: Feed, label: str, reduce: Callable[[Output, Tensor], list[Tensor]]
) -> list[NDArray[Any]]:
    """Call `reduce(output, sample index)` on every sample, and gather its columns in order."""
    network.eval()
    runtime, samples = feed.runtime, feed.samples
    outputs = _in_batches if network.eval_batch_size else _sharing_work
    columns, has_share = list[Tensor](), False
    finite = torch.ones((), dtype=torch.bool, device=runtime.device)
    with (
        console.progress(label, len(samples), "samples") as advance,
        fixed_weights(network, runtime.dtype),
        runtime.autocast(),
    ):
        for output, index, has_share in outputs(network, feed):  # noqa: B007
            values = reduce(output, index)
            finite &= output.logits.amax(dim=1).isfinite().all()
            columns = columns or [v.new_zeros(len(samples), *v.shape[1:]) for v in values]
            for column, value in zip(columns, values, strict=True):
                column[index] = value
            advance(len(index) * runtime.ranks.count)
    if not finite:
        raise UserError(
            f"{label}: the network's outputs are not finite. If it was trained here, lower the lr "
            "of its last stage."
        )
    return [runtime.ranks.total(c if has_share else c.zero_()).cpu().numpy() for c in columns]


def _share_of(parts: list[T], ranks: Ranks) -> tuple[list[T], bool]:
    """This rank's parts. One without any runs the first, only to learn the columns' shapes."""
    mine = parts[ranks.number :: ranks.count]
    return mine or parts[:1], bool(mine)


def _in_batches(network: Network, feed: Feed) -> Iterator[tuple[Output, Tensor, bool]]:
    size, order = network.eval_batch_size or 1, np.arange(len(feed.samples))
    every = [slice(at, at + size) for at in range(0, len(order), size)]
    slices, has_share = _share_of(every, feed.runtime.ranks)
    for batch in feed.gather(order, slices):
        yield network.seeing(batch.extras)(batch.tokens, batch.regions), batch.samples, has_share


def _sharing_work(network: Network, feed: Feed) -> Iterator[tuple[Output, Tensor, bool]]:
    """Each distinct question is encoded once, and each image projected once for all its samples."""
    used, places = np.unique(feed.samples.question, return_inverse=True)
    every = list(_chunks(feed, places, network.values_per_sample))
    chunks, has_share = _share_of(every, feed.runtime.ranks)
    blocks = feed.tokens[feed.for_tokens(used)].split(CHUNK_SAMPLES[feed.runtime.scale])
    encoded = torch.cat([network.encode(block) for block in blocks])
    images = feed.regions_of(chunk.images for chunk in chunks)
    for (index, questions, _, grouping), regions in zip(chunks, images, strict=True):
        yield network.answer(encoded[questions], regions, grouping), index, has_share


def score(network: Network, feed: Feed, statistic: Statistic | None = None) -> Scores:
    def reduce(output: Output, index: Tensor) -> list[Tensor]:
        logits = output.logits.float()
        loss = criterion_of(network)(logits, feed.targets(index))
        return [loss, statistic(logits) if statistic else torch.zeros_like(loss)]

    return Scores(*infer(network, feed, "Scoring", reduce))


def embed(network: Network, feed: Feed, width: int) -> NDArray[np.float32]:
    """(samples, width): `Output.joint` under a fixed random projection, which keeps angles.

    The logits stand in where a network gives nothing else.
    """

    @cache
    def projection(inputs: int) -> Tensor:
        return feed.runtime.put(
            np.random.default_rng(0).standard_normal((inputs, width), np.float32)
        )

    def reduce(output: Output, _: Tensor) -> list[Tensor]:
        features = output.joint if "joint" in network.offers else output.logits
        return [(features @ projection(features.shape[1])).float()]

    return infer(network, feed, "Embedding", reduce)[0]


class Evaluator:
    """Answers the questions of some splits, in float32 unless told otherwise.

    Float32 makes a checkpoint's accuracy independent of the precision it was trained in.
    """

    def __init__(
        self,
        splits: dict[str, Split],
        vocabulary: Vocabulary,
        runtime: Runtime,
        precision: str = "fp32",
    ) -> None:
        self._splits, self.vocabulary = splits, vocabulary
        self._samples = {name: split.samples(vocabulary) for name, split in splits.items()}
        self._runtime = replace(runtime, precision=precision)

    def predict(self, network: Network) -> dict[str, Predictions]:
        predictions = {}
        for name, split in self._splits.items():
            feed = Feed(self._samples[name], network, self._runtime)
            (best,) = infer(network, feed, f"Answering {name}", lambda o, _: [o.logits.argmax(1)])
            answers = [self.vocabulary.spelled_answers[answer] for answer in best]
            predictions[name] = Predictions(split.questions, answers)
        return predictions


def _chunks(feed: Feed, question: NDArray[np.int64], activations: int) -> Iterator[_Chunk]:
    """Group samples by image, and put groups of similar size in a chunk to save padding."""
    image, device = feed.samples.image, feed.runtime.scale
    by_image = np.argsort(image, kind="stable")
    rank = _rank_in_run(np.unique(image, return_counts=True)[1]) % MAX_GROUP
    starts = np.flatnonzero(rank == 0)
    sizes = np.diff(starts, append=len(image))
    by_size = np.argsort(sizes, kind="stable")
    starts, sizes = starts[by_size], sizes[by_size]
    group, rank = np.repeat(np.arange(len(sizes)), sizes), _rank_in_run(sizes)
    order = by_image[starts[group] + rank]
    index, questions = feed.runtime.put(order), feed.for_tokens(question[order])
    group_on_device, rank_on_device = feed.runtime.put(group), feed.runtime.put(rank)

    # A chunk is full when its samples or its features reach their limit.
    values = feed.store.max_regions * feed.store.width if feed.store else 0
    most = min(CHUNK_SAMPLES[device], CHUNK_ACTIVATIONS[device] / activations)
    load = np.maximum(sizes / most, values / CHUNK_VALUES[device]).cumsum()
    firsts = np.unique(np.ceil(load), return_index=True)[1].tolist()
    ends = np.cumsum([0, *sizes])
    for first, last in pairwise([*firsts, len(sizes)]):
        rows, width = slice(ends[first], ends[last]), int(sizes[last - 1])
        slot = (group_on_device[rows] - first) * width + rank_on_device[rows]
        images = image[by_image[starts[first:last]]]
        grouping = Grouping(slot, width, group[rows] - first)
        yield _Chunk(index[rows], questions[rows], images, grouping)


def _rank_in_run(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """[2, 3] -> [0, 1, 0, 1, 2]"""
    return np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
