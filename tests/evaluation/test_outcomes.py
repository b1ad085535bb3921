"""Plans under predictions that are wrong, or that leave the model without an optimum."""

import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

import pno_lightning as pno

LIMITS = {"constraint_names": ["limit[0]", "limit[1]"], "sense": "max", "predicted": []}


@pytest.mark.parametrize("integer", [False, True])
def test_recourse_matches_two_separate_solves(backend, integer):
    rng = np.random.default_rng(0)
    matrix, gains = np.array([[2, 1, -1, 0], [1, 3, -0.5, -2]]), np.array([5, 6.1, -4, -3.3])
    model = {"known": gains, "upper": [6, 6, 40, 40], "integer": integer, "recourse": [2, 3]}
    oracle = pno.Oracle(pno.LinearProblem(matrix, [1, 1], **LIMITS, **model), backend)
    predicted, true = rng.uniform(2, 12, (2, 8, 2))
    regrets = pno.regret({"limit": predicted}, {"limit": true}, oracle)

    def best(rhs, first=((0, 6), (0, 6))):
        return linprog(-gains, matrix, rhs, bounds=[*first, (0, 40), (0, 40)], integrality=integer)

    for guess, truth, regret in zip(predicted, true, regrets, strict=True):
        fixed = [(value, value) for value in best(guess).x[:2]]
        assert regret == pytest.approx(best(truth, fixed).fun - best(truth).fun, abs=1e-7)


def shop(**settings):
    model = {"known": [3, 2], "upper": 5} | settings
    return pno.LinearProblem([[1, 1], [2, 1]], [9, 9], **LIMITS, **model)


def test_a_plan_beyond_repair_is_never_scored_as_a_number():
    given = {"limit": [[9, 9], [4, 9]]}, {"limit": [[3, 9], [5, 9]]}
    assert pno.regret(*given, pno.Oracle(shop(recourse=[1], known=[5, 2]))).tolist() == [
        np.inf,
        0.5,
    ]
    with pytest.raises(pno.InputError, match="doesn't say what happens"):
        pno.regret(*given, pno.Oracle(shop()))


@pytest.mark.parametrize("correction", ["nearest", "scale"])
def test_corrections_of_any_model_match_brute_force(backend, correction):
    predicted, true = np.random.default_rng(0).uniform(1, 12, (2, 10, 2))
    oracle = pno.Oracle(shop(integer=True, correction=correction, move_price=0.5), backend)
    regrets, plans = (
        pno.regret({"limit": predicted}, {"limit": true}, oracle),
        oracle.solve(limit=predicted),
    )
    grid = np.array(list(itertools.product(range(6), repeat=2)))
    for plan, limit, regret in zip(plans.numpy(), true, regrets, strict=True):
        scaled = np.floor(np.linspace(0, 1, 601)[:, None] * plan + 1e-9)
        options, feasible = (
            own[(own @ [[1, 2], [1, 1]] <= limit).all(axis=1)]
            for own in (scaled if correction == "scale" else grid, grid)
        )
        moved, worth = min((np.abs(x - plan).sum(), -x @ [3, 2]) for x in options)
        assert regret == pytest.approx((feasible @ [3, 2]).max() + worth + 0.5 * moved)


def test_a_prediction_that_is_unbounded_gets_the_nearest_bounded_decision(backend):
    cover = pno.LinearProblem(
        [[1, 2, 1]], [4], sense="min", relations=">=", upper=[np.inf, np.inf, 1]
    )
    oracle, true = pno.Oracle(cover, backend), torch.tensor([[3.0, 1, 2]] * 2)
    predicted = torch.tensor([[-1.0, 5, -1], [1, 5, 9]], requires_grad=True)
    assert oracle.decide({"values": predicted}, {}).tolist() == [[3, 0, 1], [4, 0, 0]]
    assert pno.regret(predicted, true, oracle).tolist() == [9, 10]
    for loss in (pno.spo_plus, pno.fenchel_young, pno.blackbox, pno.perturbation_gradient):
        assert (
            torch.autograd.grad(loss(predicted, true, oracle).sum(), predicted)[0].isfinite().all()
        )
    assert pno.Oracle(cover, backend, predicts=["values"]).solve(predicted)[0].tolist() == [3, 0, 1]
    with pytest.raises(pno.InputError, match=r"sample 0 .*unbounded"):
        pno.regret(true, predicted, oracle)


@pytest.mark.parametrize("relation", [">=", "="])
@pytest.mark.parametrize("integer", [False, True])
def test_a_prediction_that_is_infeasible_is_met_as_far_as_it_can_be(backend, relation, integer):
    problem = pno.LinearProblem(
        [[1, 1], [1, 2]], [1, 8], sense="min", relations=[relation, "<="], values=[2, 1], upper=6,
        integer=integer, constraint_names=["need", "hours"], correction="nearest",
    )  # fmt: skip
    oracle = pno.Oracle(problem, backend)
    assert oracle.decide({"need": [3, 50, -4]}, {}).tolist() == [[0, 3], [6, 1], [0, 0]]
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.decide({"need": [3, 3]}, {"hours": [8, -1]})
    with pytest.raises(pno.InfeasibleError, match="sample 0 "):
        pno.regret({"need": [3]}, {"need": [50]}, oracle)


class Careless(pno.Knapsack):
    def fits(self, decisions, parameters):
        return np.ones(len(decisions), bool)

    def solve(self, gains, mask, parameters):
        return np.ones_like(gains)


class Fussy(pno.Knapsack):
    def fits(self, decisions, parameters):
        return decisions[:, 0] == 0


@pytest.mark.parametrize("kind", [Careless, Fussy])
def test_a_decision_must_pass_both_the_formulation_and_an_own_check(kind):
    with pytest.raises(pno.SolverError, match="breaks a constraint"):
        pno.Oracle(kind([1, 1], 1)).solve([[2, 1]])


def test_a_function_whose_plans_cant_be_checked_takes_no_predicted_constraint():
    oracle = pno.Oracle(
        pno.FunctionProblem(lambda v, weights: weights < 2, "max", per_item=["weights"])
    )
    with pytest.raises(pno.InputError, match="doesn't say what happens"):
        pno.regret({"weights": [[1, 1]]}, {"weights": [[1, 3]]}, oracle, values=[[1, 1]])
