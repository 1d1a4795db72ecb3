"""Small data for the tests."""

import json
import pickle
import re
from pathlib import Path

import h5py
import numpy as np
import torch

from vqa_cl.cli.commands import TrainConfig
from vqa_cl.cli.launch import launch
from vqa_cl.curricula.base import Epoch
from vqa_cl.data.programs import MODULES
from vqa_cl.data.questions import Questions, Record
from vqa_cl.data.samples import Samples, Split
from vqa_cl.data.store import FeatureStore, ImageRegions, write_store
from vqa_cl.data.targets import Targets
from vqa_cl.data.vocabulary import ProgramVocabulary
from vqa_cl.models.base import ModelTask
from vqa_cl.models.engine.network import ExecutionEngine
from vqa_cl.models.registry import NETWORKS
from vqa_cl.synthetic.scenes import SceneSettings, generate

ROOT = Path(__file__).parents[2]
SUPPORT = ROOT / "tests/support"

with np.load(ROOT / "tests/reference/updn.npz") as stored:
    OFFICIAL = {name: torch.from_numpy(array) for name, array in stored.items()}

TINY_SIZES = ("model.hidden=16", "model.word_dim=8", "train.epochs=2", "finetune.epochs=2")
TINY_WORLD = ("dataset.world.train_images=120", "dataset.world.eval_images=30")
# The default recipe: 48 of the 480 questions are held out, two teachers train, and a refit follows.
TINY = (*TINY_WORLD, *TINY_SIZES, "augment.max_pairs=600")
TINY_WHOLE = (*TINY, "holdout=0")  # All 480 are trained on, and the last epoch is saved.
TINY_PAPER = (*TINY, "recipe=paper")
# Enough training for the answers to depend on question and image. TINY's stay at the prior.
LEARNING = (
    *TINY,
    "model.hidden=48",
    "train.epochs=12",
    "train.batch_size=32",
    "train.lr=0.005",
    "augment.teacher.epochs=4",
)
TENTHS = ("curriculum.p=0.1", "curriculum.within_kind=false")  # ECL admits exactly t tenths.
TINY_SCENES = (
    "dataset=clevr_demo",
    "dataset.scenes.train_images=20",
    "dataset.scenes.eval_images=6",
)
TINY_CLEVR = (*TINY_SCENES, *TINY_SIZES, "model.module_dim=4", "model.projection_dim=4")
BLIND = ("dataset=custom", "model=blind", "augment=none", "curriculum=none", *TINY_SIZES)
NET = "model.network._target_=own_classes.Net"
NO_DROPOUT = ("model.attention_dropout=0", "model.classifier_dropout=0", "precision=fp32")


def composed(*settings):
    """The job that `vqa-cl train` would run."""
    jobs = []
    launch("train", TrainConfig, jobs.append, [*settings, "out=unused"])
    return jobs[0]


def results_in(folder):
    return json.loads((folder / "results.json").read_text())


def weights_in(folder, name="model.pt"):
    return torch.load(folder / name, weights_only=True)["weights"]


def assert_unchanged_by_finetuning(run):
    before = weights_in(run.out, "before_finetune.pt")
    torch.testing.assert_close(weights_in(run.out), before, atol=0, rtol=0)
    assert run.results["metrics"] == run.results["before_finetune"]


def without_times(epochs):
    """Also without the mix of kinds, which release 0.1 did not record."""
    return [
        {k: v for k, v in e.items() if "seconds" not in k and k not in ("kinds", "reference")}
        for e in epochs
    ]


def assert_same_run(first, second):
    """Two run folders, bit for bit, with the models that the hold-out did not choose."""
    models = [
        {path.name: weights_in(folder, path.name) for path in folder.glob("*.pt")}
        for folder in (first, second)
    ]
    assert "model.pt" in models[0]
    torch.testing.assert_close(*models, atol=0, rtol=0)
    ours, theirs = results_in(first), results_in(second)
    assert (first / "history.parquet").read_bytes() == (second / "history.parquet").read_bytes()
    assert without_times(ours["epochs"]) == without_times(theirs["epochs"])
    assert (ours["metrics"], ours["before_finetune"]) == (
        theirs["metrics"],
        theirs["before_finetune"],
    )


def questions_of(*rows):
    """From (image, question, answer or answers) rows."""
    records = [
        Record(number, str(image), text, [answers] if isinstance(answers, str) else answers)
        for number, (image, text, answers) in enumerate(rows)
    ]
    return Questions.from_records(records, Path("rows"))


def split_of(*rows):
    """A split without features, in which an image's number is its row."""
    questions = questions_of(*rows)
    return Split(questions, None, np.array(questions.image.names, dtype=np.int64))


def random_image(key, regions, width, rng, labels=None):
    features = rng.normal(size=(regions, width)).astype(np.float32)
    return ImageRegions(str(key), (64, 48), features, rng.random((regions, 4), "f4"), labels)


def small_network(name="updn", dropout=0.0, answers=9):
    """Of 30 words, and for features of width 20."""
    task = ModelTask([f"answer{n}" for n in range(answers)], [""] * 30, 20)
    sizes = {"attention_dropout": dropout, "classifier_dropout": dropout}
    return NETWORKS[name](task, word_dim=12, hidden=16, **sizes)


def random_samples(folder, size=700, region_counts=(5,) * 8):
    """Samples that fit `small_network()`. Half are about image 0, and questions repeat."""
    rng = np.random.default_rng(0)
    images = (random_image(key, count, 20, rng) for key, count in enumerate(region_counts))
    write_store(folder / "features.h5", images, "a test")
    tokens = rng.integers(31, size=(40, 14), dtype=np.int32)
    tokens[np.arange(14) < rng.integers(15, size=(40, 1))] = 30
    answers = rng.random((size, 9)).argsort(axis=1)[:, :3].astype(np.int32)
    return Samples(
        image=rng.integers(len(region_counts), size=size) * rng.integers(2, size=size),
        question=rng.integers(5, 40, size=size, dtype=np.int32),
        question_type=np.zeros(size, np.int32),
        targets=Targets(answers, rng.random((size, 3), np.float32)),
        tokens=tokens,
        store=FeatureStore(folder / "features.h5"),
    )


def engine_and_samples(folder, programs=None):
    """A small engine, and a sample for each program on one of six images of 4 x 4 cells."""
    rng = np.random.default_rng(0)
    if programs is None:
        scenes = generate(SceneSettings(train_images=8), "train")
        programs = [record.program for _, records in scenes for record in records]
    write_store(folder / "features.h5", (random_image(n, 16, 5, rng) for n in range(6)), "a test")
    task = ModelTask([""] * 9, MODULES, 5, 4)
    network = ExecutionEngine(task, hidden=16, module_dim=8, projection_dim=8, classifier_dropout=0)
    network.initialise_uniformly()
    size = len(programs)
    return network, Samples(
        image=rng.integers(6, size=size),
        question=np.arange(size, dtype=np.int32),
        question_type=np.zeros(size, np.int32),
        targets=Targets(rng.integers(9, size=(size, 1), dtype=np.int32), np.ones((size, 1), "f4")),
        tokens=ProgramVocabulary(list(MODULES), []).tokenise(programs),
        store=FeatureStore(folder / "features.h5"),
    )


def epoch_of(number, last, pool, score=None, embed=None, answers=()):
    return Epoch(number, last, pool, np.random.default_rng(number), score, embed, answers)


def write_csv(path, rows, header="image,question,answer"):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_official(folder):
    """The reference weights and two vocabularies, as the KDDAug code saves them."""
    folder.mkdir()
    state = {"bias_lin.weight": torch.zeros(1, 16), "bias_lin.bias": torch.zeros(1)}
    for name, tensor in OFFICIAL.items():
        for ours, theirs in (("weights/", ""), ("lmh/", "debias_loss_fn.")):
            if name.startswith(ours):
                state[name.replace(ours, theirs)] = tensor
    torch.save(state, folder / "model.pth", _use_new_zipfile_serialization=False)
    words = [f"word{n}" for n in range(30)]
    dictionary = [{word: n for n, word in enumerate(words)}, words]
    (folder / "dictionary.pkl").write_bytes(pickle.dumps(dictionary, protocol=0))
    answers = [f"answer{n}" for n in range(9)]
    (folder / "trainval_label2ans.pkl").write_bytes(pickle.dumps(answers, protocol=3))
    return folder


def clevr_records(images):
    """Ten generated questions with programs for each of the first images of `train`."""
    scenes = generate(SceneSettings(train_images=images, questions_per_image=10), "train")
    return [record for _, records in scenes for record in records]


def write_iep(path):
    """Two questions about image 0 as clevr-iep encodes them, with vocab.json beside them."""
    rows = {
        "question": ["<START> Any cube <END>", "<START> Count <END> <NULL>"],
        "program": [
            "<START> exist filter_shape[cube] scene <END>",
            "<START> count scene <END> <NULL>",
        ],
        "answer": ["yes", "3"],
    }
    tables = {}
    with h5py.File(path, "w") as file:
        for kind, texts in rows.items():
            tokens = dict.fromkeys(["<NULL>", "<START>", "<END>", *" ".join(texts).split()])
            table = tables[f"{kind}_token_to_idx"] = {token: n for n, token in enumerate(tokens)}
            file[f"{kind}s"] = np.squeeze([[table[token] for token in t.split()] for t in texts])
        file["image_idxs"] = [0, 0]
    path.with_name("vocab.json").write_text(json.dumps(tables))


def write_guide(folder, page="extending.md"):
    """The files that a page of the manual shows."""
    guide = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for name, content in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")


def losses_of(run, stage):
    return [epoch["loss"] for epoch in run.results["epochs"] if epoch["stage"] == stage]
