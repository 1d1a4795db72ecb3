import numpy as np
import pytest

from vqa_cl.reporting.comparisons import over_images, over_seeds, pooled_intervals

TRIALS = 2000


def seeds(rng, effect, count):
    """Both runs of a seed share most of their luck."""
    luck = rng.normal(60, 5, count)
    return over_seeds(luck + effect + rng.normal(0, 0.3, count), luck + rng.normal(0, 0.3, count))


def images(rng, effect, count):
    """Each model is better on some images than on others, for all their questions."""
    questions, ease = rng.integers(1, 12, count), rng.uniform(0.3, 0.6, count)
    chances = (ease + shift + rng.uniform(-0.3, 0.3, count) for shift in (effect / 100, 0))
    return over_images(
        *(np.stack([100.0 * rng.binomial(questions, p), questions]) for p in chances)
    )


@pytest.mark.parametrize(("trial", "count"), [(seeds, 2), (seeds, 3), (seeds, 10), (images, 200)])
@pytest.mark.slow
def test_without_an_effect_95_percent_include_zero(trial, count):
    rng = np.random.default_rng(0)
    covered = np.mean([trial(rng, 0, count).includes_zero for _ in range(TRIALS)])
    assert covered == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(("trial", "effect", "count"), [(seeds, 1.5, 5), (images, 5, 2000)])
def test_a_known_effect_is_found(trial, effect, count):
    rng = np.random.default_rng(0)
    found = [trial(rng, effect, count) for _ in range(400)]
    assert np.mean([interval.low > 0 for interval in found]) > 0.95
    assert np.mean([i.low < effect < i.high for i in found]) == pytest.approx(0.95, abs=0.03)


def test_a_worked_example():
    # Differences 1, 2, 3: deviation 1, and Student's table gives 4.303 for 2 degrees of freedom.
    margin = 4.303 / 3**0.5
    expected = pytest.approx((2, 2 - margin, 2 + margin), abs=1e-3)
    assert over_seeds([11, 22, 33], [10, 20, 30]) == expected
    assert (
        over_images(np.array([[2.0, 4, 6], [2, 2, 2]]), np.array([[0.0] * 3, [2] * 3])) == expected
    )


def test_a_map_without_effects_rarely_shows_one_and_a_real_one_is_found():
    rng, wrong, found = np.random.default_rng(0), 0, 0
    for _ in range(300):
        # Three levels of noise, by plain training and four curricula, by three seeds.
        blocks = rng.normal(size=(3, 5, 3)) + 5 * rng.normal(size=(3, 1, 3))
        blocks[0, 1] += 6
        real, *others = pooled_intervals(list(blocks), 12)
        found += real.low > 0
        wrong += not all(interval.includes_zero for interval in others)
    assert wrong <= 15
    assert found >= 295
