import gc
import json
import os
import re
from itertools import count
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import pytest
import torch
from hypothesis import settings
from records import RESULTS, ROWS, save
from shortcuts import take_shortcuts

from vqa_cl.cli import main
from vqa_cl.formats.benchmarks.declared import Naming, benchmark_named
from vqa_cl.pipeline.evaluate import evaluate_file

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if item.path.parent.name == "e2e":
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Each search for garbage would otherwise go through all that was imported.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        take_shortcuts(patch)
        yield


@pytest.fixture(scope="module", autouse=True)
def later_imports_frozen():
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    """The folder with real samples (`data/`) and the official code's outputs (`reference/`)."""
    if not (folder := os.environ.get("VQA_CL_REFERENCE_DIR")):
        pytest.skip("VQA_CL_REFERENCE_DIR does not name the folder of real samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def served():
    """Skips the test if a pretrained model is neither in the local cache nor to be had."""
    from huggingface_hub import hf_hub_download

    def require(name):
        try:
            hf_hub_download(name, "config.json")
        except OSError:
            pytest.skip(f"{name} cannot be downloaded")
        return name

    return require


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The setting for a small ResNet with random weights."""
    import timm
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("backbone")
    save_for_hf(timm.create_model("resnet10t"), str(folder), safe_serialization=True)
    return f"dataset.extractor.backbone=local-dir:{folder}"


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The setting for a small BERT with random weights, which reads letter by letter."""
    from transformers import BertConfig, BertModel, BertTokenizer

    torch.manual_seed(0)
    folder, tokens = tmp_path_factory.mktemp("encoder"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokens += ["[MASK]", *ascii_lowercase, *(f"##{letter}" for letter in ascii_lowercase)]
    BertTokenizer({token: n for n, token in enumerate(tokens)}).save_pretrained(folder)
    BertModel(
        BertConfig(
            vocab_size=len(tokens),
            hidden_size=16,
            num_hidden_layers=1,
            num_attention_heads=2,
            intermediate_size=16,
        )
    ).save_pretrained(folder)
    return f"model.encoder={folder}"


class Run(NamedTuple):
    status: int
    out: Path
    stdout: str
    stderr: str

    @property
    def results(self):
        assert self.status == 0, self.stderr
        return json.loads((self.out / "results.json").read_text())

    @property
    def log(self):
        return (self.out / "vqa-cl.log").read_text(encoding="utf-8")

    def predictions(self, split):
        return json.loads((self.out / "predictions" / f"{split}.json").read_text())

    def cached(self):
        return {name for name, stage in self.results["stages"].items() if stage["cached"]}

    def refused(self, *phrases):
        """Exit status 2, a message with all the phrases, no training and no run folder."""
        assert self.status == 2
        assert not re.search(r"\d epochs? in", self.stdout)
        assert not self.out.exists()
        return all(phrase in self.stderr for phrase in phrases)


@pytest.fixture
def cli(tmp_path, capsys):
    """Runs the real command line on the CPU, into a new folder, with one cache for the test."""
    numbers = count()

    def run(command, *overrides, out=None):
        out = out or tmp_path / f"run{next(numbers)}"
        flags = [override for override in overrides if override == "-m"]
        shared = [f"out={out}", f"cache={tmp_path / 'cache'}", "device=cpu"]
        settings = [str(override) for override in overrides if override != "-m"]
        try:
            status = main([command, *flags, *shared, *settings])
        except SystemExit as stop:  # As after --help.
            status = stop.code
        return Run(status, out, *capsys.readouterr())

    return run


@pytest.fixture
def score(tmp_path):
    """Scores predictions in a file. A tuple of them answers the questions 0, 1 and so on."""

    def run(
        given=RESULTS,
        truth=ROWS,
        names=("p.json", "a.json"),
        metric="auto",
        benchmark="auto",
        split=None,
        subset=False,
        **columns,
    ):
        if isinstance(given, tuple):
            given = [{"question_id": n, "answer": said} for n, said in enumerate(given)]
        files = save(tmp_path / names[0], given), truth and save(tmp_path / names[1], truth)
        results = evaluate_file(
            *files, Naming(columns, benchmark_named(benchmark)), metric, split, subset
        )
        run.results = results
        run.warnings, run.metric = results.warnings, results.to_document()["metric"]["predictions"]
        return pytest.approx(results.metrics["predictions"]["all"])

    return run
