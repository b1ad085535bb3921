"""New rows are held against what training saw, and real exports are read as they are meant."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import orders, table

import pno_lightning as pno


def fitted(frame, **settings):
    data = table(frame, **settings)
    data.setup("fit")
    return data


def tomorrow(trained, frame, **settings):
    data = trained.with_arguments(path=frame, **settings)
    data.adopt(trained.learned)
    data.setup("predict")
    return data


def features(data):
    return next(iter(data.splits.values())).features


@pytest.mark.parametrize("column", ["forecast", "region"])
@pytest.mark.parametrize("days", [1, 3])
def test_a_feature_that_training_always_had_is_required(column, days):
    history, new = orders(), orders(days)
    history.loc[7, column] = None  # a stray gap is no blank day
    new.loc[new.day == new.day.max(), column] = None
    with pytest.raises(pno.InputError, match=f"'{column}'.*blank throughout day {new.day.max()}"):
        tomorrow(fitted(history), new)
    history.loc[history.day == "2025-01-04", column] = None
    assert tomorrow(fitted(history), new).splits


def test_what_can_be_decided_is_counted():
    new = orders(2)
    new.loc[:1, "region"], new.loc[2, "forecast"], new.loc[3, "forecast"] = "west", None, 75
    notes = "\n".join(tomorrow(fitted(orders()), new).notes())
    assert "'region': 2 value(s) of a category that is new" in notes
    assert "'forecast': 1 gap(s)" in notes
    assert "value(s) outside training's range" in notes
    assert "'west' in row 0" in notes


def slots(days=20, count=6):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": np.arange(days).repeat(count), "sku": [*range(count)] * days})
    return frame.assign(x=rng.uniform(1, 9, len(frame)), profit=lambda f: f.x - 2)


def selling(names, **options):
    settings = {"sense": "max", "upper": 1, "variable_names": names} | options
    return pno.LinearProblem([[1] * len(names)], [2], **settings)


SELL = [f"sell[{hour}]" for hour in range(6)]


@pytest.mark.parametrize(
    "problem", [selling(SELL), pno.Knapsack([1] * 6, 2), pno.Knapsack(capacity=2)]
)
def test_items_that_training_always_had_are_required(problem):
    trained, new = fitted(slots(), problem=problem, known=None), slots(1)[:4]
    with pytest.raises(pno.InputError, match=r"day 0 has no row for 2 item.*4.*5"):
        tomorrow(trained, new)
    assert tomorrow(trained, new, optional_items=True).splits
    sometimes = slots().drop([4, 11])
    assert tomorrow(fitted(sometimes, problem=problem, known=None), new).splits


RESPELLED = {
    "zeros": (["007", "010", "x"], ["7", "10.0", "X"]),
    "numbers": (["007", "010", "001"], [7, 10, 1]),
    "spaces": (["new york", "a b", "c"], ["New\xa0York", "a  b\u200b", "\u202fc"]),
    "accents": (
        ["île", "zürich", "é"],
        [unicodedata.normalize("NFD", s) for s in ("Île", "Zürich", "é")],
    ),
}


@pytest.mark.parametrize(("before", "after"), RESPELLED.values(), ids=RESPELLED)
def test_a_category_is_the_same_however_it_was_saved(before, after):
    def spelled(names):
        return orders().assign(region=lambda f: [names[kg % 3] for kg in f.kg])

    trained = fitted(spelled(before), categorical=["region"])
    assert features(trained)[:-1, 1:].sum(dim=1).eq(1).all()
    assert torch.equal(features(tomorrow(trained, spelled(after))), features(trained))


def timed(start, zone, form):
    """Orders at 17:00 on the local clock."""
    frame = orders()
    when = pd.Timestamp(f"{start} 17:00") + pd.to_timedelta(frame.kg, "D")
    zoned = when.dt.tz_localize(zone)
    return frame.assign(when=form(zoned))


def as_text(times):
    return times.map(pd.Timestamp.isoformat)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Europe/London", "America/New_York"])
@pytest.mark.parametrize("form", [as_text, lambda times: times])
def test_the_local_clock_counts(zone, form):
    trained = fitted(timed("2025-01-01", zone, form), features=["when"])
    for new in (timed("2025-07-01", zone, form), timed("2025-07-01", None, as_text)):
        assert torch.allclose(features(tomorrow(trained, new))[:, :2], features(trained)[:, :2])


def test_times_in_another_zone_are_converted_or_refused():
    in_utc = timed("2025-02-01", "Europe/Berlin", lambda times: as_text(times.dt.tz_convert("UTC")))
    named = fitted(timed("2025-01-01", "Europe/Berlin", lambda times: times), features=["when"])
    assert torch.allclose(features(tomorrow(named, in_utc))[:, :2], features(named)[:, :2])
    with pytest.raises(pno.InputError, match=r"'when'.*another time zone than training's UTC\+1"):
        tomorrow(fitted(timed("2025-01-01", "Europe/Berlin", as_text), features=["when"]), in_utc)


@pytest.mark.parametrize("code", [999999, -999])
def test_a_code_for_a_gap_is_resisted_or_named(code):
    def changed(column, value):
        frame = orders(40)
        frame.loc[17, column] = value
        return frame

    trained = fitted(changed("forecast", code))
    assert torch.equal(features(trained), features(fitted(changed("forecast", np.nan))))
    assert f"'{code}.0' in row 17" in "".join(trained.notes())
    with pytest.raises(
        pno.InputError, match=rf"row 17, column 'profit': '{code}.0'.*extremes=.keep"
    ):
        fitted(changed("profit", code))
    assert fitted(changed("profit", code), extremes="keep").samples(
        "train"
    ).labels.abs().max() == abs(code)
    assert (
        fitted(changed("profit", code), incomplete="drop").samples("train").labels.abs().max() < 200
    )
    with pytest.raises(pno.InputError, match=r"'forecast'.*Check its unit"):
        tomorrow(trained, orders(1).assign(forecast=lambda f: f.forecast * 1000))


def test_a_heavy_tail_is_kept():
    for seed in range(5):
        frame = orders(200)
        frame["forecast"] = frame["profit"] = np.random.default_rng(seed).lognormal(
            0, 2, len(frame)
        )
        assert not fitted(frame).learned["features"][0]["gaps"]


def clock(form):
    return lambda f: (pd.Timestamp(0) + pd.to_timedelta(f.kg * 45, "min")).dt.strftime(form)


@pytest.mark.parametrize(
    ("spelled", "meant"),
    [
        (lambda f: f.forecast.map("{} km".format), lambda f: f.forecast),
        (lambda f: (-f.forecast).map("{}°C".format).str.replace(".", ","), lambda f: -f.forecast),
        (lambda f: f.forecast.map("{}\xa0kWh/m²".format), lambda f: f.forecast),
        (clock("%H:%M"), lambda f: f.kg * 0.75),
        (clock("%I:%M:%S %p"), lambda f: f.kg * 0.75),
    ],
)
def test_units_and_times_of_day_are_numbers(spelled, meant):
    found, clean = (fitted(orders().assign(x=form), features=["x"]) for form in (spelled, meant))
    assert torch.equal(features(found), features(clean))


def test_units_never_mix_and_names_stay_names():
    frame = orders().assign(x=lambda f: f.forecast.map("{} km".format))
    with pytest.raises(pno.InputError, match="mi' is not a finite number of km"):
        tomorrow(fitted(frame), frame.assign(x=frame.x.str.replace("km", "mi")))
    with pytest.raises(pno.InputError, match="Give capacity as plain numbers"):
        fitted(frame.assign(truck_kg="1.5 t"))
    frame.loc[4, "x"] = "900 m"
    with pytest.raises(pno.InputError, match=r"row 4, column 'x': '900 m'"):
        fitted(frame)
    with pytest.raises(pno.InputError, match="'900' is not a finite number"):
        fitted(frame.assign(x=frame.x.str.replace("km", "M").replace("900 m", "900")))
    for names in (["Market 12", "Junction 24", "Decatur 10"], ["3a", "4a", "3b"]):
        rule = fitted(orders().assign(region=np.array(names)[frame.kg % 3])).learned["features"][1]
        assert sorted(rule["categories"]) == sorted(map(str.lower, names))


@pytest.mark.parametrize("extra", [2, 6])
@pytest.mark.parametrize("problem", [selling(SELL), pno.Knapsack([1] * 6, 2)])
@pytest.mark.parametrize("item", ["sku", None])
def test_a_day_with_an_hour_too_many_is_named_or_dropped(extra, problem, item):
    frame = pd.concat([slots(), slots()[18:19].assign(sku=extra)], ignore_index=True)
    frame["sku"] = frame.sku.map("{:02}".format)
    settings = {"problem": problem, "item": item, "known": None, "features": ["x"]}
    with pytest.raises(pno.InputError, match=r"day 3\b.*incomplete=.drop"):
        fitted(frame, **settings)
    dropped = fitted(frame, **settings, incomplete="drop")
    assert sum(map(len, dropped.splits.values())) == 19
    assert any(note.startswith("Left out 1") and "day 3" in note for note in dropped.notes())


def test_nothing_to_decide_is_an_error():
    frame = orders().assign(day=lambda f: pd.date_range("2025-01-01", periods=len(f), freq="h"))
    with pytest.raises(pno.InputError, match="only one row, so there is nothing to decide"):
        fitted(frame)
    assert fitted(frame.assign(profit=frame.profit - 30)).splits  # to take it, or to leave it
    data = table(slots().assign(profit=1.0), problem=selling(SELL, sense="min"), known=None)
    with pytest.raises(pno.InputError, match="nothing to decide"):
        pno.fit(pno.Regressor(), data)


MANGLED = {
    "pyomo": ("ship({}_{})", ["north", "New_York", "St__Denis", "Z_rich"]),
    "pulp": ("route_{}_{}", ["north", "New_York", "St._Denis", "Zürich"]),
    "gurobi": ("ship[{},{}]", ["north", "New York", "St. Denis", "Zürich"]),
}


@pytest.mark.parametrize(("form", "written"), MANGLED.values(), ids=MANGLED)
def test_items_find_names_that_a_writer_has_mangled(form, written):
    names = [form.format(place, number) for place in written for number in (1, 2)]
    frame = slots(count=8).assign(
        profit=lambda f: f.sku + 1.0, n=lambda f: (f.sku % 2 + 1).map("{:02}".format)
    )
    frame["place"] = np.array(["North", "New York", "St. Denis", "Zürich"])[frame.sku // 2]
    data = fitted(frame[::-1], problem=selling(names), item=["place", "n"], known=None)
    assert data.samples("train").labels[0].tolist() == [*range(1, 9)]


def test_the_side_file_never_replaces_the_input():
    orders().to_csv("out.others.csv")
    with pytest.raises(pno.InputError, match="the input itself"):
        table("out.others.csv").check_output(Path("out.csv"))


def test_dates_that_a_spreadsheet_shows_as_numbers_are_dates():
    def serials(times):
        return (pd.to_datetime(times) - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D")

    frame = orders().assign(when=lambda f: pd.to_datetime(f.day) - f.kg * pd.Timedelta("5h"))
    frame["load"] = 40_000 + frame.kg
    shown, trained = frame.assign(day=serials(frame.day), when=serials(frame.when)), fitted(frame)
    assert "median" in trained.learned["features"][-1]
    for found in (fitted(shown), tomorrow(trained, shown)):
        assert torch.equal(features(found), features(trained))
