"""`model=vlm` takes the steps that TRL's SFTTrainer takes, with the loss on replies only."""

import json

import numpy as np
import pytest
import torch
import transformers as hf
from datasets import Dataset
from PIL import Image
from pyarrow import parquet
from tiny_vlms import CHAT_FAMILIES, save_model
from torch.utils.data import SequentialSampler
from trl import SFTConfig, SFTTrainer

BATCH, RATE = 4, 0.05
PICTURE = {"type": "image"}


def turn(role, *parts):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "content": content}


def exchange(*parts):
    return [turn("user", *parts[:-1]), turn("assistant", parts[-1])]


# Each has its messages, and the numbers of its pictures.
CHATS = [
    (exchange(PICTURE, "What colour is it?", "red"), [0]),
    (exchange(PICTURE, "Is it red?", "no") + exchange("Say which colour.", "dark blue"), [1]),
    (exchange(PICTURE, PICTURE, "Is this red?", "yes this whole picture is red"), [0, 1]),
    (exchange("Say a b c", "a b c") + exchange("Say d", "d") + exchange("Is it?", "yes"), []),
    ([turn("system", "Say which."), *exchange("Is it", PICTURE, "green?", "yes it is")], [2]),
    (exchange(PICTURE, "What?", "green") + exchange(PICTURE, "Is it green?", "no"), [2, 0]),
    (exchange("What is red?", "a colour"), []),
    (exchange(PICTURE, "What colour has this whole picture?", "it is dark blue ."), [1]),
] * 2


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("chats"), np.random.default_rng(0)
    for number, shape in enumerate([(16, 16), (16, 32), (32, 16)]):
        Image.fromarray(rng.integers(0, 255, (*shape, 3), np.uint8)).save(folder / f"{number}.png")
    rows = [
        {"id": key, "messages": messages, "images": [f"{number}.png" for number in numbers]}
        for key, (messages, numbers) in enumerate(CHATS)
    ]
    (folder / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


class InOrder(SFTTrainer):
    def _get_train_sampler(self, train_dataset=None):
        return SequentialSampler(self.train_dataset)


def losses_of_trl(folder, data, order, out):
    rows = [
        {
            "messages": CHATS[key][0],
            "images": [Image.open(data / f"{number}.png") for number in CHATS[key][1]],
        }
        for key in order
    ]
    model = hf.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)
    settings = SFTConfig(
        str(out),
        assistant_only_loss=True,
        max_length=None,
        per_device_train_batch_size=BATCH,
        num_train_epochs=1,
        lr_scheduler_type="constant",
        max_grad_norm=1,
        bf16=False,
        use_cpu=True,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    model.requires_grad_(False)
    for part in (model.get_decoder(), model.get_output_embeddings()):
        part.requires_grad_()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    trainer = InOrder(
        model,
        settings,
        train_dataset=Dataset.from_list(rows),
        processing_class=hf.AutoProcessor.from_pretrained(folder),
        optimizers=(torch.optim.SGD(trained, RATE, momentum=0.9), None),
    )
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("family", CHAT_FAMILIES)
def test_each_step_has_the_loss_of_trl(cli, data, tmp_path, family):
    folder, steps = save_model(family, tmp_path / family), len(CHATS) // BATCH
    run = cli(
        "train",
        *("dataset=custom", f"dataset.root={data}", f"dataset.images={data}"),
        *("model=vlm", f"model.name={folder}", "model.lora_rank=0", "model.tokens_per_pass=64"),
        *(f"train.steps={steps}", f"train.rounds={steps}", f"train.batch_size={BATCH}"),
        *("train.optimiser=sgd", f"train.lr={RATE}", "train.warmup=0", "train.decay=none"),
        "precision=fp32",
    )
    assert run.status == 0, run.stderr
    history = parquet.read_table(run.out / "history.parquet").to_pylist()
    order = [row["question_id"] for row in sorted(history, key=lambda row: row["epochs"])]
    assert sorted(order) == [*range(len(CHATS))]
    ours = [epoch["loss"] for epoch in run.results["epochs"]]
    assert ours == pytest.approx(losses_of_trl(folder, data, order, tmp_path / "trl"), abs=1e-4)
