"""No method's default result depends on the unit of the values."""

import numpy as np
import pytest
import torch
import yaml
from helpers import METHODS, ROOT, trainer

import pno_lightning as pno

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 6, 2))
VALUES = np.exp(0.5 * X[..., 0] - 0.3 * X[..., 1] + 0.2 * RNG.normal(size=(40, 6)))
KNAPSACK = pno.Knapsack([2, 3, 1, 4, 2, 3], 7)


def predictions(method, unit, problem=KNAPSACK):
    torch.manual_seed(0)
    data = pno.Arrays(X, unit * VALUES, problem=problem, batch_size=8)
    trainer(limit_val_batches=0).fit(method, data)
    return method.eval()(torch.tensor(X)).detach().double() / unit


@pytest.mark.parametrize("kind", [kind for kind in METHODS if kind.__name__ != "Forecast"])
def test_defaults_learn_the_same_in_any_unit(kind):
    usual = predictions(kind(), 1.0)
    for unit in (3e-13, 7e13):
        torch.testing.assert_close(predictions(kind(), unit), usual, atol=2e-3, rtol=0)


def test_the_config_of_qptl_suits_any_unit():
    settings = yaml.safe_load((ROOT / "configs/method/qptl.yaml").read_bytes())["model"][
        "init_args"
    ]
    euros, cents = (predictions(pno.QPTL(**settings), unit) for unit in (1, 100))
    torch.testing.assert_close(euros, cents, atol=2e-3, rtol=0)


def test_gamma_follows_the_unit_of_the_decisions_too():
    def shares(size):
        return pno.LinearProblem([[1] * 6], [2.5 * size], sense="max", upper=size)

    small, large = (predictions(pno.QPTL(), 1 / size, shares(size)) for size in (1, 1000))
    torch.testing.assert_close(small, large, atol=2e-3, rtol=0)


def test_gamma_in_a_given_unit_is_as_given():
    usual = predictions(pno.QPTL(0.5, gamma_unit=1), 1)
    assert torch.allclose(predictions(pno.QPTL(50, gamma_unit=1), 100), usual, atol=2e-3)
    assert not torch.allclose(predictions(pno.QPTL(0.5, gamma_unit=1), 100), usual, atol=2e-3)


def test_trees_split_tiny_values():
    torch.testing.assert_close(
        predictions(pno.Regressor("cart"), 1e-13)[:24], torch.tensor(VALUES[:24])
    )


@pytest.mark.parametrize("kind", [pno.TwoStage, pno.ScoreFunction, pno.Hedged])
def test_predicted_constraints_give_the_same_decisions_in_any_unit(kind):
    def decisions(kilos, money):
        torch.manual_seed(0)
        problem = pno.Knapsack(capacity=3 * kilos, values=money * np.array([3, 5, 4, 9, 2, 7.5]))
        data = pno.Arrays(X, kilos * VALUES, problem=problem, predict="weights", batch_size=8)
        trainer(limit_val_batches=0).fit(method := kind(), data)
        return method.decide(X[-8:])

    assert torch.equal(decisions(3e-9, 7e11), decisions(1, 1))
