"""The peers' losses, each set up in its fastest form. A loss maps predictions to a scalar."""

import importlib.util

import numpy as np
import torch


def installed(name):
    return importlib.util.find_spec(name) is not None


def pyepo_spo_plus(matrix, rhs, integer, true, solution):
    """PyEPO on Gurobi, as an LP where that is exact, with the true optima given."""
    import gurobipy as gp
    import pyepo
    from pyepo.model.grb import optGrbModel

    class Model(optGrbModel):
        def _getModel(self):
            model = gp.Model(env=gp.Env(params={"OutputFlag": 0}))
            model.Params.Threads = 1
            model.Params.MIPGap = 0
            # PyEPO swaps the objective faster on a dict of variables than on an MVar.
            x = model.addVars(matrix.shape[1], ub=1, vtype="B" if integer else "C")
            model.addMConstr(matrix, list(x.values()), "<", rhs)
            model.ModelSense = gp.GRB.MAXIMIZE
            return model, x

    loss = pyepo.func.SPOPlus(Model(), processes=1, reduction="sum")
    optimum = (true * solution).sum(dim=1, keepdim=True)
    return lambda predicted: loss(predicted, true, solution, optimum)


def cvxpylayers_qptl(matrix, rhs, gamma, true, solver):
    import cvxpy as cp
    from cvxpylayers.torch import CvxpyLayer
    from scipy import sparse

    size = matrix.shape[1]
    x, values = cp.Variable(size), cp.Parameter(size)
    constraints = [sparse.csr_array(matrix) @ x <= rhs, x >= 0]
    if not _rows_bound_variables(rhs):
        constraints.append(x <= 1)
    problem = cp.Problem(cp.Maximize(values @ x - gamma * cp.sum_squares(x)), constraints)
    one_thread = {"n_jobs_forward": 1, "n_jobs_backward": 1} if solver == "DIFFCP" else {}
    layer = CvxpyLayer(problem, [values], [x], solver=solver, solver_args=one_thread)
    return lambda predicted: -(layer(predicted.double())[0] * true).sum()


def qpth_qptl(matrix, rhs, gamma, true):
    from qpth.qp import QPFunction

    size = matrix.shape[1]
    rows, limits = [matrix, -np.eye(size)], [rhs, np.zeros(size)]
    if not _rows_bound_variables(rhs):
        rows, limits = [*rows, np.eye(size)], [*limits, np.ones(size)]
    rows, limits = torch.tensor(np.vstack(rows)), torch.tensor(np.concatenate(limits))
    quadratic = 2 * gamma * torch.eye(size, dtype=torch.float64)
    none = torch.empty(0, dtype=torch.float64)
    layer = QPFunction(verbose=-1, check_Q_spd=False)
    return lambda predicted: (
        -(layer(quadratic, -predicted.double(), rows, limits, none, none) * true).sum()
    )


def _rows_bound_variables(rhs):
    """In a matching x ≤ 1 is implied, and a peer is faster without it."""
    return (rhs == 1).all()
