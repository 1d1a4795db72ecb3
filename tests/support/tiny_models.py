"""Tiny random models of many kinds, each with data and a Trainer."""

import peft
import torch
import transformers as hf
from torch import nn

from vqa_cl import api

SIZE, WORDS = 42, 20
KINDS = [
    *("classifier", "decoder", "encoder-decoder", "blip", "lxmert", "git", "experts"),
    *("lora", "prompt tuning", "packed", "wrapped", "own head"),
]
SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = {"vocab_size": WORDS, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1}
VISION = SMALL | {"image_size": 8, "patch_size": 4}


class Wrapped(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, input_ids, attention_mask, labels):
        return {"loss": self.inner(input_ids, attention_mask, labels=labels).loss}


class OwnHead(nn.Module):
    """It shifts the labels, and only its loss says so."""

    copies = False

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(WORDS, WORDS)

    def forward(self, input_ids, attention_mask, labels):
        logits = self.table(input_ids)
        loss = nn.functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:])
        return {"loss": loss, "logits": logits.clone() if self.copies else logits}


def tokenizer():
    words = ["[PAD]", "[SEP]", *(f"w{n}" for n in range(2, WORDS)), "[UNK]", "[CLS]", "[MASK]"]
    return hf.BertTokenizer({word: n for n, word in enumerate(words)}, eos_token="[SEP]")


def model_and_data(kind, dropout=0.1):
    torch.manual_seed(0)
    ids, pictures = torch.randint(2, WORDS, (SIZE, 6)), torch.rand(SIZE, 3, 8, 8)
    bert = TEXT | {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    bert |= {"initializer_range": 0.2}
    columns = {"input_ids": ids, "labels": ids[:, 0] % 3}
    if kind == "classifier":
        model = hf.BertForSequenceClassification(hf.BertConfig(**SMALL, **bert, num_labels=3))
    elif kind == "lxmert":
        layers = {"l_layers": 1, "x_layers": 1, "r_layers": 1, "visual_feat_dim": 8}
        sizes = {key: value for key, value in SMALL.items() if key != "num_hidden_layers"}
        config = hf.LxmertConfig(**sizes, **bert, **layers, num_qa_labels=3)
        model = hf.LxmertForQuestionAnswering(config)
        columns |= {"visual_feats": pictures[:, 0], "visual_pos": pictures[:, 1, :, :4]}
    elif kind == "encoder-decoder":
        sizes = {"d_model": 8, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}
        config = hf.T5Config(**sizes, **TEXT, decoder_start_token_id=0, dropout_rate=dropout)
        model, columns["labels"] = hf.T5ForConditionalGeneration(config), ids[:, :2] % 2 + 2
    elif kind == "blip":
        text = SMALL | bert | {"sep_token_id": 1, "encoder_hidden_size": 8}
        model = hf.BlipForQuestionAnswering(hf.BlipConfig(text_config=text, vision_config=VISION))
        columns |= {"pixel_values": pictures, "labels": ids[:, :3]}
    elif kind == "git":
        model = hf.GitForCausalLM(hf.GitConfig(vision_config=VISION, **SMALL, **bert))
        columns |= {"pixel_values": pictures, "attention_mask": torch.ones_like(ids)}
        columns["labels"] = ids.masked_fill(torch.arange(6) < 4, -100)
    else:
        prompts = [row[: 3 + n % 4] for n, row in enumerate(ids.tolist())]
        rows = [{"input_ids": [*p, 2 + p[-1] % 2, 4]} for p in prompts]
        rows = [
            r | {"labels": [-100] * (len(r["input_ids"]) - 2) + r["input_ids"][-2:]} for r in rows
        ]
        return causal(kind, dropout), rows
    return model, [{key: c[row].tolist() for key, c in columns.items()} for row in range(SIZE)]


def causal(kind, dropout):
    sizes = SMALL | TEXT | {"attention_dropout": dropout, "use_cache": False}
    sizes |= {"initializer_range": 0.2}
    if kind == "experts":
        routing = {
            "num_local_experts": 4,
            "output_router_logits": True,
            "router_aux_loss_coef": 1.0,
        }
        return hf.MixtralForCausalLM(hf.MixtralConfig(**sizes, **routing, num_key_value_heads=2))
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**sizes))
    if kind == "lora":
        return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))
    if kind == "prompt tuning":
        config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
        return peft.get_peft_model(model, config)
    return {"wrapped": Wrapped(model), "own head": OwnHead()}.get(kind, model)


def trainer(out, curriculum, kind="classifier", made=None, options=(), dropout=0.1, **changes):
    """The stock Trainer if there is no curriculum."""
    model, data = model_and_data(kind, dropout)
    settings = {"num_train_epochs": 4, "per_device_train_batch_size": 4, "learning_rate": 0.01}
    settings |= {"logging_steps": 1, "use_cpu": True, "disable_tqdm": True, "save_strategy": "no"}
    collator = hf.default_data_collator
    if len({len(row["input_ids"]) for row in data}) > 1:
        collator = hf.DataCollatorForSeq2Seq(tokenizer())
    given = {
        "args": hf.TrainingArguments(str(out), **settings | changes),
        "data_collator": hf.DataCollatorWithFlattening() if kind == "packed" else collator,
        "train_dataset": data,
        "eval_dataset": data,
    }
    if curriculum is None:
        return hf.Trainer(model, **given)
    given |= {"answers": ["no", "yes", "2"], "reference": torch.zeros(SIZE), **dict(options)}
    return (made or api.CurriculumTrainer)(model, **given, curriculum=curriculum)
