"""Against outputs of the official KDDAug code (see reference/README.md)."""

import numpy as np
import pytest
import torch
from helpers import OFFICIAL, split_of, write_official

from vqa_cl.augment.kddaug.pairs import Pairs
from vqa_cl.augment.teachers.two_branch import distilled_targets, label_pairs
from vqa_cl.bench.baseline import plain_logits
from vqa_cl.data.samples import Samples
from vqa_cl.data.store import FeatureStore, ImageRegions, write_store
from vqa_cl.data.targets import Targets
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.formats.official_settings import OfficialSettings
from vqa_cl.models.batches import Batch, Regions
from vqa_cl.objectives.base import ObjectiveTask
from vqa_cl.objectives.lmh import LMH
from vqa_cl.objectives.plain import Plain
from vqa_cl.objectives.rubi import RUBi
from vqa_cl.runtime.device import Runtime
from vqa_cl.storage.checkpoint import open_checkpoint

ROWS = torch.arange(6)
BATCH = Batch(OFFICIAL["tokens"], Regions(OFFICIAL["regions"]), ROWS, OFFICIAL["targets"], ROWS)
TASK = ObjectiveTask(16, Vocabulary([], ["yes", *"12345678"]), split_of((0, "is it", "yes")))


def assert_official(ours, name):
    torch.testing.assert_close(ours, OFFICIAL[name], atol=1e-5, rtol=0)


@pytest.fixture
def imported(tmp_path):
    return open_checkpoint(write_official(tmp_path / "official"), OfficialSettings())


@pytest.fixture
def network(imported):
    return imported.network


@pytest.fixture
def lmh(imported):
    lmh = LMH(TASK, entropy_penalty=0.36)
    lmh.prior = OFFICIAL["prior"]  # Each sample is a question type of its own.
    lmh.load_state_dict(imported.objective)
    return lmh


def test_updn_logits(network):
    output = network(BATCH.tokens, BATCH.regions)
    assert_official(output.logits, "logits")
    assert_official(output.joint, "joint")


def test_baseline_logits(network):
    assert_official(plain_logits(network, BATCH.tokens, BATCH.regions.features), "logits")


def test_plain_loss(network):
    (losses,) = Plain().losses(network, BATCH)
    assert_official(losses.mean(), "plain_loss")


def test_lmh_loss(network, lmh):
    (losses,) = lmh.losses(network, BATCH)
    assert_official(losses.mean(), "lmh_loss")


def test_rubi_loss_and_its_branch_leaves_the_encoder_alone(network):
    rubi = RUBi(TASK, loss="sigmoid")
    layers = {f"mask.{2 * n}": f"c_1.linears.{n}" for n in range(3)} | {"question_only": "c_2"}
    parts = [(ours, theirs, part) for ours, theirs in layers.items() for part in ("weight", "bias")]
    rubi.load_state_dict({f"{o}.{part}": OFFICIAL[f"rubi/{t}.{part}"] for o, t, part in parts})
    (losses,) = rubi.losses(network, BATCH)
    assert_official(losses.mean(), "rubi_loss")
    network.classifier.output.gain.data.zero_()  # Now only the branch could reach the encoder.
    (losses,) = rubi.losses(network, BATCH)
    assert not torch.autograd.grad(losses.sum(), network.encoder.embedding.weight)[0].any()


@pytest.mark.parametrize(("kind", "reference"), [("with", "targets"), ("without", "prior")])
def test_teacher_targets(network, lmh, kind, reference):
    output = network(BATCH.tokens, BATCH.regions)
    id_logits = output.logits + lmh.bias_logits(output.joint, BATCH.question_type)
    assert_official(id_logits, "teacher_id_logits")
    is_initial = torch.full((6,), kind == "with")
    targets = distilled_targets(id_logits, output.logits, OFFICIAL[reference], is_initial)
    assert_official(targets, f"kd_targets_{kind}_initial")


def test_labelling_a_pool_keeps_the_top_targets_and_reports_the_rest(network, lmh, tmp_path):
    boxes = np.zeros((5, 4), np.float32)
    images = (
        ImageRegions(str(n), (1, 1), v.numpy(), boxes) for n, v in enumerate(BATCH.regions[0])
    )
    write_store(tmp_path / "features.h5", images, "the reference")
    rows, initial = np.arange(6, dtype=np.int32), np.array([-1, 4, -1, -1, 0, -1], np.int32)
    pairs = Pairs([], rows.astype(np.int64), rows, rows, rows * 0, initial, rows * 0 - 1)
    store = FeatureStore(tmp_path / "features.h5")
    given = pairs.initial_targets(Targets(np.ones((1, 2), np.int32), np.ones((1, 2), np.float32)))
    samples = Samples(pairs.image, rows, rows, given, BATCH.tokens.numpy(), store)
    feed = network.feed(samples, Runtime.choose("cpu", "fp32"))

    expected = OFFICIAL["kd_targets_without_initial"].clone()
    one_hot, given = torch.eye(9)[[4, 0]], [1, 4]
    logits = OFFICIAL["teacher_id_logits"][given], OFFICIAL["logits"][given]
    expected[given] = distilled_targets(*logits, one_hot, torch.ones(2, dtype=torch.bool))

    top, dropped, moved = label_pairs(feed, pairs.has_initial, network, lmh, top_k=3)
    best = expected.topk(3)
    np.testing.assert_allclose(top.scores, best.values, atol=1e-3)  # Features are float16 here.
    np.testing.assert_allclose(
        expected.gather(1, torch.tensor(top.answers).long()), top.scores, atol=1e-3
    )
    assert dropped == pytest.approx(float(1 - best.values.sum() / expected.sum()), abs=1e-3)
    changed = (expected[given].argmax(dim=1) != one_hot.argmax(dim=1)).float().mean().item()
    distance = (expected[given] - one_hot).abs().sum(dim=1).mean().item()
    assert moved == pytest.approx(
        {"count": 2, "changed_share": changed, "mean_distance": distance}, abs=1e-3
    )
    everything, dropped, _ = label_pairs(feed, pairs.has_initial, network, lmh, top_k=None)
    assert (everything.scores.shape, dropped) == ((6, 9), 0)
