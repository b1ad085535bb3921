"""Backtests: each period once, from earlier ones alone, and a report that can be trusted."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import pno_lightning as pno
from pno_lightning.cli import main
from pno_lightning.data.table.folds import Window, WindowData
from pno_lightning.studies.backtests.run import FoldRunner

DAYS, SLOTS = 40, 4
COLUMNS = {"time": "stamp", "predict": {"values": "price"}}


def prices():
    rng = np.random.default_rng(0)
    stamps = pd.date_range("2024-01-01", periods=DAYS * SLOTS, freq="6h")
    wind = rng.normal(size=len(stamps))
    price = 50 - 10 * wind + rng.normal(0, 4, len(stamps))
    guess = price + rng.normal(0, 15, len(stamps))
    return pd.DataFrame({"stamp": stamps, "wind": wind, "guess": guess, "price": price})


def table(rows, **settings):
    return pno.Table(rows, problem=pno.Knapsack(capacity=1), **COLUMNS | settings)


def test_scores_are_those_of_refitting_by_hand():
    rows = prices()
    data = table(rows.sample(frac=1, random_state=0), features=["wind"], val_share=0)
    methods = {"linear": pno.Regressor(), "theirs": pno.Forecast("guess")}
    result = pno.backtest(methods, data, folds=2, start="2024-01-21", window=5)
    wind, guess, price = (rows[c].to_numpy().reshape(DAYS, -1) for c in ("wind", "guess", "price"))
    earned = []
    for day in range(20, DAYS):
        seen = slice(day // 10 * 10 - 5, day // 10 * 10)
        slope = np.polyfit(wind[seen].ravel(), price[seen].ravel(), 1)[0]
        earned.append(price[day, (slope * wind[day]).argmax()])
    theirs = price[np.arange(DAYS), guess.argmax(axis=1)][20:]
    assert list(result.samples) == ["method", "instance", "objective", "optimum", "regret"]
    assert result.samples.objective.tolist() == pytest.approx([*earned, *theirs])
    assert result.samples.optimum[:20].tolist() == pytest.approx(price[20:].max(axis=1))
    assert result.samples.instance[:20].tolist() == [str(d.date()) for d in rows.stamp[80::4]]
    figures, blocks = result.summary.loc["linear"], (earned - theirs).reshape(4, 5).sum(axis=1)
    assert figures.gain == pytest.approx(blocks.sum())
    assert figures.high - figures.gain == pytest.approx(3.18245 * 2 * blocks.std(ddof=1), 1e-5)
    assert result.baseline == "theirs" and not hasattr(methods["linear"], "task")


def test_later_outcomes_move_no_earlier_feature_decision_or_score():
    rows, cut = prices(), 26  # inside a fold
    later = rows.index >= cut * SLOTS
    changed = rows.assign(price=rows.price.mask(later, 900 - 7 * rows.price))
    series = {"lags": {"price": [1, 3]}, "rolling": {"price": [2]}, "relative": ["price lag 1"]}
    methods = {"auto": pno.Auto(), "network": pno.SPOPlus()}
    tables = [table(each, **series) for each in (rows, changed)]
    one, other = (pno.backtest(methods, each, folds=2, max_epochs=2) for each in tables)
    before = cut - 20
    for name in one.arrays:
        for column, count in {
            "prediction": before + 1,
            "decision": before + 1,
            "regret": before,
        }.items():
            ours, theirs = one.arrays[name][column], other.arrays[name][column]
            np.testing.assert_array_equal(ours[:count], theirs[:count])
            assert name not in methods or column == "decision" or (ours != theirs).any()
    folds = [WindowData(each, Window(range(20), range(20, 30))) for each in tables]
    for split, count in {"train": 13, "val": 4, "test": before + 1}.items():
        assert torch.equal(*(f.samples(split).features_of(torch.arange(count)) for f in folds))
    assert not torch.equal(*(f.samples("test").features_of(torch.tensor([7])) for f in folds))


def test_an_outcome_that_arrives_late_is_not_learned_from_sooner():
    rows = prices()
    changed = rows.assign(price=rows.price.mask(rows.index // SLOTS == 19, 0))
    one, other = (
        pno.backtest({"m": pno.Regressor()}, table(r, lags={"price": 2}, val_share=0), folds=1)
        for r in (rows, changed)
    )
    assert (one.arrays["m"]["prediction"][0] == other.arrays["m"]["prediction"][0]).all()


def test_the_sites_of_one_day_stay_in_one_fold():
    rows = pd.concat([prices().assign(site=site) for site in "abc"])
    found = pno.backtest({"m": pno.Regressor()}, table(rows, instance="site"), folds=7).rows
    assert found.groupby(found.instance.str[:10]).fold.nunique().eq(1).all()
    assert found.groupby("method").instance.nunique().to_dict() == {"m": 60, "training mean": 60}


def test_finished_fits_are_skipped_until_something_changes(monkeypatch):
    rows, done, execute = prices(), [], FoldRunner.execute
    monkeypatch.setattr(FoldRunner, "execute", lambda *a: done.append(execute(*a)))
    monkeypatch.setattr("pno_lightning.studies.backtests.result.page", lambda result: "")

    def fits(method, rows):
        done.clear()
        pno.backtest({"m": method}, table(rows), folds=1, folder="out")
        return len(done)

    assert [fits(pno.Regressor(), rows) for _ in range(2)] == [2, 0]
    assert fits(pno.Regressor("cart"), rows) == 1
    assert fits(pno.Regressor(), rows.assign(price=rows.price + 1)) == 2


def test_the_command_runs_in_parallel_and_users_text_stays_text(capsys):
    site, name = "<img src=x onerror=alert(1)>", "=cmd|$<script>$"
    prices().assign(site=site).to_csv("prices.csv", index=False)
    problem = {"class_path": "Knapsack", "init_args": {"capacity": 1}}
    data = COLUMNS | {"path": "prices.csv", "problem": problem, "instance": "site"}
    config = {
        "data": {"class_path": "Table", "init_args": data | {"forecast": "guess"}},
        "methods": {name: {"class_path": "Regressor"}},
    }
    Path("own.yaml").write_text(yaml.safe_dump(config) + "start: 2024-01-31\n")
    main(["backtest", "-c", "own.yaml", "--folds=1", "--workers=2"])
    assert "The gain is over guess" in capsys.readouterr().out
    page = Path("backtests/own/backtest.html").read_text("utf-8")
    assert site not in page and "<script" not in page and "://" not in page
    assert html.escape(site) in page and html.escape(name) in page and page.count("<img") == 2
    written = pd.read_csv("backtests/own/backtest.csv")
    assert set(written.method) == {f"'{name}", "guess"}
    same = table("prices.csv", instance="site", forecast="guess")
    alone = pno.backtest({name: pno.Regressor()}, same, folds=1, start="2024-01-31")
    assert written.gain.tolist() == pytest.approx(alone.rows.gain.tolist())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 21}, "20 period.* too few for 21 folds"),
        ({"start": "2023-05-01"}, "nothing to learn from before day 2024-01-01"),
        ({"start": "soon"}, "a date like"),
        ({"baseline": "other"}, "none of the methods"),
        ({"methods": {"m": pno.Regressor}}, "map names to methods"),
        ({"methods": {"m": pno.Forecast("gues")}}, "guess"),
        ({"table": pno.SyntheticKnapsack()}, "needs a Table"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(pno.InputError, match=message):
        pno.backtest(**{"methods": {"m": pno.Regressor()}, "table": table(prices())} | settings)


def test_a_fitted_method_is_refused():
    with pytest.raises(pno.InputError, match="may know the future"):
        pno.backtest({"m": pno.fit(pno.Regressor(), table(prices()))}, table(prices()))
    trained = pno.fit(pno.SPOPlus(), table(prices()), max_epochs=1).predictor
    with pytest.raises(pno.InputError, match="may know the future"):
        pno.backtest({"m": pno.SPOPlus(predictor=trained)}, table(prices()))


def test_what_was_left_out_or_filled_in_is_named():
    rows = prices()
    rows.loc[[0, 150], "guess"], rows.loc[120, "price"] = np.nan, np.nan
    result = pno.backtest({"m": pno.Forecast("guess")}, table(rows, incomplete="drop"), folds=1)
    assert "2024-01-31" in repr(result) and "'guess' is blank in 1 scored" in repr(result)


def test_a_near_copy_of_the_outcome_is_suspected_and_minor_notes_are_folded():
    rows = prices().assign(trend=np.arange(DAYS * SLOTS) ** 0.5)
    honest = pno.backtest({"m": pno.Regressor()}, table(rows), folds=2)
    assert "gives the outcome away" not in repr(honest)
    assert "'trend'" in "".join(honest.notes) and "'trend'" not in repr(honest)
    assert "left their training range" in repr(honest)
    paid = rows.price + np.random.default_rng(1).normal(0, 0.3, len(rows))  # a table refuses a copy
    leaky = pno.backtest({"m": pno.Regressor()}, table(rows.assign(paid=paid)), folds=2)
    assert "m decided almost as well as hindsight" in repr(leaky)


def test_the_table_s_forecast_can_be_the_baseline_beside_another_forecast():
    data = table(prices(), forecast="guess")
    result = pno.backtest({"m": pno.Forecast("wind")}, data, folds=1, baseline="guess")
    assert result.baseline == "guess" and result.summary.gain["m"] < 0
