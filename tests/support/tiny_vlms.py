"""Tiny random vision-language models of many families, saved as on the hub, and data for them."""

import json
from string import ascii_letters

import numpy as np
import torch
import transformers as hf
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

CHAT_FAMILIES = (
    "llava",
    "llava_next",
    "llava_onevision",
    "idefics3",
    "qwen2_5_vl",
    "qwen3_vl",
    "gemma3",
    "internvl",
    "mistral3",
)
FAMILIES = (*CHAT_FAMILIES, "paligemma", "blip")
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "dark blue": (0, 0, 160)}
QUESTIONS = ("What colour is it?", "Is it red?", "Say which colour this whole picture has.")
WORDS = "What colour is Is it red green dark blue yes no Say which this whole picture has ? . :"
SPECIAL = ["<pad>", "<s>", "<end>", "<unk>", "<image>", "<begin>", "<done>", "<video>"]
SMALL = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 2, "initializer_range": 0.3}
VISION = SMALL | {"image_size": 16, "patch_size": 8}
PARTS = (
    "{% for part in turn.content %}"
    "{% if part.type == 'image' %}PICTURE{% else %} {{ part.text }}{% endif %}{% endfor %}<end>"
)
# TRL finds the replies by the marks `generation`, and vqa-cl does not read them.
TEMPLATE = (
    "<s>{% for turn in messages %}{{ turn.role }} :{% if turn.role == 'assistant' %}"
    f"{{% generation %}}{PARTS}{{% endgeneration %}}{{% else %}}{PARTS}{{% endif %}}"
    "{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}assistant :{% endif %}"
)


def tokenizer(**extra):
    words = dict.fromkeys([*SPECIAL, *WORDS.split(), "user", "assistant", *ascii_letters[:6]])
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.add_special_tokens(SPECIAL)
    named = dict(zip(("pad_token", "bos_token", "eos_token", "unk_token"), SPECIAL, strict=False))
    return hf.PreTrainedTokenizerFast(tokenizer_object=core, **named, extra_special_tokens=extra)


TEXT = SMALL | {"vocab_size": 48, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TEXT |= {"num_key_value_heads": 1, "head_dim": 16}
SQUARE = {"height": 16, "width": 16}
GRIDS = [[16, 16], [16, 32], [32, 16]]
QWEN_TEXT = TEXT | {
    "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
}
QWEN_VISION = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
QWEN_VISION |= {"out_hidden_size": 32, "patch_size": 4, "initializer_range": 0.3}
QWEN_NUMBERS = {"image_token_id": 4, "video_token_id": 7}
QWEN_NUMBERS |= {"vision_start_token_id": 5, "vision_end_token_id": 6}
QWEN_MARKS = {"image_token": "<image>", "video_token": "<video>"}
QWEN_MARKS |= {"vision_start_token": "<begin>", "vision_end_token": "<done>"}
LLAVA_COUNTING = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}


# Each family gives its configuration, its processor, and what its template writes for a picture.
def llava():
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**TEXT),
        image_token_index=4,
    )
    pictures = hf.CLIPImageProcessor(size=SQUARE, crop_size=SQUARE)
    processor = hf.LlavaProcessor(pictures, tokenizer(), patch_size=8, **LLAVA_COUNTING)
    return config, processor, "<image>"


def llava_next():
    config = hf.LlavaNextConfig(
        vision_config=hf.CLIPVisionConfig(**VISION),
        text_config=hf.LlamaConfig(**TEXT),
        image_token_index=4,
        image_grid_pinpoints=GRIDS,
    )
    pictures = hf.LlavaNextImageProcessor(
        size={"shortest_edge": 16}, crop_size=SQUARE, image_grid_pinpoints=GRIDS
    )
    processor = hf.LlavaNextProcessor(pictures, tokenizer(), patch_size=8, **LLAVA_COUNTING)
    return config, processor, "<image>"


def llava_onevision():
    """It cuts a picture into tiles only if that is the sample's single one."""
    config = hf.LlavaOnevisionConfig(
        vision_config=hf.SiglipVisionConfig(**VISION, vision_use_head=False),
        text_config=hf.Qwen2Config(**TEXT),
        image_token_index=4,
        video_token_index=7,
        image_grid_pinpoints=GRIDS,
    )
    processor = hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(size=SQUARE, image_grid_pinpoints=GRIDS),
        tokenizer(),
        hf.LlavaOnevisionVideoProcessor(),
        num_image_tokens=4,
        vision_feature_select_strategy="full",
    )
    return config, processor, "<image>"


def idefics3():
    """A wide picture is cut into other tiles than a square one."""
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
    pictures = hf.Idefics3ImageProcessor(**sizes)
    config = hf.Idefics3Config(
        vision_config=VISION, text_config=TEXT, image_token_id=4, pad_token_id=0
    )
    return config, hf.Idefics3Processor(pictures, tokenizer(), image_seq_len=1), "<image>"


def qwen_parts():
    area = {"shortest_edge": 64, "longest_edge": 1024}
    return hf.Qwen2VLImageProcessor(size=area, patch_size=4), tokenizer(**QWEN_MARKS)


def qwen2_5_vl():
    vision = QWEN_VISION | {"fullatt_block_indexes": [0], "window_size": 16}
    config = hf.Qwen2_5_VLConfig(text_config=QWEN_TEXT, vision_config=vision, **QWEN_NUMBERS)
    processor = hf.Qwen2_5_VLProcessor(*qwen_parts(), hf.Qwen2VLVideoProcessor())
    return config, processor, "<begin><image><done>"


def qwen3_vl():
    vision = QWEN_VISION | {"deepstack_visual_indexes": [0, 1], "num_position_embeddings": 16}
    config = hf.Qwen3VLConfig(text_config=QWEN_TEXT, vision_config=vision, **QWEN_NUMBERS)
    processor = hf.Qwen3VLProcessor(*qwen_parts(), hf.Qwen3VLVideoProcessor())
    return config, processor, "<begin><image><done>"


def gemma3():
    marks = {"image_token": "<image>", "boi_token": "<begin>", "eoi_token": "<done>"}
    numbers = {"image_token_index": 4, "boi_token_index": 5, "eoi_token_index": 6}
    config = hf.Gemma3Config(
        text_config=TEXT, vision_config=VISION, mm_tokens_per_image=4, **numbers
    )
    pictures = hf.Gemma3ImageProcessor(size=SQUARE)
    return config, hf.Gemma3Processor(pictures, tokenizer(**marks), image_seq_length=4), "<begin>"


def internvl():
    """Its processor pads on the left unless it is told otherwise."""
    marks = {"start_image_token": "<begin>", "end_image_token": "<done>"}
    marks |= {"context_image_token": "<image>", "video_token": "<video>"}
    config = hf.InternVLConfig(
        vision_config=SMALL | {"image_size": [16, 16], "patch_size": [4, 4]},
        text_config=hf.Qwen2Config(**TEXT),
        image_token_id=4,
        image_seq_length=4,
        tie_word_embeddings=False,
    )
    processor = hf.InternVLProcessor(
        hf.GotOcr2ImageProcessor(size=SQUARE),
        tokenizer(**marks),
        hf.InternVLVideoProcessor(),
        image_seq_length=4,
    )
    return config, processor, "<image>"


def mistral3():
    config = hf.Mistral3Config(
        vision_config=hf.PixtralVisionConfig(**SMALL, image_size=32, patch_size=4),
        text_config=hf.MistralConfig(**TEXT),
        image_token_index=4,
        spatial_merge_size=2,
        tie_word_embeddings=False,
    )
    processor = hf.PixtralProcessor(
        hf.PixtralImageProcessor(size={"longest_edge": 32}, patch_size={"height": 4, "width": 4}),
        tokenizer(),
        patch_size=4,
        spatial_merge_size=2,
        image_token="<image>",
        image_break_token="<begin>",
        image_end_token="<done>",
    )
    return config, processor, "<image>"


def paligemma():
    config = hf.PaliGemmaConfig(
        vision_config=hf.SiglipVisionConfig(**VISION, vision_use_head=False),
        text_config=hf.GemmaConfig(**TEXT),
        image_token_index=4,
        projection_dim=32,
        hidden_size=32,
        vocab_size=48,
    )
    pictures = hf.SiglipImageProcessor(size=SQUARE)
    pictures.image_seq_length = 4
    return config, hf.PaliGemmaProcessor(pictures, tokenizer(image_token="<image>")), None


def blip():
    text = TEXT | {"sep_token_id": 2, "encoder_hidden_size": 32, "initializer_range": 0.15}
    config = hf.BlipConfig(text_config=text, vision_config=VISION, initializer_range=0.15)
    processor = hf.BlipProcessor(hf.BlipImageProcessor(size=SQUARE), tokenizer())
    ends = processors.TemplateProcessing("<s> $A <end>", None, [("<s>", 1), ("<end>", 2)])
    processor.tokenizer.backend_tokenizer.post_processor = ends
    return config, processor, None


def made(family):
    config, processor, picture = globals()[family]()
    if family == "blip":
        return hf.BlipForQuestionAnswering(config), processor
    if picture:
        processor.chat_template = TEMPLATE.replace("PICTURE", picture)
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
