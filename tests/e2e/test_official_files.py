"""Checkpoints and pools of the KDDAug repository, and the leak guard."""

import json
import pickle
import shutil
from collections import OrderedDict

import numpy as np
import pytest
import torch
from helpers import OFFICIAL, TINY_PAPER, TINY_SIZES, write_csv, write_official

from vqa_cl.data.store import ImageRegions
from vqa_cl.formats.features.regions import format_row

PAPER_SIZES = (*TINY_SIZES, "recipe=paper")
ANSWERS = [f"answer{n}" for n in range(9)]


@pytest.fixture
def data(tmp_path):
    """The reference's six samples as a data set, answered as the reference logits answer them."""
    texts = [" ".join(f"word{t}" for t in row if t != 30) for row in OFFICIAL["tokens"].tolist()]
    rows = [(n, text, ANSWERS[OFFICIAL["logits"][n].argmax()]) for n, text in enumerate(texts)]
    write_csv(tmp_path / "data/test.csv", rows)
    write_csv(
        tmp_path / "data/train.csv",
        [(0, "Is there a dog?", "answer1"), (1, "Where is the dog?", "answer2")],
    )
    boxes = np.zeros((5, 4))
    images = [
        ImageRegions(str(n), (1, 1), v.numpy(), boxes) for n, v in enumerate(OFFICIAL["regions"])
    ]
    (tmp_path / "data/f.tsv").write_bytes(b"".join(map(format_row, images)))
    return ("dataset=custom", f"dataset.root={tmp_path}/data", f"dataset.features={tmp_path}/data")


@pytest.fixture
def official(tmp_path):
    return write_official(tmp_path / "official")


def write_pool(folder, answers, best="answer3"):
    target = np.where(np.array(answers) == best, 0.9, 0.01).astype(np.float32)
    entries = [
        {
            "q_id": f"{kind}_aug_{n}",
            "img_id": n,
            "question": f"word{n} word9",
            "answer_text": ["no" if kind == "yesno" else best],
            "scores": [1.0],
            "logits": target.copy(),
        }
        for kind in ("yesno", "paraphrasing")
        for n in range(6)
    ]
    folder.mkdir(exist_ok=True)
    (folder / "cpv2_all_aug_dataset.pkl").write_bytes(pickle.dumps(entries, protocol=3))
    (folder / "trainval_label2ans.pkl").write_bytes(pickle.dumps(answers))
    return ("augment=official", f"augment.file={folder}/cpv2_all_aug_dataset.pkl")


def test_eval_reads_an_official_checkpoint(cli, data, official, tmp_path):
    run = cli("eval", f"checkpoint={official}", *data)
    assert run.results["metrics"]["test"]["all"] == 100
    assert run.results["leaks"] == {"test": {"model": None}}
    assert "Leaks cannot be ruled out" in run.stderr
    moved = shutil.move(official / "dictionary.pkl", tmp_path)
    assert cli("eval", f"checkpoint={official}", *data).refused(
        "dictionary.pkl", "official.dictionary"
    )
    command = ("eval", f"checkpoint={official}/model.pth", *data, f"official.dictionary={moved}")
    assert cli(*command).status == 0
    (official / "trainval_label2ans.pkl").write_bytes(pickle.dumps(ANSWERS[:8]))
    assert cli(*command).refused("9 answers", "30 and 8")
    (official / "trainval_label2ans.pkl").write_bytes(pickle.dumps(OrderedDict.fromkeys))
    assert cli(*command).refused("would run")


def test_weights_saved_under_data_parallel_score_the_same(cli, data, official):
    state = torch.load(official / "model.pth", weights_only=True)
    torch.save({f"module.{name}": value for name, value in state.items()}, official / "model.pth")
    assert cli("eval", f"checkpoint={official}", *data).results["metrics"]["test"]["all"] == 100


@pytest.mark.parametrize(("said", "count"), [("yes", 0), ("red", 1)])
def test_an_answer_list_in_another_order_is_warned_of(cli, data, official, tmp_path, said, count):
    _, first, *_ = (tmp_path / "data/test.csv").read_text().splitlines()
    image, text, best = first.split(",")
    write_csv(tmp_path / "data/test.csv", [(image, text, "yes")] * 20)
    listed = [said if answer == best else answer for answer in ANSWERS]
    (official / "trainval_label2ans.pkl").write_bytes(pickle.dumps(listed))
    warnings = cli("eval", f"checkpoint={official}", *data).results["warnings"]
    assert [warning["kind"] for warning in warnings].count("answer_order") == count


def test_fine_tuning_an_official_model_on_an_official_pool(cli, data, official, tmp_path):
    pool = write_pool(tmp_path / "pool", ANSWERS[::-1])  # Made under another order of answers.
    fit = (
        "recipe=paper",
        "curriculum=none",
        "finetune.epochs=40",
        "finetune.lr=0.05",
        "augment.top_k=4",
    )
    run = cli("train", *data, f"model.checkpoint={official}", *pool, *fit)
    assert run.results["before_finetune"]["test"]["all"] == 100
    assert list(run.results["stages"]) == ["prepare", "augment", "finetune"]
    assert run.results["choices"]["model"] == "checkpoint"
    assert run.results["augment"]["kinds"] == {"yes/no": 6, "paraphrase": 6}
    assert run.results["augment"]["mass_dropped"] == pytest.approx(0.05 / 0.98)
    assert {entry["answer"] for entry in run.predictions("test")} == {"answer3"}


def test_an_official_pool_that_does_not_fit(cli, data, tmp_path):
    pool = write_pool(tmp_path / "pool", ANSWERS)
    assert "cannot give" in cli("train", *data, *PAPER_SIZES, *pool).stderr
    (tmp_path / "pool/trainval_label2ans.pkl").write_bytes(pickle.dumps(ANSWERS[:5]))
    assert cli("train", *data, *pool).refused("has 5 answers")
    (tmp_path / "pool/trainval_label2ans.pkl").write_bytes(pickle.dumps(ANSWERS[::-1]))
    assert cli("train", *data, *pool).refused("0 of 6", "another order")
    assert cli("train", *data, "augment=official").refused("augment.file")


def test_an_official_teacher_labels_in_its_own_vocabulary(cli, data, official, tmp_path):
    run = cli("train", *data, *PAPER_SIZES, f"augment.teacher.checkpoint={official}")
    assert run.results["augment"]["teacher"]["test"]["all"] == 100
    assert run.results["augment"]["mass_on_unknown_answers"] > 0.5 and "cannot give" in run.stderr
    assert "teacher" not in run.results["stages"]
    answers, scores = (
        np.load(*tmp_path.glob(f"cache/augment/*/{n}.npy")) for n in ("answers", "scores")
    )
    assert [sorted(a[s > 0]) for a, s in zip(answers, scores, strict=True)] == [[0, 1]] * 2


@pytest.mark.usefixtures("warm")
def test_our_own_run_as_teacher_or_start_equals_training_it_in_place(cli):
    whole = cli("train", *TINY_PAPER, "augment.teacher=css")
    model, teacher = (
        cli("train", *TINY_PAPER, f"model={m}", "augment=none", "curriculum=none").out
        for m in ("updn", "css")
    )
    given = cli(
        "train", *TINY_PAPER, f"model.checkpoint={model}", f"augment.teacher.checkpoint={teacher}"
    )
    assert given.results["augment"] == whole.results["augment"] | {"teacher_name": "checkpoint"}
    assert [e["loss"] for e in given.results["epochs"]] == [
        e["loss"] for e in whole.results["epochs"][2:]
    ]
    assert torch.load(whole.out / "model.pt", weights_only=True)["objective"] == {}


def write_split(folder, split, ids):
    """Questions 0 and 9 are the same text on the same image, under different ids."""
    folder.mkdir(exist_ok=True)
    asked = [
        {"question_id": 100 + n, "image_id": n % 9 % 6, "question": f"Is dog {n % 9} there?"}
        for n in ids
    ]
    answered = [{"question_id": 100 + n, "answers": ["yes"]} for n in ids]
    for part, entries in (("questions", asked), ("annotations", answered)):
        (folder / f"{split}_{part}.json").write_text(json.dumps(entries))
    return f"dataset.root={folder}"


def test_questions_that_the_model_or_its_teacher_trained_on_are_counted(
    cli, data, official, tmp_path
):
    write_split(tmp_path / "v2", "train", range(5))
    v2 = write_split(tmp_path / "v2", "val", range(5, 10))
    write_split(tmp_path / "cp", "train", [0, 1, 5, 6, 7])
    cp = write_split(tmp_path / "cp", "test", [2, 3, 4, 8, 9])
    clean = cli("train", *data, v2, *PAPER_SIZES, "model=lmh", "augment=none", "curriculum=none")
    assert clean.results["leaks"] == {"val": {"model": 1}}

    crossed = cli("eval", f"checkpoint={clean.out}", cp)
    assert crossed.results["leaks"] == {"test": {"model": 4}}
    assert "LEAK: the model was trained on 4 of the 5 questions" in crossed.stderr
    taught = cli("train", *data, cp, *PAPER_SIZES, f"augment.teacher.checkpoint={clean.out}")
    assert taught.results["leaks"] == {"test": {"model": 1, "teacher": 4}}
    assert cli("eval", f"checkpoint={taught.out}").results["leaks"] == taught.results["leaks"]

    stated = f"official.train_questions={tmp_path}/v2/train_questions.json"
    assert cli("eval", f"checkpoint={official}", *data, cp, stated).results["leaks"] == {
        "test": {"model": 4}
    }
    both = (f"model.checkpoint={official}", f"augment.teacher.checkpoint={official}")
    apart = (
        f"official.train_questions={tmp_path}/cp/train_questions.json",
        stated.replace("train_q", "teacher_q", 1),
    )
    leaks = cli("train", *data, cp, *PAPER_SIZES, *both, *apart).results["leaks"]
    assert leaks == {"test": {"model": 1, "teacher": 4}}
    write_csv(
        tmp_path / "rows/test.csv",
        [
            (5, "Is it new?", "no"),
            ("train2014/COCO_train2014_000000000001.jpg", "is dog 1 there", "no"),
        ],
    )
    without_ids = cli("eval", f"checkpoint={clean.out}", f"dataset.root={tmp_path / 'rows'}")
    assert without_ids.results["leaks"] == {"test": {"model": 1}}
