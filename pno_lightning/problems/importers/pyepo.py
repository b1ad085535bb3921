"""A PyEPO model as a problem."""

from typing import Any, Literal

import numpy as np
from scipy import sparse

from pno_lightning.errors import InputError
from pno_lightning.problems.base import Problem
from pno_lightning.problems.function import FunctionProblem
from pno_lightning.problems.importers.gurobi import obstacles
from pno_lightning.problems.importers.listed import ListedModel, QuadraticRow
from pno_lightning.problems.importers.selection import with_parameters
from pno_lightning.problems.linear import LinearProblem, from_gurobi


def from_pyepo(model: Any) -> Problem:
    """A PyEPO `optModel`, or a problem of its `dsl`, as a problem of ours.

    A `dsl` model or a plain Gurobi model is copied, and then runs on our back ends. Any other,
    such as a tour with lazy cuts, is called like a function.

    Args:
        model: The model. It is left as it is.

    Example:
        >>> from pyepo import dsl
        >>> import pno_lightning as pno
        >>> x, c = dsl.Variable(2, lb=0), dsl.Parameter(2)
        >>> problem = from_pyepo(dsl.Problem(dsl.Maximize(c @ x), [x.sum() <= 3]))
        >>> pno.Oracle(problem).solve([[1, 5]]).tolist()
        [[0.0, 3.0]]
    """
    from pyepo import EPO
    from pyepo.dsl import Problem as Symbolic
    from pyepo.model.grb import optGrbModel
    from pyepo.model.opt import optModel

    symbolic = getattr(model, "problem", model)
    if not isinstance(model, optModel | Symbolic):
        raise InputError(f"expected a PyEPO optModel, not {model!r}.")
    sense: Literal["max", "min"] = "min" if model.modelSense == EPO.MINIMIZE else "max"
    if isinstance(symbolic, Symbolic):
        return _from_dsl(symbolic, sense, getattr(model, "_extra_constrs", []))
    plain = all(getattr(type(model), n) is getattr(optGrbModel, n) for n in ("setObj", "solve"))
    if plain and not obstacles(model._model):
        # PyEPO replaces the whole objective at each solve, so none of the last one may stay.
        problem = from_gurobi(model._model, model.x)
        return problem.with_arguments(known=None, constant=0.0, quadratic=None, sense=sense)
    return FunctionProblem(_Called(model), sense, model.num_cost)


def _from_dsl(problem: Any, sense: Literal["max", "min"], cuts: list[Any]) -> LinearProblem:
    from pyepo import EPO

    count = problem.num_vars
    names = [
        f"{variable.name or f'x{number}'}[{','.join(map(str, index))}]"
        for number, variable in enumerate(problem.variables)
        for index in np.ndindex(variable.shape or (1,))
    ]
    blocks = [*problem.constrs, *((None, [row], "<=", [limit]) for row, limit in cuts)]
    linear = [
        (sparse.csr_array(a), relation, np.ravel(b)) for q, a, relation, b in blocks if q is None
    ]
    rhs = np.concatenate([[], *(b for _, _, b in linear)])
    binary = problem.var_type == EPO.BINARY
    listed = ListedModel(
        sense=sense,
        matrix=sparse.vstack([sparse.csr_array((0, count)), *(a for a, _, _ in linear)], "csr"),
        rhs=rhs,
        relations=[relation for _, relation, b in linear for _ in b],
        lower=np.where(binary, problem.var_lb.clip(min=0), problem.var_lb),
        upper=np.where(binary, problem.var_ub.clip(max=1), problem.var_ub),
        integer=problem.var_type != EPO.CONTINUOUS,
        costs=problem.fixed_cost,
        constant=problem.obj_offset,
        names=names if len(set(names)) == count else [f"x[{place}]" for place in range(count)],
        row_names=[f"R{row}" for row in range(len(rhs))],
        quadratic=None if problem.obj_Q is None else sparse.csr_array(2 * problem.obj_Q),
    )
    for place, (q, a, relation, b) in enumerate(blocks):
        if q is not None:
            terms = sparse.csr_array((q + q.T) / 2), sparse.csr_array(a).toarray().ravel()
            listed.curved.append(QuadraticRow(f"QC{place}", *terms, relation, np.ravel(b)[0]))
    # Here a prediction is added to the known costs, where in a Gurobi model it replaces them.
    predicted = {"predicted": problem.c_pred_index}
    return LinearProblem(**with_parameters(listed, [], None) | predicted)


class _Called:
    def __init__(self, model: Any) -> None:
        self.model = model

    def __deepcopy__(self, memo: Any) -> "_Called":
        return _Called(self.model.copy())

    def __reduce__(self) -> Any:
        raise InputError(
            f"PyEPO's {type(self.model).__name__} holds a live solver, so it can't be sent to "
            "another process. Use the strategy ddp, under which each process makes its own."
        )

    def __call__(self, values: np.ndarray) -> Any:
        self.model.setObj(values)
        inner = getattr(self.model, "_model", None)
        is_gurobi = type(inner).__module__.startswith("gurobipy")
        if inner is not None and is_gurobi:
            inner.Params.MIPGap = 0
            inner.reset()  # or ties would go by history
        decision = self.model.solve()[0]
        if inner is not None and is_gurobi and inner.Status != 2:
            raise RuntimeError(f"Gurobi proved no optimum (status {inner.Status})")
        return decision
