import json
from string import ascii_lowercase

import numpy as np
import pytest
import torch
from helpers import TINY_SIZES, random_image, split_of, write_csv
from PIL import Image

from vqa_cl.augment.kddaug import paraphrases
from vqa_cl.augment.kddaug.clip import Clip, Judge, restate
from vqa_cl.augment.kddaug.originals import distinct_questions
from vqa_cl.augment.kddaug.pairs import Block, Pairs
from vqa_cl.augment.settings import ClipSettings
from vqa_cl.data.nouns import Noun, tag_with_textblob
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.formats.features.regions import format_row
from vqa_cl.runtime.device import Runtime

CPU = Runtime.choose("cpu", "fp32")
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
VOCABULARY = Vocabulary([], ["blue", "red", "yes"])


@pytest.mark.parametrize(("rows", "block"), [(50, 7), (50, 64), (2, 1)])
def test_the_search_in_blocks_equals_the_full_matrix(monkeypatch, rows, block):
    monkeypatch.setattr(paraphrases, "SEARCH_BLOCK", block)
    torch.manual_seed(0)
    directions = torch.nn.functional.normalize(torch.randn(rows, 3))
    full = (directions @ directions.T).tolist()
    for row, found in enumerate(paraphrases.nearest_neighbors(directions, 3, 0.9).tolist()):
        close = sorted(
            (n for n in range(rows) if n != row and full[row][n] > 0.9), key=lambda n: -full[row][n]
        )
        assert found == [*close, -1, -1, -1][:3]


@pytest.mark.slow
def test_an_embedding_is_the_mean_state_of_the_words_whatever_the_padding(served):
    from transformers import AutoModel, AutoTokenizer

    served(SMALL_ENCODER)
    texts = ["what color is the big old bus", "is it red"]
    tokens = AutoTokenizer.from_pretrained(SMALL_ENCODER)(texts[1], return_tensors="pt")
    mean = AutoModel.from_pretrained(SMALL_ENCODER)(**tokens).last_hidden_state[0, 1:-1].mean(dim=0)
    found = paraphrases.embed_questions(texts, SMALL_ENCODER, CPU)[1]
    torch.testing.assert_close(found, mean / mean.norm(), atol=1e-5, rtol=0)


def test_a_paraphrase_keeps_the_image_and_the_target():
    first, second, third = (
        "what color is the cup",
        "what is the cup 's color",
        "which color has the cup",
    )
    train = split_of(
        (0, first, ["red"] * 4 + ["blue"]),
        (1, first, "blue"),
        (1, second, "blue"),  # Already asked, so image 1 gets no paraphrase.
        (0, third, "blue"),  # Leads to the same pair as sample 0, which came first.
    )
    originals = distinct_questions(train, VOCABULARY, tag_with_textblob)
    blocks = paraphrases.paraphrase_pairs(originals, np.array([[1, -1], [-1, -1], [1, -1]]))
    pairs = Pairs.from_blocks(blocks, train.questions.question_type.names)
    assert (pairs.texts, pairs.image.tolist(), pairs.has_initial.tolist()) == (
        [second],
        [0],
        [True],
    )
    initial = pairs.initial_targets(VOCABULARY.targets(train.questions))
    assert np.bincount(initial.answers[0], initial.scores[0]) == pytest.approx([0.3, 1])


@pytest.mark.parametrize(
    ("kind", "text", "question_type", "answer", "statement"),
    [
        ("number", "how many dogs are there", "how many", "2", "2 dogs are there"),
        ("color", "what color is the big dogs", "what color is the", "red", "big red dogs"),
        ("other", "what do dogs chase", "what", "ball", "do ball chase"),
        ("paraphrase", "where are the dogs", "where are the", "park", "park dogs"),
    ],
)
def test_statements(kind, text, question_type, answer, statement):
    nouns = [Noun(text.split().index("dogs"), "dog")]
    assert restate(kind, text, question_type, nouns, answer) == statement


def test_clip_keeps_relevant_pairs_and_trusts_fitting_answers():
    vectors = {
        "a photo of a cup": [1, 0],
        "a photo of a dog": [0, 1],
        "red cup": [1, 0],
        "blue cup": [-1, 0],
    }
    train = split_of((0, "what color is the cup", "red"), (0, "is it cold", "yes")).questions
    blocks = [
        Block(
            "color", "what color is the cup", "what color is the", np.arange(3), np.int32([0, 1, 1])
        ),
        Block("yes/no", "is it a cup or a dog", "is it", np.arange(2)),
        Block("yes/no", "is it cold", "is it", np.arange(1)),
    ]
    judge = Judge(
        Pairs.from_blocks(blocks, train.question_type.names),
        train,
        VOCABULARY,
        tag_with_textblob,
        pictures=torch.tensor([[1, 0], [0.6, 0.8], [0.28, 0.96]]),
        embed=lambda texts: torch.tensor([vectors[text] for text in texts]).reshape(-1, 2).float(),
    )
    assert judge.relevance() == pytest.approx([1, 0.6, 0.28, 0.5, 0.7, 0])
    assert judge.apply(ClipSettings(trust=0.5)).initial.tolist() == [-1, 1, 1, -1, -1, -1]
    kept = judge.apply(ClipSettings(keep=0.5, trust=0.3))
    assert (kept.image.tolist(), kept.initial.tolist()) == ([0, 1, 1], [-1, 1, -1])


@pytest.fixture
def tiny_clip(tmp_path):
    """The real classes, with random weights and a vocabulary of letters."""
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor, CLIPTokenizer

    tokens = [
        *ascii_lowercase,
        *(f"{c}</w>" for c in ascii_lowercase),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    folder = tmp_path / "clip"
    folder.mkdir()
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    text = sizes | {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "pad_token_id": 53}
    vision = sizes | {"image_size": 32, "patch_size": 16}
    torch.manual_seed(0)
    CLIPModel(CLIPConfig(text_config=text, vision_config=vision, projection_dim=8)).save_pretrained(
        folder
    )
    pictures = CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    CLIPProcessor(
        pictures, CLIPTokenizer.from_pretrained(folder, model_max_length=77)
    ).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def scenes(tmp_path):
    """Six images with features, pictures and questions. Only `test` speaks of zebras."""
    rng, root = np.random.default_rng(0), tmp_path / "data"
    wordings = ["What color is the cup?", "What color is this cup?", "Is the cup full?"]
    write_csv(
        root / "train.csv", [(n, wordings[n % 3], ["red", "blue", "yes"][n % 3]) for n in range(5)]
    )
    write_csv(root / "test.csv", [(n, "What color is the zebra cup?", "striped") for n in (0, 5)])
    (root / "f.tsv").write_bytes(b"".join(format_row(random_image(n, 3, 4, rng)) for n in range(6)))
    for n in range(6):
        Image.fromarray(rng.integers(256, size=(40, 50, 3), dtype=np.uint8)).save(root / f"{n}.png")
    return root


def test_similarities_are_those_of_clips_own_forward_pass(tiny_clip, scenes):
    from transformers import CLIPModel, CLIPProcessor

    paths, texts = sorted(scenes.glob("*.png")), ["a photo of a cup", "red cup"]
    inputs = CLIPProcessor.from_pretrained(tiny_clip)(
        text=texts, images=[*map(Image.open, paths)], padding=True, return_tensors="pt"
    )
    model, clip = CLIPModel.from_pretrained(tiny_clip), Clip(tiny_clip, CPU)
    expected = model(**inputs).logits_per_image / model.logit_scale.exp()
    torch.testing.assert_close(clip.pictures(paths) @ clip.texts(texts).T, expected)


@pytest.mark.slow
def test_all_of_kddaug_in_one_run_with_nothing_of_the_test_split(
    cli, tiny_clip, scenes, tmp_path, served
):
    command = (
        *("train", "dataset=custom", f"dataset.root={scenes}", f"dataset.features={scenes}"),
        *("augment.paraphrase.count=1", f"augment.paraphrase.model={served(SMALL_ENCODER)}"),
        *("recipe=paper", "augment.teacher=css", *TINY_SIZES),
    )
    first = cli(*command)
    whole = first.results["augment"]
    assert whole["kinds"] == {"yes/no": 4, "number": 0, "color": 6, "other": 0, "paraphrase": 4}
    assert whole["initial_answers"]["count"] == 4
    assert whole["initial_answers"]["mean_distance"] > 0

    (folder,) = (path.parent for path in tmp_path.glob("cache/pair/*/pairs.npz"))
    pairs, stored = Pairs.load(folder), torch.load(first.out / "model.pt", weights_only=True)
    assert not any("zebra" in text for text in (*pairs.texts, *stored["words"]))
    assert (5 in pairs.image, stored["answers"]) == (False, ["blue", "red", "yes"])
    write_csv(scenes / "test.csv", [(5, "Is the cup full?", "no")] * 20)
    other = cli(*command, f"cache={tmp_path / 'other'}")
    assert [e["loss"] for e in other.results["epochs"]] == [
        e["loss"] for e in first.results["epochs"]
    ]

    clip = (*command, f"augment.clip.model={tiny_clip}")
    assert cli(*clip, "augment.clip.keep=0.5").refused("augment.clip.images")
    clip = (*clip, f"augment.clip.images={scenes}")
    assert cli(*clip, "augment.clip.keep=0.5").results["augment"]["pool"] == 7
    assert cli(*clip, "augment.clip.trust=0.5").results["augment"]["initial_answers"]["count"] == 2
