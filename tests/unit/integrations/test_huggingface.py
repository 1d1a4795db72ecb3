"""Curricula in the Hugging Face Trainer, on tiny random models."""

import pytest
import torch
import transformers as hf
from helpers import without_times

from vqa_cl import api

SIZE = 42


def model_and_data(kind):
    torch.manual_seed(0)
    ids, sizes = torch.randint(2, 20, (SIZE, 6)), {"vocab_size": 20, "pad_token_id": 0}
    if kind == "classifier":
        config = hf.BertConfig(
            hidden_size=8,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=8,
            num_labels=3,
            **sizes,
        )
        model, labels = hf.BertForSequenceClassification(config), (ids[:, 0] % 3).tolist()
    elif kind == "decoder":
        config = hf.GPT2Config(
            n_embd=8, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=1, **sizes
        )
        model, labels = hf.GPT2LMHeadModel(config), ids.masked_fill(torch.arange(6) < 4, -100)
    else:
        config = hf.T5Config(
            d_model=8, d_kv=8, d_ff=8, num_layers=1, num_heads=1, decoder_start_token_id=0, **sizes
        )
        model, labels = hf.T5ForConditionalGeneration(config), ids[:, :2]
    return model, [
        {"input_ids": row, "labels": label} for row, label in zip(ids, labels, strict=True)
    ]


def trainer(out, curriculum, kind="classifier", **changes):
    model, data = model_and_data(kind)
    settings = {
        "num_train_epochs": 4,
        "per_device_train_batch_size": 4,
        "learning_rate": 0.01,
        "logging_steps": 1,
    }
    settings |= {"use_cpu": True, "disable_tqdm": True, "save_strategy": "no"} | changes
    given = {
        "args": hf.TrainingArguments(str(out), **settings),
        "train_dataset": data,
        "eval_dataset": data,
    }
    if curriculum is None:
        return hf.Trainer(model, **given)
    return api.CurriculumTrainer(model, **given, curriculum=curriculum, answers=["no", "yes", "2"])


def logged(finished, key):
    return [entry[key] for entry in finished.state.log_history if key in entry]


@pytest.mark.parametrize("accumulation", [1, 3])
@pytest.mark.slow
def test_without_a_curriculum_the_schedule_and_loss_are_trainers_own(tmp_path, accumulation):
    settings = {
        "warmup_steps": 3,
        "lr_scheduler_type": "cosine",
        "gradient_accumulation_steps": accumulation,
    }
    ours, theirs = (
        trainer(tmp_path, c, learning_rate=1e-9, **settings) for c in (api.Everything(), None)
    )
    theirs.model_accepts_loss_kwargs = False  # Else it sums BERT's accumulated batches.
    ours.train(), theirs.train()
    assert logged(ours, "learning_rate") == pytest.approx(
        logged(theirs, "learning_rate"), rel=1e-6, abs=0
    )
    assert logged(ours, "loss") == pytest.approx(logged(theirs, "loss"), rel=0.05)


def test_the_schedule_follows_epochs_that_grow_shrink_and_are_empty(tmp_path):
    run = trainer(tmp_path, api.RandomSubset(counts=[4, 0, 90, 8]))
    with pytest.warns(UserWarning, match="Epoch 2 is skipped"):
        run.train()
    assert run.state.global_step == run.state.max_steps == 1 + 23 + 2
    done = [0, *(2 + step / 23 for step in range(23)), 3, 3.5]
    assert logged(run, "learning_rate") == pytest.approx([0.01 * (1 - epoch / 4) for epoch in done])
    assert [record["trained_on"] for record in run.sampler.records] == [4, 0, 90, 8]


@pytest.mark.parametrize("kind", ["classifier", "decoder", "encoder-decoder"])
def test_each_samples_loss_is_the_models_own_on_that_sample(tmp_path, kind):
    run = trainer(tmp_path, api.ECL(), kind)
    found = run.judge_all(run.train_dataset).loss
    alone = [run.model(**hf.default_data_collator([row])).loss.item() for row in run.train_dataset]
    assert found.tolist() == pytest.approx(alone, rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "curriculum"),
    [
        ("classifier", api.HardEx()),
        ("classifier", api.AnswerH()),
        ("decoder", api.ECL(p=0.3)),
        ("encoder-decoder", api.InfoBatch()),
    ],
)
@pytest.mark.slow
def test_it_resumes_exactly_from_every_checkpoint(tmp_path, kind, curriculum):
    saving = {
        "save_strategy": "steps",
        "save_steps": 2,
        "per_device_train_batch_size": 6,
        "gradient_accumulation_steps": 2,
    }
    whole = trainer(tmp_path / "whole", curriculum, kind, **saving)
    whole.train()
    checkpoints = list((tmp_path / "whole").glob("checkpoint-*"))
    assert len(checkpoints) > 3
    for checkpoint in checkpoints:
        resumed = trainer(
            tmp_path / "resumed", curriculum, kind, **saving | {"save_strategy": "no"}
        )
        resumed.train(resume_from_checkpoint=str(checkpoint))
        torch.testing.assert_close(
            resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0
        )
        assert without_times(resumed.sampler.records) == without_times(whole.sampler.records)


def test_trainers_own_evaluation_and_best_model_still_work(tmp_path):
    each_epoch = {
        "eval_strategy": "epoch",
        "save_strategy": "epoch",
        "load_best_model_at_end": True,
    }
    run = trainer(tmp_path, api.ECL(p=0.3), **each_epoch)
    run.train()
    assert len(logged(run, "eval_loss")) == 4
    assert run.evaluate()["eval_loss"] == pytest.approx(min(logged(run, "eval_loss")))


@pytest.mark.parametrize(
    "change", [{"max_steps": 5}, {"label_smoothing_factor": 0.1}, {"num_train_epochs": 1.5}]
)
def test_settings_that_it_would_ignore_are_refused(tmp_path, change):
    with pytest.raises(api.UserError, match="CurriculumTrainer"):
        trainer(tmp_path, api.ECL(), **change)
