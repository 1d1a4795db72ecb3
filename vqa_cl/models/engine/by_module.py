"""Plans a batch of programs one module at a time, in as few calls as possible."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple


class Graph(NamedTuple):
    """Nodes are numbered from 0, the images' stems first, and follow their inputs."""

    stems: int
    nodes: list[tuple[int, tuple[int, ...]]]  # The module and the inputs of each other node.
    results: list[int]  # Each program's last node.


class Call(NamedTuple):
    """One module on several nodes."""

    module: int
    nodes: list[int]
    inputs: list[tuple[int, ...]]  # For each node.


def graph_of(
    programs: Sequence[Sequence[int]], images: Sequence[int], stems: int, arities: Sequence[int]
) -> Graph:
    """`programs` are padded rows of modules in prefix order, each about one of `stems` images.

    A branch that occurs several times on one image is computed once.
    """
    numbers: dict[tuple[int, tuple[int, ...]], int] = {}
    results = []
    padding = len(arities)
    for program, image in zip(programs, images, strict=True):
        stack: list[int] = []
        for module in reversed(program):
            if module < padding:
                if arities[module]:
                    inputs = tuple(stack.pop() for _ in range(arities[module]))
                else:
                    inputs = (image,)
                stack.append(numbers.setdefault((module, inputs), stems + len(numbers)))
        results.append(stack.pop())
    return Graph(stems, list(numbers), results)


def in_few_calls(graph: Graph) -> list[Call]:
    """Always call the module that has the largest share of its remaining nodes ready."""
    stems, nodes, _ = graph
    users: list[list[int]] = [[] for _ in range(stems + len(nodes))]
    lacking = [0] * len(users)
    remaining = Counter[int]()
    for number, (module, inputs) in enumerate(nodes, start=stems):
        lacking[number] = len(inputs)
        remaining[module] += 1
        for source in inputs:
            users[source].append(number)
    ready: dict[int, list[int]] = {}
    calls: list[Call] = []
    done = list(range(stems))
    while True:
        for user in (user for number in done for user in users[number]):
            lacking[user] -= 1
            if not lacking[user]:
                ready.setdefault(nodes[user - stems][0], []).append(user)
        if not ready:
            return calls
        module = max(ready, key=lambda module: len(ready[module]) / remaining[module])
        done = ready.pop(module)
        remaining[module] -= len(done)
        calls.append(Call(module, done, [nodes[number - stems][1] for number in done]))
