"""Slips with arrays that would otherwise give wrong decisions in silence."""

import cvxpy as cp
import numpy as np
import pytest

import pno_lightning as pno

RNG = np.random.default_rng(0)
X, VALUES = RNG.random((30, 2)), RNG.random((30, 2, 3))
NAMES = [f"x[{row},{column}]" for row in range(2) for column in range(3)]


def linear():
    names = {"variable_names": NAMES, "constraint_names": ["hours"]}
    return pno.LinearProblem([[1] * 6], [5], sense="max", upper=1, **names)


def from_cvxpy():
    value, take = cp.Parameter((2, 3), name="value"), cp.Variable((2, 3), bounds=[0, 1])
    worth = cp.sum(cp.multiply(value, take))
    return pno.from_cvxpy(cp.Problem(cp.Maximize(worth), [cp.sum(take) <= 2]))


def fitted(problem, **known):
    data = pno.Arrays(X, VALUES.reshape(30, 6), problem=problem, known=known)
    return pno.fit(pno.Regressor(), data, default_root_dir="run")


@pytest.mark.parametrize("given", [1 + np.arange(30) % 3, 2])
@pytest.mark.parametrize(
    ("make", "name"), [(linear, "hours"), (lambda: pno.Knapsack([1] * 6, 5), "capacity")]
)
def test_a_known_parameter_does_not_fall_back_on_the_placeholder(make, name, given):
    method = fitted(make(), **{name: given})
    for model, rows in [
        (method, X),
        (method, pno.Arrays(X, problem=make())),
        ("run/checkpoints/best.ckpt", X),
    ]:
        with pytest.raises(pno.InputError, match=f"{name} was known for each sample"):
            pno.predict(model, rows)
    assert method.decide(X, **{name: 2}).sum(dim=1).eq(2).all()


def test_the_problem_may_hold_the_value_that_is_meant():
    assert fitted(pno.Knapsack([1] * 6, 2), capacity=2).decide(X).sum() == 2 * 30
    method = fitted(pno.Knapsack([1] * 6, 5), capacity=2)
    (taken,) = pno.predict(method, X, problem=pno.Knapsack([1] * 6, 1)).values()
    assert taken.sum() == 30


@pytest.mark.parametrize("make", [linear, from_cvxpy, lambda: pno.BipartiteMatching(2, 3)])
def test_transposed_targets_are_refused(make):
    for targets in (VALUES, VALUES.reshape(30, 6), VALUES[:, None]):
        pno.Arrays(X, targets, problem=make()).setup()
    with pytest.raises(pno.InputError, match=r"shape \[3, 2\] for a sample.*is \[2, 3\]"):
        pno.Arrays(X, VALUES.transpose(0, 2, 1), problem=make()).setup()


def test_forgotten_recourse_is_pointed_out():
    order, short, spare = (cp.Variable(name=n, nonneg=True) for n in ("order", "short", "spare"))
    balance = order + short - spare == cp.Parameter(name="demand")
    model = cp.Problem(cp.Minimize(3 * short + spare), [balance])
    demand = np.r_[1 + X[:24, 0], np.zeros(6)]
    data = pno.Arrays(X, demand, problem=pno.from_cvxpy(model, recourse=["short"]))
    with pytest.warns(UserWarning, match="beyond repair.*`recourse`"):
        pno.evaluate(pno.fit(pno.Regressor(), data), data)
