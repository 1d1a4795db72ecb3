"""What a model that writes its answers is shown of a file: each row as it was written."""

import base64
import io
import json

import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from vqa_cl.data.open_vocabulary import OpenVocabulary
from vqa_cl.data.vocabulary import Vocabulary
from vqa_cl.data.written import BREAK, PICTURE
from vqa_cl.errors import UserError
from vqa_cl.evaluation.leaks import is_leaked
from vqa_cl.prepare.dataset import prepare_questions
from vqa_cl.prepare.settings import Columns, DatasetSettings
from vqa_cl.storage.cache import StageCache

BRIEFLY = "\nGive a very brief answer."
BY_LETTER = "\nAnswer with the option's letter from the given choices directly."


@pytest.fixture
def read(tmp_path):
    def prepared(train, val=None, reader=OpenVocabulary, holdout=0, **settings):
        for name, rows in {"train": train, "val": val or train}.items():
            if isinstance(rows, pyarrow.Table):
                parquet.write_table(rows, tmp_path / f"{name}.parquet")
            else:
                (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        dataset = DatasetSettings(root=tmp_path, **{"leaks": "keep"} | settings)
        cache = StageCache(tmp_path / ".cache")
        how = {"reader": reader, "holdout": holdout, "holdout_by": "questions"}
        return prepare_questions(dataset, cache, **how)

    return prepared


def shown(messages):
    """Each message as `role: text`, with a picture's key in brackets."""
    lines = []
    for role, text, pictures in messages:
        for key in pictures:
            text = text.replace(PICTURE, f"[{key}]", 1)
        lines.append(f"{role}: {text.replace(BREAK, '|')}")
    return lines


def lessons(split):
    samples = split.training_samples(OpenVocabulary([], []))
    return [shown(samples.asking.lesson(samples.as_written, row)) for row in range(len(samples))]


def questions(split):
    samples = split.samples(OpenVocabulary([], []))
    return [shown(samples.asking.question(samples.as_written, row)) for row in range(len(samples))]


def llava(*texts, **more):
    turns = [{"from": ["human", "gpt"][at % 2], "value": text} for at, text in enumerate(texts)]
    return {"conversations": turns, **more}


def png(colour):
    content = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(content, "PNG")
    return content.getvalue()


def test_a_chat_is_one_sample_and_each_question_sees_the_true_turns_before_it(read):
    data = read([llava("<image>\nWho?", "The Who", "How many?", "Four.", id=7, image="a.png")])
    whole = ["user: [a]Who?", "assistant: The Who", "user: How many?", "assistant: Four."]
    assert lessons(data.train) == [whole]
    assert questions(data.splits["val"]) == [whole[:1], whole[:3]]
    assert data.splits["val"].questions.ids == [7, "7-2"]


@pytest.mark.parametrize("share", [1, 0.5])
def test_the_same_chats_are_taught_whether_or_not_their_turns_get_rows(read, share):
    chats = [llava("A?", f"a{n % 3}", "B?", f"b{n}", id=n, image=f"{n}.png") for n in range(12)]
    by_chat, by_turn = (read(chats, share=share, max_questions=most).train for most in (None, 99))
    assert (len(by_chat.questions), len(by_turn.questions)) == (12 * share, 24 * share)
    assert lessons(by_chat) == lessons(by_turn)


@pytest.mark.parametrize(
    "reply",
    ['["cup", "dog"]', '{"colour": "red"}', "[]", "2.0", "a|b", "One.\n\n  Two.", "x" * 9000],
)
def test_a_reply_is_taught_exactly_as_written(read, reply):
    (lesson,) = lessons(read([llava("What?", reply, image="a.png")]).train)
    assert lesson[-1] == f"assistant: {reply}"


@pytest.mark.parametrize(
    "reply",
    ['{"why": "fur", "answer": "cat"}', '{"cats": 1}', '[{"box": [1, 2]}]', '["A"] is', "The Who"],
)
def test_so_is_the_answer_of_a_plain_row(read, reply):
    (lesson,) = lessons(read([{"image": "a.png", "question": "What?", "answer": reply}]).train)
    assert lesson == [f"user: [a]What?{BRIEFLY}", f"assistant: {reply}"]


def test_of_several_answers_the_commonest_is_taught_as_most_wrote_it(read):
    votes = ["cat"] * 4 + ["two"] * 3 + ["2"] * 2 + ["Two"]
    (lesson,) = lessons(read([{"image": "a.png", "question": "What?", "answers": votes}]).train)
    assert lesson[-1] == "assistant: two"


def test_long_replies_and_ready_prompts_get_no_words_of_ours(read):
    row = {"image": "a.png", "question": "Why?", "answer": "Because it is late in the day."}
    assert lessons(read([row]).train)[0][0] == "user: [a]Why?"
    row = {"image": "a.png", "prefix": "answer en What?", "suffix": "red"}
    assert lessons(read([row]).train) == [["user: [a]answer en What?", "assistant: red"]]


@pytest.mark.parametrize(
    ("texts", "pictures", "expected"),
    [
        (["Is <image> like <image>?", "no"], ["a.png", "b.png"], ["Is [a] like [b]?", "no"]),
        (["Which?", "left"], ["a.png", "b.png"], ["[a][b]Which?", "left"]),
        (["<image>A?", "a", "<image>B?", "b"], ["a.png", "b.png"], ["[a]A?", "a", "[b]B?", "b"]),
        (["<image>\nA?", "a", "B?\n<image>", "b"], ["a.png"], ["[a]A?", "a", "B?", "b"]),
        (["<image>Which?", "left"], ["a.png", "b.png"], ["[a][b]Which?", "left"]),
        (["P: <img>c.png</img>\nWhat?", "c"], [], ["P: [c]What?", "c"]),
        (["<image>", "A caption."], ["a.png"], ["[a]", "A caption."]),
        (["?", "Yes?"], [], ["?", "Yes?"]),
    ],
)
def test_each_picture_stands_in_its_place(read, texts, pictures, expected):
    (lesson,) = lessons(read([llava(*texts, images=pictures)]).train)
    assert [line.partition(": ")[2] for line in lesson] == expected


def test_openais_layout_keeps_its_system_message_and_joins_the_users(read):
    url = f"data:image/png;base64,{base64.b64encode(png('red')).decode()}"
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": [{"type": "text", "text": t} for t in ("Look.", "What?")]},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]},
        {"role": "assistant", "content": "red"},
    ]
    train = read([{"messages": messages}]).train
    (key,) = train.pictures.files
    assert lessons(train) == [["system: Be kind.", f"user: Look.|What?[{key}]", "assistant: red"]]
    assert train.pictures.open(train.pictures.files[key]).getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize("columns", [{}, {"question": "prompt", "answer": "completion"}])
def test_trls_prompts_and_completions_with_their_pictures_in_parquet(read, columns):
    asked = [{"type": "image", "text": None}] * 2 + [{"type": "text", "text": "Which?"}]
    row = {
        "images": [{"bytes": png(colour), "path": None} for colour in ("red", "blue")],
        "prompt": [{"role": "user", "content": asked}],
        "completion": [{"role": "assistant", "content": [{"type": "text", "text": "Left"}]}],
    }
    train = read(pyarrow.Table.from_pylist([row]), columns=Columns(**columns)).train
    first, second = files = train.pictures.files
    assert lessons(train) == [[f"user: [{first}][{second}]Which?", "assistant: Left"]]
    assert train.pictures.open(files[second]).getpixel((0, 0)) == (0, 0, 255)


def test_an_answer_in_a_column_is_that_of_a_chats_last_question(read):
    data = read([llava("A?", "a", "B?", image="a.png", answer="b", system="Be brief.")])
    whole = ["system: Be brief.", "user: [a]A?", "assistant: a", "user: B?", "assistant: b"]
    assert (lessons(data.train), questions(data.splits["val"])) == ([whole], [whole[:-1]])


@pytest.mark.parametrize("answer", [1, "B", "ice"])
def test_context_and_options_are_asked_with_or_without_the_answer(read, answer):
    row = {"image": "a.png", "question": "Which?", "hint": "It is cold.", "choices": ["tea", "ice"]}
    other = row | {"choices": ["ice", "oil"], "answer": {1: 0, "B": "A"}.get(answer, answer)}
    data = read([row | {"answer": answer}, other], [row])
    asked = f"user: [a]Context: It is cold.\nWhich?\nA. tea\nB. ice{BY_LETTER}"
    assert lessons(data.train)[0] == [asked, "assistant: B"]
    assert questions(data.splits["val"]) == [[asked]]


def test_a_reply_that_says_more_than_its_option_is_taught_whole(read):
    reply = "Ice is cold, so the answer is B."
    row = {"image": "a.png", "question": "Which?", "options": ["tea", "ice"], "answer": reply}
    assert lessons(read([row]).train)[0][1] == f"assistant: {reply}"


def test_a_plain_row_has_any_number_of_pictures_and_a_classifier_takes_one(read):
    row = {"question": "What?", "answer": "a"}
    rows = [row | {"image": cell} for cell in ("a.png", ["b.png", "c.png"], "['d.png', 'e']", None)]
    firsts = [lesson[0].partition("What")[0] for lesson in lessons(read(rows).train)]
    assert firsts == ["user: [a]", "user: [b][c]", "user: [d][e]", "user: "]
    with pytest.raises(UserError, match="line 2 has 2 images, and this model takes one"):
        read(rows, reader=Vocabulary)
    numbered = [row | {"image_2": "b.png", "image_1": "a.png", "image_3": None}]
    assert lessons(read(numbered).train)[0][0].startswith("user: [a][b]What?")


def test_a_model_is_never_left_blind_by_a_column_that_was_not_found(read):
    for rows in (
        [{"pic": "a.png", "question": "A?", "answer": "a"}],
        [llava("<image>A?", "a", pic=1)],
    ):
        with pytest.raises(UserError, match="no field for the image"):
            read(rows)
        assert "[" not in lessons(read(rows, columns=Columns(image="none")).train)[0][0]


def test_video_is_left_out_with_a_warning(read, capsys):
    rows = [llava("<video>What?", "a", video="a.mp4"), llava("What?", "b", image="b.png")]
    assert [lesson[1] for lesson in lessons(read(rows).train)] == ["assistant: b"]
    assert "1 questions have video" in capsys.readouterr().err


CHATS = [
    llava(f"A{n}?", "ab"[n % 2], "B?", f"b{n}", "C?", "c", id=n, image=f"{n % 3}.png")
    for n in range(40)
]


@pytest.mark.parametrize(
    "settings",
    [{"share": 0.3}, {"max_questions": 20}, {"holdout": 0.3}, {"shift": "priors"}],
    ids=str,
)
def test_no_subset_or_split_cuts_a_chat_apart(read, settings):
    data = read(CHATS, [CHATS[0] | {"id": 99}], **settings)
    assert 0 < len(lessons(data.train)) < len(CHATS)
    assert {len(lesson) for lesson in lessons(data.train)} == {6}
    for name, split in data.splits.items():
        if name != "train":
            assert len(split.questions) == 3 * len(split.questions.training_rows)
    if data.holdout:
        assert len(lessons(data.train)) + len(lessons(data.holdout)) == len(CHATS)


def test_noise_changes_the_replies_within_a_chat(read):
    clean, noisy = (lessons(read(CHATS, label_noise=share).train) for share in (0, 0.25))
    lines = [zip(before, after, strict=True) for before, after in zip(clean, noisy, strict=True)]
    changed = [new for chat in lines for old, new in chat if old != new]
    assert len(changed) == 30 and all(line.startswith("assistant") for line in changed)


def test_a_later_turn_of_a_training_chat_leaks(read):
    data = read(CHATS[:1], [llava("C?", "c", "D?", "d", image="0.png")])
    assert is_leaked(data.splits["val"].questions, data.seen.marks).tolist() == [True, False]
    other = llava("E?", "e", image="0.png")
    data = read([CHATS[0], other], [llava("C?", "c", image="0.png")], leaks="auto")
    assert lessons(data.train) == [["user: [0]E?", "assistant: e"]]


@pytest.mark.parametrize(
    ("field", "asked", "another"),
    [
        ("options", ["cat", "dog"], ["cat", "owl"]),
        ("context", "It purrs.", "It hoots."),
        ("image", ["a.png", "b.png"], ["a.png", "c.png"]),
    ],
)
def test_the_same_words_with_other_options_context_or_pictures_are_no_leak(
    read, field, asked, another
):
    row = {"image": "a.png", "question": "Which?", "answer": "cat"}
    data = read(
        [row | {field: asked}, row | {field: another}], [row | {field: asked}], leaks="auto"
    )
    assert data.train.questions.ids == [1]


def test_other_columns_follow_their_rows(read):
    rows = [
        {"id": -n, "image": "a", "question": "A?", "answer": "a", "n": n, "meta": {"tags": ["x"]}}
        for n in range(9)
    ]
    kept = read(rows, share=0.5).train.questions
    assert kept.as_written.other("n") == [str(-key) for key in kept.ids]
    assert kept.as_written.place.tolist() == [-key for key in kept.ids]
    assert kept.as_written.other("meta.tags") == [["x"]] * 5


def chat(*contents, **more):
    roles = ["user", "assistant"]
    turns = [
        one if isinstance(one, dict) and "role" in one else {"role": roles[at % 2], "content": one}
        for at, one in enumerate(contents)
    ]
    return {"messages": turns, **more}


TWO_TURNS = chat("Who?", "Bob", "Age?", "4")["messages"]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": json.dumps(TWO_TURNS)},
        {"messages": repr(TWO_TURNS)},
        {"messages": {key: [turn[key] for turn in TWO_TURNS] for key in ("role", "content")}},
        {"texts": [{"user": "Who?", "assistant": "Bob"}, {"user": "Age?", "assistant": "4"}]},
        {"query": "Age?", "answer": "4", "history": [["Who?", "Bob"]]},
        {"messages": TWO_TURNS, "question": "Age?", "answer": "4"},
        {"messages": TWO_TURNS, "answer": "4"},
        {"messages": [*TWO_TURNS, *chat("More?", "")["messages"]]},
        {"prompt": TWO_TURNS[:3], "completion": "4"},
        {"prompt": json.dumps(TWO_TURNS[:3]), "completion": json.dumps(TWO_TURNS[3:])},
        chat([{"type": "text", "value": "Who?"}], ["Bob"], "Age?", 4),
    ],
)
def test_every_layout_of_a_chat_gives_the_same_lesson_and_truth(read, row):
    data = read([row | {"image": "a.png"}])
    whole = ["user: [a]Who?", "assistant: Bob", "user: Age?", "assistant: 4"]
    assert lessons(data.train) == [whole]
    asked, truth = questions(data.splits["val"]), data.splits["val"].questions.as_written.reply[:]
    assert asked[-1] == whole[:3]
    assert [*truth] == ["Bob", "4"][-len(asked) :]


def test_joined_sets_keep_all_their_chats_and_an_empty_record_is_named(read, capsys):
    data = read([llava("A?", "a"), chat("B?", "b"), {"messages": []}])
    assert lessons(data.train) == [["user: A?", "assistant: a"], ["user: B?", "assistant: b"]]
    assert "1 records have no question" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("row", "asked"),
    [
        (chat({"role": "user", "content": "Q?", "images": ["a.png"]}, "x"), "[a]Q?"),
        (chat("Q?", "x", image="a.png", image_2="b.png"), "[a][b]Q?"),
        (chat([{"type": "image", "index": n} for n in (1, 0)], "x", images=["a", "b"]), "[b][a]"),
        (chat("Fix <img>it</img>", "x"), "Fix <img>it</img>"),
        (chat("Q?", "B", image="a.png", options=["red", "blue"]), "[a]Q?\nA. red\nB. blue"),
        (chat("(A) red (B) blue", "B", options=["red", "blue"]), "(A) red (B) blue"),
        ({"prompt": "<image> or <image>?", "answer": "x", "images": ["a", "b"]}, "[a] or [b]?"),
        (
            {"prompt": "Q?", "answer": "x", "image": "a", "context": ["One", "Two"]},
            "[a]Context: One\nTwo\nQ?",
        ),
    ],
)
def test_pictures_options_and_context_reach_the_question(read, row, asked):
    assert lessons(read([row]).train)[0][0] == f"user: {asked}"


@pytest.mark.parametrize(
    "choices",
    [
        {"text": ["red", "blue"], "label": ["A", "B"]},
        [{"label": "A", "text": "red"}, {"label": "B", "text": "blue"}],
    ],
)
def test_options_with_their_labels_show_their_texts(read, choices):
    row = {"image": "a.png", "question": "Q?", "choices": choices, "answer": "B"}
    assert lessons(read([row]).train) == [
        [f"user: [a]Q?\nA. red\nB. blue{BY_LETTER}", "assistant: B"]
    ]


def test_a_hint_joins_the_chats_own_system_message(read):
    row = {"messages": [{"role": "system", "content": "Be kind."}, *TWO_TURNS], "hint": "A boy."}
    assert lessons(read([row]).train)[0][:2] == ["system: Be kind.\nA boy.", "user: Who?"]


@pytest.mark.parametrize("mark", [{"weight": 0}, {"loss": False}])
def test_a_reply_that_is_marked_so_is_shown_and_neither_taught_nor_scored(read, mark):
    data = read([chat("Q?", {"role": "assistant", "content": "Wrong"} | mark, "Again?", "Right")])
    whole = ["user: Q?", "untaught: Wrong", "user: Again?", "assistant: Right"]
    assert lessons(data.train) == [whole]
    assert questions(data.splits["val"]) == [whole[:3]]


@pytest.mark.parametrize("reply", [{"colour": "red"}, ["cup", "dog"], [1, 2, 3, 4]])
def test_a_reply_that_is_json_itself_is_taught_as_its_text(read, reply):
    assert lessons(read([chat("Q?", reply)]).train)[0][1] == f"assistant: {json.dumps(reply)}"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (chat("Q?", "a", photo="a.png"), "no field for the image"),
        ({"image": "a", "prompt": "Q?", "completion": "x", "label": False}, "label and completion"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(read, row, cause):
    with pytest.raises(UserError, match=cause):
        read([row])


def test_a_wrong_label_is_another_of_the_rows_own_options(read):
    asked = {"image": "a.png", "question": "What is it?", "answer": "A"}
    rows = [asked | {"options": [f"x{n}", f"y{n}"]} for n in range(8)]
    taught = [lesson[-1] for lesson in lessons(read(rows, label_noise=0.5).train)]
    assert sorted(taught) == ["assistant: A"] * 4 + ["assistant: B"] * 4


def test_an_abbreviation_keeps_its_full_stop(read):
    asked = read([chat("Where?", "Paris")]).train.questions
    spelled = OpenVocabulary([], []).spelled(["Rome.", "The U.S.", "2.5."], asked)
    assert spelled == ["Rome", "The U.S.", "2.5"]
