import numpy as np
import pytest
from helpers import feasible_subsets
from scipy.optimize import LinearConstraint, milp

from pno_lightning.problems.knapsack import frontier


def test_small_knapsacks_of_any_signs_match_brute_force():
    rng = np.random.default_rng(0)
    for trial in range(400):
        gain, weight = rng.normal(1, 1.5, (2, 9)).round(trial % 3) * (rng.random((2, 9)) < 0.9)
        capacity = round(rng.uniform(0, 6), trial % 3)
        chosen = frontier.best_set(gain, weight, capacity)
        assert chosen @ weight <= capacity + 1e-11
        assert chosen @ gain == pytest.approx(
            (feasible_subsets(weight[None], capacity) @ gain).max()
        )


def test_weights_that_are_much_alike_match_scipy():
    rng = np.random.default_rng(0)
    gain, weight = rng.uniform(1, 100, 120), rng.uniform(480, 520, 120)
    expected = milp(
        -gain,
        integrality=1,
        bounds=(0, 1),
        constraints=LinearConstraint(weight, ub=10_200),
        options={"mip_rel_gap": 0},
    )
    assert frontier.best_set(gain, weight, 10_200) @ gain == pytest.approx(-expected.fun)


def test_too_many_sets_leave_the_sample_to_a_solver(monkeypatch):
    monkeypatch.setattr(frontier, "MAX_SETS", 100)
    weight = np.random.default_rng(0).random(20)
    assert np.isnan(frontier.best_set(weight, weight, 5.0)).all()
