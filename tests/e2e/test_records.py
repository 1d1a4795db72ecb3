"""Files of questions, annotations and predictions, in the shapes of other tools."""

from helpers import BLIND
from records import picture, save, single


def test_a_model_learns_signs_and_writes_ids_as_given(cli, tmp_path):
    answers, ids = ["-5", "5", "C++", "C"], ["007", "7", "0", "x1"]
    rows = [row | {"question_id": key} for row, key in zip(single(*answers), ids, strict=True)]
    save(tmp_path / "data/train.csv", [row | {"question_id": n} for n, row in enumerate(rows * 9)])
    save(tmp_path / "data/val.csv", rows)
    settings = (f"dataset.root={tmp_path}/data", "train.epochs=60", "train.lr=0.02")
    run = cli("train", *BLIND, *settings, "metric=exact")
    assert {p["question_id"]: p["answer"] for p in run.predictions("val")} == dict(
        zip(ids, answers, strict=True)
    )
    assert "Metric of val: exact" in run.stdout
    assert cli("eval", f"checkpoint={run.out}").results["metric"] == {"val": "exact"}
    assert cli("eval", f"checkpoint={run.out}", "metric=auto").results["metric"] == {"val": "vqa"}


def test_fields_of_other_names_are_listed_and_then_named(cli, tmp_path):
    rows = [{"img_id": 1, "img_name": "a.jpg", "Q (en)": "Is it?", "gold": "no"}]
    for split in ("train", "val"):
        save(tmp_path / f"data/{split}.tsv", rows)
    settings = [*BLIND, f"dataset.root={tmp_path}/data"]
    for field, name, phrase in [
        ("question", "q (EN)", "no field for the question"),
        ("answer", "gold", "no answers"),
    ]:
        listed, setting = "img_id, img_name, Q (en), gold", f"dataset.columns.{field}="
        assert cli("train", *settings).refused(phrase, listed, setting)
        settings.append(setting + name)
    assert cli("train", *settings, "dataset.columns.question_id=key").refused("No split has")
    for _ in range(2):  # The second run reads the cache.
        run = cli("train", *settings)
        assert "val.tsv: question from Q (en), image from img_name, answer from gold" in run.stdout
    assert cli("eval", f"checkpoint={run.out}").results["metrics"]["val"]["all"] == 100


def test_a_model_trains_on_embedded_pictures_and_answers_about_a_new_one(cli, tmp_path, backbone):
    for split in ("train", "validation"):
        rows = [
            {"image": {"bytes": picture(c)}, "question": "Which?", "answer": c}
            for c in ("red", "blue")
        ]
        save(tmp_path / f"data/{split}-00000-of-00001.parquet", rows)
    data = (
        "dataset=custom",
        f"dataset.root={tmp_path}",
        backbone,
        "dataset.extractor.size=32",
        "dataset.extractor.stage=1",
    )
    fit = ("augment=none", "curriculum=none", "model.hidden=32", "train.epochs=60", "train.lr=0.01")
    checkpoint = f"checkpoint={cli('train', *data, *fit).out}"
    assert cli("eval", checkpoint).results["metrics"]["validation"]["all"] == 100
    (tmp_path / "new.png").write_bytes(picture("blue"))
    said = cli(
        "predict", checkpoint, f"image={tmp_path}/new.png", "question=Which?", "top=1"
    ).stdout
    assert ("blue" in said, "red" in said.split()) == (True, False)


def test_a_sweep_is_not_finished_once_its_data_has_changed(cli, tmp_path):
    for split in ("train", "val"):
        save(tmp_path / f"data/{split}.csv", single("red", "blue", "red"))
    sweep, out = (
        ("-m", *BLIND, f"dataset.root={tmp_path}/data", "curriculum=length"),
        tmp_path / "s",
    )
    assert cli("train", *sweep, out=out).status == 0
    assert "finished already" in cli("train", *sweep, out=out).stdout
    save(tmp_path / "data/train.csv", single("red", "blue", "blue"))
    run = cli("train", *sweep, "control=true", out=out)
    assert run.status != 0
    assert "no longer the same: the questions of train" in run.stderr
    assert not list(out.glob("*/control"))
