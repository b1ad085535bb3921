"""Your own model from matrices, with the objective's values and each right-hand side by name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pno_lightning.errors import InputError
from pno_lightning.problems import names
from pno_lightning.problems.arguments import as_sparse, each, places_in
from pno_lightning.problems.base import RESERVED, Correction, Penalty
from pno_lightning.problems.formulation import NO_LIMIT, Formulation
from pno_lightning.problems.importers.gurobi import file_arguments, model_arguments
from pno_lightning.problems.parameters import Parameter, Parameters
from pno_lightning.problems.parametric import Matrix, ParametricProblem, Rule


class LinearProblem(ParametricProblem):
    """A linear or mixed-integer model of your own, written as matrices.

    It optimises `values·x[predicted] + known·x + constant`, subject to `matrix·x ≤ rhs` or other
    `relations`.

    Right-hand sides can be given for each sample: all of them as `rhs`, one by its constraint's
    name, or a family such as `demand[0]`, `demand[1]` as the vector `demand`.

    Args:
        matrix: `[constraints, variables]`, dense or SciPy sparse.
        rhs: The right-hand sides, or None if each sample gives them.
        sense: Whether to maximise or minimise.
        predicted: The variables whose coefficients are `values`, in order; by default all.
        values: Fixed values, where only the constraints vary.
        variable_names: By which a table's items find their variables, and decisions come back.
        constraint_names: By which a right-hand side can be given for each sample.
        key_order: Order each family of constraints by its numbers, and by this list of its text
            keys. By default a family is in the order of its rows.
        kwargs: The settings of `ParametricProblem`, such as `upper`, `integer` and `known`.

    Example:
        >>> import pno_lightning as pno
        >>> oven = LinearProblem([[2, 3]], [10], sense="max", upper=4, constraint_names=["hours"])
        >>> pno.Oracle(oven).solve([[5, 1]], hours=[11]).tolist()
        [[4.0, 1.0]]
    """

    def __init__(
        self,
        matrix: Matrix,
        rhs: list[float] | None = None,
        *,
        sense: Literal["max", "min"],
        predicted: list[int] | None = None,
        values: list[float] | None = None,
        variable_names: list[str] | None = None,
        constraint_names: list[str] | None = None,
        key_order: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self._key_order = key_order
        rows, count = as_sparse("matrix", matrix).shape
        own_names = _distinct("variable_names", variable_names, count)
        self._row_names = _distinct("constraint_names", constraint_names, rows)
        self._rhs = None if rhs is None else each("rhs", rhs, rows).clip(-NO_LIMIT, NO_LIMIT)
        chosen = places_in("predicted", range(count) if predicted is None else predicted, count)
        if not kwargs.get("variables") and own_names:
            kwargs["variables"] = names.described_variables(own_names)
        declared = dict(kwargs.pop("parameters", None) or {})
        if len(chosen):
            declared["values"] = _values(chosen, values, own_names, kwargs.get("variables") or {})
        super().__init__(matrix, sense=sense, parameters=declared, **kwargs)
        if self._rhs is not None:
            self._refuse_endless_rows(self._rhs)

    @staticmethod
    def from_gurobi(model: Any, predict: Any = None, **settings: Any) -> "LinearProblem":
        """The same as `pno.from_gurobi`."""
        return from_gurobi(model, predict, **settings)

    def _all_parameters(self) -> dict[str, Parameter]:
        declared = super()._all_parameters()
        singles = {name: names.Family([row], [()]) for row, name in enumerate(self._row_names)}
        taken = {row for spec in self._declared.values() for row in spec.get("rhs", [[]])[0]}
        self._rows: dict[str, list[int]] = {}
        for name, family in (
            names.all_families(self._row_names, self._key_order) | singles
        ).items():
            is_free = taken.isdisjoint(family.places)  # of any other parameter
            if is_free and name not in declared and name not in (*RESERVED, "values", "rhs"):
                spec, self._rows[name] = names.described(family, self._row_names), family.places
                items = names.item_names(spec["items"], spec["names"])
                declared[name] = Parameter(family.shape, None, bool(items), items, optional=True)
        whole = Parameter((len(self._directions),))
        return declared | {
            "rhs": whole if self._rhs is None else replace(whole, value=self._rhs[None])
        }

    def formulation(self, size: int, parameters: Parameters) -> Formulation:
        named = sorted(parameters.keys() & self._rows.keys(), key=lambda n: -len(self._rows[n]))
        samples = max(len(parameters[name]) for name in ("rhs", *named))
        rhs = parameters["rhs"] + np.zeros((samples, 1))
        for name in named:  # one row's own name wins over its family's
            rhs[:, self._rows[name]] = parameters[name]
        return self._filled(parameters, np.where(self._directions < 0, -rhs, rhs))


class ModelFile(LinearProblem):
    """The model in an `.lp` or `.mps` file, as Gurobi, Pyomo, PuLP and linopy write them.

    A checkpoint holds the model itself, and needs no file. The arguments after `path` are those of
    `from_gurobi`.

    Example:
        >>> import pno_lightning as pno
        >>> lines = ["Maximize", "a", "Subject To", "shelf: a + b <= 4", "End"]
        >>> _ = Path("shop.lp").write_text("\\n".join(lines))
        >>> pno.Oracle(ModelFile("shop.lp")).solve([[2, 3]], shelf=[5]).tolist()
        [[0.0, 5.0]]
    """

    def __init__(
        self,
        path: str | Path,
        predict: str | list[str] | dict[str, str | dict[str, float | list[float]]] | None = None,
        recourse: str | list[str] | None = None,
        add: bool = False,
        correction: Rule | Correction | None = None,
        move_price: float = 0.0,
        penalty: Penalty | None = None,
    ) -> None:
        arguments = file_arguments(Path(path), predict, recourse, add)
        arguments |= {"correction": correction, "move_price": move_price, "penalty": penalty}
        self._describe_as(LinearProblem, arguments)
        super().__init__(**arguments)


def from_gurobi(
    model: Any, predict: Any = None, recourse: Any = None, add: bool = False, **repair: Any
) -> LinearProblem:
    """A copy of a linear, mixed-integer or convex quadratic `gurobipy` model.

    Args:
        model: The model. What is not predicted keeps the model's own numbers.
        predict: The variables whose objective coefficients are the parameter `values`, by default
            all: variables, an `MVar`, a `tupledict`, or names, where `x` stands for all `x[…]` and
            `*` for any text. A family of constraints makes its right-hand sides a parameter.
            A mapping names the parameters itself, each with the places where it enters and a
            factor: `{"price": {"discharge": 1, "charge": -1}}`. A place is a family of variables
            or of constraints, `x.lb` or `x.ub` for bounds, or `constraint:x` for matrix entries.
        recourse: The variables that are chosen after the truth is seen.
        add: Add the parameters to the model's own numbers, such as a known wear cost, rather than
            replacing them.
        repair: `correction`, `move_price` and `penalty`, as for `ParametricProblem`.

    Example:
        >>> import gurobipy as gp
        >>> import pno_lightning as pno
        >>> model = gp.Model(env=gp.Env(params={"OutputFlag": 0}))
        >>> buy, sell = (model.addVars(2, ub=1, name=name) for name in ("buy", "sell"))
        >>> _ = model.addConstr(sell.sum() <= buy.sum())
        >>> problem = from_gurobi(model, {"price": {"buy": 1, "sell": -1}})
        >>> problem.by_name(pno.Oracle(problem).solve(price=[[3, 5]]))["sell"].tolist()
        [[0.0, 1.0]]
    """
    return LinearProblem(**model_arguments(model, predict, recourse, add), **repair)


def _values(
    chosen: np.ndarray, values: Any, own_names: list[str], variables: dict[str, Any]
) -> dict[str, Any]:
    """The parameter that is the chosen variables' objective coefficients."""
    count = len(chosen)
    spec = {"shape": [count], "value": values, "may_omit": True}
    spec["objective"] = [chosen, range(count), np.ones(count)]
    if not own_names:
        return spec
    cells: dict[int, Any] = {}
    for own in variables.values():
        cells |= zip(np.ravel(own["places"]).tolist(), own.get("items") or (), strict=False)
    listed = chosen.tolist()
    return spec | {
        "items": [cells.get(place, [own_names[place]]) for place in listed],
        "names": [own_names[place] for place in listed],
    }


def _distinct(what: str, given: Sequence[str] | None, count: int) -> list[str]:
    if given is not None and (len(given) != count or len(set(given)) != count):
        raise InputError(f"{what} must be {count} different names.")
    return list(map(str, [] if given is None else given))
