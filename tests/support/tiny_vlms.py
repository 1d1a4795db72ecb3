"""Tiny random vision-language models of five families, saved as on the hub, and data for them."""

import json
from string import ascii_letters

import numpy as np
import torch
import transformers as hf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

FAMILIES = ("llava", "idefics3", "qwen3_vl", "gemma3", "blip")
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "dark blue": (0, 0, 160)}
QUESTIONS = ("What colour is it?", "Is it red?", "Say which colour this whole picture has.")
WORDS = "What colour is Is it red green dark blue yes no Say which this whole picture has ? . :"
SPECIAL = ["<pad>", "<s>", "<end>", "<unk>", "<image>", "<begin>", "<done>", "<video>"]
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 2, "initializer_range": 0.3}
VISION = SMALL | {"image_size": 16, "patch_size": 8}
TEMPLATE = (
    "<s>{% for turn in messages %}{{ turn.role }} :{% for part in turn.content %}"
    "{% if part.type == 'image' %}PICTURE{% else %} {{ part.text }}{% endif %}{% endfor %}<end>\n"
    "{% endfor %}{% if add_generation_prompt %}assistant :{% endif %}"
)


def tokenizer(**extra):
    words = dict.fromkeys([*SPECIAL, *WORDS.split(), "user", "assistant", *ascii_letters[:6]])
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.add_special_tokens(SPECIAL)
    named = dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL, strict=False))
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, **named, extra_special_tokens=extra)


def made(family):
    text = SMALL | {"vocab_size": 48, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    text |= {"num_key_value_heads": 1, "head_dim": 16}
    square, template = {"height": 16, "width": 16}, TEMPLATE.replace("PICTURE", "<image>")
    if family == "llava":
        config = hf.LlavaConfig(
            vision_config=hf.CLIPVisionConfig(**VISION),
            text_config=hf.LlamaConfig(**text),
            image_token_index=4,
        )
        pictures = hf.CLIPImageProcessor(size=square, crop_size=square)
        counting = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        processor = hf.LlavaProcessor(pictures, tokenizer(), patch_size=8, **counting)
    elif family == "idefics3":  # A wide picture is cut into more tiles than a square one.
        sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
        pictures = hf.Idefics3ImageProcessor(**sizes)
        processor = hf.Idefics3Processor(pictures, tokenizer(), image_seq_len=1)
        config = hf.Idefics3Config(
            vision_config=VISION, text_config=text, image_token_id=4, pad_token_id=0
        )
    elif family == "qwen3_vl":
        vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
        vision |= {"out_hidden_size": 32, "patch_size": 4, "deepstack_visual_indexes": [0, 1]}
        vision |= {"num_position_embeddings": 16, "initializer_range": 0.3}
        rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
        config = hf.Qwen3VLConfig(
            text_config=text | {"rope_parameters": rope},
            vision_config=vision,
            image_token_id=4,
            video_token_id=7,
            vision_start_token_id=5,
            vision_end_token_id=6,
        )
        marks = {"image_token": "<image>", "video_token": "<video>"}
        marks |= {"vision_start_token": "<begin>", "vision_end_token": "<done>"}
        area = {"shortest_edge": 64, "longest_edge": 1024}
        pictures = hf.Qwen2VLImageProcessor(size=area, patch_size=4)
        processor = hf.Qwen3VLProcessor(pictures, tokenizer(**marks), hf.Qwen3VLVideoProcessor())
        template = TEMPLATE.replace("PICTURE", "<begin><image><done>")
    elif family == "gemma3":
        marks = {"image_token": "<image>", "boi_token": "<begin>", "eoi_token": "<done>"}
        numbers = {"image_token_index": 4, "boi_token_index": 5, "eoi_token_index": 6}
        config = hf.Gemma3Config(
            text_config=text, vision_config=VISION, mm_tokens_per_image=4, **numbers
        )
        pictures = hf.Gemma3ImageProcessor(size=square)
        processor = hf.Gemma3Processor(pictures, tokenizer(**marks), image_seq_length=4)
        template = TEMPLATE.replace("PICTURE", "<begin>")
    else:
        text |= {"sep_token_id": 2, "encoder_hidden_size": 32, "initializer_range": 0.15}
        config = hf.BlipConfig(text_config=text, vision_config=VISION, initializer_range=0.15)
        processor = hf.BlipProcessor(hf.BlipImageProcessor(size=square), tokenizer())
        ends = processors.TemplateProcessing("<s> $A <end>", None, [("<s>", 1), ("<end>", 2)])
        processor.tokenizer.backend_tokenizer.post_processor = ends
        return hf.BlipForQuestionAnswering(config), processor
    processor.chat_template = template
    model = hf.AutoModelForImageTextToText.from_config(config)
    for parameter in model.parameters():  # Gemma's projection starts at 0, and would be blind.
        if parameter.ndim == 2 and not parameter.any():
            parameter.data.normal_(0, 0.3)
    return model, processor


def save_model(family, folder):
    torch.manual_seed(0)
    for part in made(family):
        part.save_pretrained(folder)
    return folder


def save_data(folder, pictures=(9, 6)):
    """Plain pictures of two shapes, and three questions on each. Returns the settings."""
    rng, number = np.random.default_rng(0), 0
    (folder / "pictures").mkdir(parents=True)
    for split, count in zip(("train", "test"), pictures, strict=True):
        rows = []
        for number in range(number + 1, number + 1 + count):  # noqa: B020
            name, rgb = [*COLOURS.items()][number % 3]
            pixels = np.clip(rgb + rng.integers(-9, 9, (16, 16 + number % 2 * 16, 3)), 0, 255)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / f"pictures/{number}.png")
            answers = name, "yes" if name == "red" else "no", name
            asked = zip(QUESTIONS, answers, strict=True)
            rows += [{"image": f"{number}.png", "question": q, "answer": a} for q, a in asked]
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "dataset=custom", f"dataset.root={folder}", f"dataset.images={folder / 'pictures'}"
