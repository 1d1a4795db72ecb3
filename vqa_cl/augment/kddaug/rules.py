"""KDDAug's four rules for pairing training questions with training images by detector labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vqa_cl.augment.kddaug.originals import Detection, ImageIndex, Images, Original
from vqa_cl.augment.kddaug.pairs import Block
from vqa_cl.data.columns import NO_ANSWER
from vqa_cl.data.vocabulary import Vocabulary

YES_NO_PER_NOUN_SET = 3

Sample = tuple[int, frozenset[str]]  # An original's image and answers.
Answered = tuple[Images, NDArray[np.int32]]  # Images, and the initial answer for each.


@dataclass
class Rules:
    """Finds new pairs by KDDAug's rules, with one method for each kind of question."""

    originals: Sequence[Original]
    detections: Mapping[int, Sequence[Detection]]
    vocabulary: Vocabulary
    min_color_count: int
    first_answer_only: bool = False  # On VQA v2, the official "other" rule looks at no further one.

    def __post_init__(self) -> None:
        names = {image: [d.name for d in found] for image, found in self.detections.items()}
        self.index = ImageIndex(names)

    def all_pairs(self) -> Iterator[Block]:
        """The pairs of all four rules."""
        for rule in (self.yes_no, self.number, self.color, self.other):
            yield from rule()

    def yes_no(self) -> Iterator[Block]:
        """The first three questions of each noun set, on the images that hold all its nouns."""
        used: Counter[tuple[str, ...]] = Counter()
        for question in self.originals:
            if question.answer_type == "yes/no":
                nouns = tuple(sorted(question.names))
                used[nouns] += 1
                if used[nouns] <= YES_NO_PER_NOUN_SET:
                    images = self.index.holding(nouns)
                    images = images[question.is_new(images)]
                    yield Block("yes/no", question.text, question.question_type, images)

    def number(self) -> Iterator[Block]:
        """Counting questions that the detector always gets right, answered by its count."""
        by_noun = defaultdict(list)
        for question in self.originals:
            nouns = [name for name in question.names if name != "number"]
            if "number" in question.answer_types and len(nouns) == 1:
                by_noun[nouns[0]].append(question)
        for noun, questions in by_noun.items():

            def count(image: int, noun: str = noun) -> str:
                return str(len(self._attributes(image, noun)))

            counted = [
                sample
                for question in questions
                for sample, kind in zip(_samples(question), question.answer_types, strict=True)
                if kind == "number"
            ]
            images, initial = self._undisputed(noun, counted, count)
            for question in questions:
                always_right = all(count(image) in given for image, given in _samples(question))
                if question.answer_type == "number" and always_right:
                    yield _new_pairs("number", question, images, initial)

    def color(self) -> Iterator[Block]:
        """Colour questions that the detector always gets right, answered by its attribute."""
        asked = [q for q in self.originals if "color" in q.question_type.split()]
        votes = Counter(answer for q in asked for given in q.answers for answer in given)
        colors = {answer for answer, count in votes.items() if count >= self.min_color_count}
        by_noun = defaultdict(list)
        for question in asked:
            if len(question.nouns) == 1:
                by_noun[question.names[0]].append(question)
        for noun, questions in by_noun.items():

            def first_color(image: int, noun: str = noun) -> str | None:
                return next((a for a in self._attributes(image, noun) if a in colors), None)

            samples = [sample for question in questions for sample in _samples(question)]
            images, initial = self._undisputed(noun, samples, first_color)
            others = self._other_colored_objects(images, noun, colors)
            for question in questions:
                if all(given & {*self._attributes(i, noun)} for i, given in _samples(question)):
                    yield _new_pairs("color", question, images, initial)
                    yield from _ask_of_other_objects(question, others)

    def other(self) -> Iterator[Block]:
        """Questions of type "what" that an object answers, on images with it and their noun."""
        for question in self.originals:
            if question.question_type != "what" or len(question.nouns) != 1:
                continue
            samples = list(_samples(question))
            firsts = zip(question.images, ({a} for a in question.first_answers), strict=False)
            checked = firsts if self.first_answer_only else samples
            if not any(d.name in given for i, given in checked for d in self.detections[i]):
                continue
            for answer in sorted(frozenset().union(*question.answers)):
                images = self.index.holding([*question.names, answer])
                known = [image for image, given in samples if answer in given]
                images = images[~np.isin(images, known)]
                initial = self._answer(answer)
                yield Block("other", question.text, question.question_type, images, initial)

    def _attributes(self, image: int, noun: str) -> list[str]:
        """The attribute of each detection of `noun` in the image."""
        return [found.attribute for found in self.detections[image] if found.name == noun]

    def _answer(self, text: str | None) -> int:
        return NO_ANSWER if text is None else self.vocabulary.answer_index.get(text, NO_ANSWER)

    def _undisputed(
        self, noun: str, samples: Sequence[Sample], rule: Callable[[int], str | None]
    ) -> Answered:
        """Images with `noun` where the rule gives a known answer and no sample disagrees."""
        disputed = [image for image, given in samples if rule(image) not in given]
        images = self.index.holding([noun])
        initial = np.array([self._answer(rule(i)) for i in images.tolist()], dtype=np.int32)
        keep = (initial != NO_ANSWER) & ~np.isin(images, disputed)
        return images[keep], initial[keep]

    def _other_colored_objects(
        self, images: Images, noun: str, colors: set[str]
    ) -> dict[str, Answered]:
        found = defaultdict(list)
        for image in images.tolist():
            for name, attribute in self.detections[image]:
                if name != noun and attribute in colors:
                    found[name].append((image, self._answer(attribute)))
        columns = {name: np.array(rows).T for name, rows in found.items()}
        return {name: (rows, color.astype(np.int32)) for name, (rows, color) in columns.items()}


def _samples(question: Original) -> Iterator[Sample]:
    return zip(question.images, question.answers, strict=True)


def _new_pairs(kind: str, question: Original, images: Images, initial: NDArray[np.int32]) -> Block:
    new = question.is_new(images)
    return Block(kind, question.text, question.question_type, images[new], initial[new])


def _ask_of_other_objects(question: Original, others: Mapping[str, Answered]) -> Iterator[Block]:
    """The colour question with its noun replaced, once for each other coloured detection."""
    words = question.text.split()
    position = question.nouns[0].position
    for name, (images, initial) in others.items():
        if name != words[position]:
            text = " ".join([*words[:position], name, *words[position + 1 :]])
            yield _new_pairs("color", question, images, initial)._replace(text=text)
