"""`Epoch.reference`: what a curriculum ranks the training samples by."""

from dataclasses import asdict, replace

import numpy as np

from vqa_cl.choosing.rules import as_ranks, means_by
from vqa_cl.models.registry import network_named
from vqa_cl.models.settings import ModelSettings
from vqa_cl.pipeline.judge_setup import QUICK, judging_network, new_judge
from vqa_cl.pipeline.material import Material
from vqa_cl.pipeline.ranking import order_by
from vqa_cl.runtime.device import generator
from vqa_cl.storage.workspace import Workspace
from vqa_cl.training.rounds import Reference
from vqa_cl.training.stage import Stage


def reference_for(
    stage: Stage, model: ModelSettings, material: Material, workspace: Workspace
) -> Reference | None:
    """The values that the stage's curriculum ranks by, if it asks for any."""
    source = stage.new_curriculum().reference_source
    if not source:
        return None
    if source.column:
        return material.given_difficulty(stage)
    questions = material.data.train.questions
    if source.method == "random":
        order = generator(stage.seed, "select", 0).permutation(len(questions.training_rows))
        return Reference(as_ranks(order).astype(np.float32))

    # The quick judge reads features, so a student that reads none is its own judge.
    network = judging_network(stage.judge, model, QUICK if material.sees_images else "model")
    epochs = source.epochs or stage.judge.epochs
    if source.trained and not epochs and network_named(network).traits.pretrained:
        epochs = 1
    stage = replace(stage, judge=replace(stage.judge, epochs=epochs))
    judge = new_judge(network, stage, model, material.data, workspace)
    if source.method:
        values = as_ranks(order_by(source.method, judge, source.share))
    else:
        values = judge.verdicts.loss.astype(np.float64)
    by_sample = means_by(questions.first_of_chat, values)
    return Reference(by_sample.astype(np.float32), asdict(judge.cost))
