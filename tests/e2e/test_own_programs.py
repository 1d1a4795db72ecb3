"""Other people's programs and splits: SHAPES, CoGenT, CLEVR-Humans and CLOSURE."""

import csv
import json

import h5py
import numpy as np
import pytest
from helpers import BLIND, TINY_CLEVR, weights_in
from hypothesis import given
from hypothesis import strategies as st
from records import truth_in

from vqa_cl.data.programs import from_text
from vqa_cl.data.vocabulary import ProgramVocabulary, Vocabulary
from vqa_cl.formats.benchmarks.clevr import find_question_files
from vqa_cl.formats.values import program_of
from vqa_cl.prepare import dataset as prepare
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.features import feature_stores
from vqa_cl.prepare.settings import DatasetSettings
from vqa_cl.storage.cache import StageCache

SMALL_ENGINE = TINY_CLEVR[3:]


names = st.sampled_from(["a", "b.c", "keys", "find[x]"])


def write_scenes(path, names):
    """Image `n` has one object, which is red if `n` is even."""
    thing = {"size": "small", "material": "metal", "shape": "cube"}
    scenes = [
        {
            "image_filename": name,
            "objects": [thing | {"color": ("red", "green")[n % 2]}],
            "relationships": {"left": [[]], "behind": [[]]},
        }
        for n, name in enumerate(names)
    ]
    path.write_text(json.dumps({"scenes": scenes}))


@pytest.fixture
def shapes(tmp_path):
    """Makes a data set from pairs of a program and whether it fails on red. Gives its settings."""

    def write(train, val=None):
        (root := tmp_path / "shapes").mkdir(exist_ok=True)
        write_scenes(root / "all_scenes.json", [f"{n}.png" for n in range(12)])
        for split, images, rows in (
            ("train", range(8), train),
            ("val", range(8, 12), val or train),
        ):
            with (root / f"{split}.csv").open("w", newline="") as file:
                table = csv.writer(file)
                table.writerow(["Image", "Question", "Answer", "Program"])
                for n in images:
                    table.writerows(
                        [n, "is it?", ("yes", "no")[(n + red) % 2], p] for p, red in rows
                    )
        data = ("dataset=custom", f"dataset.root={root}", f"dataset.features={root}")
        return (*data, "model=execution_engine", "augment=none", "curriculum=none", *SMALL_ENGINE)

    return write


def test_the_engine_learns_functions_that_only_the_data_names(cli, shapes):
    data = shapes([("(is red (keys v1.0))", 0), ("(is green (keys v1.0))", 1)])
    learning = ("model.module_dim=16", "model.projection_dim=16", "model.init=identity")
    run = cli("train", *data, *learning, "train.epochs=40", "train.lr=0.01")
    assert run.results["metrics"]["val"] == {
        "all": 100,
        "yes/no": 100,
        "number": None,
        "other": None,
        "questions": 8,
    }
    assert sum(name.endswith("first.bias") for name in weights_in(run.out)) == 5
    assert cli("eval", f"checkpoint={run.out}").results["metrics"] == run.results["metrics"]
    ask = ("predict", f"checkpoint={run.out}", "image=9", "top=1")
    assert "yes" in cli(*ask, "program=is green keys v1.0").stdout
    assert "no" in cli(*ask, "program=is(red, keys(v1.0))").stdout.split()
    assert cli(*ask, "program=(is blue red)").refused("no module for blue/0")


@pytest.mark.parametrize(
    ("programs", "phrase"),
    [
        (["(is a b)", "(is a)"], "give is 1 inputs and others 2"),
        (["(is a b c)"], "at most 2"),
        (["(is a b)", ""], "train.csv, line 3"),
        (["The Late Show"], "unknown function 'the'"),
    ],
)
def test_only_a_model_that_runs_programs_refuses_bad_ones(cli, shapes, programs, phrase):
    data = shapes([(program, 0) for program in programs])
    assert cli("train", *data[:2], *BLIND).status == 0
    assert cli("train", *data).refused(phrase)


def test_the_split_without_programs_is_named(cli, shapes, tmp_path):
    data = shapes([("(not red)", 0)])
    (tmp_path / "shapes/test.csv").write_text("image,question\n1,Is it?\n")
    assert cli("train", *data).refused("split test has none", "dataset.eval_splits")
    assert cli("train", *data, "dataset.eval_splits=val").refused("[brackets]")


def test_eval_leaves_out_a_training_split_of_another_name(cli, tmp_path):
    (root := tmp_path / "data").mkdir()
    for name in ("train_a", "val_a"):
        (root / f"{name}.csv").write_text(f"image,question,answer\n{name},Why?,no")
    run = cli("train", *BLIND, f"dataset.root={root}")
    assert scores(cli("eval", f"checkpoint={run.out}")) == scores(run) == {"val_a": 100}


def test_prepare_goes_on_without_scene_files_that_lack_images(cli, tmp_path):
    for split in ("train", "val"):
        write_questions(tmp_path / f"data/CLEVR_{split}_questions.json", split, "y")
    write_scenes(tmp_path / "data/CLEVR_val_scenes.json", ["CLEVR_val_000000.png"])
    run = cli("prepare", "dataset=clevr", f"dataset.root={tmp_path}/data")
    assert (run.status, "No features" in run.stdout, "not used" in run.stderr) == (0, True, True)


def test_untrained_functions_and_layouts_without_words_are_warned_of(cli, shapes):
    run = cli("train", *shapes([("_Find _Answer", 0)], [("(_answer blue)", 0)]))
    warned = " ".join(warning["message"] for warning in run.results["warnings"])
    assert "untrained: blue/0" in warned and "what each _Find looks for" in warned


def write_questions(path, split, answers, programs=True):
    program = [{"function": "scene", "inputs": []}, {"function": "exist", "inputs": [0]}]
    entries = [
        {"image_filename": f"CLEVR_{split}_{n:06d}.png", "question": "Any?", "answer": answer}
        | ({"program": program} if programs else {})
        for n, answer in enumerate(answers)
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"questions": entries}))


def write_grids(root, *splits):
    for split in splits:
        with h5py.File(root / f"{split}_features.h5", "w") as file:
            file["features"] = np.random.default_rng(0).random((4, 3, 2, 2), np.float32)


def scores(run):
    return {split: found["all"] for split, found in run.results["metrics"].items()}


def test_cogent_trains_on_a_and_scores_a_and_b_apart(cli, tmp_path):
    root, answers = tmp_path / "data", {"trainA": "yyyy", "valA": "yyyn", "valB": "ynnn"}
    for split, letters in answers.items():
        write_questions(root / f"CLEVR_{split}_questions.json", split, letters)
    write_grids(root, *answers)
    command = ("train", "dataset=clevr", f"dataset.root={root}", *SMALL_ENGINE)
    run = cli(*command)
    assert scores(run) == scores(cli("eval", f"checkpoint={run.out}")) == {"valA": 75, "valB": 25}
    assert scores(cli("eval", f"checkpoint={run.out}", "split=train")) == {"train": 100}
    other = cli(*command, "dataset.train_split=VALB", "dataset.eval_splits=[trainA]")
    assert (
        scores(other).keys() == scores(cli("eval", f"checkpoint={other.out}")).keys() == {"trainA"}
    )
    assert cli(*command, "dataset.eval_splits=[trainA]").refused("trains on trainA")
    assert cli(*command, "dataset.train_split=trainC").refused("trainC", "trainA, valA, valB")


def test_clevr_humans_is_read_and_the_engine_says_what_it_lacks(cli, tmp_path):
    root = tmp_path / "data"
    for split, letters in (("train", "yyyy"), ("val", "ynnn")):
        write_questions(root / f"CLEVR-Humans-{split}.json", split, letters, programs=False)
    command = ("train", "dataset=clevr", f"dataset.root={root}", *SMALL_ENGINE)
    run = cli(*command, "model=blind")
    files = (
        f"predictions={run.out}/predictions/val.json",
        f"annotations={root}/CLEVR-Humans-val.json",
    )
    assert (scores(run), scores(cli("eval", *files))) == ({"val": 25}, {"predictions": 25})
    assert cli(*command).refused("needs questions with programs", "model=updn")


def test_closures_files_go_by_their_names_and_read_the_features_of_val(cli, tmp_path):
    root = tmp_path / "data"
    write_questions(root / "CLEVR_train_questions.json", "train", "yyyy")
    for name, letters in (("and_mat_spa_val", "yynn"), ("or_mat_val", "ynnn")):
        write_questions(root / f"{name}.json", "val", letters)
    write_grids(root, "train", "val")
    command = ("train", "dataset=clevr", f"dataset.root={root}", *SMALL_ENGINE)
    assert cli(*command).refused("and_mat_spa_val", "dataset.eval_splits")
    run = cli(*command, "dataset.eval_splits=[and_mat_spa_val,or_mat_val]")
    assert scores(run) == {"and_mat_spa_val": 50, "or_mat_val": 25}
    write_questions(root / "or_mat_baseline.json", "val", "yyyn")
    other = cli("eval", f"checkpoint={run.out}", "split=or_mat_baseline")
    assert scores(other) == {"or_mat_baseline": 75}
    assert truth_in(root / "or_mat_val.json").majority[:].tolist() == [*"ynnn"]


def test_a_share_needs_only_its_own_images(cli, tmp_path):
    root = tmp_path / "data"
    for split, letters in (("train", "yyyyn"), ("val", "ynnn")):  # There are four rows of features.
        write_questions(root / f"CLEVR_{split}_questions.json", split, letters)
    write_grids(root, "train", "val")
    command = ("train", "dataset=clevr", f"dataset.root={root}", *SMALL_ENGINE)
    assert cli(*command).refused("1 of 5 images")
    assert scores(cli(*command, "dataset.share=0.4")) == {"val": 25}


def test_shares_read_one_store_and_keep_one_of_their_own_that_is_cached(cli, tmp_path, monkeypatch):
    def store(share):
        run = cli("train", *TINY_CLEVR, "train.epochs=1", f"dataset.share={share}")
        return run.results["data"]["features"]["train"]

    with monkeypatch.context() as patch:  # As release 0.1 stored a share.
        stores = feature_stores
        patch.setattr(prepare, "feature_stores", lambda *given: stores(*given[:4]))
        own = store(0.02)
    assert store(0.05) == store(0.1) == store(1) != own == store(0.02)


SHAPES = "is/2 green/0 left_of/1 red/0"
N2NMN = "_answer/1 _and/2 _find/0 _transform/1 _find/0"
NODES = [
    {"function": "red", "inputs": []},
    {"function": "left_of", "inputs": [0]},
    {"function": "green", "inputs": []},
    {"function": "is", "inputs": [2, 1]},
]


@pytest.mark.parametrize(
    ("written", "program"),
    [
        ("(is green (left_of red))", SHAPES),
        (" IS(green(), left_of(Red)) ", SHAPES),
        (SHAPES, SHAPES),
        ("green/0 red/0 left_of/1 is/2", SHAPES),
        (NODES, SHAPES),
        (json.dumps([node | {"output": None} for node in NODES]), SHAPES),
        ([node | {"inputs": [3 - at for at in node["inputs"]]} for node in NODES[::-1]], SHAPES),
        (["_Find", "_Find", "_Transform", "_And", "_Answer"], N2NMN),
        ("['_Find', '_Find', '_Transform', '_And', '_Answer']", N2NMN),
        ("scene, filter_color[red], count", "count filter_color[red] scene"),
        ("count filter_color[pale pink] scene", "count filter_color[pale_pink]/1 scene"),
        *(
            (
                [{"function": "scene"}, {"function": "pick", "inputs": [0]} | red],
                "pick[red]/1 scene",
            )
            for red in (
                {"args": ["red"]},
                {"value_inputs": "red"},
                {"value_inputs": None, "side_inputs": ["red"]},
            )
        ),
        ("count(scene, scene)", "count/2 scene scene"),
    ],
)
def test_each_way_of_writing_gives_the_same_program(written, program):
    assert program_of(written) == program


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("is green left_of red", "unknown function 'is'.*brackets"),
        ("cuont scene", "did you mean count"),
        ("(is green (left_of red)", r"\( without"),
        ("is(left of(red))", "no comma before of"),
        ("count (filter_color[red] scene)", "no comma before scene"),
        ([*NODES, NODES[0]], "node 0, which is not part"),
        ([{"function": "find", "inputs": [], "colour": "red"}], "unknown field colour"),
        ("(not left_of(red))", "mixes two notations"),
        ("is/1(a, b)", "gives is/1 2 inputs"),
        ("is(green))", r"\) without"),
        ("(is green) red", "goes on with red"),
        ("((is green))", "no function"),
        ("count filter_color[red scene", r"\[ without"),
        ("scene scene count", "2 results"),
        ("scene union", "lacks an input of union"),
        ("a(" * 200 + ")" * 200, "limit"),
        ("[" * 5000, "cannot be read"),
        (7, "neither text nor a list"),
    ],
)
def test_a_bad_program_says_what_is_wrong(written, message):
    with pytest.raises(ValueError, match=message):
        program_of(written)


trees = st.recursive(
    st.tuples(names), lambda inner: st.tuples(names, inner) | st.tuples(names, inner, inner)
)


@given(trees)
def test_all_notations_agree(tree):
    def write(form, node):
        name, inputs = node[0], [write(form, inner) for inner in node[1:]]
        between = ", " if "}(" in form else " "
        return form.format(name=name, inputs=between.join(inputs), count=len(inputs))

    forms = ("({name} {inputs})", "{name}({inputs})", "{inputs} {name}/{count}")
    prefix = " ".join(write("{name}/{count} {inputs}", tree).split())
    assert [from_text(write(form, tree)) for form in forms] == [prefix] * 3


def test_a_table_has_programs_only_for_who_asks_whatever_is_cached(shapes, tmp_path):
    shapes([("(not red)", 0)])
    settings, cache = DatasetSettings(root=tmp_path / "shapes"), StageCache(tmp_path / "cache")
    readers = [ProgramVocabulary, Vocabulary, ProgramVocabulary]
    found = [prepare_questions(settings, cache, reader=reader) for reader in readers]
    assert [data.train.questions.has_programs for data in found] == [True, False, True]


@pytest.mark.parametrize(
    ("settings", "splits", "read"),
    [({}, None, ["test", "trainval"]), ({"train_split": "trainval"}, ["train"], ["trainval"])],
)
def test_evaluation_alone_leaves_out_no_split_on_a_guess(tmp_path, settings, splits, read):
    for name in ("trainval", "test"):
        (tmp_path / f"{name}.csv").write_text("image,question,answer\n1,why?,no")
    dataset, cache = DatasetSettings(root=tmp_path, **settings), StageCache(tmp_path / "cache")
    data = prepare_questions(dataset, cache, splits, with_train=False)
    assert sorted(source for source, _ in data.stored.values()) == read


@pytest.mark.parametrize(
    ("files", "splits"),
    [
        ("CLEVR_valA_questions.json CLEVR-Humans-val.json", {"val": None, "vala": 0}),
        ("CLEVR_trainA_questions.json train_log.json", {"train": None, "train_log": None}),
        ("CLEVR-Humans-val.json val_predictions.json", {"val": 0, "val_predictions": None}),
        ("val_A_questions.h5 val_B_questions.h5", {"val_a": 0, "val_b": 1, "b": 1}),
        ("val_questions.h5 or_mat_val_questions.h5", {"val": 0, "or_mat_val": 1}),
    ],
)
def test_which_file_a_split_is(tmp_path, files, splits):
    paths = [tmp_path / name for name in files.split()]
    for path in paths:
        path.touch()
    found = {split: paths.index(own[0]) for split, own in find_question_files(tmp_path).items()}
    assert {split: found.get(split) for split in splits} == splits


def test_each_file_of_clevr_iep_gets_its_own_vocabulary(tmp_path):
    for name in ("val_questions.h5", "val_human_questions.h5", "vocab.json", "human_vocab.json"):
        (tmp_path / name).touch()
    found = find_question_files(tmp_path)
    assert [found[s][1].name for s in ("val", "val_human")] == ["vocab.json", "human_vocab.json"]
