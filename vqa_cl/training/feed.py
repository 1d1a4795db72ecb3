"""Samples on the device, and batches gathered from them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from vqa_cl.data.samples import Samples
from vqa_cl.data.store import FeatureStore
from vqa_cl.models.base import Extras, Network, Regions
from vqa_cl.objectives.base import Batch
from vqa_cl.training.runtime import Runtime

UPLOAD_ROWS = 2**16
COPY_VALUES = 2**20
READ_AHEAD = 4
T = TypeVar("T")
R = TypeVar("R")

_resident: WeakKeyDictionary[FeatureStore, Tensor | None] = WeakKeyDictionary()


class Feed:
    """Serves `samples` in the form that `network` needs."""

    def __init__(self, samples: Samples, network: Network, runtime: Runtime) -> None:
        self.samples, self.runtime = samples, runtime
        self.store = samples.store if network.sees_images else None
        self._token_device = torch.device("cpu") if network.tokens_on_host else runtime.device
        self.tokens = self.for_tokens(samples.tokens).long()
        self.question_type = runtime.put(samples.question_type)
        self._answers = len(network.task.answers)
        self._target_answers = runtime.put(samples.targets.answers)
        self._target_scores = runtime.put(samples.targets.scores)
        self._features = (
            _keep_on_gpu(self.store, runtime.resident_share)
            if self.store and runtime.on_gpu
            else None
        )

    def batches(self, order: NDArray[np.int64], size: int) -> Iterator[Batch]:
        return self.gather(order, [slice(at, at + size) for at in range(0, len(order), size)])

    def gather(self, order: NDArray[np.int64], slices: Sequence[slice]) -> Iterator[Batch]:
        """A batch for each slice of `order`."""
        on_device, question = self.runtime.put(order), self.for_tokens(self.samples.question[order])
        images = (self.samples.image[order[rows]] for rows in slices)
        for rows, regions in zip(slices, self.regions_of(images), strict=True):
            index = on_device[rows]
            yield Batch(
                tokens=self.tokens[question[rows]],
                regions=regions,
                question_type=self.question_type[index],
                targets=self.targets(index),
                samples=index,
                extras=extras_of(self.samples, order[rows], self.runtime),
            )

    def for_tokens(self, array: NDArray[Any]) -> Tensor:
        """The array on the device of the tokens."""
        return torch.from_numpy(array).to(self._token_device)

    def targets(self, index: Tensor) -> Tensor:
        """Dense targets, (samples, answers)."""
        answers, scores = self._target_answers[index].long(), self._target_scores[index]
        return scores.new_zeros(len(index), self._answers).scatter_add_(1, answers, scores)

    def regions_of(self, batches: Iterable[NDArray[np.int64]]) -> Iterator[Regions | None]:
        """The regions of each batch of images. Features that a GPU lacks are read ahead."""
        if self.store is None:
            yield from (None for _ in batches)
            return
        streamed = self.runtime.on_gpu and self._features is None
        read = self._on_host
        for values, mask in read_ahead(read, batches) if streamed else map(read, batches):
            features = self.runtime.send(values)
            if self._features is not None:
                features = functional.embedding(features, self._features)
            yield Regions(
                features.to(self.runtime.dtype), None if mask is None else self.runtime.send(mask)
            )

    def _on_host(self, images: NDArray[np.int64]) -> tuple[Tensor, Tensor | None]:
        """The features, or their rows if the GPU holds them; and the mask."""
        store, pinned = self.store, self.runtime.on_gpu
        assert store is not None
        rows, mask = store.region_rows(images), None
        if store.ragged:
            mask = torch.from_numpy(np.arange(store.max_regions) < store.counts[images, None])
        if self._features is not None:
            return torch.from_numpy(rows), mask
        store.will_read(images)
        dtype = torch.float16 if pinned else self.runtime.dtype
        if pinned:  # A new thread would otherwise start a context on the first GPU.
            torch.cuda.set_device(self.question_type.device)
        features = torch.empty((*rows.shape, store.width), dtype=dtype, pin_memory=pinned)
        step = max(COPY_VALUES // (store.max_regions * store.width), 1)
        for at in range(0, len(rows), step):
            block = torch.from_numpy(store.features[rows[at : at + step]])
            # Going from float16 to bfloat16 through float32 is faster than going directly.
            features[at : at + step] = block.float() if dtype == torch.bfloat16 else block
        return features, mask


def extras_of(samples: Samples, rows: NDArray[np.int64], runtime: Runtime) -> Extras:
    def text() -> list[str]:
        column = samples.written or samples.text
        assert column is not None
        return column[rows].tolist()

    def boxes() -> Tensor:
        assert samples.store is not None
        shares = samples.store.box_shares[samples.store.region_rows(samples.image[rows])]
        return runtime.send(torch.from_numpy(shares))

    def pixels(side: int) -> Tensor:
        assert samples.pixels is not None
        return as_pixels(samples.pixels(samples.image[rows], side), runtime)

    def labels() -> Tensor:
        assert samples.store is not None and samples.store.labels is not None
        found = samples.store.labels.sure_objects(samples.store.region_rows(samples.image[rows]))
        return runtime.send(torch.from_numpy(found))

    return Extras(text, boxes, pixels, labels)


def as_pixels(pictures: NDArray[np.uint8], runtime: Runtime) -> Tensor:
    """(pictures, side, side, 3) bytes -> (pictures, 3, side, side), from 0 to 1."""
    return runtime.send(torch.from_numpy(pictures)).permute(0, 3, 1, 2).contiguous() / 255


def read_ahead(read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with the next few results being made in threads."""
    with ThreadPoolExecutor(READ_AHEAD) as threads:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(threads.submit(read, item))
            if len(waiting) > READ_AHEAD:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _keep_on_gpu(store: FeatureStore, share: float) -> Tensor | None:
    """The store's features on the GPU, uploaded once; None if they do not fit beside the others."""
    if store not in _resident:
        features = None
        torch.cuda.empty_cache()
        held = sum(kept.nbytes for kept in _resident.values() if kept is not None)
        if held + store.features.nbytes <= share * (held + torch.cuda.mem_get_info()[0]):
            features = torch.empty(store.features.shape, dtype=torch.float16, device="cuda")
            for start in range(0, len(features), UPLOAD_ROWS):
                rows = slice(start, start + UPLOAD_ROWS)
                features[rows] = torch.from_numpy(np.array(store.features[rows]))
        _resident[store] = features
    return _resident[store]
