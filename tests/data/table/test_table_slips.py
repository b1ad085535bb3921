"""A lone outlier is judged without the rows that came after it."""

import numpy as np
import pandas as pd
import pytest
import torch

import pno_lightning as pno
from pno_lightning.data.table.extremes import isolated, isolated_so_far
from pno_lightning.data.table.folds import Timeline, Window, WindowData

SLOTS = 4


def prices(days=40):
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2024-01-01", periods=days * SLOTS, freq="6h")
    wind = rng.normal(size=len(stamps))
    price = 50 - 10 * wind + rng.normal(0, 4, len(stamps))
    return pd.DataFrame({"stamp": stamps, "wind": wind, "price": price})


def table(rows, **settings):
    columns = {"time": "stamp", "predict": {"values": "price"}}
    return pno.Table(rows, problem=pno.Knapsack(capacity=1), **columns | settings)


def features(data, split):
    samples = data.samples(split)
    return samples.features_of(torch.arange(len(samples)))


@pytest.mark.parametrize("day", [10, 22])  # in training, and among those that are scored
@pytest.mark.parametrize("handling", [{"extremes": "keep"}, {"incomplete": "drop"}])
def test_later_outcomes_change_nothing_in_how_an_earlier_slip_is_read(day, handling):
    rows = prices()
    rows.loc[day * SLOTS, "price"] = 999_999
    changed = rows.assign(price=rows.price.mask(rows.index >= 30 * SLOTS, 20_000 * rows.price))
    series = {"lags": {"price": 1}, "rolling": {"price": 5}, "relative": ["price lag 1"]}
    tables = [table(each, **series, **handling) for each in (rows, changed)]
    one, other = (WindowData(each, Window(range(20), range(20, 30))) for each in tables)
    for split in ("train", "val", "test"):
        assert torch.equal(features(one, split), features(other, split))
        assert features(one, split).abs().max() < 100
    assert [Timeline(each).kept[day] for each in tables] == ["extremes" in handling] * 2


def test_a_slip_that_only_later_rows_expose_is_an_error_in_a_backtest():
    rows = prices()
    rows.loc[1, "price"] = 999_999
    with pytest.raises(pno.InputError, match=r"row 1, column 'price'.*many times as far"):
        Timeline(table(rows, incomplete="drop"))


def test_deciding_reads_a_slip_by_training_however_few_the_rows():
    rows = prices()
    method = pno.fit(pno.Regressor(), table(rows, rolling={"price": 3}))
    slipped, blank = rows.copy(), rows.copy()
    slipped.loc[38 * SLOTS, "price"], blank.loc[38 * SLOTS, "price"] = 5000, np.nan
    expected = pno.predict(method, blank).prediction[-SLOTS:]
    for given in (slipped, slipped[-4 * SLOTS :]):
        np.testing.assert_allclose(pno.predict(method, given).prediction[-SLOTS:], expected)
    with pytest.raises(pno.InputError, match="far outside training's range"):
        pno.predict(method, rows.assign(price=1000 * rows.price)[-4 * SLOTS :])


@pytest.mark.parametrize("seed", range(10))
def test_judging_so_far_is_judging_each_prefix(seed):
    rng = np.random.default_rng(seed)
    times, values = rng.permutation(400) // 5, rng.normal(size=400)
    values[rng.choice(np.flatnonzero(times > 20), 3, replace=False)] = 9999, 9999, np.nan
    expected = np.zeros(400, bool)
    for time in range(80):
        expected[times == time] = isolated(np.where(times <= time, values, np.nan))[times == time]
    assert expected.sum() == 2
    np.testing.assert_array_equal(isolated_so_far(values, times), expected)
