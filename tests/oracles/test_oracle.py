"""The back ends against brute force, and against their own history."""

import multiprocessing

import numpy as np
import pytest
import torch
from helpers import Linear, feasible_subsets, incidence, python, tensor

import pno_lightning as pno
from pno_lightning.oracles import threads

WEIGHTS = {
    "unit": lambda rng, n: np.ones((1, n)),
    "equal": lambda rng, n: np.full((1, n), 0.7),
    "integer": lambda rng, n: rng.integers(0, 7, (1, n)),
    "large integer": lambda rng, n: rng.integers(1, 10**8, (1, n)),
    "real": lambda rng, n: rng.random((1, n)),
    "signed": lambda rng, n: rng.integers(-3, 6, (1, n)),
    "rows": lambda rng, n: rng.integers(0, 7, (3, n)),
    "signed real rows": lambda rng, n: rng.normal(0.5, 1, (2, n)),
}


def awkward_values(rng, size):
    """Ties, negatives and zeros, then reals, then near-ties."""
    ties = rng.integers(-2, 4, (6, size))
    near = ties[:2] + 1e-8 * rng.random((2, size))
    return np.vstack([ties, np.zeros(size), np.ones(size), rng.normal(size=(3, size)), near])


def assert_optimal(decision, values, matrix, rhs, mask=True):
    subsets = feasible_subsets(matrix, rhs)
    subsets = subsets[(subsets <= mask).all(axis=1)]
    assert (subsets == decision.numpy()).all(axis=1).any()
    assert decision.numpy() @ values == pytest.approx((subsets @ values).max(), abs=1e-9)


@pytest.mark.parametrize("kind", WEIGHTS)
def test_knapsack_matches_brute_force(backend, kind):
    rng = np.random.default_rng(1)
    for size in [1, 2, 3, 5, 6, 7, 8, 9, 9, 10]:
        weights = WEIGHTS[kind](rng, size)
        capacity = np.round(np.abs(weights).sum(axis=1) * rng.choice([0, 0.3, 0.5, 1.2]), size % 2)
        values = awkward_values(rng, size)
        decisions = pno.Oracle(pno.Knapsack(weights, capacity), backend).solve(values)
        for decision, row in zip(decisions, values, strict=True):
            assert_optimal(decision, row, weights, capacity)


@pytest.mark.parametrize("kind", WEIGHTS)
def test_per_sample_knapsacks_match_brute_force(backend, kind):
    rng = np.random.default_rng(2)
    values = awkward_values(rng, 8)
    weights = np.array([WEIGHTS[kind](rng, 8) for _ in values])
    capacity = np.abs(weights).sum(axis=2) * rng.random(weights.shape[:2])
    mask = rng.random(values.shape) < 0.8
    mask[0] = False
    oracle = pno.Oracle(pno.Knapsack(), backend)
    decisions = oracle.solve(values, mask=mask, weights=weights, capacity=capacity)
    for sample in zip(decisions, values, weights, capacity, mask, strict=True):
        assert_optimal(*sample)


@pytest.mark.parametrize(("left", "right"), [(1, 1), (1, 4), (3, 1), (3, 3), (2, 5), (4, 3)])
@pytest.mark.parametrize("kept", [1.0, 0.6])
def test_matching_matches_brute_force(backend, left, right, kept):
    rng = np.random.default_rng(3)
    values = awkward_values(rng, left * right)
    mask = rng.random(values.shape) < kept
    decisions = pno.Oracle(pno.BipartiteMatching(left, right), backend).solve(values, mask)
    for decision, row, edges in zip(decisions, values, mask, strict=True):
        assert_optimal(decision, row, incidence(left, right), 1, edges)


@pytest.mark.parametrize("kind", ["integer", "real", "rows"])
def test_larger_knapsacks_agree(solver, kind):
    rng = np.random.default_rng(4)
    weights = WEIGHTS[kind](rng, 48)
    problem = pno.Knapsack(weights, weights.sum(axis=1) // 2)
    values = torch.tensor(rng.random((6, 48)) + 1e4 * (np.arange(48) == 0))
    decisions = [pno.Oracle(problem, name).solve(values) for name in ("native", solver)]
    assert torch.equal(*decisions)


@pytest.mark.parametrize(
    "problem",
    [
        pno.Knapsack([1] * 9, 3),
        pno.Knapsack([1, 2, 3] * 3, 6),
        pno.Knapsack([[1, 2, 3] * 3, [2, 1, 1] * 3], [6, 5]),
        pno.BipartiteMatching(3, 3),
    ],
)
@pytest.mark.parametrize("varying", [False, True])
def test_ties_owe_nothing_to_history_batch_or_threads(backend, problem, varying, monkeypatch):
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-12)
    values = torch.randint(0, 3, (40, 9)).double()
    known = {"mask": torch.rand(40, 9) < 0.8} if varying else {}
    if varying and isinstance(problem, pno.Knapsack):
        known["weights"] = torch.randint(0, 3, (40, *problem.parameters["weights"].value.shape[1:]))
        known["weights"][::2] = 1

    def solve(oracle, index):
        return oracle.solve(values[index], **{name: v[index] for name, v in known.items()})

    serial, parallel = (pno.Oracle(problem, backend, threads=count) for count in (1, 3))
    expected, order = solve(serial, torch.arange(40)), torch.randperm(40)
    assert torch.equal(torch.cat([solve(serial, i) for i in order.split(1)]), expected[order])
    for _ in range(2):
        assert torch.equal(solve(parallel, order), expected[order])


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [1, 1, 1, 2], [0.9, 0.9, 0.9, 1.5]])
def test_native_ties_go_to_earlier_items_and_zeros_stay_out(weights):
    oracle = pno.Oracle(pno.Knapsack(weights, 2), "native")
    assert oracle.solve([[1, 1, 1, 0], [0, 0, 1, 0]]).tolist() == [[1, 1, 0, 0], [0, 0, 1, 0]]


def test_error_in_another_thread_names_the_right_sample(solver, monkeypatch):
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-12)
    oracle = pno.Oracle(Linear([[1, 1]], [1]), solver, threads=3)
    oracle.solve(torch.ones(9, 2))
    with pytest.raises(pno.InfeasibleError, match="sample 7 "):
        oracle.solve(torch.ones(9, 2), rhs=[[1]] * 7 + [[-1], [1]])


def test_infeasible_across_rows(backend):
    oracle = pno.Oracle(pno.Knapsack([[2, 0], [-2, 0]]), backend)
    with pytest.raises(pno.InfeasibleError, match="sample 1 "):
        oracle.solve(torch.ones(2, 2), capacity=[[2, 0], [1, -1]])


@pytest.mark.parametrize("integer", [False, True])
def test_unbounded(solver, integer):
    oracle = pno.Oracle(Linear([[1, -1]], [1], upper=np.inf, integer=integer), solver)
    with pytest.raises(pno.InputError, match=r"sample 1 .*unbounded"):
        oracle.solve([[-1, -1], [1, 1]])


def test_mixed_integer(solver):
    problem = Linear([[2, 1]], [5.5], upper=[9, 0.9], integer=[True, False])
    assert pno.Oracle(problem, solver).solve([[3, 1]])[0].tolist() == pytest.approx([2, 0.9])


def test_search_past_its_limit_is_handed_on():
    # All of one ratio, and no subset fills the capacity: no bound ever prunes.
    weights = np.array([2.0] * 59 + [4.0]) / 3
    problem, values = pno.Knapsack(weights, 61 / 3), np.array([np.arange(60.0), weights])
    assert pno.Oracle(problem).solve(values)[1].numpy() @ weights == pytest.approx(20)


def test_licence_limit(gurobi, caplog):
    problem, values = Linear(np.ones((1, 2001)), [2], integer_vertices=True), torch.rand(1, 2001)
    try:
        pno.Oracle(problem, "gurobi").solve(values)
        pytest.skip("this Gurobi licence has no size limit")
    except pno.LicenceError as error:
        message = str(error)
    assert "2,001 variables" in message
    assert "highs" in message
    oracle = pno.Oracle(problem, "solver")
    with caplog.at_level("INFO", "pno_lightning"):
        for _ in range(2):
            assert set(oracle.solve(values)[0].nonzero()[:, 0].tolist()) == set(
                values.topk(2)[1][0].tolist()
            )
    assert caplog.text.count("highs back end") == 1


def test_absent_licence_and_no_lightning(tmp_path):
    (tmp_path / "gurobi.lic").write_text("TYPE=NODE\n")
    script = """
import sys, pno_lightning as pno
class Pick(pno.Problem):
    def formulation(self, size, parameters):
        return pno.Formulation.from_matrix([[1] * size], 1)
oracle = pno.Oracle(Pick(), "solver")
print(pno.regret([[1, 2]], [[5, 2]], oracle).tolist(), "lightning" in sys.modules)
pno.Oracle(Pick(), "gurobi").solve([[1, 2]])
"""
    result = python("-c", script, GRB_LICENSE_FILE=str(tmp_path / "gurobi.lic"))
    assert result.stdout == "[3.0] False\n"
    assert "with the highs back end" in result.stderr
    assert "LicenceError: Gurobi has no usable licence" in result.stderr


def _solve_in_child(oracle, values, queue):
    torch.set_num_threads(1)
    queue.put(oracle.solve(values).tolist())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_worker(backend, monkeypatch):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("no fork on this system")
    monkeypatch.setattr(threads, "WORTH_A_THREAD", 1e-12)
    oracle, values = pno.Oracle(pno.Knapsack([1, 2, 3], 3), backend, threads=2), torch.rand(6, 3)
    expected = [oracle.solve(values).tolist() for _ in range(2)][1]
    context = multiprocessing.get_context("fork")
    queue = context.Queue()
    context.Process(target=_solve_in_child, args=(oracle, values, queue), daemon=True).start()
    assert queue.get(timeout=30) == expected


def test_empty_batch(backend):
    for problem in (pno.Knapsack([1, 2, 3, 4], 3), pno.BipartiteMatching(2, 2)):
        oracle, nothing = pno.Oracle(problem, backend), torch.empty(0, 4)
        assert oracle.solve(nothing).shape == oracle.solve_regularized(nothing, 1).shape == (0, 4)


K = pno.Oracle(pno.Knapsack([1, 1, 1], 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: K.solve([1, 2, 3]), "add a batch dimension"),
        (lambda: K.solve([[1, 2]]), r"shape \[1, 2\]; expected \[B, 3\]"),
        (lambda: K.solve([[1, 2, 3], [1]]), "rectangular"),
        (lambda: K.solve([[1, 2, 3]], capcity=1), "Did you mean 'capacity'"),
        (lambda: K.solve([[1, 2, 3]], capacity=[1, 2]), "batch first"),
        (lambda: K.solve([[1, 2, 3]] * 3, weights=[1, 2, 3]), r"\[B, 3\]"),
        (lambda: K.solve([[1, 2, 3]], weights=[[1, 2]]), r"weights has shape \[1, 2\]"),
        (lambda: K.solve([[1, 2, 3]], mask=[[1, 0]]), "mask has shape"),
        (lambda: pno.Oracle(pno.Knapsack()).solve([[1]]), "needs capacity"),
        (lambda: pno.Oracle(K.problem, "gurobbi"), "Did you mean 'gurobi'"),
        (lambda: pno.Knapsack([1, float("nan")], 1), "weights must be finite"),
        (lambda: pno.Knapsack([1, 2], [1, 2]), "one a row"),
        (lambda: pno.Knapsack([1, 2], -1), "capacity"),
        (lambda: pno.BipartiteMatching(0, 2), "left"),
        (lambda: pno.spo_plus(torch.ones(2, 3), torch.ones(1, 3), K), "must be the same"),
        (
            lambda: K.solve_regularized([[1, 2, 3]], 1, capacity=torch.ones(1, requires_grad=True)),
            "no gradient",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pno.InputError, match=message):
        call()


def test_scoring_distrusts_decisions_and_optima():
    from pno_lightning.evaluation import score

    true = torch.tensor([[3.0, 2, 1]])
    with pytest.raises(pno.SolverError, match="breaks a constraint"):
        score(torch.tensor([[1.0, 1, 0]]), {"values": true}, {"values": true}, K)
    with pytest.raises(pno.SolverError, match="negative"):
        pno.regret(true, true, K, solution=torch.tensor([[0.0, 1, 0]]))


def test_spo_plus_bounds_regret_and_matches_its_definition():
    weights = np.array([[2, 3, 1, 4, 2]])
    oracle, subsets = (
        pno.Oracle(pno.Knapsack(weights, 6)),
        torch.tensor(feasible_subsets(weights, 6)).double(),
    )
    predicted, true = torch.randn(2, 50, 5, dtype=torch.float64)
    best = subsets[(true @ subsets.T).argmax(dim=1)]
    expected = ((2 * predicted - true) @ subsets.T).amax(dim=1) - (
        (2 * predicted - true) * best
    ).sum(1)
    loss = pno.spo_plus(predicted, true, oracle)
    assert torch.allclose(loss, expected)
    assert (loss >= pno.regret(predicted, true, oracle) - 1e-12).all()


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("problem", [pno.Knapsack([1] * 9, 3), pno.BipartiteMatching(3, 3)])
def test_cuda_gives_the_same_on_its_own_device(problem):
    oracle, values = pno.Oracle(problem), torch.randint(0, 4, (64, 9)).float()
    for solve in (oracle.solve, lambda batch: oracle.solve_regularized(batch, 1)):
        on_gpu = solve(values.cuda())
        assert on_gpu.is_cuda
        assert torch.allclose(on_gpu.cpu(), solve(values))


def test_huge_weights_never_give_an_overfull_knapsack(backend):
    rng = np.random.default_rng(0)
    for _ in range(60):
        weights = rng.integers(1, 4, 8) * 10**9 + rng.integers(0, 3, 8)
        capacity = weights @ rng.integers(0, 2, 8)
        try:
            decision = pno.Oracle(pno.Knapsack(weights, capacity), backend).solve(
                rng.random((1, 8))
            )
        except pno.SolverError:
            assert backend != "native"
        else:
            assert decision.numpy() @ weights <= capacity


@pytest.mark.parametrize("rows", [1, 2])
def test_a_large_mip_is_exact_through_its_core(solver, rows):
    rng = np.random.default_rng(rows)
    weights = rng.integers(10, 60, (rows, 110))
    problem = pno.Knapsack(weights, 150)
    # From easy samples to ones whose values follow the weights, where few variables can be fixed.
    values = tensor(weights.mean(0) + np.geomspace(2, 60, 8)[:, None] * rng.normal(size=(8, 110)))
    mask = rng.random(values.shape) < 0.9
    found, expected = (pno.Oracle(problem, b).solve(values, mask=mask) for b in (solver, "native"))
    assert torch.equal(found, expected)


def test_gurobi_searches_on_where_plain_branching_gives_up(gurobi, monkeypatch):
    from pno_lightning.oracles.backends.gurobi import FIRST_SEARCH

    monkeypatch.setitem(FIRST_SEARCH, "NodeLimit", 1)
    weights = np.random.default_rng(0).uniform(3, 8, (3, 23))
    problem, values = pno.Knapsack(weights, 30), torch.rand(20, 23) + tensor(weights.mean(0))
    assert torch.equal(
        pno.Oracle(problem, "gurobi").solve(values), pno.Oracle(problem).solve(values)
    )
