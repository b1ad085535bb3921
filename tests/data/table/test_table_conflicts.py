"""Inputs that contradict each other are named, and not settled in silence."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import pno_lightning as pno

STAMPS = pd.date_range("2024-07-01", periods=24 * 15, freq="h")
PRICES = pd.DataFrame({"stamp": STAMPS, "price": np.random.default_rng(0).random(len(STAMPS))})
PAST, TOMORROW = PRICES[:-24], PRICES[-24:][["stamp"]]


def table(rows=PAST, slots=24, **settings):
    roles = {"time": "stamp", "predict": {"values": "price"}, "lags": {"price": [2]}}
    return pno.Table(rows, problem=pno.Knapsack([1] * slots, 3), **roles, **settings)


@pytest.fixture(scope="module")
def method():
    return pno.fit(pno.Regressor(), table())


def revised(rows):
    return rows.assign(price=rows.price + 0.5)


def test_two_values_for_a_time_that_lags_need_are_refused(method):
    clean, again = pno.predict(method, TOMORROW, history=PAST), revised(PAST[-30:-29])
    for rows, history in [
        (TOMORROW, pd.concat([PAST, again])),
        (TOMORROW, pd.concat([again, PAST])),
        (pd.concat([PAST, again, TOMORROW]), None),
    ]:
        with pytest.raises(pno.InputError, match=r"'price': 2024-07-13 18:00:00 has .* earlier"):
            pno.predict(method, rows, history=history)
    for harmless in (PAST[-48:], revised(PAST[:48]), PAST[-48:].assign(price=np.nan)):
        plan = pno.predict(method, TOMORROW, history=pd.concat([harmless, PAST]))
        pd.testing.assert_frame_equal(plan, clean)


def test_training_may_drop_the_days_that_look_back_at_two_values():
    notes = table(pd.concat([PAST, revised(PAST[100:101])]), incomplete="drop").notes()
    assert any("two values" in note and "2024-07-07" in note for note in notes)


@pytest.mark.parametrize("spelled", [lambda t: t, lambda t: t.dt.strftime("%Y-%m-%dT%H:%MZ")])
def test_utc_is_not_taken_for_a_clock_with_no_zone(method, spelled):
    def zoned(rows, zone):
        return rows.assign(stamp=rows.stamp.dt.tz_localize(zone))

    in_utc = zoned(TOMORROW, "UTC")
    with pytest.raises(pno.InputError, match=r"'stamp'.*is in UTC"):
        pno.predict(method, in_utc.assign(stamp=spelled(in_utc.stamp)), history=PAST)
    with pytest.raises(pno.InputError, match="is in UTC"):
        pno.predict(method, TOMORROW, history=zoned(PAST, "UTC"))
    plans = [pno.predict(method, r, history=PAST) for r in (TOMORROW, zoned(TOMORROW, "GB"))]
    assert plans[0].prediction.equals(plans[1].prediction)


def test_a_problem_of_another_size_than_all_periods_is_blamed():
    with pytest.raises(pno.InputError, match=r"24 rows.*12 items.*give a problem of that size\.$"):
        table(slots=12).setup()


def test_named_and_positional_lists_of_the_same_items_must_agree():
    take = cp.Variable(3, bounds=[0, 1])
    gain, cost = cp.Parameter(3, name="gain"), cp.Parameter(3, name="cost")
    model = cp.Problem(cp.Maximize((gain - cost) @ take), [cp.sum(take) <= 1])
    names = ["rye", "oat", "wheat"]
    rows = pd.DataFrame({"day": np.arange(30) // 3, "loaf": names * 10, "cost": 0.1})
    settings = {"instance": "day", "item": "loaf", "known": {"cost": "cost"}}
    settings |= {
        "predict": {"gain": "gain"},
        "problem": pno.from_cvxpy(model, items={"gain": names}),
    }
    rows["gain"] = PRICES.price
    pno.Table(rows, item_order=names, **settings).setup()
    with pytest.raises(pno.InputError, match=r"gain lists rye, oat, wheat.*take oat, rye, wheat"):
        pno.Table(rows, item_order=sorted(names), **settings).setup()


def test_a_further_known_column_keeps_the_others():
    rows = PRICES.assign(room=2, kg=0.5, hour=STAMPS.hour)
    roles = {"time": "stamp", "predict": {"values": "price"}, "features": ["hour"]}
    data = pno.Table(rows, problem=pno.Knapsack([1] * 24, 9), known={"capacity": "room"}, **roles)
    plan = pno.predict(pno.fit(pno.Regressor(), data), rows[-24:], known={"weights": "kg"})
    assert plan.decision.sum() == 4
