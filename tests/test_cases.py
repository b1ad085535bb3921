"""Small inputs with known answers, of the kinds that break other tools."""

import copy
import pickle

import pytest
import torch
from helpers import Linear, Minimised, MinimisedKnapsack, tensor

import pno_lightning as pno

TRUE = tensor([[3, 2, 1]])


@pytest.fixture
def oracle(backend):
    return pno.Oracle(pno.Knapsack([1, 1, 1], 1), backend)


def test_perfect_prediction_costs_nothing(oracle):
    assert pno.spo_plus(TRUE, TRUE, oracle).tolist() == [0]
    assert pno.regret(TRUE, TRUE, oracle).tolist() == [0]


@pytest.mark.parametrize(("kind", "sign"), [(pno.Knapsack, 1), (MinimisedKnapsack, -1)])
def test_reversed_prediction(backend, kind, sign):
    oracle = pno.Oracle(kind([1, 1, 1], 1), backend)
    predicted = tensor([[1, 2, 3]], requires_grad=True)
    loss = pno.spo_plus(sign * predicted, sign * TRUE, oracle)
    loss.backward()
    assert loss.tolist() == [6]
    assert predicted.grad.tolist() == [[-2, 0, 2]]
    assert pno.regret(sign * predicted, sign * TRUE, oracle).tolist() == [2]


def test_cover_meets_negative_costs(solver):
    oracle = pno.Oracle(Minimised([[-1, -1]], [-1]), solver)
    predicted = tensor([[0, 0]], requires_grad=True)
    loss = pno.spo_plus(predicted, tensor([[1, 2]]), oracle)
    loss.backward()
    assert loss.tolist() == [2]
    assert predicted.grad.tolist() == [[0, -2]]


def test_zero_prediction_learns_nothing_from_the_last_solve(oracle):
    oracle.solve(TRUE)
    assert pno.regret(0 * TRUE, TRUE, oracle).tolist() == [3]


def test_capacity_for_each_sample(oracle):
    values = TRUE.repeat(2, 1)
    assert (oracle.solve(values, capacity=[1, 2]) * values).sum(1).tolist() == [3, 5]


def test_sizes_share_a_batch(oracle):
    decisions = oracle.solve([[3, 2, 1], [1, 5, 9]], mask=[[1, 1, 1], [1, 1, 0]])
    assert decisions.tolist() == [[1, 0, 0], [0, 1, 0]]


def test_negative_capacity_names_its_sample(oracle):
    with pytest.raises(pno.InfeasibleError, match=r"sample 1 .*capacity"):
        oracle.solve(TRUE.repeat(2, 1), capacity=[1, -1])


def test_two_weight_rows(backend):
    problem = pno.Knapsack([[1, 1, 1], [3, 1, 1]], [2, 2])
    assert pno.Oracle(problem, backend).solve(TRUE).tolist() == [[0, 1, 1]]


def test_not_the_relaxation(backend):
    assert pno.Oracle(pno.Knapsack([2, 2], 3), backend).solve([[3, 2]]).tolist() == [[1, 0]]


@pytest.mark.parametrize("weights", [[1, 1, 1], [2, 3, 2], [2.5, 2.6, 2.7]])
def test_small_difference_between_large_values(backend, weights):
    oracle = pno.Oracle(pno.Knapsack(weights, max(weights)), backend)
    assert pno.regret(TRUE, tensor([[1e8, 1e8 + 1, 0]]), oracle).tolist() == [1]


@pytest.mark.parametrize("scale", [1e-9, 1e12, 1e-300, 1e300])
def test_scale_of_values(oracle, scale):
    assert oracle.solve(TRUE * scale).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("scale", [1e-12, 0.1, 1e12])
def test_scale_of_weights(backend, scale):
    problem = pno.Knapsack([1 * scale, 2 * scale, 2.5 * scale], 3 * scale)
    assert pno.Oracle(problem, backend).solve(TRUE).tolist() == [[1, 1, 0]]


def test_decimal_weights_fit_as_written(backend):
    for weights in ([0.1, 0.2], [0.1, 0.1, 0.1]):
        oracle = pno.Oracle(pno.Knapsack(weights, 0.3), backend)
        assert oracle.solve(torch.ones(1, len(weights))).all()


def test_any_precision_or_layout(oracle):
    strided = tensor([[3, 1], [2, 2], [1, 3]]).T
    for values in (strided, strided.bfloat16(), strided.half(), strided.long(), strided.numpy()):
        assert oracle.solve(values).tolist() == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -float("inf")])
def test_no_decision_on_nan(oracle, bad):
    values, true = tensor([[3, 2, 1], [1, bad, 3]]), TRUE.repeat(2, 1)
    for call in (
        lambda: oracle.solve(values),
        lambda: oracle.solve_regularized(values, 1),
        lambda: oracle.solve(true, weights=values),
        lambda: pno.spo_plus(values, true, oracle),
        lambda: pno.qptl(true, values, oracle, 1),
        lambda: pno.regret(true, values, oracle),
    ):
        with pytest.raises(pno.InputError, match="sample 1 "):
            call()


@pytest.mark.parametrize("rows", [[[1, 1]], [[1, 1], [1, 1]], [[1, 1], [0, 0]]])
def test_quadratic_with_redundant_rows(solver, rows):
    oracle = pno.Oracle(Linear(rows, [row[0] for row in rows], equal=True), solver)
    values = tensor([[2, 1]], requires_grad=True)
    x = oracle.solve_regularized(values, 1)
    x[0, 0].backward()
    assert x[0].tolist() == pytest.approx([0.75, 0.25], abs=1e-10)
    assert values.grad[0].tolist() == pytest.approx([0.25, -0.25], abs=1e-10)


def test_tiny_gamma_in_single_precision(solver):
    oracle = pno.Oracle(Linear([[1, 1]], [1], equal=True), solver)
    x = oracle.solve_regularized(torch.tensor([[2.0, 1.0]]), 1e-6)
    assert x.dtype == torch.float32
    assert x[0].tolist() == pytest.approx([1, 0], abs=1e-9)


def test_infeasible_equality(solver):
    oracle = pno.Oracle(Linear([[1, 1]], [1], equal=True), solver)
    values, rhs = torch.ones(2, 2), [[1], [3]]
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve_regularized(values, 1, rhs=rhs)
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve(values, rhs=rhs)


@pytest.mark.parametrize("gamma", [0, -1, float("nan"), float("inf")])
def test_gamma_must_be_positive(oracle, gamma):
    with pytest.raises(pno.InputError, match="γ"):
        oracle.solve_regularized(TRUE, gamma)


def test_used_oracle_copies(oracle):
    expected = oracle.solve(TRUE), oracle.solve_regularized(TRUE, 1)
    for twin in (copy.deepcopy(oracle), pickle.loads(pickle.dumps(oracle))):
        assert torch.equal(twin.solve(TRUE), expected[0])
        assert torch.equal(twin.solve_regularized(TRUE, 1), expected[1])
