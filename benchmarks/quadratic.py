"""QPTL on own linear programs, and the mean-variance solve, against cvxpylayers and Moreau.

Every contender gets the same fresh values, and its answers are compared with ours. A QPTL cell is
a forward and a backward pass; a solve is the forward pass alone. Run it on a quiet machine.
"""

import argparse
import importlib.util
import time
from dataclasses import dataclass, replace

import numpy as np
import torch
from own_agreement import Given
from scipy import sparse

import pno_lightning as pno

AGREES = 1e-2  # the largest difference in a variable; the peers stop at a looser tolerance


@dataclass
class Case:
    name: str
    formulation: pno.Formulation
    values: object  # from a generator and a batch size
    gamma: float  # 0 for a plain solve
    batch: int


def packing(rng, rows, size):
    matrix = sparse.random_array((rows, size), density=max(0.01, 5 / min(rows, size)), rng=rng)
    f = pno.Formulation.from_matrix(matrix, 0.3 * matrix.sum(axis=1) + 0.01, integer=False)
    return f"packing {rows} x {size}", f, lambda rng, batch: rng.random((batch, size))


def battery(slots):
    eye = sparse.eye_array(slots)
    matrix = sparse.hstack([-0.9 * eye, eye / 0.9, eye - sparse.eye_array(slots, k=-1)])
    upper = np.repeat([1, 1, 4], slots)
    f = pno.Formulation.from_matrix(matrix, 0, equal=True, upper=upper, integer=False)

    def values(rng, batch):
        return np.kron([-1, 1, 0], rng.random((batch, slots)))

    return f"battery {slots} x {3 * slots}", f, values


def transport(rng, plants, shops):
    supply = sparse.kron(sparse.eye_array(plants), np.ones((1, shops)))
    demand = sparse.kron(np.ones((1, plants)), sparse.eye_array(shops))
    rhs = np.append(rng.uniform(1, 2, plants) * shops / plants, -rng.uniform(0.5, 1.5, shops))
    matrix = sparse.vstack([supply, -demand])
    f = pno.Formulation.from_matrix(matrix, rhs, upper=np.inf, integer=False)
    name = f"transport {plants + shops} x {plants * shops}"
    return name, f, lambda rng, batch: -rng.random((batch, plants * shops))


def mean_variance(rng, size):
    loadings = rng.normal(size=(size, 5)) / 2
    risk = sparse.csr_array(loadings @ loadings.T + np.diag(rng.uniform(0.5, 2, size)))
    f = pno.Formulation.from_matrix(np.ones((1, size)), 1, equal=True, upper=np.inf, integer=False)
    name = f"mean-variance {size}"
    return name, replace(f, quadratic=risk), lambda rng, batch: rng.normal(0, 0.3, (batch, size))


def cases(gamma):
    rng = np.random.default_rng(0)
    small = [packing(rng, 20, 60), battery(48), transport(rng, 10, 30), mean_variance(rng, 50)]
    shapes = (200, 1000), (1000, 200), (400, 2000), (2000, 400)
    large = [battery(400), transport(rng, 40, 50), *(packing(rng, *shape) for shape in shapes)]
    yield from (Case(f"QPTL, {name}", *rest, gamma, 32) for name, *rest in small)
    yield from (Case(f"QPTL, {name}", *rest, gamma, 4) for name, *rest in large)
    for size, batch in (50, 32), (200, 8):
        name, *rest = mean_variance(rng, size)
        yield Case(f"solve, {name}", *rest, 0.0, batch)


def conic_form(case):
    """P, then `A x + s = b` with s zero on the first rows and nonnegative on the rest."""
    f = case.formulation.regularized(case.gamma)
    eye = sparse.eye_array(f.variables, format="csr")
    order = np.argsort(~f.equal, kind="stable")
    matrix = sparse.vstack([f.matrix()[order], eye, -eye], format="csr")
    rhs = np.concatenate([f.rhs[0, order], f.upper[0], -f.lower[0]])
    finite = np.isfinite(rhs)
    return f.quadratic.sorted_indices(), matrix[finite], rhs[finite], int(f.equal.sum())


def ours(case):
    oracle = pno.Oracle(Given(case.formulation))
    return (lambda v: oracle.solve_regularized(v, case.gamma)) if case.gamma else oracle.solve


def moreau(case, method="auto"):
    import moreau
    from moreau.torch import Solver

    quadratic, matrix, rhs, equal = conic_form(case)
    patterns = [torch.tensor(a).long() for m in (quadratic, matrix) for a in (m.indptr, m.indices)]
    cones = moreau.Cones(num_zero_cones=equal, num_nonneg_cones=len(rhs) - equal)
    settings = moreau.Settings(
        solver=method, device="cpu", batch_size=case.batch, enable_grad=case.gamma > 0
    )
    solver = Solver(*matrix.shape[::-1], *patterns, cones, settings)
    entries = torch.tensor(quadratic.data), torch.tensor(matrix.data)
    limits = torch.tensor(np.tile(rhs, (case.batch, 1)))
    return lambda values: solver.solve(*entries, -values, limits).x


def moreau_ipm(case):
    """On small models its default is an active-set method, which isn't always the faster."""
    return moreau(case, "ipm")


def cvxpylayers(case):
    """On its default solver, which is Moreau where that is installed."""
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer

    quadratic, matrix, rhs, equal = conic_form(case)
    x, values = cp.Variable(matrix.shape[1]), cp.Parameter(matrix.shape[1])
    if case.formulation.quadratic is None:
        penalty = case.gamma * cp.sum_squares(x)
    else:
        penalty = cp.sum_squares(np.linalg.cholesky(quadratic.toarray()).T @ x) / 2
    rules = [matrix[equal:] @ x <= rhs[equal:]]
    rules += [matrix[:equal] @ x == rhs[:equal]] if equal else []
    layer = CvxpyLayer(cp.Problem(cp.Maximize(values @ x - penalty), rules), [values], [x])
    return lambda batch: layer(batch)[0]


def measure(layer, case, seconds):
    """The best microseconds a sample after a first call, and that call's answers."""
    rng, times, answers = np.random.default_rng(1), [], []
    while len(times) < 2 or sum(times[1:]) < seconds:
        values = torch.tensor(case.values(rng, case.batch), requires_grad=case.gamma > 0)
        true = torch.tensor(case.values(rng, case.batch))
        start = time.perf_counter()
        points = layer(values)
        if case.gamma:
            (points * true).sum().backward()
        times.append(time.perf_counter() - start)
        answers = answers or [points.detach()]
    return 1e6 * min(times[1:]) / case.batch, answers[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", default="", help="those whose name contains this")
    parser.add_argument("--gamma", type=float, default=0.05)
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time for a cell")
    options = parser.parse_args()
    packages = {moreau: "moreau", moreau_ipm: "moreau", cvxpylayers: "cvxpylayers"}
    peers = [peer for peer, package in packages.items() if importlib.util.find_spec(package)]
    if not peers:
        parser.error("install moreau or cvxpylayers.")
    ratios = []
    for case in (case for case in cases(options.gamma) if options.cases in case.name):
        own, expected = measure(ours(case), case, options.seconds)
        line, times = f"{case.name:32} ours {own:9,.0f} µs", []
        for peer in peers:
            if peer is moreau_ipm and case.formulation.variables > 500:
                continue
            taken, found = measure(peer(case), case, options.seconds)
            error = float((found - expected).abs().max())
            line += f"  {peer.__name__} {taken:9,.0f}" + f" (off by {error:.2g})" * (error > AGREES)
            times.append(taken)
        ratios.append(min(times) / own)
        print(f"{line}  ratio {ratios[-1]:.1f}", flush=True)
    print(f"Geometric mean {np.exp(np.log(ratios).mean()):.1f}, worst cell {min(ratios):.2f}")


if __name__ == "__main__":
    main()
