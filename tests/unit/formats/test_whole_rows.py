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
        dataset, cache = DatasetSettings(root=tmp_path, **settings), StageCache(tmp_path / ".cache")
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
    Image.new("RGB", (4, 4), colour).save(content := io.BytesIO(), "PNG")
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


@pytest.mark.parametrize("reply", ['{"colour": "red"}', '[{"box": [1, 2]}]', "STOP", "The Who"])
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


def test_other_columns_follow_their_rows(read):
    rows = [
        {"id": -n, "image": "a", "question": "A?", "answer": "a", "n": n, "meta": {"tags": ["x"]}}
        for n in range(9)
    ]
    kept = read(rows, share=0.5).train.questions
    assert kept.as_written.other("n") == [str(-key) for key in kept.ids]
    assert kept.as_written.place.tolist() == [-key for key in kept.ids]
    assert kept.as_written.other("meta.tags") == [["x"]] * 5
