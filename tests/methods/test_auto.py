"""`Auto` and `Forecast`."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import Synthetic, fit, orders, table
from scipy.stats import rankdata

import pno_lightning as pno
from pno_lightning.methods.auto import race
from pno_lightning.methods.auto.candidates import Field
from pno_lightning.methods.auto.folds import History
from pno_lightning.methods.auto.log_scale import LogScale
from pno_lightning.methods.auto.views import Views, view_statistics

RNG = np.random.default_rng(0)
X = RNG.normal(size=(70, 8, 2))
PICK = pno.Knapsack(capacity=2)


def fitted(data, method=None):
    torch.manual_seed(0)
    return pno.fit(method or pno.Auto(), data)


@pytest.mark.parametrize(("shape", "winner"), [(lambda x: 9 + x, "linear"), (np.square, "trees")])
def test_the_kind_that_suits_the_data_wins(shape, winner):
    data = pno.Arrays(X, shape(X[..., 0]), problem=PICK)
    method = fitted(data)
    assert winner in next(iter(method.report["winners"]))
    assert pno.evaluate(method, data)["relative_regret"] < 0.1


def test_the_prediction_is_a_forecast_even_where_scores_decide(monkeypatch):
    monkeypatch.setattr(race, "_shares", lambda *_: {"small trees on SPO+": 1.0})
    rows = orders().assign(profit=lambda rows: 3 * rows.forecast + 100)
    method = fitted(table(rows))
    assert pno.predict(method, rows).prediction.tolist() == pytest.approx(rows.profit, rel=0.01)


def test_the_validation_split_is_scored_by_members_that_never_trained_on_it(monkeypatch):
    monkeypatch.setattr(race, "_shares", lambda *_: {"linear": 1.0})
    values = 9 + X[..., 0]
    values[42:56] = 200 - 40 * X[42:56, :, 0]  # the validation rows go the other way
    method = fitted(pno.Arrays(X, values, problem=PICK))
    picked = (method.decide(X[42:56]).numpy() * values[42:56]).sum(axis=1).mean()
    assert picked > method.scores["val"]["objective"] + 50


@pytest.mark.parametrize("split_by", ["order", "random"])
def test_folds_hold_each_sample_out_once_and_keep_time_s_order(split_by):
    rows = orders(50).assign(profit=lambda rows: rows.day.rank(method="dense"))
    data = table(rows.assign(day=rows.profit.map("week {:.0f}".format)), split_by=split_by)
    history = History(data)
    folds = history.folds(5)

    def weeks(places):
        return history.gathered(places, lambda own, at: own.labels_of(at).amax(dim=1))

    held_out = torch.cat([weeks(fold.held_out) for fold in folds])
    assert len(held_out) == len(held_out.unique()) == (18 if split_by == "order" else 40)
    for fold in folds:
        assert not torch.isin(weeks(fold.train), weeks(fold.held_out)).any()
        assert split_by == "random" or weeks(fold.train).max() < weeks(fold.held_out).min()


def test_a_smaller_budget_does_less(monkeypatch):
    fits, train = [], race.train
    monkeypatch.setattr(race, "train", lambda *a: fits.append(a[2]) or train(*a))
    data = pno.SyntheticShortestPath(3, 3, train_samples=64, val_samples=8, test_samples=50)
    method = fitted(data, pno.Auto(budget=1e-3))
    assert method.report["folds"] == 1 and max(fits) == 30
    assert {"network on SPO+", "network on a log scale"} < method.report["regrets"].keys()
    assert (
        pno.evaluate(method, data)["regret"] < pno.evaluate(fitted(data, pno.Forecast()))["regret"]
    )


def test_a_larger_budget_gives_tiny_data_the_whole_race():
    data = pno.SyntheticKnapsack(train_samples=16, val_samples=4, items=4)
    data.setup()
    history, oracle = History(data), pno.Oracle(data.task.problem)
    views = Views(data.task, view_statistics(data.task, history.splits[0]))
    usual, longer = (race.Race(history, views, oracle, b, 0, {}, None, print) for b in (1, 2))
    assert len(usual.candidates) == 4 and "network" in longer.candidates.keys() - usual.candidates
    assert len(longer.folds) > len(usual.folds)


def test_the_hedged_candidates_keep_to_the_scale_in_their_names():
    data = pno.SyntheticRoster(train_samples=8, days=1)
    data.setup()
    field = Field(Views(data.task, view_statistics(data.task, data.samples("train"))), 3, 1)
    made = {each.name: each.make(1) for each in field.candidates(is_brief=True)}
    assert made["hedged linear on a log scale"].relative is True
    assert made["hedged linear"].relative is False


def test_a_log_scale_gives_back_the_mean():
    task = pno.Task(PICK, [1])
    samples = pno.Samples(torch.zeros(50, 8, 1), torch.tensor(RNG.lognormal(size=(50, 8)) - 1))
    scale = LogScale.of(task, samples)
    centre = scale.compressed(samples.labels).mean()
    scale = scale.corrected(task, samples, scale.compressed(samples.labels) - centre)
    assert scale.restored(centre).item() == pytest.approx(samples.labels.mean().item())


def test_predicted_constraints_are_hedged_and_reloaded():
    data = Synthetic("weights", 15)
    method = pno.fit(pno.Auto(), data, default_root_dir="run")
    assert "hedged linear" in method.report["regrets"]
    assert pno.evaluate("run/checkpoints/best.ckpt", data) == pno.evaluate(method, data)


def test_threads_get_their_own_decisions():
    rows = orders()
    method = fitted(table(rows, known={"weights": "kg"}, problem=pno.Knapsack(capacity=30)))

    def decided(capacity):
        return pno.predict(method, rows, problem=pno.Knapsack(capacity=capacity)).decision.tolist()

    capacities, own = [10, 25, 40, 70] * 3, method.task.problem
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(decided, capacities)) == list(map(decided, capacities))
    assert method.task.problem is own


def test_a_forecast_is_decided_on_as_it_is():
    rows = orders()
    method = fitted(table(rows, features=["region"], forecast="Forecast"), pno.Forecast())
    assert pno.predict(method, rows).prediction.tolist() == pytest.approx(rows.forecast, abs=1e-5)
    with pytest.raises(pno.InputError, match="name it as the table's `forecast`"):
        fitted(table(rows, features=["region"]), pno.Forecast("forecast"))


def test_auto_is_the_default_and_summaries_compare_with_the_forecast(capsys):
    orders().to_csv("orders.csv", index=False)
    settings = {"path": "orders.csv", "instance": "day", "predict": {"values": "profit"}}
    settings |= {"problem": {"class_path": "Knapsack", "init_args": {"capacity": 2}}}
    data = {"class_path": "Table", "init_args": settings | {"forecast": "forecast"}}
    folder = fit(f"--data={json.dumps(data)}", "--then_test=true")
    assert folder.name == "Table-Auto-1"
    shown = capsys.readouterr().out
    assert "Against the baseline, forecast, it" in shown and "Auto chose" in shown
    days = [day for _, day in orders().groupby("day")][-5:]
    earned = np.mean([day.nlargest(2, "forecast").profit.sum() for day in days])
    scores = json.loads((folder / "test.json").read_text())
    assert scores["baseline/objective"] == pytest.approx(earned)


def test_an_item_s_shape_depends_on_no_padding_row_order_or_other_sample():
    task, mask = pno.Task(PICK, [2]), torch.arange(8) < torch.tensor([[8], [5], [1]])
    features = torch.tensor(X[:3].round())  # with ties
    views = Views(task, view_statistics(task, pno.Samples(features, features[..., 0])))
    together = views.of("shape", torch.where(mask[..., None], features, 99), mask)
    for own, seen, count in zip(features, together, mask.sum(dim=1), strict=True):
        alone = views.of("shape", own[None, :count].flip(1), None)[0].flip(0)
        torch.testing.assert_close(seen[:count], alone)
        ranks = (rankdata(own[:count], axis=0) - 0.5) / int(count) * 4 - 2
        assert alone[:, -2:].numpy() == pytest.approx(ranks)
