"""Time series: periods from timestamps, and features that look back."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import pno_lightning as pno
from pno_lightning.data.table.features import width

DAILY = pno.Knapsack([1] * 24, 3)


def prices(start="2024-01-01", days=30, zone=None, step="h"):
    end = pd.Timestamp(start) + pd.Timedelta(days, "D")
    stamps = pd.date_range(start, end, freq=step, tz=zone, inclusive="left")
    rng = np.random.default_rng(0)
    return pd.DataFrame({"stamp": stamps, "wind": rng.random(len(stamps))}).assign(
        price=lambda f: 50 + f.stamp.dt.hour - 20 * f.wind + rng.normal(size=len(f))
    )


def series(source, problem=DAILY, **settings):
    return pno.Table(source, problem=problem, time="stamp", predict={"values": "price"}, **settings)


def feature(data, name):
    """The values of a numeric feature by row, before centring."""
    data.setup()
    rules = data.learned["features"]
    place = [rule["column"] for rule in rules].index(name)
    column = sum(map(width, rules[:place]))
    return data.samples("train").features[:-1, column].numpy() + rules[place]["median"]


def test_derived_features_match_pandas():
    north, south = prices().assign(site="n"), prices().assign(site="s", price=lambda f: f.price * 2)
    frame = pd.concat([north, south], ignore_index=True)
    slots, days = (
        frame.groupby(["site", frame.stamp.dt.hour]),
        frame.groupby(["site", frame.stamp.dt.date]),
    )
    expected = {
        "price lag 2": slots.price.shift(2),
        "price lag 7": slots.price.shift(7),
        "price mean 3": slots.price.transform(lambda s: s.shift(2).rolling(3).mean()),
        "wind before": days.wind.shift(1).fillna(frame.wind),
        "wind after": days.wind.shift(-1).fillna(frame.wind),
        "wind rank": days.wind.rank() / 24,
        "wind less mean": frame.wind - days.wind.transform("mean"),
    }
    shuffled = frame.sample(frac=1, random_state=0)
    settings = {"lags": {"price": [2, 7]}, "rolling": {"price": 3}, "relative": ["wind"]}
    data, late = series(shuffled, instance="site", **settings), shuffled.stamp >= "2024-01-08"
    for name, values in expected.items():
        np.testing.assert_allclose(
            feature(data, name)[late], values[shuffled.index][late], atol=1e-4
        )
    assert sum(map(len, data.splits.values())) == 2 * 23


def test_later_outcomes_move_no_earlier_feature_decision_or_score():
    frame, runs = prices(days=40), []
    later = frame.stamp >= "2024-02-06"
    for each in (frame, frame.assign(price=frame.price.mask(later, 300 - 4 * frame.price))):
        data = series(each, lags={"price": [1, 7]}, rolling={"price": 5}, relative=["price lag 1"])
        torch.manual_seed(0)
        method = pno.fit(pno.SPOPlus(), data, max_epochs=2)
        pno.evaluate(method, data)
        regrets = method.sample_results["regret"]
        runs.append((data.samples("test").features[:-1], pno.predict(method, each), regrets))
    (features, decided, regrets), (moved, redecided, rescored) = runs
    before = torch.tensor((frame.stamp < "2024-02-07").to_numpy())  # the day itself is unseen too
    assert torch.equal(features[before], moved[before])
    assert not torch.equal(features[~before], moved[~before])
    added = ["prediction", "decision"]
    assert decided[before.numpy()][added].equals(redecided[before.numpy()][added])
    assert torch.equal(regrets[:-4], rescored[:-4])
    assert len(regrets) > 4
    assert not torch.equal(regrets[-4:], rescored[-4:])


def test_predict_takes_the_history_that_lags_need():
    frame = prices()
    method = pno.fit(pno.Regressor(), series(frame, lags={"price": [2, 7]}))
    whole = pno.predict(method, frame)[-24:]
    past, new = frame[-8 * 24 - 5 : -24], frame[-24:].drop(columns="price")
    together = pno.predict(method, pd.concat([past, new]))
    assert together.decision[: 7 * 24].isna().all()
    for decided in (together[-24:], pno.predict(method, new, history=past)):
        np.testing.assert_allclose(decided.prediction, whole.prediction, rtol=1e-6)
        assert decided.decision.tolist() == whole.decision.tolist()
    for short in (new, pd.concat([past[-72:], new])):
        with pytest.raises(pno.InputError, match="day 2024-01-30 needs the history of 'price'"):
            pno.predict(method, short)


@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize(
    ("start", "day"), [("2024-03-20", "2024-03-31"), ("2024-10-20", "2024-10-27")]
)
@pytest.mark.parametrize("zoned", [True, False])
def test_clock_changes(step, start, day, zoned):
    frame = prices(start, 20, "Europe/Berlin", step)
    frame["stamp"] = frame.stamp if zoned else frame.stamp.dt.strftime("%d.%m.%Y %H:%M")
    free = series(frame, pno.Knapsack(capacity=3), lags={"price": 1})
    free.setup()
    rows = torch.cat([samples.items.flatten() for samples in free.splits.values()])
    size = 24 if step == "h" else 96
    assert rows[rows < len(frame)].tolist() == [*range(size, len(frame))]  # all, in time's order
    np.testing.assert_allclose(
        feature(free, "price lag 1")[-size:], frame.price[-2 * size : -size], atol=1e-4
    )
    fixed = series(frame, pno.Knapsack([1] * size, 3))
    assert any("clocks change" in note and day in note for note in fixed.notes())
    assert sum(map(len, fixed.splits.values())) == 19


def test_a_repeated_row_is_no_clock_change():
    frame = prices()
    with pytest.raises(pno.InputError, match="is repeated in day 2024-01-03"):
        series(pd.concat([frame, frame[50:51]]), pno.Knapsack(capacity=3)).setup()


def test_an_export_with_ranges_of_time_and_a_remark_in_its_header():
    frame = prices(days=10)
    lines = [
        f'"{t:%d.%m.%Y %H:%M} - {t + pd.Timedelta("1h"):%d.%m.%Y %H:%M}","{price!r}","EUR"'
        for t, price in zip(frame.stamp, frame.price, strict=True)
    ]
    Path("h.csv").write_text("\n".join(['"stamp","price","Currency","BZN|XX"', *lines]))
    found, clean = (series(each, features=["stamp"]).samples("test") for each in ("h.csv", frame))
    assert torch.equal(found.features, clean.features)
    assert torch.equal(found.labels, clean.labels)


def test_weeks_start_on_monday_and_months_may_end_on_any_day():
    weekly = series(prices(days=70, step="D"), pno.Knapsack([1] * 7, 2), period="week")
    assert weekly.notes()[0] == "Training: 6 instance(s), week 2024-01-01 to week 2024-02-05."
    frame = pd.concat([prices(days=400, step="ME").assign(share=name) for name in "ab"])
    monthly = series(
        frame, pno.Knapsack(capacity=1), period="month", item="share", lags={"price": 1}
    )
    np.testing.assert_allclose(feature(monthly, "price lag 1")[1:13], frame.price[:12], atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": {"price": [0]}}, "not yet known"),
        ({"relative": ["price"]}, "can't be a feature"),
        ({"lags": {"price": 99}}, "needs the history"),
        ({"period": "year"}, "unknown period"),
    ],
)
def test_a_faulty_setting_is_named(settings, message):
    with pytest.raises(pno.InputError, match=message):
        series(prices(), **settings).setup()


def test_slots_follow_their_numbers_in_a_model_with_names():
    hours = sorted(range(1, 25), key=str)
    names = [f"sell[{hour}]" for hour in hours]
    problem = pno.LinearProblem([[1] * 24], [3], sense="max", upper=1, variable_names=names)
    frame = prices("2024-10-20", 20, "Europe/Berlin")
    labels = series(frame, problem).samples("train").labels
    assert labels[0].tolist() == [frame.price[hour - 1] for hour in hours]
