"""The peers' losses, each in its fastest form: `loss(predicted, true, solution)` is a scalar."""

import importlib.util

import gurobipy as gp
import numpy as np
import pyepo
import torch
from pyepo.model.grb import optGrbModel

import pno_lightning as pno
from pno_lightning.oracles.backends.gurobi import FIRST_SEARCH, settings_for

SIGMA, DRAWS, STEP, GAMMA = 0.5, 10, 10.0, 0.05


def system_of(problem):
    given = pno.Oracle(problem).reader.read({problem.objective: np.zeros((1, problem.size))})
    f = given.constraints.formulation
    matrix = f.matrix()
    return matrix, f.rhs[0], f.equal, not f.integer_vertices[0], problem.objective_function.sign


class PyEPOModel(optGrbModel):
    """An LP where that is exact, on one thread, at MIP gap 0; if `tuned`, with all our settings."""

    def __init__(self, system, tuned=False):
        self.system, self.tuned = system, tuned
        super().__init__()

    def _getModel(self):
        matrix, rhs, equal, integer, sign = self.system
        model = gp.Model(env=gp.Env(params={"OutputFlag": 0}))
        ours = settings_for(integer, equal.any()) if self.tuned else {}
        # PyEPO would take a search that stops at a node limit for an optimum.
        ours |= FIRST_SEARCH | {"Cuts": 0} if self.tuned and integer else {}
        for name, value in ({"Threads": 1, "MIPGap": 0} | ours).items():
            if not name.endswith(("Tol", "Limit")):
                model.setParam(name, value)
        # PyEPO swaps the objective faster on a dict of variables than on an MVar.
        x = model.addVars(matrix.shape[1], ub=1, vtype="B" if integer else "C")
        model.addMConstr(matrix, list(x.values()), np.where(equal, "=", "<"), rhs)
        model.ModelSense = -sign
        return model, x


def pyepo_loss(method, model, processes, optima):
    """`optima` start the pool of the methods that have one."""
    func, sign = pyepo.func, model.system[-1]
    common = {"optmodel": model, "processes": processes}
    summed, noisy = common | {"reduction": "sum"}, {"n_samples": DRAWS, "sigma": SIGMA}
    dataset = object.__new__(pyepo.data.dataset.optDataset)
    dataset.sols = optima

    def task(layer):
        return lambda p, true, _: -sign * (layer(p) * true).sum()

    def with_true(loss):
        return lambda p, true, _: loss(p, true)

    def with_solution(loss):
        return lambda p, _, solution: loss(p, solution)

    def with_both(loss):
        return lambda p, true, best: loss(p, true, best, (true * best).sum(dim=1, keepdim=True))

    return {
        "SPO+": lambda: with_both(func.SPOPlus(**summed)),
        "perturbed": lambda: task(func.perturbedOpt(**common, **noisy)),
        "Fenchel-Young": lambda: with_solution(func.perturbedFenchelYoung(**summed, **noisy)),
        "I-MLE": lambda: task(func.implicitMLE(**common, **noisy, lambd=STEP)),
        "blackbox": lambda: task(func.blackboxOpt(**common, lambd=STEP)),
        "identity": lambda: task(func.negativeIdentity(**common)),
        "PG": lambda: with_true(func.perturbationGradient(**summed, sigma=SIGMA)),
        "NCE": lambda: with_solution(func.NCE(**summed, dataset=dataset)),
        "pointwise": lambda: with_true(func.ptLTR(**summed, dataset=dataset)),
        "pairwise": lambda: with_true(func.prLTR(**summed, dataset=dataset)),
        "listwise": lambda: with_true(func.lsLTR(**summed, dataset=dataset)),
    }[method]()


def cvxpylayers_qptl(system, solver, gamma=GAMMA):
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer

    matrix, rhs, equal, _, sign = system
    x, values = cp.Variable(matrix.shape[1]), cp.Parameter(matrix.shape[1])
    constraints = [matrix @ x == rhs if equal.all() else matrix @ x <= rhs, x >= 0]
    if not _rows_bound_variables(rhs):
        constraints.append(x <= 1)
    problem = cp.Problem(cp.Maximize(sign * values @ x - gamma * cp.sum_squares(x)), constraints)
    layer = CvxpyLayer(problem, [values], [x], solver=solver)
    return lambda predicted, true, _: -sign * (layer(predicted.double())[0] * true).sum()


def qpth_qptl(system):
    from qpth.qp import QPFunction

    matrix, rhs, equal, _, sign = system
    matrix, size = matrix.toarray(), matrix.shape[1]
    rows, limits = [matrix[~equal], -np.eye(size)], [rhs[~equal], np.zeros(size)]
    if not _rows_bound_variables(rhs):
        rows, limits = [*rows, np.eye(size)], [*limits, np.ones(size)]
    constraints = np.vstack(rows), np.concatenate(limits)
    # One balance follows from the others, and qpth needs independent equalities.
    constraints += (matrix[1:], rhs[1:]) if equal.all() else (np.empty(0), np.empty(0))
    quadratic = 2 * GAMMA * torch.eye(size, dtype=torch.float64)
    layer, tensors = QPFunction(verbose=-1, check_Q_spd=False), list(map(torch.tensor, constraints))
    return lambda p, true, _: -sign * (layer(quadratic, -sign * p.double(), *tensors) * true).sum()


def installed(name):
    return importlib.util.find_spec(name) is not None


def _rows_bound_variables(rhs):
    """In a matching or a grid x ≤ 1 is implied, and a peer is faster without it."""
    return (np.abs(rhs) <= 1).all()
