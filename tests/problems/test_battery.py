"""A battery's starting charge by sample, and its one-way periods."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import pno_lightning as pno

SIZES = {"periods": 4, "capacity": 2, "max_charge": 1, "max_discharge": 0.8, "efficiency": 0.7}


def best_profit(prices, start, may_charge=(1,) * 4, may_discharge=(1,) * 4):
    gained = np.kron([0.7, -1], np.tri(4))
    room = np.repeat([2 - 2 * start, 2 * start], 4)
    bounds = [(0, most) for most in (*may_charge, *(0.8 * np.array(may_discharge)))]
    return -linprog(np.r_[prices, -prices], np.vstack([gained, -gained]), room, bounds=bounds).fun


def profit(prices, plan):
    return (prices * np.asarray(plan["discharge"] - plan["charge"])).sum(axis=-1)


def test_each_day_of_a_table_starts_with_its_own_charge():
    rng = np.random.default_rng(0)
    prices, starts = rng.uniform(1, 9, (10, 4)), rng.random(10)
    rows = {"day": np.arange(40) // 4, "price": prices.ravel(), "full": starts.repeat(4)}
    rows = pd.DataFrame(rows).assign(guess=prices.ravel() + rng.normal(size=40))
    columns = {"instance": "day", "predict": {"prices": "price"}, "known": {"start": "full"}}
    table = pno.Table(rows, problem=pno.Battery(**SIZES), **columns)
    plan = pno.predict(pno.fit(pno.Forecast("guess"), table), rows)
    for day, own in plan.groupby("day"):
        guess = own.guess.to_numpy()
        assert profit(guess, own) == pytest.approx(best_profit(guess, starts[day]))


def test_a_start_that_is_no_share_is_refused():
    with pytest.raises(pno.InputError, match="start has 40"):
        pno.Oracle(pno.Battery(**SIZES)).solve([[1, 2, 3, 4]], start=[40])


def test_one_way_is_the_best_choice_of_directions():
    prices = np.random.default_rng(0).normal(-1, 3, (4, 4))
    problem = pno.Battery(**SIZES, start=0.9, one_way=True)
    plan = problem.by_name(pno.Oracle(problem).solve(prices))
    assert not (plan["charge"] * plan["discharge"]).any()
    ways = np.array(list(itertools.product([0, 1], repeat=4)))
    best = [max(best_profit(own, 0.9, way, 1 - way) for way in ways) for own in prices]
    assert profit(prices, plan) == pytest.approx(best, rel=1e-6)
    assert sum(best) < sum(best_profit(own, 0.9) for own in prices) - 0.1
