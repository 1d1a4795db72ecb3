"""`model=vlm` on chats, odd pictures and odd models, and under a curriculum within one epoch."""

import json
import shutil
from importlib.resources import files
from unittest import mock

import pytest
import torch
import transformers as hf
from PIL import Image
from pyarrow import parquet
from tiny_vlms import TEMPLATE, made, save_data, save_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from vqa_cl.cli import main
from vqa_cl.data.written import PICTURE, Message
from vqa_cl.models.base import ModelTask
from vqa_cl.models.vlm.chat import Chat
from vqa_cl.models.vlm.network import VLM

LEARN = (
    "model.lora_rank=0",
    "train.lr=0.01",
    "train.steps=40",
    "train.rounds=1",
    "train.batch_size=4",
)


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    return save_model("llava", tmp_path_factory.mktemp("llava"))


@pytest.fixture
def run(cli, llava, tmp_path):
    (data := tmp_path / "data").mkdir()
    for colour in ("red", "blue"):
        Image.new("RGB", (16, 16), colour).save(data / f"{colour}.png")

    def on_rows(command, rows, *settings, model=llava):
        for split in ("train", "test"):
            (data / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        files = "dataset=custom", f"dataset.root={data}", f"dataset.images={data}"
        return cli(command, *files, "model=vlm", f"model.name={model}", "precision=fp32", *settings)

    on_rows.data = data
    return on_rows


def chat(*texts, **more):
    roles = ["user", "assistant"] * len(texts)
    return {
        "messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)],
        **more,
    }


def plain(answer, image="red.png", **more):
    return {"image": image, "question": "What colour is it?", "answer": answer, **more}


def said(run):
    return [one["answer"] for one in run.predictions("test")]


def history(run):
    return parquet.read_table(run.out / "history.parquet").to_pylist()


def test_it_learns_what_only_the_history_or_a_second_picture_tells(run):
    rows = [
        chat("Say a", "a", "Say it", "a a", id=1),
        chat("Say b", "b", "Say it", "b b", id=2),
        chat("<image><image>Which?", "red", id=3, images=["red.png", "red.png"]),
        chat("<image><image>Which?", "blue", id=4, images=["red.png", "blue.png"]),
    ]
    done = run("train", rows, *LEARN)
    assert said(done) == ["a", "b", "red", "blue", "a a", "b b"]
    assert [row["question_id"] for row in history(done)] == [1, 2, 3, 4]


def test_a_replys_limit_follows_the_data_and_a_cut_is_told(cli, run):
    long = "Say which colour this whole picture has a b c d e f red green dark blue yes no"
    done = run("train", [plain(long)], *LEARN)
    assert said(done) == [long] and "cut short" not in done.stderr
    cut = cli("eval", f"checkpoint={done.out}", "model.max_new_tokens=5")
    assert "replies_cut" in [warning["kind"] for warning in cut.results["warnings"]]


def test_options_stay_with_their_question_in_fine_tuning(run):
    rows = [plain("A", id=n + 1, options=[word, "no"]) for n, word in enumerate("cdef")]
    done = run("train", rows, "augment=originals", "model.max_new_tokens=1", "finetune.replay=0.5")
    assert [row["question"].split("\n")[1] for row in history(done)] == [f"A. {w}" for w in "cdef"]


def test_every_bad_picture_is_named_before_the_first_step(run):
    (run.data / "text.png").write_text("no picture")
    Image.radial_gradient("L").save(run.data / "half.png")
    (run.data / "half.png").write_bytes((run.data / "half.png").read_bytes()[:999])
    rows = [plain("red", name) for name in ("red.png", "text.png", "half.png", "gone.png")]
    assert run("train", rows).refused("3 pictures", "text.png", "half.png", "gone")


def test_a_row_over_the_limit_is_refused_by_name(run):
    rows = [plain("red"), plain("red " * 300)]
    assert run("train", rows, "model.max_length=200").refused("model.max_length", "record 2")


@pytest.mark.parametrize("family", ["qwen3_vl", "idefics3", "internvl"])
def test_one_budget_bounds_the_tokens_of_a_picture(run, tmp_path, family):
    folder, lengths = save_model(family, tmp_path / family), []
    Image.new("RGB", (300, 200)).save(run.data / "large.png")
    Image.new("RGB", (1000, 4)).save(run.data / "strip.png")
    rows = [plain("red", "large.png"), plain("red", "strip.png")]
    generate = hf.GenerationMixin.generate

    def watched(model, **inputs):
        if inputs["max_new_tokens"] == 2:
            lengths[-1] = max(lengths[-1], inputs["input_ids"].shape[1])
        return generate(model, **inputs)

    for budget in ("null", 256):
        lengths.append(0)
        with mock.patch.object(hf.GenerationMixin, "generate", watched):
            settings = f"model.max_pixels={budget}", "model.max_new_tokens=2"
            assert run("eval", rows, *settings, model=folder).status == 0
    assert 0 < lengths[1] < lengths[0]


def test_stored_outputs_are_bounded_and_change_no_answer(cli, llava, tmp_path):
    settings = *save_data(tmp_path / "data"), "model=vlm", f"model.name={llava}"
    found = {}
    for bound in (0, 1e-9, 20):
        cache = tmp_path / f"cache{bound}"
        limits = f"model.store_gb={bound}", "model.max_new_tokens=3", f"cache={cache}"
        answers = tuple(said(cli("eval", *settings, *limits)))
        found[len([*cache.glob("encoded/*/outputs.pt")])] = answers
    assert [*found] == [0, 1, 6] and len({*found.values()}) == 1


def test_a_family_without_a_template_refuses_a_chat_for_that_cause(run, tmp_path):
    folder = save_model("paligemma", tmp_path / "paligemma")
    rows = [chat("What?", "red", "Is it?", "yes", image="red.png")]
    assert run("train", rows, model=folder).refused("record 1", "takes no earlier turns")
    assert run("train", [plain("red", ["red.png"] * 2)], model=folder).refused("takes one picture")


def test_a_thinking_template_is_told_not_to_think(run, llava, tmp_path):
    folder = shutil.copytree(llava, tmp_path / "thinking")
    opening = (
        "assistant : a{{ ' b' if enable_thinking is false }}{% endif %}"  # Tags, in its words.
    )
    template = TEMPLATE.replace("PICTURE", "<image>").replace("assistant :{% endif %}", opening)
    template = template.replace("{% generation %}", " a b{% generation %}")
    (folder / "chat_template.jinja").write_text(template)
    assert said(run("train", [plain("red")], *LEARN, model=folder)) == ["red"]


def test_what_the_models_files_say_of_decoding_and_dtype(run, llava, tmp_path):
    model, processor = made("llava")
    model.generation_config.update(repetition_penalty=50.0, no_repeat_ngram_size=1)
    for part in (model.bfloat16(), processor):
        part.save_pretrained(tmp_path / "odd")
    assert said(run("train", [plain("it it it")], *LEARN, model=tmp_path / "odd")) == ["it it it"]
    config = json.loads((tmp_path / "odd/config.json").read_text())
    config["text_config"]["dtype"] = config.pop("dtype")
    (tmp_path / "odd/config.json").write_text(json.dumps(config))
    with (
        mock.patch("torch.cuda.is_available", return_value=True),
        mock.patch("torch.cuda.is_bf16_supported", return_value=True),
    ):
        network = VLM(ModelTask([], []), frozen=True, name=str(tmp_path / "odd"))
    assert network.model.dtype == torch.bfloat16


def test_a_typed_size_wins_over_the_limits_in_a_processors_file(tmp_path):
    folder = save_model("qwen2_5_vl", tmp_path)
    stored = json.loads((folder / "processor_config.json").read_text())
    stored["image_processor"] |= {"min_pixels": 64, "max_pixels": 4096}
    (folder / "processor_config.json").write_text(json.dumps(stored))
    typed = {"size": {"longest_edge": 256}}
    size = VLM(
        ModelTask([], []), name=str(folder), processor=typed
    ).form.processor.image_processor.size
    assert (size["shortest_edge"], size["longest_edge"]) == (64, 256)


def test_a_model_on_the_hub_is_pinned_to_its_commit(cli, run, llava, tmp_path, monkeypatch):
    repository, first, second = tmp_path / "hub/models--made--up", "1" * 40, "2" * 40
    shutil.copytree(llava, repository / "snapshots" / first)
    save_model("gemma3", repository / "snapshots" / second)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    done = run("train", [plain("red")], "model.max_new_tokens=1", model="made/up")
    assert json.loads((done.out / "adapter/adapter_config.json").read_text())["revision"] == first
    (repository / "refs/main").write_text(second)
    assert cli("eval", f"checkpoint={done.out}").results["metrics"] == done.results["metrics"]


def test_one_changed_weight_makes_another_model(cli, run, llava, tmp_path):
    done = run("train", [plain("red")], "model.max_new_tokens=1")
    model = hf.AutoModelForImageTextToText.from_pretrained(llava)
    model.lm_head.weight.data[0, 1] += 1
    model.save_pretrained(shutil.copytree(llava, tmp_path / "edited"))
    edited = f"model.name={tmp_path / 'edited'}"
    assert cli("eval", f"checkpoint={done.out}", edited).refused("other weights")


@pytest.mark.parametrize(
    "name", ["paced", "length", "ecl", "hardex", "tpcl", "reducible", "infobatch"]
)
def test_a_curriculum_moves_on_within_one_epoch(cli, run, name):
    size = 300 if name == "paced" else 40  # It starts with at least 256.
    words = ["What", "colour", "is", "it", "red", "green", "dark", "blue", "yes", "no"]
    rows = [
        plain(words[n % 7], id=n, question=" ".join(["Is", "What"][n % 2 :] + words[: n % 10]))
        for n in range(size)
    ]
    more = {
        "paced": ["curriculum.difficulty=length", "control=true"],
        "reducible": ["curriculum.reference_epochs=1"],
    }
    settings = f"train.batch_size={size // 10}", "model.max_new_tokens=1"
    rows = [row | {"image": None} for row in rows[1:]] + rows[:1]
    done = run("train", rows, f"curriculum={name}", *settings, *more.get(name, ()))
    rounds = done.results["epochs"]
    assert sum(r["steps"] for r in rounds) == 10 and sum(r["trained_on"] for r in rounds) == size
    assert len({str(r["curriculum"]) for r in rounds}) > 1
    assert [bool(r["metrics"]) for r in rounds] == [False] * (len(rounds) - 1) + [True]
    if name in ("paced", "length"):
        assert {row["visits"] for row in history(done)} == {1}
    if name == "paced":
        control = json.loads((done.out / "control/results.json").read_text())["epochs"]
        assert [r["admitted"] for r in control] == [r["admitted"] for r in rounds]
        assert main(["report", str(done.out)]) == 0


def by_characters(template):
    """A form with a real family's template, whose tokens are characters and its special marks."""
    marks = ["<pad>", "<|im_start|>", "<|im_end|>", "<end_of_utterance>", "<end_of_turn>", "</s>"]
    letters = {text: n for n, text in enumerate([*marks, *map(chr, range(128))])}
    core = Tokenizer(models.BPE(letters, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Split("", "isolated"), decoders.Fuse()
    core.add_special_tokens(marks)
    words = hf.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", eos_token="</s>")
    text = (files("trl") / "chat_templates" / f"{template}.jinja").read_text()
    return Chat(None, hf.LlavaProcessor(hf.CLIPImageProcessor(), words, chat_template=text), False)


@pytest.mark.parametrize(
    ("template", "opening", "closing"),
    [
        ("qwen3_vl", "", "<|im_end|>\n"),
        ("qwen2_5_vl", "", "<|im_end|>\n"),
        ("qwen3_5_think", "", "<|im_end|>\n"),
        ("idefics3", " ", "<end_of_utterance>\n"),
        ("gemma3", "", "<end_of_turn>\n"),
    ],
)
def test_under_published_templates_just_the_replies_are_taught(template, opening, closing):
    form = by_characters(template)
    turns = [("system", "Be kind."), ("user", f"{PICTURE}Who?"), ("assistant", "The Who")]
    turns += [("user", "The Who"), ("assistant", "Yes.")]
    draft = form.draft([Message(*turn) for turn in turns], taught=True)
    taught = [form.tokenizer.decode(draft.tokens[start:end]) for start, end in draft.spans]
    assert taught == [f"{opening}{reply}{closing}" for reply in ("The Who", "Yes.")]
    assert "Be kind." in draft.text and not form.opens_thinking
