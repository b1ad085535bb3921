"""The manual's models with recourse, against second stages that are worked out here."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, code_blocks
from scipy.optimize import linprog

import pno_lightning as pno

pytest.importorskip("cvxpy")


def newsvendor(day):
    gap = day.demand - day.order
    return np.maximum(9 * gap, -2 * gap).sum() - 9 * max(day.demand.sum() - 190, 0)


def production(day):
    running = np.tril(np.ones((4, 4)))
    prices, need = np.repeat([1, 6], 4) + np.tile(running.sum(axis=0) / 2, 2), running @ day.demand

    def cost(on, least, most):
        bounds = [*zip(least, most, strict=True), *[(0, None)] * 4]
        return 40 * sum(on) + linprog(prices, -np.tile(running, 2), -need, bounds=bounds).fun

    setups = np.array(list(itertools.product([0, 1], repeat=4)))
    return cost(day.on, day.make, day.make) - min(cost(on, 0 * on, 120 * on) for on in setups)


def blend(day):
    best = linprog([3, 4, 5, 40], [[*-day.grade, -1]], [-20], bounds=[(0, 30)] * 3 + [(0, None)])
    return day.tonnes @ [3, 4, 5] + 40 * max(20 - day.grade @ day.tonnes, 0) - best.fun


@pytest.mark.parametrize("number", range(6))
def test_each_goes_from_a_file_to_a_plan_that_is_scored_rightly(number):
    code, regret = code_blocks("docs/recourse_examples.md", "python")[number], number // 2
    assert len(code.splitlines()) < 25
    shutil.copytree(ROOT / "examples", "examples")
    exec(code, names := {})
    assert len(names["plan"]) in (3, 4) and names["plan"].iloc[:, -1].sum() > 0
    scores = pno.evaluate(names["method"], names["table"])
    history = pd.read_csv(f"examples/{['demand', 'demand', 'assays'][regret]}.csv")
    days = pno.predict(
        names["method"], history[history.day > history.day.max() - scores["samples"]]
    )
    regrets = [[newsvendor, production, blend][regret](day) for _, day in days.groupby("day")]
    assert scores["regret"] == pytest.approx(np.mean(regrets), rel=1e-5)
