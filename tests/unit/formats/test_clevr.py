"""CLEVR's files, programs, the symbolic executor and the s-CLEVR subsets."""

import gzip
import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from helpers import clevr_records, questions_of, write_iep
from hypothesis import given
from hypothesis import strategies as st

from vqa_cl.data.programs import (
    ARITY,
    CATEGORIES,
    CATEGORY_OF,
    MODULES,
    Node,
    from_nodes,
    from_prefix,
    last_step,
    to_nodes,
)
from vqa_cl.data.questions import Questions
from vqa_cl.errors import UserError
from vqa_cl.formats.benchmarks.clevr import read_clevr, read_iep_questions, write_clevr
from vqa_cl.formats.benchmarks.layouts import LAYOUTS
from vqa_cl.prepare.splits import stratified_subset
from vqa_cl.synthetic.scenes import SceneSettings, answer, generate


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "data/clevr"


@pytest.fixture(scope="module")
def real(folder):
    return read_clevr(folder / "generated_train_questions.json.gz")


def column(found):
    return [found[row] for row in range(len(found.codes))]


def test_the_executor_gives_every_stored_answer(folder, real):
    scenes = json.loads(gzip.decompress((folder / "train_scenes.json.gz").read_bytes()))["scenes"]
    by_name = {scene["image_filename"].lower().removesuffix(".png"): scene for scene in scenes}
    found = [answer(real.program[n], by_name[real.image[n]]) for n in range(len(real))]
    assert len(found) == 3000
    assert found == column(real.majority)


def test_json_and_hdf5_give_the_same_questions(folder):
    released = read_clevr(folder / "release_val_questions.json")
    encoded = read_iep_questions(folder / "iep_val_questions.h5", folder / "iep_vocab.json")
    assert released.ids == encoded.ids == list(range(9))
    assert (
        released.program[0]
        == "exist same_shape unique filter_material[metal] filter_size[large] scene"
    )
    for name in ("program", "image", "text", "majority", "question_type"):
        assert column(getattr(released, name)) == column(getattr(encoded, name))


def test_json_is_preferred_and_hdf5_needs_its_vocabulary(tmp_path):
    write_iep(tmp_path / "val_questions.h5")

    def files():
        return LAYOUTS["clevr"].split_files(tmp_path, ["val"])["val"]

    assert column(files().read().program) == ["exist filter_shape[cube] scene", "count scene"]
    (tmp_path / "vocab.json").unlink()
    with pytest.raises(UserError, match=r"vocab\.json"):
        files().read()
    (tmp_path / "vocab.json").write_text('{"question_token_to_idx": {"<NULL>": 0}}')
    with pytest.raises(UserError, match="lacks tokens"):
        files().read()
    (tmp_path / "questions").mkdir()
    write_clevr(clevr_records(1), tmp_path / "questions/CLEVR_val_questions.json", "Generated")
    assert len(files().read()) == 10


def node(function, *inputs, value=None):
    return {"function": function, "inputs": inputs, "value_inputs": [value] if value else []}


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ([node("scene"), node("union", 0), node("count", 1)], r"union \(node 1\) 1 inputs"),
        ([node("unique", 1), node("unique", 0), node("count", 1)], "cycle"),
        ([node("scene"), node("count", 5)], "not in it"),
        ([node("scene")], "gives no answer"),
        ([node("scene"), *(node("union", n, n) for n in range(99)), node("count", 99)], "limit"),
        ([{"inputs": []}], "without a function"),
        (None, "missing"),
    ],
)
def test_a_bad_program_names_its_question(tmp_path, program, message):
    entry = {"question_index": 71, "image_index": 0, "question": "How many?", "program": program}
    sound = entry | {"question_index": 1, "program": [node("scene"), node("count", 0)]}
    (tmp_path / "val_questions.json").write_text(json.dumps({"questions": [sound, entry]}))
    with pytest.raises(UserError, match=rf'question 71 \("How many\?"\).*{message}'):
        read_clevr(tmp_path / "val_questions.json")


def modules(arity):
    return st.sampled_from([module for module in MODULES if ARITY[module] == arity])


branches = st.recursive(
    st.just("scene"),
    lambda inner: (st.tuples(modules(1), inner) | st.tuples(modules(2), inner, inner)).map(
        " ".join
    ),
    max_leaves=6,
)


@given(branches)
def test_a_program_survives_both_forms_and_no_cut_of_it_passes(branch):
    program = f"count {branch}"
    assert from_nodes(to_nodes(program)) == program
    for spoilt in (program.split()[:-1], [*program.split(), "scene"]):
        with pytest.raises(ValueError, match=r"lacks|whole before"):
            from_prefix(spoilt)


@given(
    st.lists(
        st.builds(
            Node,
            st.sampled_from(["scene", "count", "union", "x"]),
            st.lists(st.integers(-1, 4), max_size=2),
        ),
        max_size=5,
    )
)
def test_any_list_of_nodes_is_refused_or_becomes_a_sound_program(nodes):
    try:
        program = from_nodes(nodes)
    except ValueError as error:
        assert str(error).startswith(("has", "gives"))
    else:
        assert last_step(program) == nodes[-1].module
        assert len(to_nodes(program)[-1].inputs) == len(nodes[-1].inputs)


@pytest.mark.slow
def test_subsets_nest_and_keep_each_answers_share():
    whole = Questions.from_records(clevr_records(300), "generated")

    def shares(questions):
        return Counter(
            {a: n / len(questions) for a, n in Counter(column(questions.majority)).items()}
        )

    subsets = [stratified_subset(whole, share, 0) for share in (0.05, 0.1, 0.15, 0.2)]
    assert [len(subset) for subset in subsets] == [150, 300, 450, 600]
    assert all(set(small.ids) < set(large.ids) for small, large in pairwise(subsets))
    for subset in subsets:
        found = shares(subset)
        assert max(abs(found[a] - share) for a, share in shares(whole).items()) < 1.5 / len(subset)
        assert column(subset.program) == [whole.program[row] for row in subset.ids]
        assert set(subset.image.names) == set(column(subset.image))
    assert stratified_subset(whole, 0.05, 1).ids != subsets[0].ids


def test_a_subset_keeps_varying_numbers_of_answers():
    questions = questions_of((0, "a", ["x", "y"]), (1, "b", "z"), (2, "c", ["w", "y"]))
    answers = questions.select(np.array([1, 2])).answers
    assert (answers.codes.tolist(), answers.names) == ([[1, -1], [2, 0]], ["y", "z", "w"])


@pytest.mark.slow
def test_generated_questions_use_every_module_and_category():
    programs = [
        r.program for _, rs in generate(SceneSettings(train_images=150), "train") for r in rs
    ]
    assert {module for program in programs for module in program.split()} == set(MODULES)
    assert {CATEGORY_OF[last_step(program)] for program in programs} == set(CATEGORIES)
    assert all(from_prefix(program.split()) == program for program in programs)
