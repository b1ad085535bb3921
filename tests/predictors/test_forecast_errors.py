import numpy as np
import pytest

from pno_lightning.predictors import forecast_errors
from pno_lightning.predictors.regressors import Examples, SmallForest


@pytest.mark.parametrize("count", [5, 9, 34, 36, 612, 5000])
def test_every_sample_is_in_one_fold_and_no_fold_is_empty(count):
    folds = forecast_errors.folds(np.arange(count))
    assert all(map(len, folds))
    assert sorted(np.concatenate(folds)) == list(range(count))


def test_a_few_errors_keep_the_quantiles_and_the_correlation():
    random = np.random.default_rng(0)
    errors = random.normal(size=(2000, 1)) * [1, -1] + random.exponential(0.2, (2000, 2))
    few = forecast_errors.representative(errors, np.ones(2000), 20, random)
    expected = np.quantile(errors, (np.arange(20) + 0.5) / 20, axis=0)
    np.testing.assert_allclose(np.sort(few, axis=0), expected, atol=0.03)
    assert np.corrcoef(few.T)[0, 1] < -0.8


def test_later_errors_count_for_more():
    order = np.random.default_rng(0).permutation(400)
    errors = np.zeros((400, 1))
    errors[order[-100:]] = 1  # the last half-life has 8 fifteenths of the weight
    weights = forecast_errors.recency(order)
    few = forecast_errors.representative(errors, weights, 150, np.random.default_rng(0))
    assert few.sum() == 80


@pytest.mark.parametrize(("own", "least", "most"), [(0.2, 0.5, 0.5), (3, 0.0, 0.1)])
def test_a_blend_is_even_unless_that_costs_much(own, least, most):
    common, apart = np.random.default_rng(0).normal(size=(2, 5000))
    other = common + own * apart
    share = forecast_errors.blend_share(common, other)
    assert least <= share <= most
    squares = [np.square(common + s * (other - common)).mean() for s in np.linspace(0, 1, 1001)]
    assert squares[int(1000 * share)] <= 1.021 * min(squares)


def test_a_gain_from_one_stretch_is_less_certain():
    together, apart = np.arange(100) < 20, np.arange(100) % 5 == 0
    errors = forecast_errors.standard_error(np.stack([together, apart]))
    np.testing.assert_allclose(errors, [0.2, 0.04])


def test_a_small_forest_stays_small(monkeypatch):
    monkeypatch.setattr(SmallForest, "MOST_ROWS", 400)
    monkeypatch.setattr(SmallForest, "MOST_LEAF_VALUES", 40)
    rows = np.random.default_rng(0).normal(size=(5000, 1))
    examples = Examples(lambda: iter(np.split(rows, 5)), np.tile(np.sign(rows), 2))
    arrays = SmallForest().fit(examples, 0)
    assert arrays["value"].size <= 30 * 2 * 40
    assert (SmallForest().predict(arrays, np.array([[-1.0], [1.0]])) * [[-1], [1]] > 0.5).all()
