"""Makes the archives beside this file. Run it in a clone that has the released commits.

PYTHONPATH=tests/support python tests/stored/make.py [COMMIT ...]
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from tiny_vlms import save_model

HERE = Path(__file__).parent
SIZES = (
    "model.hidden=8 model.word_dim=4 train.epochs=2 finetune.epochs=2 train.batch_size=16 "
    "finetune.batch_size=16 precision=fp32 device=cpu"
)
DEMO = f"dataset.world.train_images=30 dataset.world.eval_images=5 augment.max_pairs=90 {SIZES}"
ECL = f"{DEMO} curriculum.p=0.4"
ALONE = f"{DEMO} augment=none"
ENGINE = (
    "dataset=clevr_demo dataset.scenes.train_images=4 dataset.scenes.eval_images=2 "
    f"model.module_dim=2 model.projection_dim=2 {SIZES}"
)
BLIND = f"dataset=custom model=blind augment=none curriculum=none {SIZES} train.batch_size=4"
VLM = (
    "dataset=custom dataset.images=pictures model=vlm model.name=tiny model.max_new_tokens=2 "
    "train.batch_size=4 train.lr=0.05 precision=fp32 device=cpu"
)
# What each table has beside an image, a question and an answer. Some are now read in another way.
TABLES = {
    "plain": lambda n: {},
    "ids": lambda n: {"id": 99 - n},
    "lists": lambda n: {"answer": ["red", f"shade {n % 3}"]},
    "options": lambda n: {"answer": "AB"[n % 2], "options": ["red", "blue"]},
    "ties": lambda n: {"ground_truth": "x", "image_id": 1},
    "parts": lambda n: {"split": ["train", "test"][n % 2]},
    "chinese": lambda n: {"question": "这是什么" + "杯叶"[n % 2]},
}
LATER_TABLES = {
    "choices": TABLES["options"],
    "named": TABLES["ids"],
    "vlm": lambda n: {"image": n % 2},
    "chats": lambda n: {
        "question": None,
        "answer": None,
        "conversations": [
            {"from": role, "value": text}
            for exchange in (
                (f"<image>\nWhat is thing {n}?", "Red."),
                ("Is it?", "no" * (n % 2 + 1)),
            )
            for role, text in zip(("human", "gpt"), exchange, strict=True)
        ],
    },
}
# Each run is stored whole, and stopped before the optimiser step of this number.
RUNS = {
    "c201947": {
        "in_train": (ECL, 5),
        "in_teacher": (ECL, 20),
        "in_finetune": (ECL, 35),
        "css": (f"{ALONE} model=css_plus curriculum=answerh curriculum.tree=tree.yaml", 21),
        "hardex": (f"{ENGINE} curriculum=hardex model.init=uniform train.epochs=4", 6),
        "own": (f"{DEMO} model.network=blind model.objective._target_=my_rubi.RUBi", 5),
        "plain": (f"{BLIND} dataset.root=plain", 7),
    },
    "41edcd2": {
        "robust": (f"{ECL} recipe=robust augment=kddaug curriculum=ecl", 32),
        "rubi": (f"{ALONE} model=rubi curriculum=none train.warmup=0.1", 11),
        **{name: (f"{BLIND} dataset.root={name}", 7) for name in TABLES},
    },
    "f427cb7": {
        "pool": (f"{ECL} recipe=paper", 35),
        "plain": (f"{BLIND} recipe=paper dataset.root=plain", 7),
        "choices": (f"{BLIND} recipe=paper dataset.root=choices", 7),
        "named": (f"{BLIND} recipe=paper dataset.root=named benchmark=docvqa", 7),
        "chats": (f"{BLIND} recipe=paper dataset.root=chats", 13),
        "vlm": (f"{VLM} dataset.root=vlm", 3),
    },
}
SWEEP = f"-m {ECL} curriculum=ecl,cl control=true out=sweep"
TREE = (
    "[Yes, No, {name: rest, opens: 1, children: [One, 2, 3, 4, black, blue, brown, green, pink, "
    "red, white, yellow, ball, bird, boat, book, car, cat, chair, cup, dog, hat, lamp, toy]}]"
)
STORE = """
import json, sys
from vqa_cl.cli import main
from vqa_cl.training.optimiser import Optimiser

runs, sweep = json.loads(sys.argv[1])
assert main(["train", *sweep.split(), "cache=cache"]) == 0
step, left = Optimiser.step, [0]

def counted(*given):
    left[0] -= 1
    if not left[0]:
        raise SystemExit
    step(*given)

Optimiser.step = counted
for name, (settings, stop) in runs.items():
    left[0], command = 0, ["train", *settings.split()]
    assert main([*command, f"out=whole/{name}", "cache=cache"]) == 0
    left[0] = stop
    try:
        main([*command, f"out=stopped/{name}", f"cache=caches/{name}", "save_minutes=0"])
    except SystemExit:
        pass
"""
KEPT = (
    "*/*.jsonl",
    "tiny/*",
    "pictures/*",
    "tree.yaml",
    "my_rubi.py",
    "runs.json",
    "conf/**/*.yaml",
    "whole/*/*.*",
    "stopped/**/*.*",
    "sweep/**/*.json",
)


def store(commit, folder):
    archive = ["git", "archive", "--format=zip", commit, "vqa_cl", "conf"]
    code = subprocess.run(archive, cwd=HERE.parents[1], capture_output=True, check=True).stdout
    zipfile.ZipFile(io.BytesIO(code)).extractall(folder)
    shutil.copytree(folder / "conf", folder / "vqa_cl/conf")
    if "own" in RUNS[commit]:
        shutil.copy(folder / "vqa_cl/objectives/rubi.py", folder / "my_rubi.py")
    (folder / "tree.yaml").write_text(TREE)
    for name, more in (TABLES | LATER_TABLES).items():
        (folder / name).mkdir()
        rows = [
            {"image": n, "question": f"What is thing {n}?", "answer": ["red", "blue"][n % 2]}
            | more(n)
            for n in range(20)
        ]
        rows = [{key: value for key, value in row.items() if value is not None} for row in rows]
        for split in ("train", "val"):
            (folder / name / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    if "vlm" in RUNS[commit]:
        save_model("llava", folder / "tiny")
        (folder / "pictures").mkdir()
        for number, colour in enumerate(("red", "blue")):
            Image.new("RGB", (16, 16), colour).save(folder / f"pictures/{number}.png")
    sweep = f"{SWEEP} recipe=paper" if commit == "f427cb7" else SWEEP
    (folder / "runs.json").write_text(jobs := json.dumps([RUNS[commit], sweep], indent=1))
    environment = os.environ | {"PYTHONPATH": str(folder), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", STORE, jobs], cwd=folder, env=environment, check=True)
    with tarfile.open(HERE / f"{commit}.txz", "w:xz") as stored:
        for path in sorted({path for pattern in KEPT for path in folder.glob(pattern)}):
            stored.add(path, path.relative_to(folder))


if __name__ == "__main__":
    for commit in sys.argv[1:] or RUNS:
        with TemporaryDirectory() as folder:
            store(commit, Path(folder))
