"""Small two-stage models, each with a way to draw its parameters."""

import cvxpy as cp
import numpy as np

import pno_lightning as pno


def newsvendor(shelf=None, integer=False):
    order, demand = cp.Variable(3, name="order", integer=integer), cp.Parameter(3, name="demand")
    cost = np.array([9, 5, 7]) @ cp.pos(demand - order) + 2 * cp.sum(cp.pos(order - demand))
    limits = [order >= 0] + ([cp.sum(order) <= shelf] if shelf else [])
    return cp.Problem(cp.Minimize(cost), limits), {}


def production(setups=True):
    make, stock, late = (cp.Variable(3, name=n, nonneg=True) for n in ("make", "stock", "late"))
    on, demand = cp.Variable(3, name="on", boolean=setups), cp.Parameter(3, name="demand")
    rows = [stock == cp.cumsum(make + late - demand), make <= 25 * on, on <= 1]
    cost = cp.sum(12 * on + 0.9 * stock + 8 * late) + np.array([1, 1.2, 1.1]) @ make
    return cp.Problem(cp.Minimize(cost), rows), {"recourse": ["stock", "late"]}


def blend(**settings):
    ore, grade = cp.Variable(3, name="ore", nonneg=True), cp.Parameter((2, 3), name="grade")
    pure, need = cp.Variable(2, name="pure", nonneg=True), cp.Parameter(2, name="need")
    rows = [grade @ ore + pure >= 10 * need, ore <= 6]
    cost = np.array([3, 4, 5]) @ ore + 2 * cp.sum(pure)
    return cp.Problem(cp.Minimize(cost), rows), {"recourse": ["pure"]} | settings


def generation():
    output, demand = cp.Variable(3, name="output"), cp.Parameter(3, name="demand")
    price = cp.Parameter(3, name="price")
    gap = demand - output
    cost = cp.sum(0.4 * cp.pos(gap) + 0.1 * cp.pos(-gap)) + cp.sum_squares(gap) + price @ output / 5
    return cp.Problem(cp.Minimize(cost), [cp.abs(cp.diff(output)) <= 2]), {}


def packing(correction):
    take, size = cp.Variable(3, name="take", nonneg=True), cp.Parameter((2, 3), name="size")
    most = cp.Parameter(3, name="most")
    model = cp.Problem(
        cp.Maximize(np.array([3, 4, 5]) @ take), [size @ take <= 90, take <= most / 2]
    )
    return model, {"correction": correction, "move_price": 0.7}


def problem_of(model):
    return pno.from_cvxpy(model[0], **model[1])


def drawn(problem, count, seed=0, spread=0.3):
    """Every open parameter side by side, about 10."""
    width = sum(own.size for own in problem.parameters.values() if own.is_open)
    return 10 * np.exp(np.random.default_rng(seed).normal(0, spread, (count, width)))


def data_of(problem, count=200, unit=1.0, **settings):
    """Parameters that two features scale."""
    values = drawn(problem, count)
    features = np.random.default_rng(1).normal(size=(count, 2))
    values *= unit * np.exp(0.3 * features[:, :1])
    names = [name for name, own in problem.parameters.items() if own.is_open]
    targets = pno.Task(problem, [2], predicts=names).named(values)
    return pno.Arrays(features, targets, problem=problem, predict=names, **settings)
