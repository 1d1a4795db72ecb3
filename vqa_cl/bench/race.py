"""The time from prepared data to the hold-out accuracy at which the plain UpDn ends.

The baseline is the plain code under the official training settings, and ours the first stage of
`vqa-cl train`. Both have the same sizes and data, and score the hold-out after each epoch.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from vqa_cl import console
from vqa_cl.bench.baseline import PlainTrainer
from vqa_cl.errors import UserError
from vqa_cl.pipeline.pretrain import train_new
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.pipeline.setup import Setup, prepare_run
from vqa_cl.runtime.device import Runtime, reseed
from vqa_cl.storage.checkpoint import Checkpoint
from vqa_cl.storage.trackers import Trackers
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.settings import TrainSettings

Curve = list[tuple[float, float]]  # After each epoch: the seconds so far, and the accuracy.


class _Reached(Exception):
    """Ends our training early."""


@dataclass(frozen=True)
class _Stopwatch(Trackers):
    target: float = 0
    curve: Curve = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)

    @contextmanager
    def curves(self, stage: str) -> Iterator[Callable[[Mapping[str, Any]], None]]:
        def note(record: Mapping[str, Any]) -> None:
            self.curve.append((time.perf_counter() - self.started, record["holdout"]["accuracy"]))
            if self.curve[-1][1] >= self.target:
                raise _Reached

        yield note


def entrant(settings: RunSettings, workspace: Workspace) -> Setup:
    """Our side, with the data prepared."""
    if settings.model.network != "updn":
        raise UserError("time_to_accuracy trains UpDn, so it needs a data set of questions.")
    return prepare_run(settings, workspace)


def race(setup: Setup, official: TrainSettings, workspace: Workspace) -> dict[str, Any]:
    """Train both sides, and return the entry of bench.json."""
    import_module("torch._dynamo")  # The first optimiser would, and it takes seconds.
    baseline = _baseline_curve(setup, official, workspace.runtime.in_float32())
    watch = _Stopwatch(target=baseline[-1][1])
    stage = replace(setup.train, evaluated=False)
    with suppress(_Reached):
        train_new(stage, setup.model, setup.material, replace(workspace, trackers=watch))
    curves = {"baseline": baseline, "ours": watch.curve}
    seconds = {
        side: next((at for at, accuracy in curve if accuracy >= watch.target), None)
        for side, curve in curves.items()
    }
    speedup = (
        seconds["baseline"] / seconds["ours"] if seconds["baseline"] and seconds["ours"] else None
    )
    return {"accuracy": watch.target, "seconds": seconds, "speedup": speedup, "curves": curves}


def _baseline_curve(setup: Setup, official: TrainSettings, runtime: Runtime) -> Curve:
    started = time.perf_counter()
    rng = reseed(setup.train.seed, "baseline")
    material = setup.material
    holdout = setup.train.holdout
    assert holdout is not None
    papers = replace(setup.model, options=setup.model.options | {"null_region": False})
    network = material.new_network(papers).to(runtime.device)
    feed = network.feed(material.data.train.samples(material.vocabulary), runtime)
    trainer = PlainTrainer(network, official)
    model = Checkpoint(network, material.vocabulary)
    curve = Curve()
    with console.one_line():
        for epoch in range(1, official.epochs + 1):
            title = f"baseline {epoch}/{official.epochs}"
            size = len(feed.samples)
            with console.progress(title, size, "samples") as advance:
                for batch in feed.batches(rng.permutation(size), official.batch_size):
                    trainer.step(batch)
                    advance(len(batch.tokens))
            (found,) = model.predict({"hold-out": holdout.split}, runtime).values()
            accuracy = holdout.scores(found)["accuracy"]
            curve.append((time.perf_counter() - started, accuracy))
    return curve
