"""Methods on a user's own models, whose objectives are more than the predicted values."""

import numpy as np
import pytest
import torch
from helpers import METHODS

import pno_lightning as pno

cp = pytest.importorskip("cvxpy")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 2))
SIGNAL = X @ np.array([[1.0, -1.0, 0.3], [0.5, 0.6, -1.0]])
SHARED_FEATURES = [
    kind
    for kind in METHODS
    if not issubclass(kind, pno.BranchAndLearn) and kind.__name__ != "Forecast"
]


def trade(risk):
    """One price for buying and selling, a fee of another size, a known tax and a variance."""
    buy, sell = (cp.Variable(3, name=name, bounds=[0, 1]) for name in ("buy", "sell"))
    price, tax, fee = (
        cp.Parameter(3, name="price"),
        cp.Parameter(3, name="tax"),
        cp.Parameter(name="fee"),
    )
    gain = price @ (sell - buy) - tax @ sell - fee * cp.sum(buy)
    gain = gain - risk * cp.sum_squares(sell) if risk else gain
    model = cp.Problem(cp.Maximize(gain), [cp.sum(sell) == cp.sum(buy)])
    targets = {"price": 2 + SIGNAL, "fee": 0.3 + 0.1 * X[:, 0]}
    known = {"tax": np.random.default_rng(1).random((80, 3))}
    return (
        pno.Arrays(X, targets, problem=pno.from_cvxpy(model), known=known, batch_size=8),
        targets,
        known,
    )


@pytest.mark.parametrize("kind", SHARED_FEATURES)
def test_each_method_learns_under_the_whole_objective(kind):
    data, targets, known = trade(risk=0)
    settings = {"learning_rate": 0.01} if issubclass(kind, pno.GradientMethod) else {}
    method = pno.fit(kind(**settings), data, max_epochs=4)
    made = data.problem.by_name(method.decide(X[64:], tax=known["tax"][64:]).numpy())
    earned = (targets["price"][64:] * (made["sell"] - made["buy"])).sum(axis=1)
    earned -= (known["tax"][64:] * made["sell"]).sum(axis=1) + targets["fee"][64:] * made[
        "buy"
    ].sum(axis=1)
    scores = pno.evaluate(method, data)
    assert scores["objective"] == pytest.approx(earned.mean(), abs=1e-6)
    assert scores["relative_regret"] < 0.3


@pytest.mark.parametrize("kind", [pno.SPOPlus, pno.QPTL, pno.ListwiseRanking, pno.ScoreFunction])
def test_a_quadratic_term(kind):
    data = trade(risk=0.5)[0]
    settings = {"pairs": 2} if kind is pno.ScoreFunction else {}
    method = pno.fit(kind(learning_rate=0.01, **settings), data, max_epochs=3)
    assert pno.evaluate(method, data)["relative_regret"] < 0.3


def test_no_pool_where_known_terms_vary():
    with pytest.raises(pno.InputError, match="tax may differ"):
        pno.fit(pno.SPOPlus(solve_ratio=0.5), trade(risk=0)[0])


def test_hedged_orders_near_the_newsvendor_s_quantile():
    order, demand = cp.Variable(2, name="order", nonneg=True), cp.Parameter(2, name="demand")
    cost = 9 * cp.sum(cp.pos(demand - order)) + cp.sum(cp.pos(order - demand))
    model = cp.Problem(cp.Minimize(cost), [cp.sum(order) <= cp.Parameter(name="shelf")])
    x = RNG.normal(size=(300, 1))
    demands = 20 + 3 * x + RNG.normal(size=(300, 2))
    splits = {"train": slice(295), "test": slice(295, None)}
    data = pno.Arrays(x, demands, problem=pno.from_cvxpy(model), known={"shelf": 99}, splits=splits)
    method = pno.fit(pno.Hedged(scenarios=100, candidates=20, relative=False), data)
    orders = data.problem.by_name(method.decide(torch.zeros(1, 1), shelf=99))["order"]
    assert orders[0].tolist() == pytest.approx([21.28, 21.28], abs=0.3)
    with pytest.raises(pno.InputError, match="predicts the objective only"):
        pno.fit(pno.SPOPlus(), data)
