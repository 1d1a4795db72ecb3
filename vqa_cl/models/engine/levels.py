"""A batch of programs as levels: the nodes of one depth run together, whatever their module."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqa_cl.models.engine.schedule import Graph

CHUNK = 8  # Nodes of one module whose weight gradient is one matrix product.
Index = NDArray[np.int64]


class Levels(NamedTuple):
    """Each map has a slot: 0 holds zeros, the stems follow, and then the nodes, level by level."""

    sizes: list[tuple[int, int]]  # Each level's number of nodes with one input, and with two.
    modules: Index  # This and the next two are by node, in the order of their slots.
    first: Index  # The slot of its first input.
    second: Index  # Of its second, or 0.
    results: Index  # The slot of each program's last node.


def levels_of(graph: Graph) -> Levels:
    """A node runs as late as it can, which gathers the two-input nodes in the last few levels."""
    stems, height = graph.stems, [0] * (graph.stems + len(graph.nodes))
    for number in reversed(range(stems, len(height))):
        for source in graph.nodes[number - stems][1]:
            height[source] = max(height[source], height[number] + 1)
    modules, first, second = np.array([(m, *inputs, -1)[:3] for m, inputs in graph.nodes]).T
    heights = np.array(height[stems:])
    group = 2 * (heights.max() - heights) + (second >= 0)
    order = np.lexsort((modules, group))
    # The last entry turns -1, which stands for no input, into slot 0.
    slot = 1 + np.concatenate([np.arange(stems), stems + order.argsort(), [-1]])
    sizes = np.bincount(group, minlength=2 * heights.max() + 2).reshape(-1, 2).tolist()
    return Levels(
        [(unary, binary) for unary, binary in sizes],
        modules[order],
        slot[first[order]],
        slot[second[order]],
        slot[graph.results],
    )


def chunks_of(modules: Index, *columns: Index) -> Sequence[Index]:
    """The nodes in chunks of one module: each chunk's module, then `columns` padded with 0."""
    order, counts = modules.argsort(kind="stable"), np.bincount(modules)
    chunks = -(-counts // CHUNK)
    padding = chunks * CHUNK - counts
    places = np.arange(len(order)) + (padding.cumsum() - padding)[modules[order]]
    padded = np.zeros((len(columns), chunks.sum() * CHUNK), np.int64)
    padded[:, places] = np.array(columns)[:, order]
    return [np.arange(len(counts)).repeat(chunks), *padded]
