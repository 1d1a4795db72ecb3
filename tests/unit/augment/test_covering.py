"""The pool that has the training set's mix of questions."""

from collections import Counter

import numpy as np
from helpers import split_of

from vqa_cl.augment.kddaug.covering import Covering, mentioned_objects
from vqa_cl.augment.kddaug.originals import Detection, distinct_questions
from vqa_cl.data.nouns import tag_with_textblob
from vqa_cl.data.vocabulary import Vocabulary

ANSWERS = ["0", "1", "2", "3", "no", "yes", "red", "noon"]
# An even image has one or two dogs, and an odd one a person.
OBJECTS = {
    image: [Detection("person", "")] if image % 2 else [Detection("dog", "")] * (1 + image % 4 // 2)
    for image in range(200)
}
ROWS = [
    *((n, "Is there a dog?", "no" if n % 2 else "yes") for n in range(20)),
    *((n, "Is the dog old?", "yes" if n % 4 else "no") for n in range(20, 60, 2)),
    *((n, "How many dogs are there?", str(len(OBJECTS[n]))) for n in range(60, 80, 2)),
    *((n, "What color is the man?", "red") for n in range(81, 91, 2)),
    *((n, "Why?", "noon") for n in range(100, 200)),
]


def pool(objects, limit=93, held=None):
    """By question, a dict from image to the rule's answer."""
    vocabulary = Vocabulary([], ANSWERS)
    originals = distinct_questions(split_of(*ROWS), vocabulary, tag_with_textblob)
    used = {image: objects[image] for image, _, _ in ROWS if objects}
    mentioned = mentioned_objects(originals, tag_with_textblob)
    covering = Covering(originals, mentioned, used, held or {}, vocabulary)
    return {
        block.text: {i: [*ANSWERS, None][a] for i, a in zip(*block[3:5], strict=True)}
        for block in covering.pairs(limit, np.random.default_rng(0))
    }


def test_the_mix_of_questions_is_the_training_sets_with_labels_and_without():
    expected = {text.lower()[:-1]: 3 * n // 5 for text, n in Counter(r[1] for r in ROWS).items()}
    expected["why"] = 55  # There are no more images that it was not asked of.
    for objects in (OBJECTS, {}):
        found = pool(objects)
        assert {text: len(images) for text, images in found.items()} == expected
        assert not any(image in found[text.lower()[:-1]] for image, text, _ in ROWS)


def test_a_question_goes_to_images_with_its_object_and_some_without():
    found = pool(OBJECTS, limit=4 * len(ROWS))
    assert all(image % 2 for image in found["what color is the man"])
    assert Counter(image % 2 for image in found["how many dogs are there"]) == {0: 30, 1: 10}


def test_a_rule_answers_only_where_the_training_set_bears_it_out():
    found = pool(OBJECTS, limit=4 * len(ROWS))
    assert set(found["is there a dog"].values()) == {"yes", "no"}
    assert all(said == ("no" if n % 2 else "yes") for n, said in found["is there a dog"].items())
    assert set(found["is the dog old"].values()) == {None}
    # No training sample shows what people answer where there is no dog.
    for image, said in found["how many dogs are there"].items():
        assert said == (None if image % 2 else str(len(OBJECTS[image])))


def test_a_held_out_pair_is_not_in_the_pool():
    assert set(pool(OBJECTS, held={"why": range(60)})["why"]) <= set(range(60, 100))
