import h5py
import numpy as np
import pytest
from helpers import questions_of, random_image

from vqa_cl.data import store as store_module
from vqa_cl.data.image_keys import image_key, locate_images
from vqa_cl.data.samples import answer_prior
from vqa_cl.data.store import FeatureStore, write_store
from vqa_cl.data.text import (
    QUESTION_TYPES,
    UNTYPED,
    derive_answer_type,
    derive_question_type,
    question_words,
)
from vqa_cl.data.vocabulary import Vocabulary, frequent_answers
from vqa_cl.errors import UserError
from vqa_cl.formats.tables.questions import read_vqa


def test_question_words():
    typed = 'Isn\'t the man\u2019s "T-shirt", at $5, red?'
    assert " ".join(question_words(typed)) == "is not the man 's t shirt at dollar 5 red"


def test_tokens_are_cut_to_14_and_padded_in_front_with_the_unknown_index():
    tokens = Vocabulary(["a", "b"], []).tokenise(["b zebra a?", "a " * 14 + "b"])
    assert tokens.tolist() == [[2] * 11 + [1, 2, 0], [0] * 14]


def test_targets_follow_the_votes_and_the_prior_is_their_mean_by_type():
    questions = questions_of(
        (1, "what is it", ["w"] + ["x"] * 2 + ["y"] * 3 + ["z"] * 4),
        (1, "what is it", ["W", "w.", "rare"]),
        (1, "why", "X"),
        (1, "why", "rare"),
    )
    vocabulary = Vocabulary([], ["w", "x", "y", "z"])
    targets = vocabulary.targets(questions)
    dense = np.zeros((4, 4))
    np.add.at(dense, (np.arange(4)[:, None], targets.answers), targets.scores)
    expected = [[0.3, 0.6, 0.9, 1], [0.6, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(dense, expected, atol=1e-6)
    prior = [[0.45, 0.3, 0.45, 0.5], [0, 0.5, 0, 0]]
    np.testing.assert_allclose(answer_prior(questions, vocabulary), prior, atol=1e-6)


def test_answers_are_the_frequent_normalised_majorities():
    questions = questions_of(*((1, "what", a) for a in ["Two", "2", "cat", "the cat", "dog", "A"]))
    assert frequent_answers(questions, 2) == ["2", "cat"]
    assert frequent_answers(questions, None) == ["2", "a", "cat", "dog"]
    with pytest.raises(UserError, match="min_answer_count"):
        frequent_answers(questions, 3)


@pytest.mark.slow
def test_derived_types_agree_with_the_real_annotations(shared):
    folder = shared / "data/vqa_v2_sample"
    assert {*QUESTION_TYPES, UNTYPED} == {*(folder / "question_types.txt").read_text().splitlines()}
    real = read_vqa(folder / "val_questions.json.gz", folder / "val_annotations.json.gz")
    rows = range(len(real))
    assert (
        np.mean([derive_question_type(real.text[n]) == real.question_type[n] for n in rows]) > 0.99
    )
    assert (
        np.mean([derive_answer_type(real.majority[n]) == real.answer_type[n] for n in rows]) > 0.95
    )


@pytest.mark.parametrize("name", ["9", "009", "COCO_val2014_000000000009", " ./9.JPG "])
def test_spellings_of_an_image_id(name):
    assert image_key(name) == "9"


def test_images_are_found_with_more_or_fewer_folders_but_never_in_another_folder():
    held = ["train/0", "test/0", "train/cat"]
    wanted = [image_key("Test\\0.png"), "cat", "data/train/0"]
    assert locate_images(wanted, held, "x").tolist() == [1, 2, 0]
    with pytest.raises(UserError, match="'a/0' and 'b/0' both fit '0'"):
        locate_images(["a/0", "b/0"], ["0"], "x")
    with pytest.raises(UserError, match="fits 2 images"):
        locate_images(["0"], held, "x")
    with pytest.raises(UserError, match=r"2 of 3 images are not in x: test/cat, dog"):
        locate_images(["test/cat", "dog", "cat"], held, "x")


def test_the_store_is_one_contiguous_float16_dataset(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "COPY_BYTES", 4 * 6 * 2)  # Several blocks, the last partial.
    rng, path = np.random.default_rng(0), tmp_path / "features.h5"
    images = [random_image(key, count, 6, rng) for key, count in enumerate([3, 1, 7])]
    write_store(path, iter(images), "x")
    store = FeatureStore(path)
    assert (store.keys, store.offsets.tolist()) == (["0", "1", "2"], [0, 3, 4, 11])
    assert isinstance(store.features, np.memmap)
    expected = np.concatenate([image.features for image in images]).astype(np.float16)
    np.testing.assert_array_equal(store.features, expected)
    with h5py.File(path, "r+") as file:
        assert file["features"].chunks is None
        file.attrs["format"] = 2
    with pytest.raises(UserError, match="Upgrade"):
        FeatureStore(path)


@pytest.mark.parametrize(
    ("value", "width", "message"),
    [(np.nan, 6, "not finite"), (1e5, 6, "overflow float16"), (0, 7, "width 7")],
)
def test_features_that_cannot_be_stored_are_refused(tmp_path, value, width, message):
    rng = np.random.default_rng(0)
    images = [random_image("good", 2, 6, rng), random_image("bad", 2, width, rng)]
    images[1].features[0, 0] = value
    with pytest.raises(UserError, match=f"Image bad in x.*{message}"):
        write_store(tmp_path / "features.h5", images, "x")
