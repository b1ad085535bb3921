"""`fit`, `evaluate` and `predict`."""

import copy
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Synthetic, Tensors, feasible_subsets, orders, table, trainer
from lightning.pytorch import Callback

import pno_lightning as pno
from pno_lightning.checkpoint import read

WEIGHTS = [2, 3, 1, 4, 2, 3]


def fit(method, data, **settings):
    return pno.fit(method, data, **{"accelerator": "cpu", "max_epochs": 2} | settings)


class Regrets(Callback):
    def __init__(self):
        self.seen = []

    def on_validation_end(self, trainer, pl_module):
        self.seen.append(pl_module.scores["val"]["regret"])


class Spoil(Callback):
    def on_train_epoch_start(self, trainer, pl_module):
        if trainer.current_epoch == trainer.max_epochs - 1:
            for weight in pl_module.parameters():
                weight.data.normal_()


class Capacity(Synthetic):
    def __init__(self, capacity: int = 7, **kwargs):
        super().__init__("values", 20, **kwargs)
        self.capacity = capacity

    def load(self):
        return pno.Task(pno.Knapsack(WEIGHTS, self.capacity), [2]), super().load()[1]


def test_fit_ends_at_the_best_epoch_quietly_and_leaves_no_file(capfd, caplog, recwarn, tmp_path):
    data, regrets = Capacity(), Regrets()
    with caplog.at_level(logging.INFO):
        method = fit(
            pno.SPOPlus(learning_rate=0.01), data, max_epochs=5, callbacks=[regrets, Spoil()]
        )
    assert pno.evaluate(method, data, "val")["regret"] == min(regrets.seen) < regrets.seen[-1]
    assert method.scores["val"]["regret"] == min(regrets.seen)
    assert not list(tmp_path.iterdir()) and not capfd.readouterr().out and not recwarn.list
    assert not [record for record in caplog.records if record.name.startswith("lightning")]


def test_fit_keeps_checkpoints_when_asked_and_a_resume_keeps_the_earlier_best():
    settings = {"max_epochs": 3, "callbacks": Spoil()}
    method = fit(pno.SPOPlus(learning_rate=0.01), Capacity(), default_root_dir="run", **settings)
    assert pno.evaluate("run/checkpoints/best.ckpt") == pno.evaluate(method)
    assert pno.evaluate(Path("run/checkpoints/last.ckpt")) != pno.evaluate(method)
    resumed = fit(pno.SPOPlus(), Capacity(), ckpt_path="run/checkpoints/last.ckpt", max_epochs=4)
    assert pno.evaluate(resumed) == pno.evaluate(method)


def test_a_method_left_past_its_best_epoch_says_so():
    method = pno.SPOPlus(learning_rate=0.01)
    trainer(max_epochs=3, enable_checkpointing=True, callbacks=[Spoil()]).fit(method, Capacity())
    with pytest.warns(UserWarning, match="best.ckpt"):
        pno.evaluate(method)


def test_evaluate_matches_brute_force():
    data = Capacity()
    method = fit(pno.TwoStage(), data)
    scores, samples = pno.evaluate(method, data), data.samples("test")
    subsets, true = feasible_subsets(np.array([WEIGHTS]), 7), samples.labels.numpy()
    chosen = subsets[(method(samples.features).detach().numpy() @ subsets.T).argmax(axis=1)]
    best = (true @ subsets.T).max(axis=1)
    regrets = best - (true * chosen).sum(axis=1)
    assert scores["samples"] == 20 and regrets.any()
    expected = [regrets.mean(), regrets.sum() / best.sum(), best.mean()]
    assert [scores[k] for k in ("regret", "relative_regret", "optimum")] == pytest.approx(expected)
    assert method.sample_results["regret"].numpy() == pytest.approx(regrets)


def test_optima_belong_to_their_problem():
    first, second, method, run = Capacity(7), Capacity(3), pno.SPOPlus(), trainer()
    run.fit(method, first)
    expected = pno.evaluate(method, Capacity(7))
    run.test(method, second, verbose=False)
    list(first.test_dataloader())
    assert pno.evaluate(method, first) == expected != pno.evaluate(method, second)
    first.task.problem = second.task.problem
    assert pno.evaluate(method, first) == pno.evaluate(method, second)


def test_deciding_for_another_problem_leaves_the_method_as_it_was():
    method = fit(
        pno.SPOPlus(), table(orders(), problem=pno.Knapsack(capacity=30), known={"weights": "kg"})
    )
    before = method.task.problem, method.oracle, copy.deepcopy(method.fitted_on), method.training
    rows = orders().drop(columns="profit")
    usual = pno.predict(method, rows)
    assert pno.predict(method, rows, problem=pno.Knapsack(capacity=500)).decision.all()
    assert (method.task.problem, method.oracle, method.fitted_on, method.training) == before
    assert pno.predict(method, rows).equals(usual) and not usual.decision.all()


def test_predict_takes_arrays_and_gives_decisions_by_name():
    x = np.random.default_rng(0).normal(size=(60, 4))
    problem = pno.Knapsack([1] * 4)
    data = pno.Arrays(x, 9 + x, problem=problem, known={"capacity": 2})
    method = fit(pno.Regressor(), data, default_root_dir="run")
    new, room = np.array([[0, 3, 2, 1], [3, 0, 1, 2]]) / 3, [1, 3]
    expected = [[0, 1, 0, 0], [1, 0, 1, 1]]
    for found in (
        pno.predict(method, new, capacity=room),
        pno.predict("run/checkpoints/best.ckpt", new, known={"capacity": room}),
        pno.predict(method, pno.Arrays(new, problem=problem, known={"capacity": room})),
    ):
        assert [(name, v.tolist()) for name, v in found.items()] == [(*problem.variables, expected)]
    (taken,) = pno.predict(method, new, problem=pno.Knapsack([1] * 4, 4)).values()
    assert taken.all() and method.task.problem is problem


class Unseen(Tensors):
    def load(self):
        task, splits = super().load()
        features, known = splits["test"].features[:2], splits["test"].known_of(torch.arange(2))
        splits["test"].known["mask"][:] = torch.arange(6) < 3
        known["mask"] = torch.arange(6) < torch.tensor([[6], [5]])
        return task, splits | {"predict": pno.Samples(features, torch.zeros(2, 6), known=known)}


def test_a_predict_split_is_written_under_its_own_mask():
    method, data = fit(pno.SPOPlus(), Unseen()), Unseen()
    trainer().predict(method, data)
    data.write_decisions(Path("out.csv"), method.sample_results)
    assert len(Path("out.csv").read_text().splitlines()) == 1 + 6 + 5


@pytest.mark.parametrize("kind", [pno.SPOPlus, pno.Regressor])
@pytest.mark.parametrize("factor", [-1, 0])
def test_a_model_whose_every_optimum_is_zero_is_refused(kind, factor):
    data = Capacity()
    for samples in map(data.samples, ("train", "val", "test")):
        samples.labels = factor * samples.labels.abs()
    with pytest.raises(pno.InputError, match="nothing to decide"):
        fit(kind(), data)


def test_mistakes_are_named():
    with pytest.raises(pno.InputError, match="the class SPOPlus"):
        pno.fit(pno.SPOPlus, Capacity())
    with pytest.raises(pno.InputError, match="has not been fitted"):
        pno.evaluate(pno.SPOPlus(), Capacity())
    method = fit(pno.SPOPlus(), Capacity(), default_root_dir="run")
    with pytest.raises(pno.InputError, match="trained on"):
        pno.evaluate(method, Capacity(seed=1))
    with pytest.raises(pno.InputError, match="not a file"):
        pno.predict(method, "tomorrow.csv")
    assert read("run/checkpoints/last.ckpt")["epoch"] == 1


def newsvendor(**options):
    cp = pytest.importorskip("cvxpy")
    order = cp.Variable(2, name="order", nonneg=True)
    demand, shelf = cp.Parameter(2, name="demand"), cp.Parameter(name="shelf")
    cost = 9 * cp.sum(cp.pos(demand - order)) + 2 * cp.sum(cp.pos(order - demand))
    return pno.from_cvxpy(cp.Problem(cp.Minimize(cost), [cp.sum(order) <= shelf]), **options)


def test_a_newsvendor_has_an_optimum_of_zero_and_much_to_decide():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50, 2))
    demand = 10 + x + rng.normal(size=(50, 2))
    data = pno.Arrays(x, demand, problem=newsvendor(), predict="demand", known={"shelf": 99})
    method = fit(pno.Regressor(), data)
    order, scores = pno.predict(method, data)["order"].numpy(), pno.evaluate(method, data)
    cost = np.maximum(9 * (demand[40:] - order), 2 * (order - demand[40:])).sum(axis=1)
    assert (scores["optimum"], scores["regret"]) == pytest.approx((0, cost.mean()), abs=1e-7)
    assert pno.predict(method, x[40:], shelf=5)["order"].sum(dim=1).numpy() == pytest.approx(5)
    trainer().predict(method, data)
    data.write_decisions(Path("out.csv"), method.sample_results)
    written = pd.read_csv("out.csv").query("name == 'order'").decision
    assert written.to_numpy() == pytest.approx(order.ravel())
    with pytest.raises(pno.InputError, match=r"sample 1 .*NaN"):
        pno.predict(method, [[0, 0], [0, np.nan]], shelf=5)


class Forecasts(pno.GradientMethod):
    """Predicts one demand for all samples, and another in each epoch."""

    predicts_constraints = True

    def build(self, task):
        super().build(task)
        self.register_buffer("level", torch.zeros(()))

    def on_train_epoch_start(self):
        self.level.fill_([0.0, 9.0, 6.0, 8.0, 3.0][self.current_epoch])

    def forward(self, features, mask=None):
        return 0 * super().forward(features, mask) + self.level

    def loss(self, predicted, batch):
        return predicted.sum(dim=1)


def test_the_best_epoch_has_the_fewest_plans_beyond_repair_and_then_the_least_regret():
    cp = pytest.importorskip("cvxpy")
    make, rush = cp.Variable(1, name="make", nonneg=True), cp.Variable(1, name="rush", nonneg=True)
    demand = cp.Parameter(1, name="demand")
    model = cp.Problem(cp.Minimize(make + 2 * rush), [make + rush >= demand, rush <= 1])
    needs = np.tile([2.0, 6, 6, 20], 5)[:, None]
    data = pno.Arrays(
        np.arange(20.0)[:, None], needs, problem=pno.from_cvxpy(model, recourse=["rush"])
    )
    method = fit(Forecasts(), data, max_epochs=5, default_root_dir="run")
    assert method.level == read("run/checkpoints/best.ckpt")["state_dict"]["level"] == 6
    scores = pno.evaluate(method, data)
    assert (scores["regret"], scores["unrepairable"]) == (np.inf, 0.25)
    assert scores["repaired_regret"] == pytest.approx(4 / 3)
