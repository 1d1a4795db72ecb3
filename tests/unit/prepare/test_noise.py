import pytest
from helpers import questions_of

from vqa_cl.errors import UserError
from vqa_cl.prepare.noise import with_noise

ASKED = {
    "How many dogs?": ["1", "2", "2", "3"],
    "Is it red?": ["yes", "yes", "no"],
    "Why is it here?": ["luck"],
}
CLEAN = questions_of(
    *((n, text, [given[n % len(given)]] * 3) for n in range(100) for text, given in ASKED.items())
)


def test_that_share_gets_another_answer_of_its_type():
    noisy, fewer = with_noise(CLEAN, 0.4, 0), with_noise(CLEAN, 0.2, 0)
    changed = noisy.majority != CLEAN.majority
    assert (changed.sum(), changed.tolist()) == (120, noisy.corrupted.tolist())
    for record in noisy.records():
        assert record.majority in ASKED[record.question]
        assert record.answers == [record.majority] * 3
    assert (noisy.majority == fewer.majority)[fewer.corrupted].all()
    assert with_noise(CLEAN, 0.4, 1).corrupted.tolist() != changed.tolist()


def test_more_noise_than_the_types_allow_is_refused():
    with pytest.raises(UserError, match=r"needs 210 .* there are 200"):
        with_noise(CLEAN, 0.7, 0)
