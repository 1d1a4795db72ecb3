"""The `prepare` stage: a run's data, vocabulary and given checkpoints."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vqa_cl import console
from vqa_cl.data.vocabulary import ProgramVocabulary, frequent_answers, warn_of_long_questions
from vqa_cl.datasets.prepare import add_features, prepare_questions
from vqa_cl.datasets.readers.glove import EXPECTED
from vqa_cl.datasets.word_vectors import ENCODER_KEYS, Glove
from vqa_cl.hub import load_pretrained
from vqa_cl.pipeline.given import Given, before_refits, open_given, refuse_leaked_teachers
from vqa_cl.pipeline.settings import RunSettings
from vqa_cl.training.holdout import Holdout
from vqa_cl.training.ledger import Ledger
from vqa_cl.training.pretrain import Pretraining
from vqa_cl.training.stage import Stage
from vqa_cl.training.trial import asks_for_features, tried_out

LAYOUTS_WITH_GLOVE_IN_PAPER = ("vqa_v2", "vqacp_v2")


def prepare_run(
    settings: RunSettings, stages: Sequence[Stage], ledger: Ledger
) -> tuple[Pretraining, Given]:
    """The `prepare` stage. Returns the student, and the checkpoints of its start and teachers."""
    started, model = time.perf_counter(), settings.model
    cache, runtime = ledger.cache, ledger.runtime
    glove, kddaug = Glove(model.glove, model.word_dim), settings.augment.method == "kddaug"
    given = open_given(settings)
    networks: list[Any] = [model.kind, *(checkpoint.network for checkpoint in given.every)]
    if model.word_vectors:  # One that cannot be had is refused before any work.
        load_pretrained("AutoConfig", model.word_vectors, *ENCODER_KEYS)
    written = isinstance(settings.augment.method, dict) or any(n.reads_written for n in networks)
    programs = model.kind.vocabulary_type is ProgramVocabulary
    data = prepare_questions(
        settings.dataset,
        cache,
        written=written,
        programs=programs,
        holdout=settings.holdout_share,
        holdout_by=settings.holdout_by,
    )
    given = before_refits(given, settings, data.holdout.questions) if data.holdout else given
    start = given.start
    if settings.amended:
        refuse_leaked_teachers(given.teachers, data)
    glove.load(data, cache)
    uses_glove = not (start or model.kind.reads_written) or (kddaug and not given.teachers)
    if uses_glove and not model.glove and settings.dataset.layout in LAYOUTS_WITH_GLOVE_IN_PAPER:
        console.warn(
            "The paper starts from GloVe word vectors and this run from random ones, so its "
            f"accuracy is not comparable. Set model.glove. {EXPECTED}"
        )
    if start:
        vocabulary = start.vocabulary
    else:
        train = (data.rejoined() if settings.refits(data) else data).train.questions
        answers = frequent_answers(train, settings.dataset.min_answer_count)
        kind, others = model.kind.vocabulary_type, [s.questions for s in data.splits.values()]
        known = kind.tokens_beyond_training(train, others, glove.vectors)
        vocabulary = kind.of(train, answers, known)
        vocabulary = vocabulary if settings.dataset.as_stored else vocabulary.for_scripts_of(train)
    if not (start or model.kind.reads_written or model.kind.tokens_on_host):
        warn_of_long_questions(data.train.questions, vocabulary)
    sees_images = start.network.sees_images if start else asks_for_features(model, data, vocabulary)
    if sees_images or kddaug:
        data = add_features(data, cache, runtime.device)
    for checkpoint in given.every:
        checkpoint.network.require_features(data.feature_width, data.grid_side)
        checkpoint.network.require_labels(lambda: data.labels.names)
    console.say(
        f"{len(vocabulary.words):,} {vocabulary.unit}, {len(vocabulary.answers):,} answers; "
        f"computing on {runtime.device_name} in {runtime.precision}"
    )
    if data.true_objects:
        console.warn(data.true_objects, "true_objects")
    holdout = Holdout(data.holdout, data.priors, settings.select) if data.holdout else None
    student = Pretraining(
        replace(stages[0], holdout=holdout), model, data, vocabulary, glove, sees_images
    )
    network = start.network if start else student.new_network()
    for split in data.splits.values():  # What the network cannot read is refused here.
        tried_out(network, split.samples(vocabulary))
    student.check(network, stages[1:] if start else stages)
    ledger.record("prepare", started, cached=data.cached)
    return student, given
