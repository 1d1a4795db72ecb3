"""CLEVR's scene files as features, and the generated world that goes through them."""

import json

import numpy as np
import pytest

from vqa_cl.data.programs import CATEGORIES, CATEGORY_OF, MODULES, last_step
from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.clevr import read_clevr
from vqa_cl.formats.features.clevr import CHANNELS, read_scenes, scene_files
from vqa_cl.synthetic.clevr_world import ClevrWorldSettings, generate
from vqa_cl.synthetic.export import write_clevr_world
from vqa_cl.synthetic.scenes import answer


def seen_in(image):
    """The scene as far as its features show it."""
    side = int(len(image.features) ** 0.5)
    cells = np.flatnonzero(image.features[:, -1])
    rows, columns = np.divmod(cells, side)
    axes = {"behind": -rows, "front": rows, "left": -columns, "right": columns}
    return {
        "objects": [
            dict(CHANNELS[at] for at in np.flatnonzero(image.features[cell, :-1])) for cell in cells
        ],
        "relationships": {
            name: [np.flatnonzero(axis > own).tolist() for own in axis]
            for name, axis in axes.items()
        },
    }


def answers_from_features(scenes, questions):
    seen = {image.key: seen_in(image) for image in read_scenes([scenes])}
    return [*map(answer, questions.program[:], map(seen.get, questions.image[:]))]


@pytest.mark.slow
def test_the_grid_holds_the_answer_to_every_real_question(shared):
    questions = read_clevr(shared / "data/clevr/generated_train_questions.json.gz")
    found = answers_from_features(shared / "data/clevr/train_scenes.json.gz", questions)
    assert (len(found), found) == (3000, questions.majority[:].tolist())


@pytest.mark.parametrize("sizes", [{}, {"grid": 5, "min_objects": 2, "max_objects": 8}])
def test_the_worlds_answers_follow_from_its_features(tmp_path, sizes):
    write_clevr_world(ClevrWorldSettings(train_images=60, eval_images=1, **sizes), tmp_path)
    questions = read_clevr(tmp_path / "CLEVR_train_questions.json")
    found = answers_from_features(tmp_path / "CLEVR_train_scenes.json", questions)
    assert (len(found), found) == (600, questions.majority[:].tolist())


def test_the_world_has_clevrs_functions_and_lengths():
    drawn = generate(ClevrWorldSettings(train_images=100), "train")
    programs = [record.program for _, records in drawn for record in records]
    assert {module for program in programs for module in program.split()} == set(MODULES)
    assert {CATEGORY_OF[last_step(program)] for program in programs} == set(CATEGORIES)
    # The 3,000 programs of CLEVR's own generator have 11.1 nodes, and 5, 10 and 18 at these places.
    lengths = [len(program.split()) for program in programs]
    assert np.mean(lengths) == pytest.approx(11.1, abs=0.5)
    assert np.percentile(lengths, [5, 50, 95]) == pytest.approx([5, 10, 18], abs=1)


def test_no_scene_of_val_is_in_train_even_where_there_are_few():
    settings = ClevrWorldSettings(0, 600, 100, 1, 2, 2, 2)
    train, val = (
        {
            frozenset(tuple(thing[name] for name, _ in CHANNELS) for thing in scene["objects"])
            for scene, _ in generate(settings, split)
        }
        for split in ("train", "val")
    )
    assert len(val) > 50 and not train & val


def test_encoded_questions_do_not_hide_the_scenes_but_features_do(tmp_path):
    for name in ("val_scenes.json", "val_questions.h5"):
        (tmp_path / name).touch()
    assert scene_files(tmp_path) == [tmp_path / "val_scenes.json"]
    (tmp_path / "val_features.h5").touch()
    assert scene_files(tmp_path) == []


CUBE = {"size": "small", "color": "red", "material": "metal", "shape": "cube"}
APART = {"left": [[], [0]], "behind": [[], []]}


def grid_of(tmp_path, *scenes):
    path = tmp_path / "CLEVR_val_scenes.json"
    path.write_text(json.dumps({"scenes": [{"image_index": 3} | scene for scene in scenes]}))
    (image,) = read_scenes([path])
    return image.key, image.features.tolist()


def test_letter_case_in_a_scene_does_not_matter(tmp_path):
    loud = {name.title(): f" {value.upper()}" for name, value in CUBE.items()}
    typed = {"Objects": [loud] * 2, "Relationships": {k.title(): v for k, v in APART.items()}}
    clean = grid_of(tmp_path, {"objects": [CUBE] * 2, "relationships": APART})
    assert grid_of(tmp_path, typed) == clean
    assert (clean[0], np.sum(clean[1], axis=1).tolist()) == ("clevr_val_000003", [5, 5, 0, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objects": [CUBE, CUBE | {"shape": "cone"}]}, "the shape 'cone'"),
        ({"objects": [CUBE, {}]}, "no size"),
        ({"objects": [CUBE] * 33}, "limit is 32"),
        ({"objects": None}, "no list of objects"),
        ({"relationships": {}}, "relationships.behind"),
        ({"relationships": APART | {"left": [[], []]}}, "same place"),
        ({"objects": [CUBE, CUBE | {"color": "blue"}]}, "second, different scene"),
    ],
)
def test_a_bad_scene_is_named(tmp_path, change, message):
    sound = {"objects": [CUBE] * 2, "relationships": APART}
    with pytest.raises(UserError, match=f"entry 2.*{message}"):
        grid_of(tmp_path, sound, sound | change)
