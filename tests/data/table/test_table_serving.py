"""One decision at a time from a loaded checkpoint: as from a file, and from several threads."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pno_lightning as pno
from pno_lightning.data.table import dates
from pno_lightning.data.table.sheet import Sheet

SLOTS, DAYS = 8, 40
SERIES = {"lags": {"price": [2, 7]}, "rolling": {"price": 3}, "relative": ["wind"]}
ADDED = ["prediction", "charge", "discharge"]


def history():
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2024-01-01", periods=DAYS * SLOTS, freq="3h")
    wind = rng.random(len(stamps)).round(3)
    price = (50 + stamps.hour - 40 * wind + rng.normal(size=len(stamps))).round(2)
    sky = rng.choice(["Clear", "Rain"], len(stamps))
    written = stamps.strftime("%d/%m/%Y %H:%M")
    return pd.DataFrame({"stamp": written, "wind": wind, "sky": sky, "price": price})


def loaded(method, **settings):
    battery = pno.Battery(SLOTS, 2, 0.5, 0.5, start=0)
    columns = {"time": "stamp", "predict": {"prices": "price"}}
    table = pno.Table(history(), problem=battery, **columns, **settings)
    pno.fit(method, table, max_epochs=1, default_root_dir="run")
    return pno.Method.load_from_checkpoint("run/checkpoints/best.ckpt")


def morning(day, looking_back):
    """That day's rows without their prices, after those of the days before."""
    rows = history()[(day - looking_back) * SLOTS : (day + 1) * SLOTS].copy()
    rows.loc[day * SLOTS :, "price"] = np.nan
    return rows


@pytest.mark.parametrize(
    ("kind", "series"), [(pno.SPOPlus, {}), (pno.SPOPlus, SERIES), (pno.Auto, SERIES)]
)
def test_served_decisions_are_those_for_a_file_from_any_thread(kind, series):
    method = loaded(kind(budget=0.1) if kind is pno.Auto else kind(), **series)
    rows = history()
    rows.assign(stamp=rows.stamp + " ").to_csv("all.csv", index=False)  # no uniform dates
    whole = pno.predict("run/checkpoints/best.ckpt", "all.csv", date_format="%d/%m/%Y %H:%M")
    assert whole.charge.sum() > 0
    days = [*range(30, DAYS)] * 3
    given = [morning(day, 7 if series else 0) for day in days]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            served = list(pool.map(lambda each: pno.predict(method, each), given))
    finally:
        sys.setswitchinterval(interval)
    for day, rows, plan in zip(days, given, served, strict=True):
        pd.testing.assert_frame_equal(plan[rows.columns], rows)
        expected = whole[ADDED][day * SLOTS : (day + 1) * SLOTS]
        np.testing.assert_allclose(plan[ADDED][-SLOTS:], expected, rtol=1e-5, atol=1e-9)


def test_a_warm_method_still_refuses_what_it_would_misread():
    method, rows = loaded(pno.SPOPlus()), morning(35, 0)
    before = pno.predict(method, rows)
    faults = {
        "blank throughout": rows.assign(wind=np.nan),
        "far outside": rows.assign(wind=1000 + rows.wind),
        "has 7 rows": rows[1:],
        "is repeated": rows.iloc[[0, 0, 2, 3, 4, 5, 6, 7]],
        "no column 'wind'": rows.drop(columns="wind"),
        "not a finite": rows.assign(wind=np.inf),
        "no date": rows.assign(stamp="31/02/2024 00:00"),
    }
    for cause, faulty in faults.items():
        with pytest.raises(pno.InputError, match=cause):
            pno.predict(method, faulty)
    with pytest.raises(pno.InputError, match=r"start is no setting.*`known`"):
        pno.predict(method, rows, start=0.9)
    pd.testing.assert_frame_equal(pno.predict(method, rows), before)


def test_a_warm_decision_builds_no_solver_and_converts_no_idle_column(monkeypatch):
    method, rows = loaded(pno.SPOPlus()), morning(35, 0)
    pno.predict(method, rows)
    monkeypatch.setattr(type(method), "make_oracle", None)
    monkeypatch.setattr(dates, "_in_any_spelling", None)
    monkeypatch.setattr(Sheet, "cells", None)
    assert len(pno.predict(method, rows.assign(remark=object()))) == SLOTS


def outcome(text, trained):
    try:
        found = dates.dates(Sheet("f", ["t"], [text], range(len(text))), "t", trained)
    except pno.InputError as error:
        return str(error)
    return found.local.tolist(), np.nan_to_num(found.offsets, nan=0.5).tolist(), found.reading


def test_uniform_dates_are_read_as_any_others_are(monkeypatch):
    rng, cases = np.random.default_rng(0), []
    days = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%Y-%d-%m"]
    times = ["", " %H:%M", "T%H:%M:%SZ", " %H:%M:%S.%f+0530", "T%H:%M-03:30", " 24:00", " %H:%M:60"]
    for day in days:
        for time in times:
            for day_first in (None, True, False):
                seconds = rng.integers(0, rng.choice([8, 900]) * 86400, 4)
                moments = pd.Timestamp("2024-02-01") + pd.to_timedelta(seconds, "s")
                kind = pa.string() if rng.random() < 0.5 else pa.large_string()
                text = pa.array(moments.strftime(day + time).tolist(), kind)[1:]
                cases.append((text, {"day_first": day_first}))
    assert sum(bool(dates.uniform_dates(t, r["day_first"])) for t, r in cases) > 30
    quickly = [outcome(*case) for case in cases]
    monkeypatch.setattr(dates, "uniform_dates", lambda *_: None)
    for found, case in zip(quickly, cases, strict=True):
        assert found == outcome(*case)
