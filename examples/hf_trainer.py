"""ECL in the Hugging Face Trainer, against no curriculum and a random control of equal budget.

    python examples/hf_trainer.py OUT [--generative]

It needs the `trainer` extra, and downloads a BERT of 18 MB. The data is generated: a scene is told
in words, and a question asks about it. BERT picks the answer from a list; with `--generative` it is
made a decoder, and writes the answer. Give the command again to resume.
"""

import argparse
import random
from copy import deepcopy
from pathlib import Path
from typing import Any

import transformers as hf

from vqa_cl.api import ECL, Control, Curriculum, CurriculumTrainer, Everything, report

BERT = "google/bert_uncased_L-2_H-128_A-2"
COLOURS = ["red", "blue", "green", "black"]
THINGS = ["cup", "dog", "car", "hat", "box"]
Samples = list[dict[str, Any]]


def generate(size: int, noise: float, tokenizer: Any, generative: bool) -> Samples:
    """Make tokenised samples, in which the share `noise` of the answers is random."""
    samples = []
    for _ in range(size):
        thing, other = random.sample(THINGS, 2)
        colour = random.choice(COLOURS)
        ids = tokenizer(f"a {colour} {thing} by a {other}. what color is the {thing}?").input_ids
        answer = random.choice(COLOURS) if random.random() < noise else colour
        if generative:  # The labels -100 keep the prompt out of the loss.
            written = tokenizer(answer).input_ids[1:]
            samples.append({"input_ids": ids + written, "labels": [-100] * len(ids) + written})
        else:
            samples.append({"input_ids": ids, "labels": COLOURS.index(answer)})
    return samples


def new_model(generative: bool) -> Any:
    """Load BERT as a classifier, or as a decoder that writes its answers."""
    if generative:
        model = hf.AutoModelForCausalLM.from_pretrained(BERT, is_decoder=True)
        model.resize_token_embeddings(6400)  # The words used here are among the first 6,400.
        return model
    return hf.AutoModelForSequenceClassification.from_pretrained(BERT, num_labels=len(COLOURS))


def arguments(out: Path, seed: int) -> hf.TrainingArguments:
    """The Trainer's settings, which all runs share."""
    return hf.TrainingArguments(
        str(out),
        num_train_epochs=3,
        learning_rate=5e-4,
        per_device_train_batch_size=16,
        per_device_eval_batch_size=64,
        save_strategy="epoch",
        save_total_limit=1,
        seed=seed,
        dataloader_pin_memory=False,
        disable_tqdm=True,
    )


def finetune(
    curriculum: Curriculum, start: Any, data: dict[str, Samples], seed: int, out: Path
) -> None:
    """Train a copy of `start` under the curriculum, and write its run folder."""
    if (out / "results.json").exists():
        return
    trainer = CurriculumTrainer(
        deepcopy(start),
        arguments(out, seed),
        train_dataset=data["train"],
        eval_dataset={"test": data["test"]},
        curriculum=curriculum,
    )
    trainer.train(resume_from_checkpoint=any(out.glob("checkpoint-*")))
    trainer.sampler.write(out, model=type(start).__name__, dataset="told scenes", generated=True)


def main(out: Path, generative: bool) -> None:
    """Run the three methods on three seeds, and compare them."""
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    random.seed(0)
    tokenizer = hf.AutoTokenizer.from_pretrained(BERT)
    data = {
        "train": generate(192, 0.2, tokenizer, generative),
        "test": generate(128, 0, tokenizer, generative),
    }
    for seed in range(3):
        # ECL ranks samples by a model's loss, so it starts from one that has learnt something.
        hf.set_seed(seed)
        start = new_model(generative)
        ecl = out / f"ecl_seed{seed}"
        hf.Trainer(start, arguments(out / "start", seed), train_dataset=data["train"]).train()
        finetune(Everything(), start, data, seed, out / f"none_seed{seed}")
        finetune(ECL(p=0.3), start, data, seed, ecl)
        finetune(Control(ecl), start, data, seed, ecl / "control")
    report(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--generative", action="store_true")
    main(**vars(parser.parse_args()))
