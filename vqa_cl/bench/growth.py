"""How much longer the passes over a whole pool take when the pool is ten times as large.

The network is small, so that the handling of the data shows. The answers stay the same.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vqa_cl import console
from vqa_cl.augment.kddaug.covering import pair_without_labels
from vqa_cl.augment.kddaug.originals import Original
from vqa_cl.augment.kddaug.pairs import Pairs
from vqa_cl.augment.kddaug.search import UNLABELLED_PAIRS_PER_QUESTION
from vqa_cl.augment.teachers.two_branch import label_pairs
from vqa_cl.bench.settings import GROWTH, WorkloadSettings
from vqa_cl.bench.timing import SAMPLES_PER_IMAGE, Timed, median_rates
from vqa_cl.bench.workload import TARGETS_PER_SAMPLE, random_pool
from vqa_cl.curricula.base import Epoch
from vqa_cl.curricula.ecl import ECL
from vqa_cl.data.columns import Column
from vqa_cl.data.nouns import Noun
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.models.base import ModelTask
from vqa_cl.models.updn import UpDn
from vqa_cl.objectives.base import ObjectiveTask
from vqa_cl.objectives.lmh import LMH
from vqa_cl.objectives.plain import Plain
from vqa_cl.runtime.device import Runtime
from vqa_cl.training.settings import TrainSettings
from vqa_cl.training.steps import Stepper

FACTOR = 10
BATCHES = 64
MOST_REPEATS = 3
WIDTH = 16
NOUNS = 5000
QUESTIONS_PER_IMAGE = 5


def growth_ratios(
    workload: WorkloadSettings, batch_size: int, runtime: Runtime, repeats: int
) -> dict[str, float]:
    """By pass: its time on `FACTOR` times the samples, over its time on `BATCHES` batches."""
    console.say(f"Timing {GROWTH}")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        small, large = (
            _passes(workload, times * BATCHES * batch_size, batch_size, runtime, Path(folder))
            for times, folder in ((1, one), (FACTOR, other))
        )
        ratios = {}
        for name in small:
            sides = {"small": small[name], "large": large[name]}
            rates = median_rates(sides, min(repeats, MOST_REPEATS))
            ratios[name] = FACTOR * rates["small"] / rates["large"]
    return ratios


def _passes(
    workload: WorkloadSettings, size: int, batch_size: int, runtime: Runtime, folder: Path
) -> dict[str, Timed]:
    narrow = replace(workload, feature_width=WIDTH)
    rng = np.random.default_rng(0)
    pool = random_pool(narrow, size, folder, SAMPLES_PER_IMAGE["ecl_scoring"])
    pool = replace(pool, text=Column(0 * pool.question, ["text"]), type_names=["type"])
    answers = [str(number) for number in range(workload.answers)]
    task = ModelTask(answers, [""] * workload.words, WIDTH)
    network = UpDn(task, hidden=2 * WIDTH, word_dim=WIDTH).to(runtime.device)
    teaching = ObjectiveTask(
        network.traits.joint_width, Vocabulary([], answers), pool.as_split(answers)
    )
    ensemble = LMH(teaching, 0).to(runtime.device)
    feed = network.feed(pool, runtime)
    stepper = Stepper(network, Plain(), feed, TrainSettings(batch_size=batch_size))
    originals = _random_questions(size, rng)
    has_initial = np.ones(size, bool)

    def label() -> None:
        label_pairs(feed, has_initial, network, ensemble, TARGETS_PER_SAMPLE)

    def ecl_epoch() -> None:
        epoch = Epoch(1, 1, pool, rng, partial(network.score, feed), None, answers)
        stepper.train_on(ECL(q=0).plan(epoch), "Training")

    def pair() -> None:
        limit = UNLABELLED_PAIRS_PER_QUESTION * size
        blocks = pair_without_labels(originals, lambda texts: [[] for _ in texts], limit, rng)
        Pairs.from_blocks(blocks, ["type"])

    passes = {"labelling": label, "ecl_epoch": ecl_epoch, "pairing": pair}
    return {name: Timed(run, size) for name, run in passes.items()}


def _random_questions(size: int, rng: np.random.Generator) -> list[Original]:
    """All distinct, each with one to three nouns that follow Zipf's law."""
    weights = 1 / np.arange(1, NOUNS + 1)
    drawn = rng.choice(NOUNS, (size, 3), p=weights / weights.sum()).tolist()
    nouns = [Noun(0, f"noun{number}") for number in range(NOUNS)]
    return [
        Original(
            text=str(row),
            question_type="type",
            nouns=[nouns[number] for number in own[: 1 + row % 3]],
            rows=[row],
            images=[row // QUESTIONS_PER_IMAGE],
            answers=[],
            majority=["yes"],
            answer_types=["yes/no"],
        )
        for row, own in enumerate(drawn)
    ]
