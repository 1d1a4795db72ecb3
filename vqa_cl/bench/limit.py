"""How close a job comes to the machine's limit, which is its rate of large matrix products."""

import os
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch

from vqa_cl.data.samples import Samples
from vqa_cl.models.base import Network
from vqa_cl.models.engine.by_module import graph_of
from vqa_cl.models.engine.convolutions import Winograd, method_for
from vqa_cl.models.engine.network import ExecutionEngine
from vqa_cl.models.int8 import LEAST_WEIGHTS
from vqa_cl.models.updn import UpDn
from vqa_cl.runtime.device import Runtime

Products = Counter[torch.dtype]  # Multiplications and additions, by the type that they run in.
CPU_SIDE, GPU_SIDE, TRIES = 2048, 8192, 12
PRODUCTS = {"mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_", "_int_mm"}
PRODUCTS |= {"mkldnn_convolution", "cudnn_convolution", "convolution_backward"}
PRODUCTS |= {"_cudnn_rnn", "_cudnn_rnn_backward"}


@cache
def peak_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, in the best of a few products of two square matrices."""
    side, seconds = CPU_SIDE if device.type == "cpu" else GPU_SIDE, []
    matrix = torch.randint(-9, 9, (side, side), device=device).to(dtype)
    product = partial(torch._int_mm if dtype == torch.int8 else torch.mm, matrix, matrix.T.clone())
    for _ in range(TRIES):
        started = time.perf_counter()
        product()[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * side**3 / min(seconds)


def share_in_products(run: Callable[[], object], runtime: Runtime) -> float:
    """The share of its time that `run` spends in products and convolutions, under the profiler."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Silent.
    with torch.autograd.profiler.profile(
        use_device="cuda" if runtime.on_gpu else None, use_kineto=True
    ) as profile:
        started = time.perf_counter()
        run()
        seconds = time.perf_counter() - started
    calls = [c for c in profile.key_averages() if c.key.removeprefix("aten::") in PRODUCTS]
    own = (c.self_device_time_total if runtime.on_gpu else c.self_cpu_time_total for c in calls)
    return sum(own) / 1e6 / seconds


def necessary_products(
    network: Network, pool: Samples, runtime: Runtime, per_image: int | None
) -> Products:
    """For training on the pool with `per_image`, or for scoring it if that is None."""
    if isinstance(network, ExecutionEngine):
        return _of_engine(network, pool, runtime)
    assert isinstance(network, UpDn)
    return _of_updn(network, pool, runtime, per_image)


def _of_updn(network: UpDn, pool: Samples, runtime: Runtime, per_image: int | None) -> Products:
    """Padding needs none, nor do the features need a gradient."""
    assert pool.store is not None
    trains, found = per_image is not None, Products()
    asked = pool.question if trains else np.unique(pool.question)
    images = int(np.ceil(np.bincount(pool.image) / (per_image or len(pool))).sum())
    regions, both = pool.store.max_regions, 1 + trains  # Forward, and the weights' gradient.
    every = both + trains  # And the inputs' gradient.
    for layer, rows in (
        (network.attention_regions, images * regions * both),
        (network.attention_question, len(asked) * every),
        (network.joint_question, len(asked) * every),
        (network.joint_image, len(pool) * every),
        (network.classifier.hidden, len(pool) * every),
        (network.classifier.output, len(pool) * every),
    ):
        weights = layer.direction.numel()
        rounded = runtime.int8 and weights >= LEAST_WEIGHTS
        found[torch.int8 if rounded else runtime.dtype] += 2 * weights * rows
    gru, words = network.encoder.gru, int((pool.tokens[asked] != network.encoder.padding).sum())
    found[runtime.dtype] += (
        2 * 3 * gru.hidden_size * (gru.input_size + gru.hidden_size) * words * every
    )
    found[runtime.dtype] += (
        2 * len(pool) * regions * (gru.hidden_size * every + pool.store.width * both)
    )
    return found


def _of_engine(network: ExecutionEngine, pool: Samples, runtime: Runtime) -> Products:
    """Of Winograd's method, only the products over the channels count."""
    width, side, size = network.settings.module_dim, network.task.grid, len(pool)
    method, taps = method_for(side, width, runtime.dtype), 9 * side**2
    if isinstance(method, Winograd) and not network.runs_by_level(runtime.device):
        taps = method.products(1)[0]
    nodes = graph_of(pool.tokens[pool.question].tolist(), range(size), size, network.arities).nodes
    joins = sum(len(inputs) == 2 for _, inputs in nodes)
    inner = width**2 * (taps * (size + 2 * len(nodes)) + 2 * side**2 * joins)
    head = side**2 * network.projection.weight.numel() + network.hidden.weight.numel()
    stem = taps * network.task.feature_width * width
    return Products({runtime.dtype: 2 * (3 * inner + size * (3 * head + 2 * stem))})
