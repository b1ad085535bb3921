"""What is unclear or has changed is refused with its remedy, and nothing stale is used."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, fit, orders

import pno_lightning as pno
from pno_lightning.spec import describe

DAYS = pd.date_range("2024-01-01", periods=50)
WEEKS = pd.date_range("2023-10-02", periods=20, freq="7D")


def rows(days=DAYS, items="abcd", seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(days if isinstance(days, dict) else {"day": days})
    frame = frame.merge(pd.DataFrame({"sku": list(items)}), how="cross")
    frame["x"] = rng.uniform(1, 9, len(frame))
    return frame.assign(profit=2 * frame.x + rng.normal(size=len(frame)))


def table(source, **settings):
    usual = {"problem": pno.Knapsack(capacity=2), "instance": "day", "item": "sku"}
    return pno.Table(source, **usual | {"predict": {"values": "profit"}} | settings)


def fitted(source, **settings):
    return pno.fit(pno.Regressor(), table(source, **settings))


def places(frame, names, **settings):
    """The place in a positional problem of each of the names."""
    frame = frame.assign(profit=frame.sku.map(names.index) + 1.0)
    problem = pno.Knapsack([1] * len(names), 1)
    return table(frame, problem=problem, **settings).samples("train").labels[0].argsort().tolist()


@pytest.mark.parametrize(
    "names",
    [
        ["30/01/2024", "31/01/2024", "01/02/2024"],
        ["12/2023", "01/2024", "02/2024"],
        ["Q3 2024", "Q4 2024", "Q1 2025"],
        ["22:00", "23:00", "00:00"],
        ["1.8", "1.9", "1.10", "1.11"],
        [7203, 6758, 9984],
        [2, 3, 0, 1],
    ],
)
def test_items_that_are_always_listed_against_their_names_need_an_order(names):
    frame = rows(items=names)
    with pytest.raises(pno.InputError, match=r"the rows have .* by name .*item_order"):
        places(frame, names)
    assert places(frame, names, item_order=names) == [*range(len(names))]


@pytest.mark.parametrize(
    "names", [["12 AM", "1 AM", "11 AM", "12 PM", "1PM"], ["x1", "x2", "x10"], [5, 20, 100]]
)
def test_numbered_items_may_come_in_any_order(names):
    frame = rows(items=names)
    as_text = frame.sort_values("sku", key=lambda sku: sku.astype(str))
    for each in (frame, frame[::-1], as_text, frame.sample(frac=1, random_state=0)):
        assert places(each, names) == [*range(len(names))]


def test_shuffled_items_that_end_in_a_year_need_an_order():
    names = ["Q3 2024", "Q4 2024", "Q1 2025"]
    with pytest.raises(pno.InputError, match="item_order"):
        places(rows(items=names)[::-1].sample(frac=1, random_state=1), names)


@pytest.mark.parametrize("form", ["W%V-%g", "wk%V'%g", "%d%m%y", "%d.%m.", "P%V FY%g"])
def test_names_whose_last_number_may_count_most_are_refused(form):
    frame = rows(WEEKS.strftime(form))
    for each in (frame, frame.sample(frac=1, random_state=0)):
        with pytest.raises(pno.InputError, match="no clear place in time") as refusal:
            table(each).setup()
        assert "%d%m%Y" not in str(refusal.value)
    assert table(rows(WEEKS.strftime("%y-W%V"))).notes()[2].endswith("day 24-W07.")


@pytest.mark.parametrize(
    ("stores", "header", "times"),
    [
        ([1, 2], "x1", WEEKS.strftime("%Y%m%d")),
        ([1, 2], "x1", WEEKS.strftime("%G-W%V")),
        ([1, 2], "x1", 1_700_000_000 + 86_400 * np.arange(20)),
        ("AB", "week", range(1, 21)),
        ([2001, 2002], "x1", WEEKS),
        ([1, 2], "x1", [f"FY{year}" for year in range(10, 30)]),
    ],
)
def test_time_counts_before_a_store(stores, header, times):
    frame = rows({"store": [*stores] * 20, header: np.repeat(times, 2)})
    data = table(frame.sample(frac=1, random_state=0), instance=["store", header])
    assert sorted(data.samples("test").labels.flatten()) == pytest.approx(
        sorted(frame.profit[-32:])
    )


def test_a_doubtful_order_of_columns_or_weeks_is_refused():
    frame = rows({"store": [1, 2] * 20, "week": np.arange(40) // 2})
    for header in ("week", "t"):
        with pytest.raises(pno.InputError, match="list it last"):
            table(frame.rename(columns={"week": header}), instance=["store", header]).setup()
    assert table(frame, instance=["week", "store"]).notes()[2].endswith("week 19, store 2.")
    with pytest.raises(pno.InputError, match="Add the year"):
        table(rows({"week": WEEKS.strftime("%V")}), instance="week").setup()


def test_a_workbook_with_half_its_dates_swapped_is_refused():
    days = [pd.Timestamp(2024, d.day, d.month) if d.day <= 12 else f"{d:%d/%m/%Y}" for d in DAYS]
    rows(days).to_excel("h.xlsx", index=False)
    with pytest.raises(pno.InputError, match="swapped its day and month"):
        table("h.xlsx").setup()


def test_a_new_model_owes_nothing_to_one_that_met_the_table_before():
    frame = rows().assign(promo=lambda f: (f.index >= 80) * (f.index % 2))
    used, fresh = table(frame), table(frame)
    pno.evaluate(fitted(frame[:80]), used)
    assert pno.fit(pno.Regressor(), used).fitted_on == pno.fit(pno.Regressor(), fresh).fitted_on


def test_resuming_keeps_the_runs_rules_though_the_table_has_grown():
    frame = rows().assign(promo=lambda f: (f.index >= 80) * (f.index % 2))
    first = pno.fit(pno.TwoStage(), table(frame[:80]), max_epochs=1, default_root_dir=".")
    last = next(Path().rglob("last.ckpt"))
    resumed = pno.fit(pno.TwoStage(), table(frame), ckpt_path=last, max_epochs=2)
    assert resumed.fitted_on["learned"]["features"] == first.fitted_on["learned"]["features"]
    frame.loc[80:, "x"] *= 1000
    with pytest.raises(pno.InputError, match="120 of 200 values"):
        pno.fit(pno.TwoStage(), table(frame), ckpt_path=last, max_epochs=2)


@pytest.mark.parametrize(
    "setting",
    [
        {"problem": pno.Knapsack(capacity=1)},
        {"features": ["x"]},
        {"predict": {"values": "y"}},
        {"instance": ["day", "sku"], "path": rows(seed=1).assign(profit=lambda f: f.x - 5)},
        {"relative": ["x"]},
        {"test_share": 0.5},
        {"batch_size": 7},
    ],
)
def test_an_assigned_setting_counts_as_if_it_had_been_given(setting):
    frame = rows().assign(y=lambda f: f.x**2)
    assigned, given = table(frame), table(frame).with_arguments(**{"path": frame} | setting)
    pno.fit(pno.Regressor(), assigned)
    for name, value in setting.items():
        setattr(assigned, name, value)
    first, second = (pno.fit(pno.Regressor(), data) for data in (assigned, given))
    assert first.fitted_on == second.fitted_on
    assert (describe(assigned.task), assigned.batch_size) == (
        describe(given.task),
        given.batch_size,
    )
    with pytest.raises(pno.InputError, match="add up"):
        assigned.val_share = 0.9


def test_a_file_that_has_grown_is_read_again():
    rows()[:80].to_csv("h.csv", index=False)
    data = table("h.csv")
    method = pno.fit(pno.Regressor(), data)
    assert pno.evaluate(method, data)["samples"] == 4
    rows().to_csv("h.csv", index=False)
    assert pno.evaluate(method, data)["samples"] == 34
    assert pno.evaluate(pno.fit(pno.Regressor(), data), data)["samples"] == 10


@pytest.mark.parametrize("column", ["x", "kg"])
@pytest.mark.parametrize(("before", "after"), [("{}%", "{}"), ("{}", "{}%"), ("${}", "¥{}")])
def test_another_unit_than_trainings_is_refused(column, before, after):
    frame = rows().assign(kg=1.0).round({"x": 2})

    def spelled(form):
        return frame.assign(**{column: frame[column].map(form.format)})

    method = fitted(spelled(before), known={"weights": "kg"})
    with pytest.raises(pno.InputError, match=f"'{column}'.*than training's"):
        pno.predict(method, spelled(after)[-4:])


def test_units_are_told_apart_but_not_their_spellings():
    frame = rows().round({"x": 2})

    def spelled(form):
        return frame.assign(x=frame.x.map(form.format))

    with pytest.raises(pno.InputError, match="training's mW"):
        pno.predict(fitted(spelled("{} mW")), spelled("{} MW"))
    clean = pno.predict(fitted(frame), frame).prediction
    for before, after in [
        (spelled("{}%"), frame.assign(x=frame.x / 100)),
        (spelled("EUR {}"), spelled("{} €")),
        (spelled("{} m2"), spelled("{} M2")),
        (spelled('="{}"'), spelled("'{}")),
        (spelled("–{}"), spelled("-{}")),
    ]:
        np.testing.assert_allclose(pno.predict(fitted(before), after).prediction, clean, atol=1e-4)
    mixed = frame.assign(profit=np.where(frame.index == 9, "¥", "$") + frame.profit.astype(str))
    with pytest.raises(pno.InputError, match=r"row 9.*another unit than the column's \$"):
        table(mixed).setup()


def test_durations_and_truths_are_numbers():
    frame = rows()
    minutes = (frame.x * 200).astype(int)
    elapsed = pd.to_timedelta(minutes, "min")
    for meant, *spellings in [
        (minutes / 60, elapsed, elapsed.map(str), minutes.map(lambda m: f"{m // 60}h {m % 60}m")),
        (minutes % 24, (minutes % 24).map(lambda hour: f"{pd.Timestamp(2024, 1, 1, hour):%I %p}")),
        (minutes % 2, minutes % 2 == 1, np.where(minutes % 2, "TRUE", "FALSE")),
    ]:
        clean = table(frame.assign(x=meant)).samples("train").features[:-1]
        for spelled in spellings:
            found = table(frame.assign(x=spelled)).samples("train").features[:-1]
            torch.testing.assert_close(found, clean)


def test_yes_is_true_and_one():
    frame = rows().assign(promo=lambda f: np.where(f.index % 3, "no", "Yes"))
    method = fitted(frame.assign(profit=frame.x + 20 * (frame.promo == "Yes")))
    for promo in (frame.promo == "Yes", 1 * (frame.promo == "Yes")):
        found = pno.predict(method, frame.assign(promo=promo)).prediction
        np.testing.assert_allclose(found, frame.x + 20 * promo, atol=1e-3)


def hourly(start="2024-01-01", periods=480, step="h", zone=None):
    stamps = pd.date_range(start, periods=periods, freq=step, tz=zone)
    frame = pd.DataFrame({"t": stamps, "x": np.random.default_rng(0).random(periods)})
    return frame.assign(profit=frame.x + 1)


DAILY = {"problem": pno.Knapsack([1] * 24, 3), "time": "t", "instance": None, "item": None}


def test_other_slots_and_a_history_on_another_scale_are_refused():
    frame = hourly()
    method = fitted(frame, **DAILY)
    for new in (hourly(periods=24, step="30min"), hourly("2024-10-27", 24, zone="Europe/Berlin")):
        with pytest.raises(pno.InputError, match="always spanned 23"):
            pno.predict(method, new)
    longer = hourly(periods=48, step="30min")
    assert pno.predict(method, longer, problem=pno.Knapsack([1] * 48, 6)).decision.sum() == 6
    method = fitted(frame, **DAILY, lags={"x": 1})
    with pytest.raises(pno.InputError, match="Check its unit"):
        pno.predict(method, frame[-24:], history=frame[:-24].assign(x=lambda f: f.x * 100))


def test_only_a_hole_in_the_past_is_noted_when_deciding():
    frame, settings = hourly(), DAILY | {"lags": {"x": 2}}
    method = fitted(frame, **settings)
    for rest, count in ((frame, 0), (frame[frame.t.dt.day != 9], 1)):
        pno.predict(method, data := table(rest, **settings))
        assert sum(note.startswith("Left out 1 ") for note in data.notes()) == count
        assert sum(note.startswith("Left out") for note in data.notes()) == count


@pytest.mark.parametrize(
    ("stamp", "remedy"),
    [("2024-01-01 24:00", "it starts"), ("1704067200", "local time"), ("Mrz 24", "date_format")],
)
def test_a_time_that_cannot_be_read_has_a_remedy(stamp, remedy):
    frame = hourly().astype(str)
    frame.loc[23, "t"] = stamp
    with pytest.raises(pno.InputError, match=f"row 23.*{remedy}"):
        table(frame, **DAILY).setup()


def test_a_warm_start_knows_its_predictors_columns_and_days():
    frame = rows().assign(noise=np.random.default_rng(1).normal(0, 50, 200))
    first = pno.fit(pno.TwoStage(), table(frame), max_epochs=1)
    second = pno.TwoStage(predictor=first.predictor, learning_rate=1e-9)
    pno.fit(second, table(frame[:80][frame.columns[::-1]]), max_epochs=1, limit_val_batches=0)
    before, after = (pno.predict(each, frame).prediction for each in (first, second))
    assert np.corrcoef(before, after)[0, 1] > 0.999
    assert pno.evaluate(second, table(frame))["samples"] == 10


def test_renamed_and_rounded_instances_are_not_tested():
    frame = rows()
    method, rounded = fitted(frame), frame.round({"x": 2, "profit": 2})
    renumbered = table(rounded.assign(day=1000 - rounded.index // 4))
    for data in (renumbered, table(rounded.assign(store="A"), instance=["store", "day"])):
        assert pno.evaluate(method, data)["samples"] == 10
    assert pno.evaluate(method, table(rows(range(300), seed=1)))["samples"] == 300


def test_subtotals_and_codes_are_refused():
    frame = rows()
    totals = frame.groupby("day", as_index=False)[["x", "profit"]].sum().assign(sku="Total")
    with pytest.raises(pno.InputError, match="'Total' is a row of totals"):
        table(pd.concat([frame, totals], ignore_index=True)).setup()
    assert table(rows(items=["BP", "Eni", "Total"])).samples("train").labels.shape == (30, 3)
    method, new = fitted(frame.assign(kg=1), known={"weights": "kg"}), frame[:4]
    with pytest.raises(pno.InputError, match=r"'kg': '-999'.*extremes=.keep"):
        pno.predict(method, new.assign(kg=[-999, 1, 1, 1]))
    assert pno.predict(method, new.assign(kg=[999, 1, 1, 1]), extremes="keep").decision[0] == 0


@pytest.mark.parametrize("kind", [pno.Regressor, pno.Hedged, pno.TwoStage])
def test_a_capacity_is_predicted(kind):
    frame = orders(40).assign(booked=lambda f: f.truck_kg * 2.0)
    settings = {"predict": {"capacity": "truck_kg"}, "known": {"weights": "kg", "values": "profit"}}
    data = table(frame, problem=pno.Knapsack(), features=["booked"], **settings)
    method = pno.fit(kind(), data, max_epochs=3)
    assert pno.evaluate(method, data)["quality"] > (0.999 if kind is pno.Regressor else 0.5)
    days = pno.predict(method, frame.drop(columns="truck_kg")).query("decision == 1").groupby("day")
    assert (days.kg.sum() <= days.prediction.first() + 1e-6).all()


def test_a_missing_test_split_is_named_before_training(capsys):
    orders().to_csv("history.csv", index=False)
    with pytest.raises(SystemExit):
        fit("-c", ROOT / "examples/orders.yaml", "--data.test_share=0", "--then_test=true")
    assert "no test split" in capsys.readouterr().err
    assert not list(Path().rglob("*.ckpt"))


def test_an_instance_that_is_there_twice_needs_no_item_to_be_seen():
    frame = rows().drop(columns="sku")
    with pytest.raises(pno.InputError, match=r"2024-01-03.* twice, as row 200 repeats row 8"):
        table(pd.concat([frame, frame[8:12]], ignore_index=True), item=None).setup()
    stray = table(pd.concat([frame, frame[8:9]], ignore_index=True), item=None)
    assert any("1 row(s) repeat" in note and "row 200" in note for note in stray.notes())
    method, new = fitted(frame, item=None), frame[-4:].drop(columns="profit")
    with pytest.raises(pno.InputError, match="there twice"):
        pno.predict(method, pd.concat([new, new]))
    assert len(pno.predict(method, pd.concat([new, new]).assign(order=range(8)))) == 8


def test_rows_that_are_often_alike_are_no_copies():
    frame = rows(items="abcdef").assign(x=[1, 2, 3] * 100).drop(columns="sku")
    method = fitted(frame.assign(profit=frame.x**2), item=None)
    assert pno.predict(method, frame[:6].drop(columns="profit")).decision.sum() == 2


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ("week", [*range(40, 53), *range(1, 11)]),
        ("period", [f"W{week}" for week in [*range(40, 53), *range(1, 11)]]),
        ("month", ["Sep", "Oct", "Nov", "Dec", "Jan", "Feb", "Mar"]),
    ],
)
def test_shuffled_parts_of_a_year_that_run_into_the_next_are_refused(column, names):
    shuffled = rows({column: names}).sample(frac=1, random_state=0)
    with pytest.raises(pno.InputError, match="may run into a new year"):
        table(shuffled, instance=column).setup()
    within = shuffled[shuffled[column].isin(names[:4])]
    assert str(names[3]) in table(within, instance=column).notes()[2]


def newsvendor():
    import cvxpy as cp

    order, demand = cp.Variable(3, name="order", nonneg=True), cp.Parameter(3, name="demand")
    cost = np.array([9, 5, 3]) @ cp.pos(demand - order) + cp.sum(cp.pos(order - demand))
    return {"problem": pno.from_cvxpy(cp.Problem(cp.Minimize(cost))), "predict": {"demand": "sold"}}


def test_the_problems_own_items_are_told_apart_and_need_their_order():
    names = ["bagel", "loaf", "tart"]
    frame = rows(items=names).drop(columns="profit").assign(sold=[10, 50, 150] * 50)
    frame["sold"] += np.arange(150) % 2
    with pytest.raises(pno.InputError, match=r"bagel, loaf, tart.*may just be sorted.*item_order"):
        table(frame, **newsvendor()).setup()
    method = fitted(frame, **newsvendor(), item_order=names[::-1])
    new = frame[-3:].assign(sku=["BAGEL", "Loaf", "tart"])[::-1]
    np.testing.assert_allclose(pno.predict(method, new).order, [150, 50, 10], rtol=0.1)
    notes = table(rows(items=names), problem=pno.Knapsack([1, 2, 3], 3)).notes()
    assert any("taken to list bagel, loaf, tart" in note for note in notes)


def test_a_target_in_another_unit_is_named_as_a_leak():
    frame = rows().assign(cents=lambda f: (3 - 100 * f.profit).round())
    with pytest.raises(pno.InputError, match="'cents' is 'profit' itself"):
        pno.backtest({"linear": pno.Regressor()}, table(frame))
    with pytest.warns(UserWarning, match="'cents' is 'profit' itself"):
        table(frame).setup()
    assert "itself" not in str(table(frame, features=["x", "cents"]).notes())


def test_a_files_amounts_come_back_as_numbers_and_its_codes_as_text():
    frame = rows().round({"x": 2, "profit": 2}).assign(code="007", stock=3, at="14:30")
    frame.to_csv("rows.csv", sep=";", decimal=",", index=False)
    plan = pno.predict(fitted("rows.csv", features=["x"]), "rows.csv")
    pd.testing.assert_frame_equal(plan[["x", "profit", "stock"]], frame[["x", "profit", "stock"]])
    assert plan.loc[0, ["code", "at", "day"]].tolist() == ["007", "14:30", "2024-01-01"]
