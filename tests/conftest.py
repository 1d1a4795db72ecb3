import gc
import io
import json
import os
import re
import shutil
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import pytest
import torch
from helpers import LEARNING, TINY, TINY_CLEVR, TINY_WHOLE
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

    def copied_to(self, folder):
        """For a test that writes into the folder of a shared run."""
        return self._replace(out=shutil.copytree(self.out, folder))

    def refused(self, *phrases):
        """Exit status 2, a message with all the phrases, no training and no run folder."""
        assert self.status == 2
        assert not re.search(r"\d epochs? in", self.stdout)
        assert not self.out.exists()
        return all(phrase in self.stderr for phrase in phrases)


def status_of(command, overrides, out, cache):
    flags = [override for override in overrides if override == "-m"]
    settings = [str(override) for override in overrides if override != "-m"]
    try:
        return main([command, *flags, f"out={out}", f"cache={cache}", "device=cpu", *settings])
    except SystemExit as stop:  # As after --help.
        return stop.code


@pytest.fixture
def cli(tmp_path, capsys):
    """Runs the real command line on the CPU, into a new folder, with one cache for the test."""
    numbers = count()

    def run(command, *overrides, out=None):
        out = out or tmp_path / f"run{next(numbers)}"
        status = status_of(command, overrides, out, tmp_path / "cache")
        return Run(status, out, *capsys.readouterr())

    return run


def dates_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="session")
def train_once(tmp_path_factory):
    """Trains a run that many tests read, and none may change.

    Call it only from a session's fixture. Pytest sets those up before a test's own, so no
    monkeypatch can reach the run or its cache.
    """
    dates = {}

    def train(*overrides, cache=None):
        folder = tmp_path_factory.mktemp("once")
        out = folder / "run"
        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            status = status_of("train", overrides, out, cache or folder / "cache")
        assert status == 0, stderr.getvalue()
        dates[out] = dates_in(out)
        return Run(status, out, stdout.getvalue(), stderr.getvalue())

    yield train
    assert {out: dates_in(out) for out in dates} == dates, "A test wrote into a shared run."


@pytest.fixture(scope="session")
def common_cache(tmp_path_factory):
    """Only the four runs below write here. A test gets a copy, through `warm`."""
    return tmp_path_factory.mktemp("common_cache")


@pytest.fixture(scope="session")
def tiny_run(train_once, common_cache):
    return train_once(*TINY, cache=common_cache)


@pytest.fixture(scope="session")
def whole_run(train_once, common_cache):
    return train_once(*TINY_WHOLE, cache=common_cache)


@pytest.fixture(scope="session")
def learnt_run(train_once, common_cache):
    return train_once(*LEARNING, cache=common_cache)


@pytest.fixture(scope="session")
def clevr_run(train_once, common_cache):
    return train_once(*TINY_CLEVR, cache=common_cache)


@pytest.fixture
def warm(tmp_path, common_cache, tiny_run, whole_run, learnt_run, clevr_run):
    """Starts the test's cache with those runs' data, pretraining, teachers and pools."""
    shutil.copytree(common_cache, tmp_path / "cache")


@pytest.fixture
def without_plots(monkeypatch):
    """For a test that reads only a report's tables. Drawing takes most of a report's time."""
    monkeypatch.setattr("vqa_cl.cli.report.accuracy_plots", lambda _: [])
    monkeypatch.setattr("vqa_cl.cli.report.selection_plots", lambda *_: [])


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
