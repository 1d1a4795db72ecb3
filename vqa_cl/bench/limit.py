"""How close a job comes to the machine's limit, which is its rate of large matrix products."""

import os
import time
from collections.abc import Callable
from functools import cache

import numpy as np
import torch

from vqa_cl.data.samples import Samples
from vqa_cl.models.base import Network
from vqa_cl.models.engine.by_module import graph_of
from vqa_cl.models.engine.network import ExecutionEngine
from vqa_cl.models.updn import UpDn
from vqa_cl.runtime.device import Runtime

CPU_SIDE = 2048
GPU_SIDE = 8192
TRIES = 12
PRODUCTS = {"mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_"}
PRODUCTS |= {"mkldnn_convolution", "cudnn_convolution", "convolution_backward"}
PRODUCTS |= {"_cudnn_rnn", "_cudnn_rnn_backward"}


@cache
def peak_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second, in the best of a few products of two square matrices."""
    side = CPU_SIDE if device.type == "cpu" else GPU_SIDE
    seconds = []
    matrix = torch.randint(-9, 9, (side, side), device=device).to(dtype)
    other = matrix.T.clone()
    for _ in range(TRIES):
        started = time.perf_counter()
        (matrix @ other)[0, 0].item()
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


def necessary_products(network: Network, pool: Samples, per_image: int | None) -> int:
    """The operations in products to train on the pool with `per_image`, or else to score it."""
    if isinstance(network, ExecutionEngine):
        return _of_engine(network, pool)
    assert isinstance(network, UpDn)
    return _of_updn(network, pool, per_image)


def _of_updn(network: UpDn, pool: Samples, per_image: int | None) -> int:
    """Padding needs none, nor do the features need a gradient."""
    assert pool.store is not None
    if per_image:  # Training adds the gradient of the weights and, in inner layers, of the inputs.
        asked = pool.question
        first_passes = 2
        passes = 3
    else:
        asked = np.unique(pool.question)
        first_passes = 1
        passes = 1
    images = int(np.ceil(np.bincount(pool.image) / (per_image or len(pool))).sum())
    regions = pool.store.max_regions
    products = 0
    for layer, rows in (
        (network.attention_regions, images * regions * first_passes),
        (network.attention_question, len(asked) * passes),
        (network.joint_question, len(asked) * passes),
        (network.joint_image, len(pool) * passes),
        (network.classifier.hidden, len(pool) * passes),
        (network.classifier.output, len(pool) * passes),
    ):
        products += layer.direction.numel() * rows
    gru = network.encoder.gru
    words = int((pool.tokens[asked] != network.encoder.padding).sum())
    products += 3 * gru.hidden_size * (gru.input_size + gru.hidden_size) * words * passes
    products += len(pool) * regions * (gru.hidden_size * passes + pool.store.width * first_passes)
    return 2 * products


def _of_engine(network: ExecutionEngine, pool: Samples) -> int:
    width = network.settings.module_dim
    cells = network.task.grid**2
    size = len(pool)
    nodes = graph_of(pool.tokens[pool.question].tolist(), range(size), size, network.arities).nodes
    joins = sum(len(inputs) == 2 for _, inputs in nodes)
    inner = cells * width**2 * (9 * (size + 2 * len(nodes)) + 2 * joins)
    head = cells * network.projection.weight.numel() + network.hidden.weight.numel()
    stem = 9 * cells * network.task.feature_width * width
    return 2 * (3 * inner + size * (3 * head + 2 * stem))
