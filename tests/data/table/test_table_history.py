"""Training never sees the future, and testing never sees what training saw."""

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, table

import pno_lightning as pno

MONTHS = pd.date_range("2021-10-01", periods=20, freq="MS")
DAYS = pd.date_range("2024-12-15", periods=20, freq="2D")
SIMPLE = {"problem": pno.Knapsack(capacity=2), "item": None, "known": None}


def history(names, seed=0, rows=6):
    """`step` is an instance's true place in time."""
    rng = np.random.default_rng(seed)
    names = names if isinstance(names, dict) else {"day": names}
    frame = pd.DataFrame(names).assign(step=lambda f: range(len(f)))
    frame = frame.loc[frame.index.repeat(rows)].reset_index(drop=True)
    forecast = rng.uniform(10, 60, len(frame))
    return frame.assign(forecast=forecast, profit=forecast * rng.lognormal(0, 0.3, len(frame)))


def loaded(frame, learned=None, stage="fit", **settings):
    data = table(frame, **SIMPLE | {"features": ["forecast"]} | settings)
    data.adopt(learned)
    data.setup(stage)
    return data


def steps(data, frame, split):
    rows = data.splits[split].items.flatten().numpy() if split in data.splits else np.zeros(0, int)
    return sorted(set(frame.step.to_numpy()[rows[rows < len(frame)]]))


QUARTERS = pd.period_range("2019Q3", periods=20, freq="Q")
IN_TIME = {
    **{
        form: MONTHS.strftime(form)
        for form in ("%b-%y", "%m/%Y", "%m.%Y", "%B %Y", "%Y-%m", "%Y.%m", "%b%Y", "%YM%m")
    },
    **{
        form: DAYS.strftime(form)
        for form in ("%d%b%Y", "%d%b%y", "%a %d/%m/%Y", "%A, %B %d, %Y", "%Y%m%d", "%d-%b-%y")
    },
    **{form: QUARTERS.strftime(form) for form in ("Q%q %Y", "Q%q-%y", "%qQ%y", "%YQ%q")},
    "weeks": pd.date_range("2024-10-07", periods=20, freq="7D").strftime("week %V/%G"),
    "ranges": [f"{day:%d.%m.%Y} - {day + pd.Timedelta('1D'):%d.%m.%Y}" for day in DAYS],
    "markets": [f"Market {number}" for number in range(5, 25)],
    "year and month's name": {"y": MONTHS.year, "m": MONTHS.strftime("%B")},
    "month before year": {"month": MONTHS.month, "year": MONTHS.year},
    "day, month, year": {"Day": DAYS.day, "Month": DAYS.strftime("%b"), "Year": DAYS.year},
    "unknown headers": {"Tag": DAYS.day, "Monat": DAYS.month, "Jahr": DAYS.year},
    "shop before date": {"shop": ["a", "b"] * 10, "date": DAYS[:10].repeat(2)},
}


@pytest.mark.parametrize("names", IN_TIME.values(), ids=IN_TIME)
def test_the_latest_instances_are_held_out(names):
    frame = history(names).sample(frac=1, random_state=0)
    data = loaded(frame, instance=list(names) if isinstance(names, dict) else "day")
    assert steps(data, frame, "val") == [12, 13, 14, 15]
    assert steps(data, frame, "test") == [16, 17, 18, 19]


GERMAN = {"Mar": "Mrz", "May": "Mai", "Oct": "Okt", "Dec": "Dez"}
UNCLEAR = {
    "digits": (DAYS.strftime("%d%m%Y"), "%d%m%Y"),
    "month and short year": (MONTHS.strftime("%m/%y"), "%m/%y"),
    "no year": (DAYS.strftime("%b-%d"), None),
    "seasons": ([f"{s} {y}" for y in range(2010, 2020) for s in ("spring", "autumn")], None),
    "German": ({"y": MONTHS.year, "m": [GERMAN.get(m, m) for m in MONTHS.strftime("%b")]}, None),
}


@pytest.mark.parametrize(("names", "form"), UNCLEAR.values(), ids=UNCLEAR)
def test_an_unclear_order_asks_for_the_format(names, form):
    frame, instance = history(names), list(names) if isinstance(names, dict) else "day"
    with pytest.raises(pno.InputError, match="date_format"):
        loaded(frame, instance=instance)
    assert len(loaded(frame, instance=instance, split_by="random").samples("test")) == 4
    if form:
        assert steps(loaded(frame, date_format=form), frame, "test") == [16, 17, 18, 19]


def test_each_splits_range_is_reported():
    assert loaded(history(MONTHS.strftime("%b-%y"))).notes()[:3] == [
        "Training: 12 instance(s), day Oct-21 to day Sep-22.",
        "Validation: 4 instance(s), day Oct-22 to day Jan-23.",
        "Test: 4 instance(s), day Feb-23 to day May-23.",
    ]


def noisy(frame, column, share):
    return frame[column] * np.random.default_rng(5).lognormal(0, share, len(frame))


EDITS = {
    "rounded": lambda f: f.round(),
    "another unit": lambda f: f.assign(profit=f.profit * 100, forecast=f.forecast / 7 + 3),
    "corrected": lambda f: f.assign(profit=noisy(f, "profit", 0.1), forecast=f.forecast.round(-1)),
    "all outcomes replaced": lambda f: f.assign(profit=np.roll(f.profit, 100)),
    "rows removed": lambda f: f[f.index % 6 > 0].round(1),
    "rows added": lambda f: pd.concat([f, history(range(50), seed=3, rows=1)]),
    "early days removed": lambda f: f[f.step > 30].round(),
    "renumbered": lambda f: f[f.step > 9].assign(day=lambda f: f.day - 10),
    "renamed and rounded": lambda f: f.assign(day="d" + f.day.astype(str), profit=f.profit.round()),
    "padded names": lambda f: f.assign(day=f.day.map("{:04}".format)).round(),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_training_instances_stay_out_of_an_edited_file(edit):
    frame = history(range(50))
    edited = edit(frame)
    assert steps(loaded(edited, loaded(frame).learned, "test"), edited, "test") == [*range(40, 50)]


def test_dates_are_the_same_instances_however_they_are_spelled():
    edited = history(DAYS.strftime("%m/%d/%Y")).round()
    data = loaded(edited, loaded(history(DAYS)).learned, "test")
    assert steps(data, edited, "test") == [16, 17, 18, 19]


@pytest.mark.parametrize("count", [8, 50])
def test_new_instances_that_reuse_names_are_all_tested(count):
    learned = loaded(history(range(50))).learned
    for seed in range(1, 6):
        for digits in (6, -1):  # coarse numbers repeat by chance
            new = history(range(count), seed).round({"profit": digits, "forecast": digits})
            assert len(loaded(new, learned, "test").samples("test")) == count


def test_a_resumed_run_remembers_the_instances_that_the_file_has_lost():
    frame = history(range(60))
    first = loaded(frame[frame.step < 40])
    assert loaded(frame[frame.step < 40], first.learned).learned == first.learned
    later = frame[frame.step >= 20].round(1)
    resumed = loaded(later, first.learned)
    assert steps(resumed, later, "val") == [*range(24, 32), *range(44, 52)]
    assert steps(loaded(frame, resumed.learned, "test"), frame, "test") == [*range(52, 60)]


def test_a_file_with_nothing_new_says_so():
    frame = history(range(20))
    with pytest.raises(pno.InputError, match="trained or validated on all"):
        loaded(frame[frame.step < 9], loaded(frame).learned, "test").samples("test")


def test_a_checkpoint_with_hashes_alone_knows_its_history_after_rounding():
    folder = ROOT / "tests" / "released" / "format1"
    history = pd.read_csv(folder / "orders.csv", dtype={"sku": str})
    counts = [
        len(pno.Table.load_from_checkpoint(folder / "orders.ckpt", path=each).samples("test"))
        for each in (history, history.round({"profit": 0}))
    ]
    assert counts == [history.day.nunique() // 5] * 2
