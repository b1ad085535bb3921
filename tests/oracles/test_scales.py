"""A decision is the same in any unit, and beside huge numbers, on every back end."""

import itertools

import numpy as np
import pytest
from helpers import Linear
from scipy import optimize

import pno_lightning as pno

MODELS = 5


def oracle_of(backend, matrix, rhs, **options):
    """The native methods may hand on a badly scaled sample, which only `auto` lets them do."""
    return pno.Oracle(Linear(matrix, rhs, **options), backend.replace("native", "auto"))


def random_model(seed, mixed):
    """Feasible and bounded, with some free variables, and SciPy's optima for random values."""
    rng = np.random.default_rng(seed)
    size, rows = rng.integers(3, 9), rng.integers(2, 6)
    matrix = rng.normal(size=(rows, size)) * (rng.random((rows, size)) < 0.7)
    matrix = np.vstack([matrix, rng.uniform(0.5, 2, size)])
    integer, equal = (rng.random(size) < 0.4) & mixed, np.arange(rows + 1) < seed % 2
    inside = np.where(integer, rng.integers(0, 3, size), rng.uniform(0, 3, size))
    rhs = matrix @ inside + rng.uniform(0.1, 2, rows + 1) * ~equal
    lower = np.where(rng.random(size) < 0.2, -2.0, 0.0)
    upper = np.where(rng.random(size) < 0.4, 4.0, np.inf)
    values = rng.normal(size=(3, size))
    rules = {
        "constraints": (matrix, np.where(equal, rhs, -np.inf), rhs),
        "bounds": (lower, upper),
        "options": {"mip_rel_gap": 0},
    }
    optima = np.array([optimize.milp(-v, integrality=integer, **rules).x for v in values])
    options = {"equal": equal, "lower": lower, "upper": upper, "integer": integer}
    return rng, matrix, rhs, options, values, optima


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("changed", ["values", "rows", "variables", "all variables", "everything"])
def test_a_decision_does_not_change_with_a_unit(backend, changed, mixed):
    for seed in range(MODELS):
        rng, matrix, rhs, options, values, optima = random_model(seed, mixed)
        sizes = {"values": (3, 1), "rows": len(rhs), "variables": len(matrix.T), "all variables": 1}
        money, rows, units, common = (
            10 ** (rng.uniform(-1, 1, size) * (changed in (name, "everything")) * decades)
            for (name, size), decades in zip(sizes.items(), [15, 9, 6, 9], strict=True)
        )
        if changed == "everything":
            common = common ** (1 / 3)  # 1e20 would mean no limit
        units = np.where(options["integer"], 1, units * common)
        options |= {name: options[name] / units for name in ("lower", "upper")}
        oracle = oracle_of(backend, matrix * rows[:, None] * units, rhs * rows, **options)
        found = oracle.solve(values * units * money).numpy() * units
        np.testing.assert_allclose(found, optima, atol=1e-5, err_msg=f"seed {seed}")


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("huge", [1e9, 1e14, 9e19, 1e20, 1e100])
def test_a_decision_does_not_change_with_a_spare_limit(backend, huge, mixed):
    for seed in range(MODELS):
        rng, matrix, rhs, options, values, optima = random_model(seed, mixed)
        spare = rng.normal(size=(seed % 3 * 4, matrix.shape[1]))
        options["upper"] = np.minimum(options["upper"], huge)
        options["equal"] = np.append(options["equal"], np.zeros(len(spare), bool))
        limits = np.append(rhs, np.full(len(spare), huge))
        found = oracle_of(backend, np.vstack([matrix, spare]), limits, **options).solve(values)
        np.testing.assert_allclose(found, optima, atol=1e-5, err_msg=f"seed {seed}")


@pytest.mark.parametrize("huge", [1e12, 1e19])
def test_a_huge_limit_that_binds_is_kept(backend, huge):
    oracle = oracle_of(backend, [[1, 0], [1, -1]], [3, 1], upper=huge, integer=False)
    assert oracle.solve([[1.0, 1.0]]).tolist() == [[3, huge]]


@pytest.mark.parametrize("huge", [1e9, 1e15, 1e19, 1e20, 1e30])
@pytest.mark.parametrize("unit", [1e-9, 1])
def test_a_flow_beside_a_huge_capacity(backend, huge, unit):
    oracle = pno.Oracle(pno.MaxFlow([(0, 1), (1, 2), (2, 3), (0, 2)], 0, 3), backend)
    flows = oracle.solve(np.array([[huge, 5 * unit, 6 * unit, 2 * unit]]))
    np.testing.assert_allclose(flows / unit, [[4, 4, 6, 2]])


@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e15, 1e18])
@pytest.mark.parametrize("integer", [False, True])
def test_a_huge_penalty_drowns_no_value(backend, penalty, integer):
    options = {"upper": [1, 1, 1, np.inf], "integer": [integer] * 3 + [False]}
    oracle = oracle_of(backend, [[4, 3, 3, -1]], [6], **options)
    found = oracle.solve(np.array([[0.5, 0.3, 0.3, -penalty]]))
    best = 0.6 if integer else 0.7
    assert found.numpy() @ [0.5, 0.3, 0.3, -penalty] == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("big", [1e6, 1e10, 1e13])
def test_a_big_m_lets_nothing_leak(backend, big):
    rng, eye = np.random.default_rng(0), np.eye(3)
    matrix = np.block([[eye, -big * eye], [-np.ones(3), np.zeros(3)]])
    options = {"upper": [np.inf] * 3 + [1] * 3, "integer": [False] * 3 + [True] * 3}
    costs = np.hstack([rng.uniform(1, 2, (6, 3)), rng.uniform(1, 9, (6, 3))])
    found = oracle_of(backend, matrix, [0, 0, 0, -5], **options).solve(-costs)
    chosen = eye[(5 * costs[:, :3] + costs[:, 3:]).argmin(axis=1)]
    np.testing.assert_allclose(found, np.hstack([5 * chosen, chosen]), atol=1e-9)


@pytest.mark.parametrize("odd", [1e-30, 1e-17, 1e-11, 1e13])
def test_one_odd_coefficient_spoils_nothing(backend, odd):
    for row, column in itertools.product(range(2), range(3)):
        matrix, values = np.array([[1, 1, 2.0], [1, 3, 0.5]]), np.array([[3, 2, 3.5]])
        clean, upper = matrix.copy(), np.full(3, 3.0)
        matrix[row, column], clean[row, column] = odd, 0
        upper[column] = 3 * (odd < 1)
        best = -optimize.milp(
            -values[0], constraints=(clean, -np.inf, [4, 6]), bounds=(0, upper)
        ).fun
        found = oracle_of(backend, matrix, [4, 6], upper=3, integer=False).solve(values)
        assert found.numpy() @ values[0] == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_infeasible_and_unbounded_in_any_unit(backend, unit):
    matrix, options = [[1, 0], [-1, 0]], {"upper": [1e18, np.inf], "integer": False}
    with pytest.raises(pno.InfeasibleError):
        oracle_of(backend, matrix, [unit, -1.001 * unit], **options).solve([[1, 1]])
    with pytest.raises(pno.InputError, match=r"sample 1 .*unbounded"):
        oracle_of(backend, matrix, [unit, 0], **options).solve([[1, -1], [1, 1]])


@pytest.mark.parametrize("dust", [1e-17, -3e-16, 1e-12])
def test_a_starting_charge_of_rounding_error_is_none(backend, dust):
    eye, prices = np.eye(12), np.random.default_rng(0).normal(3, 1, (6, 12))
    matrix = np.hstack([-0.9 * eye, eye / 0.9, eye - np.eye(12, k=-1)])
    oracle = oracle_of(backend, matrix, 0 * eye[0], equal=True, upper=2, integer=False)
    values = np.hstack([-prices, prices, 0 * prices])
    found = oracle.solve(values, rhs=dust * eye[:1])
    np.testing.assert_allclose(found, oracle.solve(values), atol=1e-10)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_lot_sizing_is_the_same_under_a_huge_big_m(backend, unit):
    rng, eye = np.random.default_rng(46), np.eye(5)
    rhs, costs = np.append(rng.integers(0, 6, 5), np.zeros(5)), rng.random((3, 15))
    costs[:, 10:] *= 5
    is_switch = np.arange(15) >= 10
    options = {"equal": np.arange(10) < 5, "upper": np.where(is_switch, 1, np.inf)}
    found = []
    for big in (30, 1e9):
        matrix = np.block(
            [[eye, np.eye(5, k=-1) - eye, 0 * eye], [eye, 0 * eye, -big * unit * eye]]
        )
        oracle = oracle_of(backend, matrix, rhs * unit, integer=is_switch, **options)
        found.append(oracle.solve(-costs / np.where(is_switch, 1, unit)))
    np.testing.assert_allclose(*found, atol=1e-7 * unit)
